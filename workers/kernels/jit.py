"""How kernels are compiled: once, cached on disk, and without the GIL.

Numba's own cache will not do. It misses a change to a helper in another file, two first runs at
once can corrupt its index, and it loads the whole compiler before it reads anything, which is a
third of a short run. Here each compiled kernel is one file, named by all that decides its machine
code, so there is no index and nothing goes stale. Numba has no public way to replace its cache:
that is why pyproject.toml has an upper bound on its version.
"""

import contextlib
import functools
import hashlib
import inspect
import logging
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba.core import config, event, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

# A module's own imports. A kernel cannot reach what is imported inside a function.
_IMPORT = re.compile(r"^(?:from|import) ([\w.]+)(?: import (\([^)]*\)|.*))?", re.MULTILINE)
_CHECKSUM = hashlib.sha256().digest_size


def kernel(function: Callable[..., Any]) -> Any:
    """A compiled function that Python calls. It may call the two kinds of helper, but no kernel."""
    compiled: Any = numba.njit(function, nogil=True, error_model="numpy")
    compiled._cache = _Cache(_identity(function))
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    """A helper that is compiled into the kernels that call it."""
    return numba.njit(function, inline="always", error_model="numpy")


def unordered(function: Callable[..., Any]) -> Any:
    """A helper whose sums may be added in any order, so that they are vectorised.

    Their last bits depend on the processor, so they only serve bounds that have a margin.
    """
    return numba.njit(function, forceinline=True, fastmath={"reassoc"}, error_model="numpy")


class _Cache(NullCache):
    def __init__(self, identity: str) -> None:
        self._identity = identity

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            stored = self._path(signature, context).read_bytes()
        except OSError:
            return None
        checksum, code = stored[:_CHECKSUM], stored[_CHECKSUM:]
        if checksum != hashlib.sha256(code).digest():
            return None
        rtsys.initialize(context)  # Compiled code needs Numba's memory manager, not its compiler.
        return CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # It holds addresses in this process.
            return
        code = serialize.dumps(_callable_only(result))
        with contextlib.suppress(OSError):  # The next run compiles it again.
            _write(self._path(signature, result.target_context), code)

    def _path(self, signature: Any, context: Any) -> Path:
        # A named tuple's type does not show the order of its fields.
        arguments = [(str(kind), getattr(kind, "fields", None)) for kind in signature]
        processor = context.codegen().magic_tuple()
        versions = [sys.version, numba.__version__, llvmlite.__version__, np.__version__]
        switches = [getattr(config, name) for name in ("BOUNDSCHECK", "OPT", "DEBUGINFO_DEFAULT")]
        return _folder() / _digest(self._identity, arguments, processor, versions, switches)


def _callable_only(result: Any) -> tuple:
    """The arguments of `CompileResult._rebuild`, without what only other compiled code would use.

    That is the LLVM source and the helpers' Python globals, which are most of the time to load.
    """
    (name, kind, (machine_code, _)), *description, _helpers = result._reduce()
    entry = f'@"{result.fndesc.llvm_cpython_wrapper_name}" = global i8 0'  # Numba looks it up.
    source = llvmlite.binding.parse_assembly(entry).as_bitcode()
    return (name, kind, (machine_code, source)), *description, ()


def _write(path: Path, code: bytes) -> None:
    """Others see the whole file or none of it."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        partial = Path(scratch, path.name)
        partial.write_bytes(hashlib.sha256(code).digest() + code)
        partial.replace(path)


@functools.cache
def _folder() -> Path:
    """The first usable folder. It must be the user's own, since its files are run."""
    user = os.getuid() if hasattr(os, "getuid") else 0
    chosen = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    caches = chosen or os.path.expanduser("~/.cache")
    for folder in (Path(caches, "outsift"), Path(tempfile.gettempdir(), f"outsift-cache-{user}")):
        with contextlib.suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if folder.lstat().st_uid == user and os.access(folder, os.W_OK):
                return folder
    raise PermissionError("There is no folder for compiled kernels.")


def _identity(function: Callable[..., Any]) -> str:
    """A digest of a function's name, and of the source that it can reach."""
    return _digest(function.__module__, function.__qualname__, _reach(function.__module__))


def _reach(module: str) -> dict[str, str]:
    """The digest of a module and, in turn, of each that it imports from its own package."""
    digests, waiting = {}, {module}
    while waiting:
        name = waiting.pop()
        digests[name], imported = _source(name)
        waiting |= {other for other in imported if other in sys.modules} - digests.keys()
    return dict(sorted(digests.items()))


@functools.cache
def _source(module: str) -> tuple[str, set[str]]:
    """A module's digest, and the full names of what it imports from its own package.

    It is read as kernels are defined, so that a later upgrade cannot lend its digest to old code.
    """
    try:
        source = Path(inspect.getfile(sys.modules[module])).read_text("utf-8")
    except (KeyError, TypeError, OSError, ValueError):  # Without source, nothing can be reused.
        return os.urandom(16).hex(), set()
    imported = set()
    for parent, names in _IMPORT.findall(source):
        if parent.partition(".")[0] == module.partition(".")[0]:
            imported |= {parent, *(f"{parent}.{name}" for name in re.findall(r"\w+", names))}
    return _digest(source), imported


def _digest(*values: Any) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


class _Announce(event.Listener):
    done = False

    def on_start(self, event: Any) -> None:
        # This hears of the user's own functions too, and one made by `exec` has no module.
        module = event.data["dispatcher"].py_func.__module__ or ""
        if not self.done and module.startswith("outsift"):
            self.done = True
            logging.getLogger("outsift").warning("Compiling kernels; later runs reuse them.")

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Announce())

"""How kernels are compiled: once, cached on disk, and without the GIL."""

import contextlib
import logging
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class _Cache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba's own version first imports its whole compiler, and SciPy with it.

        That is a third of a short run, and compiled code needs only the memory manager.
        """
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: Callable[..., Any]) -> Any:
    compiled: Any = numba.njit(function, nogil=True, error_model="numpy")
    with contextlib.suppress(RuntimeError):  # Numba found no folder that it may write to.
        compiled._cache = _Cache(function)
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    """A helper that is compiled into the kernels that call it."""
    return numba.njit(function, inline="always", error_model="numpy")


class _Announce(event.Listener):
    done = False

    def on_start(self, event: Any) -> None:
        if not self.done and event.data["dispatcher"].py_func.__module__.startswith("outsift"):
            self.done = True
            logging.getLogger("outsift").warning("Compiling kernels; later runs reuse them.")

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Announce())

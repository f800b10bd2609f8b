"""The cache of compiled kernels, on a small package that each test writes."""

import importlib
import os
import pkgutil
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numba
import pytest
from numba.core.registry import cpu_target

from outsift import workers
from outsift.workers.kernels import jit

SOURCES = {
    "__init__": "",
    "constants": "STEP = 1",
    "unrelated": "",
    "helpers": """
from outsift.workers.kernels.jit import inline
from toy.constants import (
    STEP,
)
@inline
def step(x):
    return x + STEP
""",
    "kernels": """
from outsift.workers.kernels.jit import kernel
from toy import helpers
@kernel
def advance(x):
    return helpers.step(x)
""",
}


@pytest.fixture
def toy(tmp_path, monkeypatch):
    (folder := tmp_path / "toy").mkdir()
    for name, source in SOURCES.items():
        (folder / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield folder
    forget()


def forget():
    for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
        del sys.modules[name]
    jit._source.cache_clear()
    jit._folder.cache_clear()


def next_run():
    forget()
    return importlib.import_module("toy.kernels")


def call(kernel, argument=1):
    result = kernel(argument)
    return result, "compiled" if kernel.stats.cache_misses else "loaded"


def test_a_kernel_is_compiled_again_only_if_source_that_it_reaches_changes(toy):
    assert call(next_run().advance) == (2, "compiled")
    (toy / "unrelated.py").write_text("OTHER = 1")
    assert call(next_run().advance) == (2, "loaded")

    old = next_run().advance
    (toy / "constants.py").write_text("STEP = 5")
    assert call(old, 1.5) == (2.5, "compiled")  # A run that began before the upgrade.
    assert call(next_run().advance, 1.5) == (6.5, "compiled")


def test_another_processor_gets_its_own_code(toy, monkeypatch):
    call(next_run().advance)
    codegen = type(cpu_target.target_context.codegen())
    monkeypatch.setattr(codegen, "magic_tuple", lambda self: ("another", "processor", ""))
    assert call(next_run().advance) == (2, "compiled")


def test_no_kernel_calls_another():
    """A stored kernel has no LLVM source that another could be linked with."""
    compiled = [
        value.py_func
        for module in pkgutil.walk_packages(workers.__path__, "outsift.workers.")
        for value in vars(importlib.import_module(module.name)).values()
        if isinstance(value, numba.core.dispatcher.Dispatcher)
    ]
    called = [f.__globals__.get(name) for f in compiled for name in f.__code__.co_names]
    assert len(compiled) > 50
    assert not any(isinstance(getattr(callee, "_cache", None), jit._Cache) for callee in called)


def test_runs_that_save_at_once_keep_each_signature_whole(toy):
    advance = next_run().advance
    assert [advance(1), advance(1.5)] == [2, 2.5]
    shutil.rmtree(jit._folder())
    jit._folder.cache_clear()
    with ThreadPoolExecutor(8) as pool:
        saves = list(advance.overloads.items()) * 20
        list(pool.map(lambda save: advance._cache.save_overload(*save), saves))
    assert len(os.listdir(jit._folder())) == 2
    assert call(next_run().advance, 1) == (2, "loaded")
    assert call(next_run().advance, 1.5) == (2.5, "loaded")


def test_a_damaged_file_is_replaced(toy):
    call(next_run().advance)
    [path] = jit._folder().iterdir()
    path.write_bytes(path.read_bytes()[:-100] + bytes(100))
    assert [call(next_run().advance) for _ in range(2)] == [(2, "compiled"), (2, "loaded")]


def test_an_unusable_folder_gives_way_to_a_temporary_one_or_to_none(toy, tmp_path, monkeypatch):
    (tmp_path / "cache").touch()
    assert [call(next_run().advance) for _ in range(2)] == [(2, "compiled"), (2, "loaded")]
    assert jit._folder().stat().st_mode & 0o077 == 0

    # To another user, a folder of that name is not to be trusted.
    stranger = os.getuid() + 1
    jit._folder().rename(tmp_path / f"outsift-cache-{stranger}")
    monkeypatch.setattr(os, "getuid", lambda: stranger)
    assert call(next_run().advance) == (2, "compiled")


def test_a_users_function_without_a_module_still_compiles():
    made = {}
    exec("def double(x): return 2 * x", made)
    assert numba.njit(made["double"])(2) == 4

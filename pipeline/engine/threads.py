"""Running tasks on this process's threads, with one thread each for the libraries they call."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import dask.local
import pyarrow as pa
from threadpoolctl import ThreadpoolController

from outsift.engine.executor import Graph
from outsift.engine.options import Resources

_lock = threading.Lock()
_tasks = 0
_restore = contextlib.ExitStack()


class Threads:
    """An executor that uses Dask's local scheduler, which costs nothing to start."""

    def __init__(self, resources: Resources) -> None:
        self.resources = resources

    def check(self, inputs: list[str], stores: list[str]) -> None:
        """Threads see what their process sees."""

    def run(self, stage: str, graph: Graph, done: Callable[[Any, Any], None]) -> None:
        hooks = (None, None, None, lambda key, result, *_: done(key, result), None)
        threads = self.resources.threads
        # Leaving the pool waits for running tasks, so none outlives the store's lock.
        with ThreadPoolExecutor(threads, f"outsift-{stage}") as pool:

            def submit(*call: Any) -> Future:
                return pool.submit(_perform, *call)

            dask.local.get_async(submit, threads, graph, list(graph), callbacks=[hooks])


def _perform(function: Callable[..., Any], *args: Any) -> Any:
    with libraries_on_one_thread():
        return function(*args)


@contextlib.contextmanager
def libraries_on_one_thread() -> Iterator[None]:
    """Tasks already use every core, so BLAS, OpenMP and Arrow must not start more threads.

    The process may be the caller's, so its settings are restored. OpenMP's limit belongs to the
    thread. BLAS's and Arrow's belong to the process, and are restored when its last task ends.
    """
    global _tasks
    with _lock:
        blas, openmp = _libraries(len(sys.modules))
        if not _tasks:
            _restore.enter_context(blas.limit(limits=1))
            _restore.callback(pa.set_cpu_count, pa.cpu_count())
            pa.set_cpu_count(1)
        _tasks += 1
    try:
        with openmp.limit(limits=1):
            yield
    finally:
        with _lock:
            _tasks -= 1
            if not _tasks:
                _restore.close()


@functools.lru_cache(1)
def _libraries(modules: int) -> tuple[ThreadpoolController, ThreadpoolController]:
    """Finding them takes milliseconds, so look again only after an import."""
    found = ThreadpoolController()
    return found.select(user_api="blas"), found.select(user_api="openmp")

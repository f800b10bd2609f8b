"""Tasks already use every core, so the libraries that they call get one thread each."""

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator

import pyarrow as pa
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_tasks = 0
_restore = contextlib.ExitStack()


@contextlib.contextmanager
def libraries_on_one_thread() -> Iterator[None]:
    """The process may be the caller's, or their worker, so it gets its settings back.

    OpenMP's limit belongs to the thread. BLAS's and Arrow's belong to the process, and are
    restored when its last task ends.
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

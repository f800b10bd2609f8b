"""The worker's side of a task: check that this worker can do the job, do it, and report back.

A call travels as bytes that make the call when they are unpickled. So the scheduler needs no
outsift, and a worker that lacks it fails one task instead of choking on the message.
"""

import contextlib
import logging
import pickle
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle
import distributed

from outsift import __version__
from outsift.engine.cluster.access import Access, UnfitWorkerError
from outsift.engine.threads import libraries_on_one_thread
from outsift.storage.errors import DamagedRunError, InputError

_changed = threading.Condition()
_running: Counter[str] = Counter()  # tasks in this process, by batch
_stopped: set[str] = set()


class _Parcel:
    def __init__(self, call: bytes) -> None:
        self.call = call

    def __reduce__(self) -> tuple:
        return answer, (__version__, self.call)


def pack(function: Callable[..., Any], *args: Any) -> bytes:
    """Bytes for `pickle.loads` on a worker, which returns bytes for `unpack`."""
    return pickle.dumps(_Parcel(cloudpickle.dumps((function, args))))


def unpack(reply: bytes) -> Any:
    """The call's result, or its error raised again."""
    kind, value = pickle.loads(reply)
    if kind == "version":
        raise UnfitWorkerError(
            f"has outsift {value}, and this is {__version__}. Install one version throughout."
        )
    if kind == "error":
        raise value
    return value


def answer(version: str, call: bytes) -> bytes:
    """Other versions of outsift call this, so its name, arguments and first reply must stay."""
    if version != __version__:
        return pickle.dumps(("version", __version__))
    function, args = pickle.loads(call)
    try:
        return cloudpickle.dumps(("result", function(*args)))
    except (InputError, DamagedRunError, OSError, UnfitWorkerError) as error:
        # Their message says it all. Raised, they would fill the worker's log with tracebacks.
        return cloudpickle.dumps(("error", error))


def perform(access: Access | None, topic: str, batch: str, task: Callable[[], Any]) -> Any:
    with _changed:
        if batch in _stopped:
            return None
        _running[batch] += 1
    try:
        if access:
            access.require()  # This worker may have joined after the first check.
        with libraries_on_one_thread(), _forwarding_notices(topic):
            return task()
    finally:
        with _changed:
            _running[batch] -= 1
            if not _running[batch]:
                del _running[batch]
            _changed.notify_all()


def stop(batch: str, seconds: float) -> None:
    """Start no more of these tasks, and wait for those under way, which Dask cannot interrupt."""
    with _changed:
        _stopped.add(batch)
        _changed.wait_for(lambda: not _running[batch], seconds)


@contextlib.contextmanager
def _forwarding_notices(topic: str) -> Iterator[None]:
    thread, logger = threading.get_ident(), logging.getLogger("outsift")

    def forward(record: logging.LogRecord) -> bool:
        if record.thread == thread:
            distributed.get_worker().log_event(topic, record.getMessage())
        return record.thread != thread

    logger.addFilter(forward)
    try:
        yield
    finally:
        logger.removeFilter(forward)

"""The worker's side of a task: check that this worker can do the job, do it, and report back."""

import contextlib
import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import distributed

import outsift
from outsift.engine.cluster.access import Access, fault
from outsift.engine.threads import libraries_on_one_thread
from outsift.storage.errors import DamagedRunError, InputError

_changed = threading.Condition()
_running: Counter[str] = Counter()  # tasks in this process, by batch
_stopped: set[str] = set()


class UnfitWorkerError(Exception):
    """Its message completes the sentence "A worker ..."."""


@dataclass(frozen=True)
class Terms:
    """What the tasks of one graph have in common."""

    version: str  # of the client's outsift
    access: Access | None
    topic: str  # of the events that carry notices to the client
    batch: str  # the graph's name


def work(terms: Terms, task: Callable[[], Any]) -> Any:
    """The task's result. An error whose message says it all is returned, not raised.

    Raised, it would fill the worker's log with tracebacks.
    """
    # This worker may have joined after the first check.
    reason = version_fault(outsift.__version__, terms.version)
    if terms.access and not reason:
        reason = fault(terms.access)
    if reason:
        return UnfitWorkerError(reason)
    try:
        with _counted(terms.batch), libraries_on_one_thread(), _forwarding_notices(terms.topic):
            return None if terms.batch in _stopped else task()
    except (InputError, DamagedRunError, OSError) as error:
        return error


def version_fault(theirs: str, ours: str) -> str | None:
    if theirs == ours:
        return None
    return f"has outsift {theirs}, and this is {ours}. Install one version throughout."


def stop(batch: str, seconds: float) -> None:
    """Start no more of these tasks, and wait for those under way, which Dask cannot interrupt."""
    with _changed:
        _stopped.add(batch)
        _changed.wait_for(lambda: not _running[batch], seconds)


@contextlib.contextmanager
def _counted(batch: str) -> Iterator[None]:
    with _changed:
        _running[batch] += 1
    try:
        yield
    finally:
        with _changed:
            _running[batch] -= 1
            if not _running[batch]:
                del _running[batch]
            _changed.notify_all()


@contextlib.contextmanager
def _forwarding_notices(topic: str) -> Iterator[None]:
    """Dask's `forward_logging` would send every job's notices, and outlast a killed client."""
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

"""Joining a cluster that runs already, and whose workers may not be fit for the job."""

import contextlib
import json
import operator
import os
import pickle
import pkgutil
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle
import dask.config
import distributed
from dask.utils import parse_timedelta

from outsift import __version__
from outsift.engine.cluster.access import Access, fault
from outsift.engine.cluster.client import Client, Cluster
from outsift.engine.cluster.remote import UnfitWorkerError, version_fault
from outsift.engine.cluster.silence import silenced
from outsift.engine.options import Resources, RunOptions
from outsift.engine.progress import Progress
from outsift.engine.resources import memory_limit
from outsift.engine.surroundings import callers_client, callers_worker
from outsift.storage.errors import InputError

_UNLIMITED = 2**62
_ROLL_CALL_SECONDS = 1.0
# A call that any Python can make, whichever outsift it has.
_ASK_VERSION = (pkgutil.resolve_name, "outsift:__version__")


@contextlib.contextmanager
def existing(settings: RunOptions, progress: Progress) -> Iterator["ExistingCluster"]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(_giving_up_the_callers_thread())
        named = settings.scheduler or settings.scheduler_file
        client = None if named else callers_client()
        if not client:
            stack.enter_context(silenced(("distributed.client", "distributed.batched")))
            client = stack.enter_context(_connect(settings))
        resources = _resources(_workers(client, progress), memory_limit(settings))
        stack.enter_context(_noting_when_deserted(client, progress))
        yield stack.enter_context(contextlib.closing(ExistingCluster(client, resources, progress)))


class ExistingCluster(Cluster):
    def check(self, inputs: list[str], stores: list[str]) -> None:
        self._remove_marker()
        self._access = Access.of(inputs, stores)
        for worker, reason in self._faults():
            raise InputError(f"Worker {worker} {reason}")

    def check_scheduler(self) -> None:
        """Needed only for a Dask table, whose graph the scheduler has to read."""
        try:
            reply = self.client.run_on_scheduler(*_ASK_VERSION)
        except ImportError as error:
            reply = error
        if reason := _installation_fault(reply):
            raise InputError(f"The scheduler {reason}")

    def close(self) -> None:
        # After a failure, the scheduler or the store may be out of reach.
        with contextlib.suppress(Exception):
            self._remove_marker()
        with contextlib.suppress(Exception):
            self.client.unsubscribe_topic(self._topic)

    def _task(self, call: Callable[[], Any]) -> tuple:
        """The scheduler unpickles a graph. With the call as bytes, it needs no outsift for that."""
        return operator.call, (pickle.loads, cloudpickle.dumps(call))

    def _faults(self) -> Iterator[tuple[str, str]]:
        """Unfit workers, each with its fault. One that has left meanwhile is not at fault."""
        for worker, reply in self._on_each_worker(*_ASK_VERSION).items():
            if reason := _installation_fault(reply):
                yield worker, reason
        if self._access:
            for worker, reply in self._on_each_worker(fault, self._access).items():
                if reason := reply if isinstance(reply, str) else _installation_fault(reply):
                    yield worker, reason

    @contextlib.contextmanager
    def _explaining(self, stage: str) -> Iterator[None]:
        with super()._explaining(stage):
            try:
                yield
            except (ImportError, AttributeError) as error:
                # So fails a task on a worker that joined late, and cannot even unpickle it.
                for _, reason in self._faults():
                    raise UnfitWorkerError(reason) from error
                raise

    def _remove_marker(self) -> None:
        if self._access:
            self._access.marker.remove()


def _installation_fault(reply: Any) -> str | None:
    """What is wrong, going by the version or the error that a process has replied with."""
    if isinstance(reply, ImportError | AttributeError):
        return f"cannot run outsift ({reply}). Install the same packages on the whole cluster."
    return version_fault(reply, __version__) if isinstance(reply, str) else None


@contextlib.contextmanager
def _giving_up_the_callers_thread() -> Iterator[None]:
    """If tasks that wait for their runs held every worker thread, no run could go on."""
    with contextlib.ExitStack() as stack:
        if callers_worker():
            with contextlib.suppress(KeyError):  # The caller has given it up already.
                distributed.secede()
                stack.callback(distributed.rejoin)
        yield


@contextlib.contextmanager
def _noting_when_deserted(client: distributed.Client, progress: Progress) -> Iterator[None]:
    over = threading.Event()

    def call_the_roll() -> None:
        with contextlib.suppress(Exception):  # The run itself reports a lost scheduler.
            while not over.wait(_ROLL_CALL_SECONDS):
                if not client.nthreads():
                    progress.note_once("No workers are left; waiting for new ones.")

    threading.Thread(target=call_the_roll, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _connect(settings: RunOptions) -> distributed.Client:
    address = settings.scheduler or dask.config.get("scheduler-address", None)
    if settings.scheduler_file:
        address = _address_in(settings.scheduler_file)
    try:
        return Client(address, name="outsift", set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"Cannot connect to the scheduler at {address}: {error.__cause__ or error}. "
            "Check that it runs, and its address and TLS settings."
        ) from None


def _address_in(path: str) -> str:
    """A scheduler that was started a moment ago may not have written its file yet."""
    seconds = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    deadline = time.monotonic() + seconds
    while True:
        try:
            with open(path) as file:
                return str(json.load(file)["address"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            if time.monotonic() > deadline:
                reason = getattr(error, "strerror", "it holds no address")
                raise InputError(f"Cannot read the scheduler file {path}: {reason}.") from None
        time.sleep(0.1)


def _workers(client: distributed.Client, progress: Progress) -> list[dict]:
    while not (workers := client.scheduler_info(n_workers=-1)["workers"]):
        progress.note_once(f"The scheduler at {client.scheduler.address} has no workers; waiting.")
        try:
            # An adaptive cluster asks its queue for workers only while a task waits.
            client.submit(os.getpid, pure=False).result()
        except distributed.scheduler.NoWorkerError:
            raise InputError("No worker joined within the scheduler's time limit.") from None
        except (OSError, distributed.CancelledError):
            raise ConnectionError("Lost the scheduler while waiting for workers.") from None
    return list(workers.values())


def _resources(workers: list[dict], limit: int | None) -> Resources:
    tightest = min(workers, key=lambda w: (w["memory_limit"] or _UNLIMITED) / w["nthreads"])
    memory = min(tightest["memory_limit"] or _UNLIMITED, limit or _UNLIMITED)
    return Resources(sum(w["nthreads"] for w in workers), tightest["nthreads"], memory)

"""Joining a cluster that runs already."""

import contextlib
import json
import os
import time
from collections.abc import Iterator
from typing import Any

import dask.config
import distributed
from dask.utils import parse_timedelta

from outsift.engine.cluster.executor import Cluster
from outsift.engine.cluster.silence import silenced
from outsift.engine.execution import callers_client, memory_limit
from outsift.engine.options import Resources, RunOptions
from outsift.engine.progress import Progress
from outsift.storage.errors import InputError

_UNLIMITED = 2**62


@contextlib.contextmanager
def existing(settings: RunOptions, progress: Progress) -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        named = settings.scheduler or settings.scheduler_file
        client = None if named else callers_client()
        if not client:
            stack.enter_context(silenced(("distributed.client", "distributed.batched")))
            client = stack.enter_context(_connect(settings))
        resources = _resources(_workers(client, progress), memory_limit(settings))
        yield Cluster(client, resources, progress)


class _Client(distributed.Client):
    """Closes itself if it cannot connect.

    Dask leaves that to the garbage collector, which deadlocks if it runs while another client
    starts: both take the same lock.
    """

    def start(self, **options: Any) -> None:
        try:
            super().start(**options)
        except BaseException:
            self.close()
            raise


def _connect(settings: RunOptions) -> distributed.Client:
    address = settings.scheduler or dask.config.get("scheduler-address", None)
    if settings.scheduler_file:
        address = _address_in(settings.scheduler_file)
    try:
        return _Client(address, name="outsift", set_as_default=False)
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

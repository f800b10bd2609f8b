"""Runs a stage's tasks as Dask futures, and explains what can go wrong on a cluster."""

import asyncio
import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any

import distributed
from distributed.comm import CommClosedError

from outsift import __version__
from outsift.engine.cluster import remote
from outsift.engine.cluster.access import Access
from outsift.engine.executor import Graph
from outsift.engine.options import Resources
from outsift.engine.progress import Progress

_STOP_SECONDS = 20.0  # for running tasks to end; queues send SIGKILL 30 s after SIGTERM
RESUME = "Repeat the command to resume."


class Client(distributed.Client):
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

    def __exit__(self, kind: Any, error: Any, trace: Any) -> None:
        try:
            super().__exit__(kind, error, trace)
        except Exception:
            # Closing repeats whatever went wrong in reconnecting, which would hide the cause.
            if error is None:
                raise


class Cluster:
    """An executor whose workers are known to be fit, as those that outsift starts are."""

    def __init__(
        self, client: distributed.Client, resources: Resources, progress: Progress
    ) -> None:
        self.client, self.resources = client, resources
        self._access: Access | None = None
        self._topic = f"outsift-{os.urandom(8).hex()}"
        client.subscribe_topic(self._topic, lambda event: progress.note_once(event[1]))

    def check(self, inputs: list[str], stores: list[str]) -> None:
        """The workers run this very outsift, on this machine."""

    def run(self, stage: str, graph: Graph, done: Callable[[Any, Any], None]) -> None:
        terms = remote.Terms(__version__, self._access, self._topic, batch=next(iter(graph))[0])
        tasks = {
            key: self._task(functools.partial(remote.work, terms, call))
            for key, (call,) in graph.items()
        }
        futures = []
        try:
            with self._explaining(stage):
                with distributed.span("outsift", stage):
                    futures = self.client.get(tasks, list(tasks), sync=False)
                for ready in distributed.as_completed(futures, loop=self.client.loop).batches():
                    for future, result in zip(ready, self.client.gather(ready), strict=True):
                        if isinstance(result, Exception):
                            raise result
                        done(future.key, result)
        except BaseException:
            self._stop(terms.batch, futures)
            raise

    def _task(self, call: Callable[[], Any]) -> tuple:
        return (call,)

    def _stop(self, batch: str, futures: list[distributed.Future]) -> None:
        """Leave no task writing to a store that is about to be unlocked, mended or discarded."""
        with contextlib.suppress(Exception):  # A lost scheduler must not hide the first error.
            if self.client.status == "running":
                self.client.cancel(futures)
                self._on_each_worker(remote.stop, batch, _STOP_SECONDS, timeout=_STOP_SECONDS + 1)

    def _on_each_worker(
        self, function: Callable[..., Any], *args: Any, timeout: float | None = None
    ) -> dict[str, Any]:
        """Each worker's result or error, by its address."""
        # In a thread, because a worker whose event loop is blocked counts as dead.
        return self.client.sync(
            lambda: self.client.run(asyncio.to_thread, function, *args, on_error="return"),
            callback_timeout=timeout,
        )

    @contextlib.contextmanager
    def _explaining(self, stage: str) -> Iterator[None]:
        """None of these is an InputError, which would discard a new store and its finished work."""
        try:
            yield
        except remote.UnfitWorkerError as error:
            raise ChildProcessError(f"A worker {error} {RESUME}") from None
        except distributed.KilledWorker as error:
            raise ChildProcessError(
                f"A task of stage {stage} was on {error.allowed_failures + 1} workers when they "
                "died, most likely for lack of memory. Give the workers more (--memory-limit) "
                "and repeat the command to resume, or start again with a lower --chunk-rows."
            ) from None
        except distributed.scheduler.NoWorkerError:
            raise TimeoutError(f"The scheduler gave up waiting for workers. {RESUME}") from None
        except Exception as error:
            lost = isinstance(error, CancelledError | CommClosedError)
            if lost or self.client.status != "running":
                raise ConnectionError(
                    f"Lost the scheduler, or it cancelled stage {stage}. {RESUME}"
                ) from None
            raise

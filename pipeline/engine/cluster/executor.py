"""Runs a stage's tasks through a Dask client, and explains what can go wrong with workers."""

import asyncio
import contextlib
import os
import pickle
import queue
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any

import distributed
from distributed.comm import CommClosedError

from outsift.engine.cluster import remote
from outsift.engine.cluster.access import Access, UnfitWorkerError
from outsift.engine.execution import Graph
from outsift.engine.options import Resources
from outsift.engine.progress import Progress
from outsift.storage.errors import InputError

_PATIENCE = 1.0  # seconds without a result before looking whether any worker is left
_STOP_SECONDS = 20.0  # for running tasks to end; queues send SIGKILL 30 s after SIGTERM
_RESUME = "Repeat the command to resume."


class Cluster:
    def __init__(
        self, client: distributed.Client, resources: Resources, progress: Progress
    ) -> None:
        self.client, self.resources, self.progress = client, resources, progress
        self._access: Access | None = None
        self._topic = f"outsift-{os.urandom(8).hex()}"
        client.subscribe_topic(self._topic, lambda event: progress.note_once(event[1]))

    def close(self) -> None:
        # After a failure, the scheduler or the store may be out of reach.
        with contextlib.suppress(Exception):
            self._remove_marker()
        with contextlib.suppress(Exception):
            self.client.unsubscribe_topic(self._topic)

    def check(self, inputs: list[str], stores: list[str]) -> None:
        self._remove_marker()
        self._access = Access.of(inputs, stores)
        for worker, reply in self._on_each_worker(self._access.require).items():
            try:
                with _naming_unfit_workers():
                    if isinstance(reply, bytes):
                        remote.unpack(reply)
                    elif not isinstance(reply, OSError):  # It has left since, which is no fault.
                        raise reply
            except UnfitWorkerError as error:
                raise InputError(f"Worker {worker} {error}") from None

    def check_scheduler(self) -> None:
        """Needed only for a Dask table, whose graph the scheduler has to read."""
        try:
            with _naming_unfit_workers():
                remote.unpack(self.client.run_on_scheduler(pickle.loads, remote.pack(int)))
        except UnfitWorkerError as error:
            raise InputError(f"The scheduler {error}") from None

    def run(self, stage: str, graph: Graph, done: Callable[[Any, Any], None]) -> None:
        batch = next(iter(graph))[0]
        terms = (self._access, self._topic, batch)
        tasks = {
            key: (pickle.loads, remote.pack(remote.perform, *terms, call))
            for key, (call,) in graph.items()
        }
        futures = []
        try:
            with self._explaining(stage), _naming_unfit_workers():
                with distributed.span("outsift", stage):
                    futures = self.client.get(tasks, list(tasks), sync=False)
                for key, reply in self._replies(futures):
                    done(key, remote.unpack(reply))
        except BaseException:
            self._stop(batch, futures)
            raise

    def without_workers(self) -> None:
        """Called now and then while tasks wait and no worker is left."""
        self.progress.note_once("No workers are left; waiting for new ones.")

    def _replies(self, futures: list[distributed.Future]) -> Iterator[tuple[Any, bytes]]:
        """Fetched in batches as the tasks finish, since each fetch costs a round trip."""
        finished: queue.SimpleQueue[distributed.Future] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(finished.put)
        left, loop = len(futures), self.client.loop.asyncio_loop  # type: ignore[union-attr]
        while left:
            batch = [self._patiently(finished.get)]
            batch += [finished.get() for _ in range(finished.qsize())]
            left -= len(batch)
            # If a result died with its worker, this waits for another to compute it again.
            gathering = self.client.gather(batch, asynchronous=True)
            fetch = asyncio.run_coroutine_threadsafe(gathering, loop)
            self._patiently(fetch.exception)
            yield from zip((future.key for future in batch), fetch.result(), strict=True)

    def _patiently(self, get: Callable[..., Any]) -> Any:
        while True:
            try:
                return get(timeout=_PATIENCE)
            except (queue.Empty, TimeoutError):
                if not self.client.nthreads():
                    self.without_workers()

    def _stop(self, batch: str, futures: list[distributed.Future]) -> None:
        """Leave no task writing to a store that is about to be unlocked, mended or discarded."""
        with contextlib.suppress(Exception):  # A lost scheduler must not hide the first error.
            if self.client.status == "running":
                self.client.cancel(futures)
                limit = _STOP_SECONDS + 1
                self._on_each_worker(remote.stop, batch, _STOP_SECONDS, callback_timeout=limit)

    def _on_each_worker(
        self, function: Callable[..., Any], *args: Any, callback_timeout: float | None = None
    ) -> dict[str, Any]:
        # In a thread, because a worker whose event loop is blocked counts as dead.
        call = (asyncio.to_thread, pickle.loads, remote.pack(function, *args))
        return self.client.sync(
            lambda: self.client.run(*call, on_error="return"), callback_timeout=callback_timeout
        )

    def _remove_marker(self) -> None:
        if self._access:
            self._access.marker.remove()

    @contextlib.contextmanager
    def _explaining(self, stage: str) -> Iterator[None]:
        """None of these is an InputError, which would discard a new store and its finished work."""
        try:
            yield
        except UnfitWorkerError as error:
            raise ChildProcessError(f"A worker {error} {_RESUME}") from None
        except distributed.KilledWorker as error:
            raise ChildProcessError(
                f"A task of stage {stage} was on {error.allowed_failures + 1} workers when they "
                "died, most likely for lack of memory. Give the workers more (--memory-limit) "
                "and repeat the command to resume, or start again with a lower --chunk-rows."
            ) from None
        except distributed.scheduler.NoWorkerError:
            raise TimeoutError(f"The scheduler gave up waiting for workers. {_RESUME}") from None
        except Exception as error:
            lost = isinstance(error, CancelledError | CommClosedError)
            if lost or self.client.status != "running":
                raise ConnectionError(
                    f"Lost the scheduler, or it cancelled stage {stage}. {_RESUME}"
                ) from None
            raise


@contextlib.contextmanager
def _naming_unfit_workers() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise UnfitWorkerError(
            f"cannot run outsift ({error}). Install the same packages on the whole cluster."
        ) from None

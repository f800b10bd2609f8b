"""Running on a `distributed` cluster: the caller's, a named one, or a local one."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import Any

import distributed

from outsift.budget import Resources
from outsift.execution import (
    Graph,
    callers_client,
    existing_cluster,
    expected_resources,
    memory_limit,
)
from outsift.progress import Progress
from outsift.settings import Settings


class Cluster:
    def __init__(self, client: distributed.Client, resources: Resources) -> None:
        self.client, self.resources = client, resources

    def check(self, inputs: list[str], stores: list[str]) -> None:
        pass

    def run(self, stage: str, graph: Graph, done: Callable[[Any, Any], None]) -> None:
        with distributed.span("outsift", stage):
            futures = self.client.get(graph, list(graph), sync=False)
        try:
            for future, result in distributed.as_completed(futures, with_results=True):
                done(future.key, result)
        finally:
            self.client.cancel(futures)


@contextlib.contextmanager
def connect(settings: Settings, progress: Progress) -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        if existing_cluster(settings):
            named = settings.scheduler or settings.scheduler_file
            client = (not named and callers_client()) or stack.enter_context(
                distributed.Client(
                    settings.scheduler, scheduler_file=settings.scheduler_file, set_as_default=False
                )
            )
            client.wait_for_workers(1)
            resources = _resources_of(client, memory_limit(settings))
        else:
            resources = expected_resources(settings)
            local = stack.enter_context(_local_cluster(settings, resources))
            client = stack.enter_context(distributed.Client(local, set_as_default=False))
            progress.note(f"Dashboard: {client.dashboard_link}")
        stack.enter_context(client.as_current())
        if settings.performance_report:
            stack.enter_context(distributed.performance_report(settings.performance_report))
        yield Cluster(client, resources)


def _local_cluster(settings: Settings, resources: Resources) -> distributed.LocalCluster:
    processes = bool(settings.workers)
    return distributed.LocalCluster(
        n_workers=settings.workers or 1,
        threads_per_worker=1 if processes else resources.threads,
        processes=processes,
        memory_limit=resources.memory if processes else None,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.ERROR,
    )


def _resources_of(client: distributed.Client, limit: int | None) -> Resources:
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    tightest = min(workers, key=lambda w: (w["memory_limit"] or 2**62) / w["nthreads"])
    memory = min(tightest["memory_limit"] or 2**62, limit or 2**62)
    return Resources(sum(w["nthreads"] for w in workers), tightest["nthreads"], memory)

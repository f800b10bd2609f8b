"""Where a stage's Dask graph runs: on this process's threads, or on a `distributed` cluster."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import dask.config
import dask.local
from dask.system import CPU_COUNT
from dask.utils import parse_bytes

from outsift.budget import Resources
from outsift.progress import Progress
from outsift.settings import Settings
from outsift.storage.errors import InputError

Graph = dict[tuple[str, int], tuple[Callable[[], Any]]]
# Past this many values a run is long enough to be worth a cluster's start-up and its dashboard.
_LARGE = 500_000_000


class Executor(Protocol):
    resources: Resources

    def check(self, inputs: list[str], stores: list[str]) -> None:
        """Raise InputError unless every worker can run outsift and see these paths."""

    def run(self, stage: str, graph: Graph, done: Callable[[Any, Any], None]) -> None:
        """Run every task, and call `done` with each key and result."""


class Threads:
    def __init__(self, settings: Settings) -> None:
        limit = memory_limit(settings)
        self.resources = Resources(CPU_COUNT, 1 if limit else CPU_COUNT, limit or system_memory())

    def check(self, inputs: list[str], stores: list[str]) -> None:
        pass

    def run(self, stage: str, graph: Graph, done: Callable[[Any, Any], None]) -> None:
        hooks = (None, None, None, lambda key, result, *_: done(key, result), None)
        # Leaving the pool waits for running tasks, so none outlives the store's lock.
        with ThreadPoolExecutor(self.resources.threads, f"outsift-{stage}") as pool:
            dask.local.get_async(pool.submit, CPU_COUNT, graph, list(graph), callbacks=[hooks])


@contextlib.contextmanager
def executor_for(settings: Settings, values: int, progress: Progress) -> Iterator[Executor]:
    """The executor that the settings ask for, or that suits an input of this many values."""
    clustered = settings.workers or settings.performance_report or values >= _LARGE
    if clustered or existing_cluster(settings):
        from outsift.cluster import connect

        with connect(settings, progress) as cluster:
            yield cluster
    else:
        yield Threads(settings)


def expected_resources(settings: Settings) -> Resources:
    """What a local run will have, without starting anything."""
    if not settings.workers:
        return Threads(settings).resources
    memory = memory_limit(settings) or system_memory() // settings.workers
    return Resources(settings.workers, 1, memory)


def existing_cluster(settings: Settings) -> bool:
    """Whether the options, Dask's configuration or the caller's client name a cluster."""
    if settings.workers:
        return False
    named = settings.scheduler or settings.scheduler_file
    return bool(named or dask.config.get("scheduler-address", None) or callers_client())


def callers_client() -> Any:
    with contextlib.suppress(ValueError):
        return "distributed" in sys.modules and sys.modules["distributed"].get_client()
    return None


def memory_limit(settings: Settings) -> int | None:
    try:
        return None if settings.memory_limit is None else max(parse_bytes(settings.memory_limit), 1)
    except ValueError:
        wrong = settings.memory_limit
        raise InputError(f"--memory-limit must be a size such as 2GB, not {wrong!r}.") from None


def system_memory() -> int:
    import psutil

    return int(psutil.virtual_memory().total)

"""Where a stage's Dask graph runs: on this process's threads, or on a `distributed` cluster."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

import dask.config
import dask.local
from dask.system import CPU_COUNT
from dask.utils import parse_bytes

from outsift.engine.options import Resources, RunOptions
from outsift.engine.progress import Progress
from outsift.engine.threads import libraries_on_one_thread
from outsift.storage.errors import InputError

Graph = dict[tuple[str, int], tuple[Callable[[], Any]]]
# Past this many values a run is long enough to be worth a cluster's start-up and its dashboard.
_LARGE = 500_000_000


class Executor(Protocol):
    resources: Resources

    def check(self, inputs: list[str], stores: list[str]) -> None:
        """Raise InputError unless every worker can run outsift and see these paths.

        The first store is the one to be written.
        """

    def run(self, stage: str, graph: Graph, done: Callable[[Any, Any], None]) -> None:
        """Run every task, and call `done` with each key and result."""


class Threads:
    def __init__(self, resources: Resources) -> None:
        self.resources = resources

    def check(self, inputs: list[str], stores: list[str]) -> None:
        pass

    def run(self, stage: str, graph: Graph, done: Callable[[Any, Any], None]) -> None:
        hooks = (None, None, None, lambda key, result, *_: done(key, result), None)
        # Leaving the pool waits for running tasks, so none outlives the store's lock.
        with ThreadPoolExecutor(self.resources.threads, f"outsift-{stage}") as pool:

            def submit(*call: Any) -> Future:
                return pool.submit(_perform, *call)

            dask.local.get_async(submit, CPU_COUNT, graph, list(graph), callbacks=[hooks])


def _perform(function: Callable[..., Any], *args: Any) -> Any:
    with libraries_on_one_thread():
        return function(*args)


@contextlib.contextmanager
def executor_for(settings: RunOptions, values: int, progress: Progress) -> Iterator[Executor]:
    """The executor that the settings ask for, or that suits an input of this many values."""
    if existing_cluster(settings):
        from outsift.engine.cluster.existing import existing as start
    elif settings.dry_run or not (
        settings.workers or settings.performance_report or values >= _LARGE
    ):
        yield Threads(expected_resources(settings))
        return
    else:
        from outsift.engine.cluster.local import local as start
    from outsift.engine.cluster.report import performance_report

    with start(settings, progress) as cluster, contextlib.ExitStack() as stack:
        stack.callback(cluster.close)
        if settings.performance_report and not settings.dry_run:
            stack.enter_context(performance_report(cluster.client, settings.performance_report))
        yield cluster


@contextlib.contextmanager
def computing(table: Any, store: str, settings: RunOptions, progress: Progress) -> Iterator[None]:
    """Within this, a Dask table is computed on the existing cluster, if there is one."""
    if not (hasattr(type(table), "__dask_graph__") and existing_cluster(settings)):
        yield
        return
    from outsift.engine.cluster.existing import existing

    with existing(settings, progress) as cluster, contextlib.closing(cluster):
        cluster.check_scheduler()
        cluster.check([], [store])
        with cluster.client.as_current():
            yield


def expected_resources(settings: RunOptions) -> Resources:
    """What a local run will have, without starting anything."""
    limit = memory_limit(settings)
    if settings.workers:
        return Resources(settings.workers, 1, limit or system_memory() // settings.workers)
    return Resources(CPU_COUNT, 1 if limit else CPU_COUNT, limit or system_memory())


def existing_cluster(settings: RunOptions) -> bool:
    """Whether the options, Dask's configuration or the caller's client name a cluster."""
    if settings.workers:
        return False
    named = settings.scheduler or settings.scheduler_file
    return bool(named or dask.config.get("scheduler-address", None) or callers_client())


def callers_client() -> Any:
    with contextlib.suppress(ValueError):
        return "distributed" in sys.modules and sys.modules["distributed"].get_client()
    return None


def memory_limit(settings: RunOptions) -> int | None:
    try:
        return None if settings.memory_limit is None else max(parse_bytes(settings.memory_limit), 1)
    except ValueError:
        wrong = settings.memory_limit
        raise InputError(f"--memory-limit must be a size such as 2GB, not {wrong!r}.") from None


def system_memory() -> int:
    """The machine's memory, or less where a batch job or a container is given less."""
    import psutil

    limits = [int(psutil.virtual_memory().total)]
    for path in _memory_limit_files():
        with contextlib.suppress(OSError, ValueError):  # "max" stands for no limit
            limits.append(int(path.read_text()))
    return min(limits)


def _memory_limit_files() -> Iterator[Path]:
    """Those of this process's control groups and their parents, in cgroup versions 1 and 2."""
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for folder in (Path(group), *Path(group).parents):
                yield Path(f"/sys/fs/cgroup/{controllers}{folder}/{name}")

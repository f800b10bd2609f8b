"""Where a run's tasks go: to this process's threads, or to a `distributed` cluster.

The cluster modules are imported only when they are needed, since they slow a short run.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from outsift.engine import surroundings
from outsift.engine.dashboard import MovableThreads, once_long
from outsift.engine.executor import Executor, Graph
from outsift.engine.options import RunOptions
from outsift.engine.progress import Progress
from outsift.engine.resources import expected_resources
from outsift.engine.threads import Threads

__all__ = ["Executor", "Graph", "computing", "executor_for", "expected_resources"]


@contextlib.contextmanager
def executor_for(settings: RunOptions, values: int, progress: Progress) -> Iterator[Executor]:
    """The executor that the settings ask for. `values` is the input's rows times its columns."""
    existing = surroundings.existing_cluster(settings)
    with contextlib.ExitStack() as stack:
        if settings.dry_run and not existing:
            yield Threads(expected_resources(settings))
        elif existing or settings.workers or settings.dashboard or settings.performance_report:
            yield stack.enter_context(_cluster(settings, values, progress))
        else:
            start = functools.partial(_cluster, settings, values, progress)
            threads = MovableThreads(expected_resources(settings), start, progress)
            stack.callback(threads.close)
            if not progress.quiet:
                stack.enter_context(once_long(values, threads.offer_dashboard))
            yield threads


@contextlib.contextmanager
def _cluster(settings: RunOptions, values: int, progress: Progress, port: int = 0) -> Iterator[Any]:
    """With a `port`, a local cluster serves its dashboard where it was offered."""
    from outsift.engine.cluster.existing import existing
    from outsift.engine.cluster.local import local
    from outsift.engine.cluster.report import performance_report

    joining = not port and surroundings.existing_cluster(settings)
    with contextlib.ExitStack() as stack:
        start = existing(settings, progress) if joining else local(settings, progress, port)
        cluster = stack.enter_context(start)
        if not settings.dry_run:
            link = f"Dashboard: {cluster.client.dashboard_link}"
            if settings.dashboard:
                progress.say(link)
            elif joining:
                stack.enter_context(once_long(values, lambda: progress.note(link)))
            else:
                progress.note_once(link)
            if settings.performance_report:
                stack.enter_context(performance_report(cluster.client, settings.performance_report))
        yield cluster


@contextlib.contextmanager
def computing(table: Any, store: str, settings: RunOptions, progress: Progress) -> Iterator[None]:
    """Within this, a Dask table is computed on the existing cluster, if there is one."""
    if not (hasattr(type(table), "__dask_graph__") and surroundings.existing_cluster(settings)):
        yield
        return
    from outsift.engine.cluster.existing import existing

    with existing(settings, progress) as cluster:
        cluster.check_scheduler()
        cluster.check([], [store])
        with cluster.client.as_current():
            yield

"""A cluster on this machine, on loopback only. Its scheduler lives in this process."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

import dask.config
import distributed
from tornado.web import Application

from outsift.engine.cluster.executor import Cluster
from outsift.engine.cluster.server import dask_settings, on_loopback, passing_scratch
from outsift.engine.cluster.silence import silenced
from outsift.engine.execution import expected_resources
from outsift.engine.options import Resources, RunOptions
from outsift.engine.progress import Progress

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class _LocalCluster(Cluster):
    supervisor: subprocess.Popen | None = None

    def check(self, inputs: list[str], stores: list[str]) -> None:
        """Its workers run this very outsift, on this machine."""

    def without_workers(self) -> None:
        if self.supervisor and self.supervisor.poll() is not None:
            raise ChildProcessError(
                "The workers failed to start, or were killed. Repeat the command to resume."
            )


@contextlib.contextmanager
def local(settings: RunOptions, progress: Progress) -> Iterator[Cluster]:
    """Worker processes with --workers; otherwise one worker on this process's threads."""
    resources = expected_resources(settings)
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask.config.set(dask_settings(bool(settings.performance_report))))
        stack.enter_context(silenced())
        with passing_scratch():
            servers = stack.enter_context(_servers(0 if settings.workers else resources.threads))
        supervisor = None
        if settings.workers:
            supervisor = stack.enter_context(_supervisor(servers.scheduler_address, resources))
        client = stack.enter_context(distributed.Client(servers, set_as_default=False))
        servers.scheduler.http_application.add_application(_DashboardOnDemand(servers.scheduler))
        client.get_task_stream(start=0, stop=0)  # Records tasks for a dashboard opened later.
        progress.note(f"Dashboard: {servers.dashboard_link}")
        cluster = _LocalCluster(client, resources, progress)
        cluster.supervisor = supervisor
        _await_workers(cluster, settings.workers or 1)
        yield cluster


def _servers(threads: int) -> distributed.LocalCluster:
    return distributed.LocalCluster(
        n_workers=min(threads, 1),
        threads_per_worker=max(threads, 1),
        processes=False,
        memory_limit=None,
        silence_logs=False,
        scheduler_kwargs={"dashboard": False},
        dashboard_address="127.0.0.1:0",
        **on_loopback(),
    )


@contextlib.contextmanager
def _supervisor(address: str, resources: Resources) -> Iterator[subprocess.Popen]:
    """It ends, with its workers, when its stdin closes: so also when this process is killed."""
    orders = [address, resources.threads, resources.memory, sys.path]
    config = {"DASK_INTERNAL_INHERIT_CONFIG": dask.config.serialize(dask.config.config)}
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _BOOT, json.dumps(orders)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        env={**os.environ, **_ONE_THREAD, **config},
        start_new_session=True,  # Ctrl-C is for the client, which stops the workers in order.
    ) as process:
        yield process


_BOOT = """
import json, sys
*orders, sys.path = json.loads(sys.argv[1])
from outsift.engine.cluster.supervisor import supervise
supervise(*orders)
"""


def _await_workers(cluster: _LocalCluster, count: int) -> None:
    """Or the first to arrive would be handed all of the first stage."""
    while len(cluster.client.nthreads()) < count:
        cluster.without_workers()
        time.sleep(0.01)


class _DashboardOnDemand(Application):
    """Loads the dashboard on its first request: Bokeh takes longer to load than the cluster."""

    def __init__(self, scheduler: distributed.Scheduler) -> None:
        super().__init__()
        self._scheduler: Any = scheduler

    def find_handler(self, request: Any, **kwargs: Any) -> Any:
        scheduler, self._scheduler = self._scheduler, None
        if scheduler:
            from distributed.dashboard.scheduler import connect

            # This adds an application after this one, which is asked next.
            connect(scheduler.http_application, scheduler.http_server, scheduler)
        return super().find_handler(request, **kwargs)

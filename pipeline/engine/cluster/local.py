"""Starting a cluster on this machine: of worker processes, or of this process's threads."""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator

import dask.config
from distributed import Security

from outsift.engine.cluster import host
from outsift.engine.cluster.client import RESUME, Client, Cluster
from outsift.engine.cluster.servers import SETTINGS, local_cluster
from outsift.engine.cluster.silence import silenced
from outsift.engine.options import Resources, RunOptions
from outsift.engine.progress import Progress
from outsift.engine.resources import expected_resources

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_LONGEST_TMPDIR = 50  # The fork server's socket goes there, and its path is limited to 107 bytes.


@contextlib.contextmanager
def local(settings: RunOptions, progress: Progress, port: int = 0) -> Iterator[Cluster]:
    """`port` is for the dashboard of a cluster of threads; 0 takes a free one."""
    resources = expected_resources(settings)
    profile = {"distributed.worker.profile.enabled": bool(settings.performance_report)}
    with dask.config.set(SETTINGS | profile), silenced():
        servers = _processes(resources) if settings.workers else _threads(resources, port)
        with (
            servers as (address, security),
            Client(address, security=security, set_as_default=False) as client,
        ):
            client.get_task_stream(start=0, stop=0)  # Records tasks for a dashboard opened later.
            yield Cluster(client, resources, progress)


@contextlib.contextmanager
def _threads(resources: Resources, port: int) -> Iterator[tuple[str, Security]]:
    workers = {"n_workers": 1, "threads_per_worker": resources.threads, "memory_limit": None}
    # Dask's servers make folders as they start, and put them on sys.path. outsift never uses
    # them, and removing them at once leaves nothing behind if this process is killed.
    with tempfile.TemporaryDirectory(prefix="outsift-") as scratch:
        try:
            with dask.config.set({"temporary-directory": scratch}):
                cluster = local_cluster(port, processes=False, **workers)
        finally:
            sys.path[:] = [path for path in sys.path if not path.startswith(scratch)]
    with cluster:
        yield cluster.scheduler_address, cluster.security


@contextlib.contextmanager
def _processes(resources: Resources) -> Iterator[tuple[str, Security]]:
    workers = {
        "n_workers": resources.threads,
        "threads_per_worker": 1,
        "memory_limit": resources.memory,
    }
    method = {"worker": {"multiprocessing-method": host.START_METHOD}}
    config = dask.config.merge(dask.config.get("distributed"), method)
    parent = "/tmp" if len(os.fsencode(tempfile.gettempdir())) > _LONGEST_TMPDIR else None
    with (
        tempfile.TemporaryDirectory(None, "outsift-", parent, True) as scratch,
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {host.__name__} as host; host.main()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=0,
            env={**os.environ, **_ONE_THREAD, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # Ctrl-C is for the client, which stops the workers in order.
        ) as process,
    ):
        assert process.stdin and process.stdout
        try:
            with contextlib.suppress(BrokenPipeError):
                pickle.dump((scratch, config, workers), process.stdin)
            if not (reply := process.stdout.read()):
                process.wait()
                log.seek(0)
                cause = log.read().strip().rpartition("\n")[2] or "they were killed"
                raise ChildProcessError(f"The workers failed to start ({cause}). {RESUME}")
            yield pickle.loads(reply)
        finally:
            with contextlib.suppress(BrokenPipeError):
                process.stdin.write(b"\n")

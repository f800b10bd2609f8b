"""The process that holds the LocalCluster of a run with --workers.

Started in the caller's own process, Dask's nannies would run the caller's script again in each
worker, and change the caller's environment. Orders arrive on stdin, and the cluster's address and
key leave on stdout, where no other user can read them.
"""

import gc
import multiprocessing
import multiprocessing.forkserver
import os
import pickle
import shutil
import sys
import tempfile
import threading
from typing import Any

# Forking saves each worker its imports. Only on Linux do the system's libraries survive a fork.
START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"


def serve(scratch: str, config: dict[str, Any], workers: dict[str, Any]) -> None:
    tempfile.tempdir = scratch
    threading.Thread(target=_end_with_client, args=(scratch,), daemon=True).start()
    reply = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # for whatever a task prints
    if config["worker"]["multiprocessing-method"] == "forkserver":
        multiprocessing.set_forkserver_preload(["outsift.engine.cluster.preload"])
        multiprocessing.forkserver.ensure_running()  # It imports while this process does.

    import dask.config

    from outsift.engine.cluster.servers import local_cluster

    dask.config.set({"distributed": config, "temporary-directory": scratch})
    cluster = local_cluster(processes=True, **workers)
    with reply:
        pickle.dump((cluster.scheduler_address, cluster.security), reply)
    threading.Event().wait()


def _end_with_client(scratch: str) -> None:
    """The client writes a byte when it is done. If it is killed, the pipe closes."""
    os.read(sys.stdin.fileno(), 1)
    # An orderly close would let tasks go on writing to a store that is no longer locked.
    for worker in multiprocessing.active_children():
        worker.kill()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def main() -> None:
    gc.set_threshold(100_000)  # Collecting while the libraries load is a fifth of the start.
    serve(*pickle.load(sys.stdin.buffer))

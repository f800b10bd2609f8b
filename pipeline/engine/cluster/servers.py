"""The scheduler and workers of a local cluster: on loopback, and closed to other users."""

from typing import Any

import distributed

SETTINGS = {
    # Tasks keep their data in the store. With nothing to spill, a pause would never end.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.use-file-locking": False,
    "distributed.scheduler.active-memory-manager.start": False,
    # Messages are small. Measuring each costs time, and overflows the stack on a profile.
    "distributed.comm.offload": False,
    # Many stages are over within the usual second.
    "distributed.scheduler.work-stealing-interval": "100ms",
    # Web pages have no login, so there are none but those of the dashboard, which only shows.
    "distributed.scheduler.http.routes": [
        "distributed.http.scheduler.info",
        "distributed.http.statics",
    ],
    "distributed.worker.http.routes": [],
}


def local_cluster(port: int = 0, **workers: Any) -> distributed.LocalCluster:
    """Its key is made for this cluster alone, and is in `security`. `port` is the dashboard's."""
    return distributed.LocalCluster(
        # Dask's in-process protocol would put its web servers on all interfaces.
        host="127.0.0.1",
        protocol="tls://",
        security=True,
        dashboard_address=f"127.0.0.1:{port}",
        silence_logs=False,
        **workers,
    )

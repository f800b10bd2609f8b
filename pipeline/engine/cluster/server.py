"""How the scheduler and the workers of a local cluster are set up."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import dask.config


def on_loopback() -> dict[str, Any]:
    # Dask's in-process protocol would put its HTTP servers on all interfaces.
    encrypted = dask.config.get("distributed.comm.require-encryption")
    return {"host": "127.0.0.1", "protocol": "tls://" if encrypted else "tcp://"}


def dask_settings(profile: bool) -> dict[str, Any]:
    return {
        # Tasks keep their data in the store. With nothing to spill, a pause would never end.
        "distributed.worker.memory.target": False,
        "distributed.worker.memory.spill": False,
        "distributed.worker.memory.pause": False,
        "distributed.worker.profile.enabled": profile,
        "distributed.worker.use-file-locking": False,
        "distributed.scheduler.active-memory-manager.start": False,
        # Messages are small. Measuring each costs time, and overflows the stack on a profile.
        "distributed.comm.offload": False,
        # Many stages are over within the usual second.
        "distributed.scheduler.work-stealing-interval": "100ms",
    }


@contextlib.contextmanager
def passing_scratch() -> Iterator[None]:
    """Dask's servers make folders as they start, which outsift never uses.

    Removing them at once leaves nothing behind if the process is killed.
    """
    with tempfile.TemporaryDirectory(prefix="outsift-") as folder:
        try:
            with dask.config.set({"temporary-directory": folder}):
                yield
        finally:
            sys.path[:] = [path for path in sys.path if not path.startswith(folder)]

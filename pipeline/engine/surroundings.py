"""What Dask is already doing around the caller. Nothing here imports `distributed`."""

import contextlib
import sys
from typing import Any

import dask.config

from outsift.engine.options import RunOptions


def existing_cluster(settings: RunOptions) -> bool:
    """Whether the options, the caller's client or Dask's configuration name a cluster."""
    if settings.scheduler or settings.scheduler_file:
        return True
    # A caller that is itself a task has been given its share of the cluster, and works there.
    if settings.workers or callers_worker():
        return False
    return bool(dask.config.get("scheduler-address", None) or callers_client())


def callers_client() -> Any:
    return _ask("get_client")


def callers_worker() -> Any:
    """The Dask worker whose task has called outsift, if any."""
    return _ask("get_worker")


def _ask(name: str) -> Any:
    # The function is missing too while another thread is importing its module.
    function = getattr(sys.modules.get("distributed"), name, None)
    with contextlib.suppress(ValueError):
        return function and function()
    return None

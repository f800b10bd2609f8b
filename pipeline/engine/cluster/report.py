"""Dask's performance report."""

import contextlib
import os
from collections.abc import Iterator

import distributed

from outsift.storage import fs
from outsift.storage.errors import InputError


@contextlib.contextmanager
def performance_report(client: distributed.Client, path: str) -> Iterator[None]:
    """Saved only if the run finishes."""
    path = fs.normalise(path)
    if fs.is_local(path) and (os.path.isdir(path) or not os.access(os.path.dirname(path), os.W_OK)):
        raise InputError(f"Cannot write the performance report to {path}.")
    # Inline scripts, so that the page opens without a network.
    report = distributed.performance_report(path, mode="inline")
    with client.as_current():
        report.__enter__()
    yield
    with client.as_current():
        report.__exit__(None, None, None)

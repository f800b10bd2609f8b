"""Dask's performance report."""

import contextlib
from collections.abc import Iterator

import distributed


@contextlib.contextmanager
def performance_report(client: distributed.Client, path: str) -> Iterator[None]:
    """Saved only if the run finishes. The driver has cleared `path` with the output guard."""
    # Inline scripts, so that the page opens without a network.
    report = distributed.performance_report(path, mode="inline")
    with client.as_current():
        report.__enter__()
    yield
    with client.as_current():
        report.__exit__(None, None, None)

"""Dask logs every start and stop, and faults that outsift rides out or reports in its own words."""

import contextlib
import logging
from collections.abc import Iterator


@contextlib.contextmanager
def silenced(prefix: str = "distributed") -> Iterator[None]:
    # Filters, unlike levels, can be undone in any order by runs in several threads.
    def drop(record: logging.LogRecord) -> bool:
        return False

    with contextlib.ExitStack() as stack:
        for name in list(logging.root.manager.loggerDict):
            if name.startswith(prefix):
                logging.getLogger(name).addFilter(drop)
                stack.callback(logging.getLogger(name).removeFilter, drop)
        yield

"""Dask logs every start and stop, and faults that outsift rides out or reports in its own words."""

import contextlib
import logging
from collections.abc import Iterator


@contextlib.contextmanager
def silenced(prefix: str = "distributed") -> Iterator[None]:
    """Only Dask's own handler is silenced, not one that the caller has set up."""

    # Filters, unlike levels, can be undone in any order by runs in several threads.
    def passes(record: logging.LogRecord) -> bool:
        return not record.name.startswith(prefix)

    with contextlib.ExitStack() as stack:
        for handler in logging.getLogger("distributed").handlers:
            handler.addFilter(passes)
            stack.callback(handler.removeFilter, passes)
        yield

"""Dask logs every start and stop, and faults that outsift rides out or reports in its own words."""

import contextlib
import logging
import traceback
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
        tornado = logging.getLogger("tornado.application")
        tornado.addFilter(keep := lambda record: not _raised_by_bokeh(record))
        stack.callback(tornado.removeFilter, keep)
        yield


def _raised_by_bokeh(record: logging.LogRecord) -> bool:
    """Bokeh 3.10 fails an assertion when the dashboard stops while a browser still shows it."""
    frames = traceback.walk_tb(record.exc_info[2] if record.exc_info else None)
    return any(frame.f_globals.get("__name__", "").startswith("bokeh.") for frame, _ in frames)

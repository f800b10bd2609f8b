"""Dask logs every start and stop, and faults that outsift rides out or reports in its own words."""

import contextlib
import logging
import traceback
from collections.abc import Iterator


@contextlib.contextmanager
def silenced(prefixes: tuple[str, ...] = ("distributed",)) -> Iterator[None]:
    """Only Dask's own handler is silenced, not one that the caller has set up."""

    # Filters, unlike levels, can be undone in any order by runs in several threads.
    def passes(record: logging.LogRecord) -> bool:
        return not (record.name.startswith(prefixes) or _raised_by_bokeh(record))

    with contextlib.ExitStack() as stack:
        handlers = {
            h for name in ("distributed", "bokeh") for h in logging.getLogger(name).handlers
        }
        # Tornado's logger has no handler of Dask's.
        for gate in (*handlers, logging.getLogger("tornado.application")):
            gate.addFilter(passes)
            stack.callback(gate.removeFilter, passes)
        yield


def _raised_by_bokeh(record: logging.LogRecord) -> bool:
    """Bokeh 3.10 fails an assertion when the dashboard stops while a browser still shows it."""
    frames = traceback.walk_tb(record.exc_info[2] if record.exc_info else None)
    return any(frame.f_globals.get("__name__", "").startswith("bokeh.") for frame, _ in frames)

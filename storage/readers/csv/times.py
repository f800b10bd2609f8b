"""Dates and times in CSV cells, counted in seconds as those of typed files are."""

import re

import numpy as np
import pyarrow as pa

from outsift.storage.readers.convert import to_arrow, to_numpy

_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?"
_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DATE = rf"\d+[-/.]\d\d?[-/.]\d\d\d?\d?|\d\d?[- ]{_MONTH}[- ]\d{{4}}|{_MONTH} \d\d?, \d{{4}}"
TIME = re.compile(rf"({_DATE})([T ]{_CLOCK} ?(Z|UTC|[-+][\d:]+)?)?|{_CLOCK}")

# The form of a column of times is its precision, a space, and a format for pandas.to_datetime.
_PRECISIONS = ("days", "microseconds")
_DATES: tuple[str, ...] = (
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d/%m/%Y",
    "%d/%m/%y",
    "%m/%d/%Y",
    "%m/%d/%y",
)
_DATES += ("%d-%m-%Y", "%m-%d-%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_TIMES = (*_CLOCKS, *(f"{date} {clock}" for date in _DATES for clock in _CLOCKS))


def is_time_form(form: str) -> bool:
    return form.partition(" ")[0] in _PRECISIONS


def likely_forms(cells: list[str]) -> list[str]:
    """The form that reads most cells, and any that reads as many but as other dates."""
    timed = 2 * sum(":" in cell for cell in cells) > len(cells)
    unit, patterns = ("microseconds", _TIMES) if timed else ("days", _DATES)
    forms = [f"{unit} {pattern}" for pattern in ("ISO8601", *patterns)]
    readings = {form: read_times(pa.chunked_array([cells]), form) for form in reversed(forms)}
    most = max(np.isfinite(values).sum() for values in readings.values())
    best = {v.tobytes(): form for form, v in readings.items() if np.isfinite(v).sum() == most > 0}
    return list(best.values())


def read_times(text: pa.ChunkedArray, form: str) -> np.ndarray:
    """Cells counted from 1970 in UTC, or from midnight, with NaN for those of another form."""
    import pandas as pd

    pattern = form.partition(" ")[2]
    times = pd.to_datetime(text.to_pandas(), format=pattern, errors="coerce", utc=True)
    start = np.datetime64("1900" if pattern.startswith(("%H", "%I")) else "1970")
    since = times.dt.tz_localize(None).to_numpy().astype("M8[us]") - start
    return to_numpy(to_arrow(since))

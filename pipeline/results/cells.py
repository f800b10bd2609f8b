"""Values in the user's own terms: dates as dates, and a record's cells as they were written."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from outsift.results.wording import NAME_WIDTH, contrast, plain
from outsift.storage.readers.convert import to_arrow
from outsift.storage.readers.csv.values import FORM_KEY, TRUTH
from outsift.storage.readers.keys import canonical

_IDLE_ZEROS = re.compile(r"(?: 00:00:00(?:\.0+)?$|\.0+(?!\d)|(\.\d*[1-9])0+(?!\d))")


def scored_type(schema: pa.Schema, name: str) -> pa.DataType:
    """The type whose values a scored column's numbers stand for. Times count in seconds."""
    if (place := schema.get_field_index(name)) < 0:  # such as an element of a vector
        return pa.float64()
    field = schema.field(place)
    if form := (field.metadata or {}).get(FORM_KEY):
        return _type_of_form(form.decode())
    return getattr(field.type, "value_type", field.type)


def _type_of_form(form: str) -> pa.DataType:
    unit, _, pattern = form.partition(" ")
    times = pa.time64("us") if pattern.startswith(("%H", "%I")) else pa.timestamp("us")
    return {"days": pa.date32(), TRUTH: pa.bool_()}.get(unit, times)


def is_time(kind: pa.DataType) -> bool:
    return bool(pa.types.is_temporal(kind) and not pa.types.is_duration(kind))


def contrasted(
    kind: pa.DataType, values: np.ndarray, usual: np.ndarray
) -> tuple[list[str], list[str]]:
    """Values of one column and the ones expected, with enough digits to tell each pair apart."""
    if is_time(kind):
        exact = np.abs(values - usual) < 10
        return _times(kind, values, exact), _times(kind, usual, exact)
    if pa.types.is_boolean(kind):
        words = np.where([values > 0.5, usual > 0.5], "true", "false").tolist()
        return words[0], words[1]
    found, expected = contrast(values, usual)
    if pa.types.is_duration(kind):
        return [f"{text} s" for text in found], [f"{text} s" for text in expected]
    return found, expected


def written(column: pa.Array | pa.ChunkedArray) -> list[str]:
    """Each cell as text."""
    try:
        cells = column.cast(pa.large_string()).to_pylist()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        cells = column.to_pylist()
    if pa.types.is_float64(column.type):  # Scaled coordinates have noise in their last digits.
        cells = [cell and f"{float(cell):.15g}" for cell in cells]
    texts = ["" if cell is None else str(cell) for cell in cells]
    return [_IDLE_ZEROS.sub(r"\1", text) for text in texts] if is_time(column.type) else texts


def labels(records: pa.Table, names: Sequence[str]) -> list[str]:
    """Such as "shop=A, till=3", for each record."""
    pairs = []
    for name in names:
        cells, start = written(records[name]), plain(name, NAME_WIDTH)
        texts = {
            cell: f"{start}={plain(canonical(cell), NAME_WIDTH) or '(empty)'}"
            for cell in set(cells)
        }
        pairs.append([texts[cell] for cell in cells])
    return list(map(", ".join, zip(*pairs, strict=True)))


def stray_words(column: pa.ChunkedArray) -> list[str]:
    """The words in cells that hold no finite number; "" for an infinity."""
    cells = written(column)
    words = {cell: "" if _is_infinity(cell) else cell.strip() for cell in set(cells)}
    return [words[cell] for cell in cells]


def _is_infinity(cell: str) -> bool:
    try:
        return math.isinf(float(cell))
    except ValueError:
        return False


def _times(kind: pa.DataType, seconds: np.ndarray, exact: np.ndarray) -> list[str]:
    """Where not `exact`, to the second."""
    if pa.types.is_date(kind):
        kind, ticks = pa.date32(), np.round(seconds / 86_400)
    else:
        zone = getattr(kind, "tz", None)
        kind = pa.time64("us") if pa.types.is_time(kind) else pa.timestamp("us", zone)
        ticks = np.round(np.where(exact, seconds, np.round(seconds)) * 1e6)
    most = 0.999 * 2.0 ** (kind.bit_width - 1)
    ticks = np.nan_to_num(ticks).clip(-most, most).astype(f"i{kind.byte_width}")
    return written(to_arrow(ticks).view(kind))

"""pandas, Polars and Arrow objects, as Arrow tables."""

import sys
from collections.abc import Iterator
from numbers import Real
from typing import Any

import pyarrow as pa

from outsift.storage.errors import InputError
from outsift.storage.readers.columns import REASON_KEY
from outsift.storage.readers.schemas import MIXED_KEY


def is_of(obj: object, library: str, *classes: str) -> bool:
    """`isinstance`, without importing a library that the caller does not use."""
    module = sys.modules.get(library)
    return module is not None and isinstance(obj, tuple(getattr(module, c) for c in classes))


def is_frame(obj: object) -> bool:
    protocols = ("__arrow_c_stream__", "__arrow_c_array__")
    return (
        is_of(obj, "pandas", "DataFrame", "Series")
        or is_of(obj, "polars", "LazyFrame")
        or any(hasattr(type(obj), name) for name in protocols)
    )


def tables_of(obj: Any) -> Iterator[pa.Table]:
    """A frame's rows, in one table or more. What is computed or streamed comes in batches."""
    if is_of(obj, "pandas", "DataFrame", "Series"):
        yield from_pandas(obj, keep_index=not _has_default_index(obj))
    elif is_of(obj, "polars", "LazyFrame"):
        yield _from_polars(obj.clear().collect())
        yield from map(_from_polars, obj.collect_batches())
    elif is_of(obj, "polars", "DataFrame", "Series"):
        yield _from_polars(obj)
    elif isinstance(obj, pa.Table | pa.RecordBatch):
        yield pa.table(obj)
    elif isinstance(obj, pa.Array | pa.ChunkedArray):
        yield pa.table({"0": obj})
    else:
        stream = pa.RecordBatchReader.from_stream(obj)
        yield pa.Table.from_batches([], stream.schema)
        yield from (pa.Table.from_batches([batch]) for batch in stream)


def _from_polars(frame: Any) -> pa.Table:
    import polars as pl

    if isinstance(frame, pl.Series):
        frame = frame.to_frame(frame.name or "0")
    # Arrow has no types for these.
    objects = pl.col(name for name, kind in frame.schema.items() if kind == pl.Object)
    wide = pl.col(name for name, kind in frame.schema.items() if str(kind).endswith("Int128"))
    frame = frame.with_columns(objects.map_elements(str, pl.String), wide.cast(pl.Decimal(38, 0)))
    return frame.to_arrow()


def _has_default_index(frame: Any) -> bool:
    default = sys.modules["pandas"].RangeIndex(len(frame))
    return frame.index.names == [None] and frame.index.equals(default)


def from_pandas(frame: Any, keep_index: bool) -> pa.Table:
    frame = frame.to_frame() if frame.ndim == 1 else frame
    names = [str(name) for name in frame.columns]
    if len(set(names)) < len(names):
        repeated = max(names, key=names.count)
        raise InputError(f"The DataFrame has two columns named {repeated!r}. Rename one.")
    columns = _index_columns(frame.index, names) if keep_index else []
    columns += [_column(str(name), values) for name, values in frame.items()]
    schema = pa.schema([field for field, _ in columns])
    return pa.table([values for _, values in columns], schema=schema)


def _index_columns(index: Any, taken: list[str]) -> list[tuple[pa.Field, pa.Array]]:
    columns = []
    for level, label in enumerate(index.names):
        unnamed = "index" if index.nlevels == 1 else f"level_{level}"
        name = unnamed if label is None else str(label)
        while name in taken:
            name += "_"
        taken = [*taken, name]
        field, values = _column(name, index.get_level_values(level).to_series())
        columns.append((field.with_metadata({REASON_KEY: "index"}), values))
    return columns


def _is_stored_plainly(categories: Any) -> bool:
    """Arrow files cannot hold categories that are intervals, as from pandas.cut, or periods."""
    return not is_of(categories, "pandas", "IntervalIndex", "PeriodIndex")


def _column(name: str, series: Any) -> tuple[pa.Field, pa.Array]:
    if series.dtype == "category" and not _is_stored_plainly(series.cat.categories):
        series = series.cat.rename_categories(str)
    dense = series.array.to_dense() if hasattr(series.array, "to_dense") else series
    try:
        values, marks = pa.array(dense, from_pandas=True), None
    except (pa.ArrowException, OverflowError):
        # Objects of mixed types are carried as text, and still scored if most are numbers.
        present = series.dropna()
        numbers = sum(isinstance(value, Real) for value in present)
        scored = series.dtype == object and 2 * numbers >= len(present)
        marks = {MIXED_KEY: ""} if scored else None
        values = pa.array(series.astype("string"), pa.large_string(), from_pandas=True)
    return pa.field(name, values.type, metadata=marks), values

"""A run's results as columns of the caller's own frame. Rows are matched by position."""

from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from outsift.results.alignment import KnownRows
from outsift.results.columns import ResultColumns, extended, renamed
from outsift.results.explained import explained
from outsift.storage.errors import InputError
from outsift.storage.readers.frames import from_pandas, tables_of
from outsift.storage.readers.memory import is_grid
from outsift.stored import StoredRun

_SORTED = "If it was sorted or its values replaced since, attach first and do that afterwards."
_LAZY = (
    "{} may put rows in another order each time it computes a frame, as after {}. "
    "Call frame = frame.{}() before detect, and attach to that frame. "
)
_DASK = _LAZY.format("Dask", "merge, set_index or sort_values", "persist")
_POLARS = _LAZY.format("Polars", "join, group_by or unique", "collect")


def attach(run: StoredRun, frame: Any) -> Any:
    if is_grid(frame):
        return _xarray(ResultColumns(run), frame)
    # By name, so that no library is imported just to find that the frame is not one of its own.
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(frame).__mro__}
    for library, names, add in _ADDERS:
        if any((library, name) in kinds for name in names):
            return add(ResultColumns(run), frame)
    raise InputError(
        f"attach takes a pandas, Polars, Arrow or Dask frame or a named xarray object, not "
        f"this {type(frame).__name__}. For a plain array, use run.outlier and run.score."
    )


def _pandas(results: ResultColumns, frame: Any) -> Any:
    _require_rows(results, len(frame))
    return _pandas_rows(results, KnownRows.of(results.run), _as_frame(frame), 0)


def _pandas_rows(
    results: ResultColumns, known: KnownRows, frame: Any, start: int, cause: str = ""
) -> Any:
    import pandas as pd

    rows = np.arange(start, start + len(frame))
    scored = {
        str(name): from_pandas(column, keep_index=False)[0]
        for name, column in frame.items()
        if str(name) in known.columns
    }
    _require_order(known, rows, pa.table(scored), cause)
    taken = map(str, frame.columns.get_level_values(0))
    added = renamed(results.table(rows), taken)
    # The same types whether or not any row is flagged, as the partitions of a Dask frame need.
    types = {pa.string(): pd.StringDtype("pyarrow")}
    # Bare arrays, since pandas would align a Series by its index.
    columns = added.to_pandas(types_mapper=types.get).items()
    return frame.assign(**{name: column.array for name, column in columns})


def _dask(results: ResultColumns, frame: Any) -> Any:
    import dask
    import dask.dataframe

    # Dask may merge partitions differently for each query, so they are fixed before counting.
    frame = _as_frame(frame).optimize()
    partitions = frame.to_delayed(optimize_graph=False)
    lengths = dask.compute(*map(dask.delayed(len), partitions))
    _require_rows(results, sum(lengths))
    explained(results.run, 0, 0)  # What all reasons share is worked out once, not in every task.
    shared = dask.delayed(ResultColumns)(results.run)
    known = KnownRows.of(results.run)
    shared_known = dask.delayed(known, traverse=False)
    with_results = [
        dask.delayed(_pandas_rows)(shared, shared_known, partition, start, _DASK)
        for partition, start in zip(partitions, accumulate(lengths, initial=0), strict=False)
    ]
    meta = _pandas_rows(results, known, dask.dataframe.utils.make_meta(frame), 0)
    divisions = frame.divisions if frame.known_divisions else None
    return dask.dataframe.from_delayed(with_results, meta, divisions, verify_meta=False)


def _polars(results: ResultColumns, frame: Any) -> Any:
    import polars as pl

    frame = _as_frame(frame)
    _require_rows(results, len(frame))
    known, rows = KnownRows.of(results.run), np.arange(len(frame))
    _require_order(known, rows, _scored_polars(known, frame))
    return frame.hstack(pl.DataFrame(renamed(results.table(rows), frame.columns)))


def _scored_polars(known: KnownRows, frame: Any) -> pa.Table:
    return pa.table({n: next(tables_of(frame[n]))[0] for n in frame.columns if n in known.columns})


def _lazy_polars(results: ResultColumns, frame: Any) -> Any:
    import polars as pl

    _require_rows(results, frame.select(pl.len()).collect().item())
    taken, known = frame.collect_schema().names(), KnownRows.of(results.run)
    name = "_" * max(map(len, taken), default=0) + "_row"  # longer than any name that is taken

    def of_rows(batch: Any) -> Any:
        rows = batch.struct.field(name).to_numpy().astype(np.int64)
        _require_order(known, rows, _scored_polars(known, batch.struct.unnest()), _POLARS)
        wanted, places = np.unique(rows, return_inverse=True)
        return pl.DataFrame(renamed(results.table(wanted), taken))[places].to_struct()

    kind = of_rows(pl.DataFrame(schema={name: pl.Int64}).to_struct()).dtype
    needed = pl.struct(name, *(column for column in taken if column in known.columns))
    lookup = needed.map_batches(of_rows, kind, is_elementwise=True)
    numbered = frame.with_row_index(name)
    return numbered.select(pl.exclude(name), lookup).unnest(name)


def _arrow(results: ResultColumns, frame: Any) -> Any:
    _require_rows(results, len(frame))
    known, rows, table = KnownRows.of(results.run), np.arange(len(frame)), pa.table(frame)
    scored = {name: table[n] for n, name in enumerate(table.column_names) if name in known.columns}
    _require_order(known, rows, pa.table(scored))
    table = extended(table, results.table(rows))
    return table if isinstance(frame, pa.Table) else table.combine_chunks().to_batches()[0]


def _xarray(results: ResultColumns, dataset: Any) -> Any:
    from outsift.storage.writers.grid import attach_grid

    manifest = results.run.manifest
    return attach_grid(dataset, manifest.read_columns, manifest.counts.rows, manifest.grid, results)


def _as_frame(frame: Any) -> Any:
    return frame.to_frame() if hasattr(type(frame), "to_frame") else frame


def _require_rows(results: ResultColumns, rows: int) -> None:
    if rows != (expected := results.run.manifest.counts.rows):
        raise InputError(
            f"The frame has {rows:,} rows, and the run has {expected:,}. Rows are matched by "
            "position, so attach needs the whole table, in the order in which it was scored."
        )


def _require_order(known: KnownRows, rows: np.ndarray, scored: pa.Table, cause: str = "") -> None:
    if known.have_moved(rows, scored):
        raise InputError(
            "The frame's rows are not in the order in which they were scored, so the results "
            f"would land on the wrong rows. {cause}{_SORTED}"
        )


_ADDERS = (
    ("pandas", ("DataFrame", "Series"), _pandas),
    ("dask", ("DataFrame", "Series"), _dask),
    ("polars", ("DataFrame", "Series"), _polars),
    ("polars", ("LazyFrame",), _lazy_polars),
    ("pyarrow", ("Table", "RecordBatch"), _arrow),
)

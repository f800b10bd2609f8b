"""A run's results as columns of the caller's own frame. Rows are matched by position."""

from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from outsift.results.columns import ResultColumns, extended, renamed
from outsift.results.explained import explained
from outsift.storage.errors import InputError
from outsift.storage.readers.memory import is_grid
from outsift.stored import StoredRun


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
    return _pandas_rows(results, _as_frame(frame), 0)


def _pandas_rows(results: ResultColumns, frame: Any, start: int) -> Any:
    import pandas as pd

    taken = map(str, frame.columns.get_level_values(0))
    added = renamed(results.table(np.arange(start, start + len(frame))), taken)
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
    with_results = [
        dask.delayed(_pandas_rows)(shared, partition, start)
        for partition, start in zip(partitions, accumulate(lengths, initial=0), strict=False)
    ]
    meta = _pandas_rows(results, dask.dataframe.utils.make_meta(frame), 0)
    divisions = frame.divisions if frame.known_divisions else None
    return dask.dataframe.from_delayed(with_results, meta, divisions, verify_meta=False)


def _polars(results: ResultColumns, frame: Any) -> Any:
    import polars as pl

    frame = _as_frame(frame)
    _require_rows(results, len(frame))
    return frame.hstack(pl.DataFrame(renamed(results.table(np.arange(len(frame))), frame.columns)))


def _lazy_polars(results: ResultColumns, frame: Any) -> Any:
    import polars as pl

    _require_rows(results, frame.select(pl.len()).collect().item())
    taken = frame.collect_schema().names()

    def of_rows(rows: Any) -> Any:
        wanted, places = np.unique(rows.to_numpy().astype(np.int64), return_inverse=True)
        return pl.DataFrame(renamed(results.table(wanted), taken))[places].to_struct()

    kind = of_rows(pl.Series(dtype=pl.Int64)).dtype
    name = "_" * max(map(len, taken), default=0) + "_row"  # longer than any name that is taken
    lookup = pl.col(name).map_batches(of_rows, kind, is_elementwise=True)
    numbered = frame.with_row_index(name)
    return numbered.select(pl.exclude(name), lookup).unnest(name)


def _arrow(results: ResultColumns, frame: Any) -> Any:
    _require_rows(results, len(frame))
    table = extended(pa.table(frame), results.table(np.arange(len(frame))))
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


_ADDERS = (
    ("pandas", ("DataFrame", "Series"), _pandas),
    ("dask", ("DataFrame", "Series"), _dask),
    ("polars", ("DataFrame", "Series"), _polars),
    ("polars", ("LazyFrame",), _lazy_polars),
    ("pyarrow", ("Table", "RecordBatch"), _arrow),
)

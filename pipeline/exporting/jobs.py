"""One output file each: what goes into it, and the writer for its format.

A job holds no results and can be pickled, so that it can be done on any worker.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pyarrow as pa

from outsift.results.columns import ResultColumns
from outsift.results.export import FileRows, Stretch, flagged_pieces, input_rows, stored_rows
from outsift.storage.errors import InputError
from outsift.storage.output import Output
from outsift.storage.writers.arrow import write_arrow
from outsift.storage.writers.npy import Form, write_npy
from outsift.storage.writers.table import Written, write_csv, write_parquet

if TYPE_CHECKING:
    from outsift.storage.readers.arrays.grid import Grid


class Job(Protocol):
    @property
    def output(self) -> Output: ...

    def write(self, results: ResultColumns) -> Written: ...


@dataclass(frozen=True)
class StoredRows:
    """The flagged rows among these. They come from the run, not the input."""

    start: int
    stop: int
    files: FileRows | None

    def tables(self, results: ResultColumns) -> Iterator[pa.Table]:
        return stored_rows(results, self.start, self.stop, self.files)


@dataclass(frozen=True)
class InputRows:
    stretch: Stretch
    inliers: bool

    def tables(self, results: ResultColumns) -> Iterator[pa.Table]:
        return input_rows(results, self.stretch, self.inliers)


Rows = StoredRows | InputRows


@dataclass(frozen=True)
class ParquetJob:
    output: Output
    rows: Rows
    without: tuple[str, ...] = ()  # columns whose values the output's folder names hold

    def write(self, results: ResultColumns) -> Written:
        tables = (table.drop_columns(list(self.without)) for table in self.rows.tables(results))
        return write_parquet(self.output, tables)


@dataclass(frozen=True)
class CsvJob:
    output: Output
    rows: Rows
    delimiter: str | None = None  # None: as the output's suffix says
    decimal: str = "."

    def write(self, results: ResultColumns) -> Written:
        return write_csv(self.output, self.rows.tables(results), self.delimiter, self.decimal)


@dataclass(frozen=True)
class ArrowJob:
    output: Output
    rows: Rows
    like: str | None = None  # the one Arrow file that the rows came from
    without: tuple[str, ...] = ()

    def write(self, results: ResultColumns) -> Written:
        tables = (table.drop_columns(list(self.without)) for table in self.rows.tables(results))
        return Written(write_arrow(self.output, tables, self.like))


@dataclass(frozen=True)
class NpyJob:
    output: Output
    rows: Rows
    form: Form
    with_results: bool

    def write(self, results: ResultColumns) -> Written:
        tables = self.rows.tables(results)
        return Written(write_npy(self.output, tables, self.form, self.with_results))


@dataclass(frozen=True)
class PointsJob:
    output: Output
    stretch: Stretch
    rows: str
    noise_class: int
    compressed: bool | None = None  # None: as the input is

    def write(self, results: ResultColumns) -> Written:
        from outsift.storage.writers.las import write_las

        like, flagged = self.stretch.files[0].path, flagged_pieces(results, self.stretch)
        return Written(
            write_las(self.output, like, flagged, self.rows, self.noise_class, self.compressed)
        )


@dataclass(frozen=True)
class GridJob:
    """The results of every cell, on the input's grid."""

    output: Output
    stretch: Stretch
    grid: "Grid"

    def write(self, results: ResultColumns) -> Written:
        from outsift.storage.writers.grid import write_grid

        write_grid(self.output, self.grid, results, self.stretch.start)
        return Written(self.stretch.stop - self.stretch.start)


@dataclass(frozen=True)
class ZarrInliersJob:
    output: Output
    stretch: Stretch

    def write(self, results: ResultColumns) -> Written:
        from outsift.storage.writers.zarr_rows import write_kept_rows

        first, rows = self.stretch.start, self.stretch.stop - self.stretch.start

        def keep(start: int, stop: int) -> np.ndarray:
            return ~results.between("outlier", first + start, first + stop)

        return Written(write_kept_rows(self.output, self.stretch.files[0].path, rows, keep))


def grid_job(output: Output, stretch: Stretch, grid: "Grid", rows: str, zarr_copy: bool) -> Job:
    """`zarr_copy` is whether both the input and the output are Zarr."""
    if rows != "inliers":
        return GridJob(output, stretch, grid)
    if zarr_copy and len(grid.dims) == 1:
        return ZarrInliersJob(output, stretch)
    raise InputError(
        f"{output.path} would be a grid, which cannot lose cells. Use --rows all for each cell's "
        "score and flag, or export the inliers to .parquet or .csv."
    )

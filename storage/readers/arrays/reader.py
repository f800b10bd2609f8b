"""Files of arrays, opened: their grids chosen, and cut into pieces."""

from collections.abc import Iterator

import pyarrow as pa

from outsift.storage.errors import InputError, reading
from outsift.storage.fs import each
from outsift.storage.options import ReadOptions
from outsift.storage.readers import registry
from outsift.storage.readers.arrays import boxes
from outsift.storage.readers.arrays.grid import Grid, lay_out
from outsift.storage.readers.arrays.piece import ArrayPiece
from outsift.storage.readers.arrays.variable import ArrayFile
from outsift.storage.readers.columns import Column
from outsift.storage.readers.decoding import Decoding
from outsift.storage.readers.listing import InputFile
from outsift.storage.readers.schemas import settle
from outsift.storage.readers.spooled import is_spooled

_MOST_NOTES = 3
_MOST_LISTED = 12


class ArrayReader:
    counted = True

    def __init__(self, files: list[InputFile], options: ReadOptions) -> None:
        def opened(file: InputFile) -> tuple[Grid, pa.Schema, list[str]]:
            with reading(file.path):
                return lay_out(_array_file(file, options.raw_zarr), options)

        grids, schemas, others = zip(*each(opened, files, lambda file: file.path), strict=True)
        self.grids: list[Grid] = list(grids)
        self._decoding = Decoding.of(options)
        by_path = dict(zip((file.path for file in files), schemas, strict=True))
        self.schema, self.columns, self.lengths = settle(by_path, self._cells)
        # They are in no record, but --exclude may name them.
        off_grid = [name for name in others[0] if name not in self.schema.names]
        self.columns += [Column(name, "other dimensions", scorable=False) for name in off_grid]
        self.rows = sum(grid.cells for grid in self.grids)
        self.notes = [note for grid in self.grids for note in grid.file.notes][:_MOST_NOTES]
        self.notes += _grid_notes(self.grids[0], off_grid)

    def pieces(self, rows: int) -> Iterator[ArrayPiece]:
        return (piece for grid in self.grids for piece in self._pieces(grid, rows))

    def _pieces(self, grid: Grid, rows: int) -> Iterator[ArrayPiece]:
        for box in boxes.stripes(boxes.whole(grid.shape), grid.chunks, rows) if grid.cells else ():
            yield ArrayPiece(grid.file.path, boxes.cells_in(box), self._decoding, grid, box)

    def _cells(self, path: str, name: str) -> Iterator[pa.ChunkedArray]:
        grid = next(grid for grid in self.grids if grid.file.path == path)
        for piece in self._pieces(grid, grid.cells):
            yield from (table[0] for table in piece.read([name], piece.rows))


def _array_file(file: InputFile, raw: bool) -> ArrayFile:
    # Each format imports only its own libraries.
    if file.format == registry.NUMPY.name:
        from outsift.storage.readers.arrays.npy import NpyFile

        return NpyFile(file.path)
    if raw and (file.format != registry.ZARR.name or is_spooled(file.path)):
        raise InputError(
            "The reference run read its input undecoded, so decoded values from NetCDF or xarray "
            "may be in other units. Give a Zarr store that is written alike, or run detect again."
        )
    if file.format == registry.ZARR.name:
        from outsift.storage.readers.arrays.zarr import RawZarrFile, ZarrFile

        return RawZarrFile(file.path) if raw else ZarrFile(file.path)
    from outsift.storage.readers.arrays.netcdf import NetcdfFile

    return NetcdfFile(file.path)


def _grid_notes(grid: Grid, off_grid: list[str]) -> list[str]:
    notes = []
    if len(grid.dims) > 1:
        sides = " x ".join(f"{n} ({size:,})" for n, size in zip(grid.dims, grid.shape, strict=True))
        notes.append(f"Each row is a cell of the grid {sides}.")
    if off_grid:
        more = f" and {len(off_grid) - _MOST_LISTED:,} more" if off_grid[_MOST_LISTED:] else ""
        notes.append(
            f"Left out for their other dimensions: {', '.join(off_grid[:_MOST_LISTED])}{more}. "
            "--columns can choose them."
        )
    return notes

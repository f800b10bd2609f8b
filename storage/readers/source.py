"""Opening the input, whatever its format."""

from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from outsift.storage.errors import InputError
from outsift.storage.fs import absolute
from outsift.storage.options import ReadOptions
from outsift.storage.readers import registry, vectors
from outsift.storage.readers.base import Counts, Part, Piece, Reader, group_by_rows
from outsift.storage.readers.listing import InputFile, fingerprint, list_files
from outsift.storage.readers.spooled import reworded, rewording
from outsift.storage.run.group import Group

if TYPE_CHECKING:
    from outsift.storage.readers.arrays.grid import Grid
    from outsift.storage.readers.las.crs import System


class FileParts(NamedTuple):
    """One input file's share of the table. A file without rows has no parts."""

    path: str
    first_row: int
    rows: int
    parts: list[Part]


class Source:
    """An input table, known from file headers and a few first rows.

    Attributes
    ----------
    inputs : the inputs as given, made absolute, to open the source again from anywhere
    listed, paths : the files, in reading order, and their names
    format : the files' entry in the registry
    fingerprint : changes when a file changes, or is added or removed
    names : all original columns
    columns : the scored columns, with `name[i]` for the elements of a vector
    vectors : lists of places in `columns` that share one unit, such as an embedding's
    grids : each file's grid, for the formats that hold arrays
    systems : of each LAS or LAZ file, its reference system
    point_cloud : whether the scored columns are positions in space
    ignored : the other columns, each with the reason
    schema : the schema of the records
    estimated_rows, counted : the number of rows, and whether that is exact
    cache_bytes : about how much the parts store, when they are given a cache
    notes : sentences about what was assumed or skipped
    """

    def __init__(self, inputs: list[str], files: list[InputFile], options: ReadOptions) -> None:
        self.format = registry.named(files[0].format)
        self._reader: Reader = self.format.load_reader(files[0].path)(files, options)
        self.inputs, self.listed = inputs, files
        self.paths = [file.path for file in files]
        self.fingerprint = fingerprint(files)
        self.schema: pa.Schema = self._reader.schema
        self.names: list[str] = self.schema.names
        where = self.paths[0] if len(files) == 1 else f"{self.paths[0]} (and the other files)"
        lengths = getattr(self._reader, "lengths", {})
        self.columns, ignored, self.vectors = vectors.choose_with_vectors(
            self._reader.columns, lengths, options, where, self.format == registry.CSV
        )
        self.ignored = {name: ignored[name] for name in self.names if name in ignored}
        self.grids: list[Grid] = getattr(self._reader, "grids", [])
        self.systems: dict[str, System] = getattr(self._reader, "systems", {})
        self.point_cloud: bool = getattr(self._reader, "point_cloud", False)
        if self.point_cloud:  # x, y and z, in whichever order --columns named them
            self.columns = sorted(self.columns)
        self.cache_bytes: int = getattr(self._reader, "cache_bytes", 0)
        self.estimated_rows = self._reader.rows
        self.counted = self._reader.counted
        self.notes = [reworded(note, self.paths) for note in self._reader.notes]
        self.notes += vectors.offers(self.ignored, lengths)

    def grid(self) -> "Grid":
        """The one grid that the whole table lies on."""
        if not self.grids:
            raise InputError(
                "Only the results of NetCDF, HDF5, Zarr or NumPy input can be put back on a grid. "
                "Export to .parquet or .csv instead."
            )
        if len(self.grids) > 1:
            raise InputError(
                f"The input is {len(self.grids):,} files, each with a grid of its own. Export to "
                "a folder instead, by ending its name in /."
            )
        return self.grids[0]

    def parts(self, rows: int, cache: Group | None = None) -> list[Part]:
        """Consecutive stretches of about `rows` rows, or longer where a file cannot be cut."""
        return self._grouped(self._pieces(rows, cache), rows)

    def files(
        self, rows: int, counts: Counts | None = None, cache: Group | None = None
    ) -> list[FileParts]:
        """Each file with its place in the table, and parts of about `rows` rows of it alone.

        Files that are not `counted` are read to count their rows, unless `counts` gives what
        `Part.numbers` counted on an earlier pass.
        """
        pieces = deque(self._pieces(rows, cache))
        sizes = deque(self._count(pieces, rows) if counts is None else counts)
        files, first_row = [], 0
        for path in self.paths:
            own, size = [], 0
            while pieces and pieces[0].path == path:
                own.append(pieces.popleft())
            while sizes and sizes[0][0] == path:
                size += sizes.popleft()[1]
            files.append(FileParts(path, first_row, size, self._grouped(tuple(own), rows)))
            first_row += size
        return files

    def _pieces(self, rows: int, cache: Group | None) -> tuple[Piece, ...]:
        pieces = self._reader.pieces(rows)
        return tuple(pieces if cache is None else (piece.cached(cache) for piece in pieces))

    def _count(self, pieces: Sequence[Piece], rows: int) -> Counts:
        if self.counted:
            return [(piece.path, piece.rows) for piece in pieces]
        counts: Counts = []
        for part in self._grouped(tuple(pieces), rows):
            deque(part.numbers(rows, counts), maxlen=0)
        return counts

    def _grouped(self, pieces: tuple[Piece, ...], rows: int) -> list[Part]:
        groups = group_by_rows([piece.rows for piece in pieces], rows)
        columns = tuple(self.columns)
        return [Part(pieces[group], columns, self.schema) for group in groups]


def open_source(inputs: Sequence[str], options: ReadOptions) -> Source:
    """Open paths, folders, globs or URLs as one table, without a pass over the data."""
    paths = [absolute(path) for path in inputs]
    with rewording(paths):
        return Source(paths, list_files(paths), options)

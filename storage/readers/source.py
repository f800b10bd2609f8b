"""Opening the input, whatever its format."""

from collections.abc import Sequence

import pyarrow as pa

from outsift.storage.options import ReadOptions
from outsift.storage.readers.base import Part, Reader, group_by_rows
from outsift.storage.readers.columns import choose
from outsift.storage.readers.files import absolute
from outsift.storage.readers.listing import InputFile, fingerprint, list_files


class Source:
    """An input table, known from file headers and a few first rows.

    Attributes
    ----------
    inputs : the inputs as given, made absolute, to open the source again from anywhere
    paths : the files, in reading order
    fingerprint : changes when a file changes, or is added or removed
    names : all original columns
    columns : the scored columns
    ignored : the other columns, each with the reason
    schema : the schema of the records
    estimated_rows, counted : the number of rows, and whether that is exact
    notes : sentences about what was assumed or skipped
    """

    def __init__(self, inputs: list[str], files: list[InputFile], options: ReadOptions) -> None:
        self._reader = _open_reader(files, options)
        self.inputs = inputs
        self.paths = [file.path for file in files]
        self.fingerprint = fingerprint(files)
        self.schema: pa.Schema = self._reader.schema
        self.names: list[str] = self.schema.names
        where = self.paths[0] if len(files) == 1 else f"{self.paths[0]} (and the other files)"
        self.columns, self.ignored = choose(self._reader.columns, options, where)
        self.estimated_rows = self._reader.rows
        self.counted = self._reader.counted
        self.notes = self._reader.notes

    def parts(self, rows: int) -> list[Part]:
        """Consecutive stretches of about `rows` rows, or longer where a file cannot be cut."""
        pieces = tuple(self._reader.pieces(rows))
        groups = group_by_rows([piece.rows for piece in pieces], rows)
        columns = tuple(self.columns)
        return [Part(pieces[group], columns, self.schema) for group in groups]


def open_source(inputs: Sequence[str], options: ReadOptions) -> Source:
    """Open paths, folders, globs or URLs as one table, without a pass over the data."""
    paths = [absolute(path) for path in inputs]
    return Source(paths, list_files(paths), options)


def _open_reader(files: list[InputFile], options: ReadOptions) -> Reader:
    # Each format imports only its own libraries.
    if files[0].format == "Parquet":
        from outsift.storage.readers.parquet import ParquetReader

        return ParquetReader(files)
    if files[0].format == "CSV":
        from outsift.storage.readers.csv.reader import CsvReader

        return CsvReader(files, options)
    from outsift.storage.readers.arrays import ArrayReader

    return ArrayReader(files)

"""Arrow IPC files, also known as Feather, cut at their record batches."""

import mmap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from outsift.storage.errors import reading
from outsift.storage.fs import each, is_local, open_file
from outsift.storage.options import ReadOptions
from outsift.storage.readers.base import Piece, group_by_rows
from outsift.storage.readers.batches import BATCH_BYTES
from outsift.storage.readers.decoding import Decoding
from outsift.storage.readers.listing import InputFile
from outsift.storage.readers.schemas import Filled, mark_sparse, settle
from outsift.storage.readers.typed_piece import TypedPiece, held_in


class IpcFile:
    """Arrow's file form, whose batches can be read in any order, or its stream form."""

    def __init__(self, source: Any, release: Callable[[], None]) -> None:
        self._source, self._release = source, release
        magic = source.read(6)
        if magic.startswith(b"FEA1"):
            raise ValueError("it is Feather version 1; save it again with pyarrow.feather")
        self.seekable = magic == b"ARROW1"
        try:
            self.schema: pa.Schema = self._reader([]).schema
        except pa.ArrowInvalid as error:
            raise ValueError("it is cut short, damaged, or no Arrow file") from error

    def batches(self, names: Sequence[str], numbers: range | None) -> Iterator[pa.RecordBatch]:
        """These columns of the numbered batches, or of all. Without any, the first column."""
        reader = self._reader([self.schema.get_field_index(name) for name in names] or [0])
        batches: Iterable[pa.RecordBatch] = reader
        if self.seekable:
            batches = map(reader.get_batch, numbers or range(reader.num_record_batches))
        for batch in batches:
            yield batch
            self._release()

    def read(self, names: Sequence[str], numbers: range | None = None) -> Iterator[pa.Table]:
        for batch in self.batches(names, numbers):
            batch.validate()
            step = max(len(batch) * BATCH_BYTES // max(batch.get_total_buffer_size(), 1), 1)
            for start in range(0, len(batch), step):
                rows = batch.slice(start, step)
                rows.validate(full=True)  # Arrow trusts a file's offsets, and crashes on bad ones.
                yield pa.Table.from_batches([rows])
                self._release()

    def _reader(self, fields: list[int]) -> Any:
        self._source.seek(0)
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        open_form = pa.ipc.open_file if self.seekable else pa.ipc.open_stream
        return open_form(self._source, options=options)


@contextmanager
def _open(path: str) -> Iterator[IpcFile]:
    """A local file is mapped, so that no batch has to fit in memory unless it is compressed."""
    with open_file(path, read_ahead=False) as file:
        if not (is_local(path) and hasattr(mmap, "MADV_DONTNEED")):
            yield IpcFile(file, lambda: None)
            return
        # It is unmapped when the last array that points into it is gone.
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    # Pages that were read count against a worker's memory limit until they are given back.
    yield IpcFile(pa.BufferReader(mapped), lambda: mapped.madvise(mmap.MADV_DONTNEED))


@dataclass
class ArrowPiece(TypedPiece):
    batches: range | None  # None for all.
    columnar = True

    def read(self, names: Sequence[str], batch_rows: int) -> Iterator[pa.Table]:
        with _open(self.path) as file:
            yield from file.read(held_in(file.schema, names), self.batches)


class ArrowReader:
    counted = True

    def __init__(self, files: list[InputFile], options: ReadOptions) -> None:
        self._paths = [file.path for file in files]
        schemas, self._sizes, self._seekable = zip(*each(_survey, self._paths), strict=True)
        by_path = dict(zip(self._paths, schemas, strict=True))
        self.schema, self.columns, self.lengths = settle(by_path, _cells)
        self.rows = sum(map(sum, self._sizes))
        self.notes: list[str] = []
        self._decoding = Decoding.of(options)
        mark_sparse(self.columns, self.rows, self._filled)

    def _filled(self, names: set[str]) -> Filled:
        for path in self._paths:
            with reading(path), _open(path) as file:
                for batch in file.batches(held_in(file.schema, [*names]), None):
                    cells = zip(batch.schema.names, batch.columns, strict=True)
                    yield [(name, len(c) - c.null_count) for name, c in cells if name in names]

    def pieces(self, rows: int) -> Iterator[Piece]:
        for path, sizes, seekable in zip(self._paths, self._sizes, self._seekable, strict=True):
            for run in group_by_rows(sizes, rows) if seekable else [slice(0, len(sizes))]:
                if total := sum(sizes[run]):
                    yield ArrowPiece(path, total, self._decoding, range(run.start, run.stop))


def _survey(path: str) -> tuple[pa.Schema, list[int], bool]:
    """The schema, and the rows of each batch, which a file's footer does not give."""
    with reading(path), _open(path) as file:
        flat = [field for field in file.schema if pa.types.is_primitive(field.type)]
        cheapest = sorted(flat, key=lambda field: field.type.bit_width)[:1]
        batches = file.batches([field.name for field in cheapest], None) if file.schema else ()
        return file.schema, [len(batch) for batch in batches], file.seekable


def _cells(path: str, name: str) -> Iterator[pa.ChunkedArray]:
    with _open(path) as file:
        yield from (table[0] for table in file.read([name]))

"""Tiles of LAS, LAZ or COPC as one table of points."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from typing import IO

import numpy as np

from outsift.storage.errors import reading
from outsift.storage.fs import each, open_file
from outsift.storage.options import ReadOptions
from outsift.storage.readers.base import group_by_rows
from outsift.storage.readers.columns import merge_schemas, reason_left_out
from outsift.storage.readers.las import crs, laz
from outsift.storage.readers.las.header import LASZIP, CorruptError, Header, read_header
from outsift.storage.readers.las.pieces import LasPiece, LazPiece
from outsift.storage.readers.las.points import AXES, Layout
from outsift.storage.readers.listing import InputFile, fingerprint

# Of records. That is about eight chunks, enough for one call of the decoder to use several cores.
_PIECE_BYTES = 12_000_000


@dataclass(frozen=True)
class Tile:
    layout: Layout
    system: crs.System
    in_degrees: bool
    pieces: list[LasPiece]  # one for a whole uncompressed file, which can be cut anywhere
    notes: list[str]


class LasReader:
    counted = True

    def __init__(self, files: list[InputFile], options: ReadOptions) -> None:
        opened = each(_open_tile, files, lambda file: file.path)
        tiles = {file.path: tile for file, tile in zip(files, opened, strict=True)}
        self.systems = {path: tile.system for path, tile in tiles.items()}
        self.notes = crs.require_one_system(self.systems)
        self.notes += [note for tile in opened for note in tile.notes][:5]
        self._pieces = [piece for tile in opened for piece in tile.pieces]
        self.rows = sum(piece.rows for piece in self._pieces)
        self.cache_bytes = sum(
            piece.rows * piece.layout.format.size
            for piece in self._pieces
            if isinstance(piece, LazPiece)
        )
        # Tiles nearly always share their fields, so only the first of each run is looked into.
        runs = groupby(tiles, lambda path: tiles[path].layout.dtype)
        layouts = {path: tiles[path].layout for path in (next(paths) for _, paths in runs)}
        self.schema, self.columns = merge_schemas(
            {path: it.table(np.zeros(0, it.dtype), it.names).schema for path, it in layouts.items()}
        )
        for column in self.columns:
            column.reason = "" if column.name in AXES else "not a coordinate"
        scored = {column.name for column in self.columns if not reason_left_out(column, options)}
        in_degrees = any(tile.in_degrees for tile in opened)
        self.point_cloud = scored == set(AXES) and not in_degrees
        if in_degrees:
            self.notes.append(
                "x and y are in degrees and z is not, so the points are scored as a table. "
                "For distances in space, reproject them first."
            )

    def pieces(self, rows: int) -> Iterator[LasPiece]:
        for piece in self._pieces:
            if isinstance(piece, LazPiece):  # Always cut alike, so that its cache stays of use.
                yield piece
                continue
            size = piece.layout.format.size
            step = min(rows, _PIECE_BYTES // size)
            for first in range(0, piece.rows, step):
                count = min(step, piece.rows - first)
                yield replace(piece, rows=count, start=piece.start + first * size)


def _open_tile(file: InputFile) -> Tile:
    with reading(file.path), open_file(file.path) as stream:
        header = read_header(stream)
        layout, system = Layout.of(header), crs.read_system(stream, header)
        if header.compressed:
            pieces, spare = _laz_pieces(file, stream, header, layout), 0
        else:
            pieces, spare = _las_pieces(file.path, header, layout)
    # Some files that call themselves geographic hold other numbers.
    in_degrees = system.geographic and (abs(header.fields["bounds"][:2]) <= [[360], [90]]).all()
    note = f"{file.path} has room for {spare:,} more points than its header counts; none was read."
    return Tile(layout, system, bool(in_degrees), pieces, [note] if spare else [])


def _las_pieces(path: str, header: Header, layout: Layout) -> tuple[list[LasPiece], int]:
    """Also returns for how many more points there is room."""
    room = (header.points_stop - len(header.data)) // layout.format.size
    if header.points > room:
        raise CorruptError(f"its header claims {header.points:,} points, and it holds {room:,}")
    return [LasPiece(path, header.points, layout, len(header.data))], room - header.points


def _laz_pieces(
    file: InputFile, stream: IO[bytes], header: Header, layout: Layout
) -> list[LasPiece]:
    laszip = header.payload(stream, *LASZIP)
    chunks = laz.read_chunks(stream, header, laszip)
    starts = list(accumulate((chunk.size for chunk in chunks), initial=laz.chunks_start(header)))
    counts = [chunk.points for chunk in chunks]
    return [
        LazPiece(
            file.path,
            sum(counts[some]),
            layout,
            starts[some.start],
            chunks[some],
            laszip,
            np.array(header.fields["bounds"]),
            name=f"{fingerprint([file])}-{some.start}-{some.stop}",
        )
        for some in group_by_rows(counts, _PIECE_BYTES // layout.format.size)
    ]

"""One array of a file, read a box or a few cells at a time."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import IO, Any, Protocol

import numpy as np

from outsift.storage.readers.arrays import boxes
from outsift.storage.readers.arrays.boxes import Box
from outsift.storage.readers.batches import BATCH_BYTES

_TEXT_BYTES = 2048  # Allowed for a cell of text whose length the file does not state.
_NO_LOCK = nullcontext()


@dataclass(frozen=True)
class Variable:
    data: Any  # Has a shape and a dtype, and gives an array for a box.
    dims: tuple[str, ...] | None = None  # None if the file does not name them.
    stored_chunks: tuple[int, ...] | None = None
    coordinate: bool = False
    fills: tuple[float, ...] = ()  # Values that mean missing, where `data` does not mask them.
    text_bytes: int = _TEXT_BYTES
    lock: AbstractContextManager = _NO_LOCK  # Held while `data` is read.

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def chunks(self) -> tuple[int, ...]:
        return self.stored_chunks or (1,) * len(self.shape)

    @property
    def cell_bytes(self) -> int:
        return max(self.data.dtype.itemsize, 1) if self.has_fixed_cells else self.text_bytes

    @property
    def has_fixed_cells(self) -> bool:
        return not self.data.dtype.hasobject

    def read(self, box: Box) -> np.ndarray:
        """The cells of a box over the first axes, with all of any further axis."""
        return self._masked(self._raw(self._extended(box)))

    def pick(self, index: tuple[np.ndarray, ...]) -> np.ndarray:
        """The cells at these places along the first axes. Only their chunks are decoded."""
        box = self._extended(tuple(slice(int(at.min()), int(at.max()) + 1) for at in index))
        picked = np.empty((len(index[0]), *self.shape[len(index) :]), self.data.dtype)
        for tile in self._tiles(box):
            sides = list(zip(index, tile, strict=False))
            inside = [(at >= side.start) & (at < side.stop) for at, side in sides]
            if len(rows := np.flatnonzero(np.logical_and.reduce(inside))):
                places = tuple(at[rows] - side.start for at, side in sides)
                picked[(rows, *tile[len(index) :])] = self._raw(tile)[places]
        return self._masked(picked)

    def spilled(self, box: Box, file: IO[bytes]) -> "Variable":
        """A copy of one box in a temporary file, in which any part is cheap to read."""
        offsets = []
        for tile in self._tiles(self._extended(box)):
            offsets.append((tile, file.seek(0, 2)))
            file.write(np.ascontiguousarray(self._raw(tile), self.data.dtype).view(np.uint8).data)
        file.flush()
        return replace(self, data=_Spill(self.shape, self.data.dtype, file, offsets), lock=_NO_LOCK)

    def _tiles(self, box: Box) -> Any:
        return boxes.tiles(box, self.chunks, BATCH_BYTES // 2 // self.cell_bytes)

    def _extended(self, box: Box) -> Box:
        return (*box, *boxes.whole(self.shape[len(box) :]))

    def _raw(self, box: Box) -> np.ndarray:
        with self.lock:
            return np.asarray(self.data[box])

    def _masked(self, values: np.ndarray) -> np.ndarray:
        if not self.fills:
            return values
        missing = np.logical_or.reduce([values == fill for fill in self.fills])
        return np.ma.masked_array(values, missing) if missing.any() else values


@dataclass
class _Spill:
    shape: tuple[int, ...]
    dtype: np.dtype
    file: IO[bytes]
    offsets: list[tuple[Box, int]]  # Of each tile, which is stored in C order.

    def __getitem__(self, box: Box) -> np.ndarray:
        values = np.empty(boxes.shape_of(box), self.dtype)
        for tile, offset in self.offsets:
            if shared := boxes.overlap(box, tile):
                stored = np.memmap(self.file, self.dtype, "r", offset, boxes.shape_of(tile))
                values[boxes.within(shared, box)] = stored[boxes.within(shared, tile)]
        return values


class ArrayFile(Protocol):
    """What a task needs to open a file again. The one array of a bare file has the name ''."""

    path: str
    notes: list[str]

    def open(self) -> AbstractContextManager[dict[str, Variable]]: ...

"""NumPy's .npy files, with plain reads: mapped pages would count against a worker's memory."""

import ast
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import numpy as np

from outsift.storage.fs import open_file
from outsift.storage.readers.arrays.boxes import Box
from outsift.storage.readers.arrays.variable import Variable

_HEADER_BYTES = 1 << 20  # NumPy's own limit refuses a few hundred fields.


class NpyFile:
    """The header is parsed once, since Python 3.11 cannot run `ast` on two threads."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.notes: list[str] = []
        with open_file(path) as file:
            self.shape, self.by_column, self.dtype = _header(file)
            self.offset = file.tell()
            size = file.seek(0, 2)
        if self.dtype.hasobject:
            raise ValueError("it holds pickled Python objects; save it as an array of numbers")
        if len(self.shape) not in ((1,) if self.dtype.names else (1, 2)):
            raise ValueError(f"its shape is {self.shape}; reshape it to (rows, columns)")
        if size < self.offset + math.prod(self.shape) * self.dtype.itemsize:
            raise ValueError("the file is cut short")

    @contextmanager
    def open(self) -> Iterator[dict[str, Variable]]:
        with open_file(self.path) as file:
            yield {"": Variable(_Rows(self.shape, self.dtype, self.by_column, self.offset, file))}


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    npy = np.lib.format
    version = npy.read_magic(file)
    if version < (3, 0):
        read = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        return read(file, max_header_size=_HEADER_BYTES)
    # Version 3 differs in being UTF-8, and NumPy has no public reader for it.
    size = min(int.from_bytes(file.read(4), "little"), _HEADER_BYTES)
    header = ast.literal_eval(file.read(size).decode())
    return header["shape"], header["fortran_order"], npy.descr_to_dtype(header["descr"])


@dataclass
class _Rows:
    shape: tuple[int, ...]
    dtype: np.dtype
    by_column: bool
    offset: int
    file: IO[bytes]

    def __getitem__(self, box: Box) -> np.ndarray:
        rows, width = box[0], math.prod(self.shape[1:])
        shape = (rows.stop - rows.start, *self.shape[1:])
        values = np.empty(shape, self.dtype, "F" if self.by_column else "C")
        if self.by_column and len(shape) == 2:
            for j, column in enumerate(values.T):
                self._fill(column, j * self.shape[0] + rows.start)
        else:
            self._fill(values, rows.start * width)
        return values[(slice(None), *box[1:])]

    def _fill(self, target: np.ndarray, first_item: int) -> None:
        self.file.seek(self.offset + first_item * self.dtype.itemsize)
        if self.file.readinto(target.reshape(-1).view(np.uint8)) != target.nbytes:  # type: ignore
            raise ValueError("the file is cut short")

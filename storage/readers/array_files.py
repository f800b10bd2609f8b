"""Row ranges of one .npy file or Zarr store."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from outsift.storage.readers.files import open_file


class ArrayFile:
    """A 1-D or 2-D array, or a 1-D array of records, seen as named columns."""

    chunk_rows = 1
    index_names: Sequence[str] = ()
    notes: Sequence[str] = ()

    def __init__(self, path: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
        if len(shape) not in ((1,) if dtype.names else (1, 2)):
            raise ValueError(f"its shape is {shape}; reshape it to (rows, columns)")
        self.path = path
        self.rows = shape[0]
        self.width = shape[1] if len(shape) == 2 else 1
        if self.width > 100_000:
            raise ValueError(f"it has {self.width:,} columns; should it be transposed?")
        if dtype.names:
            self.dtypes = {name: dtype[name] for name in dtype.names}
        else:
            self.dtypes = {str(j): dtype for j in range(self.width)}

    def read(self, start: int, stop: int, names: Sequence[str]) -> np.ndarray | list[np.ndarray]:
        """The named columns: a list, or a transposed matrix when they lie in one."""
        block = self._read_rows(start, stop)
        if block.dtype.names:
            return [block[name].ravel() for name in names]
        block = block.reshape(stop - start, self.width)
        if list(names) == list(self.dtypes):
            return block.T
        return block.take([int(name) for name in names], axis=1).T

    def _read_rows(self, start: int, stop: int) -> np.ndarray:
        raise NotImplementedError


class NpyFile(ArrayFile):
    """Read with plain reads: mapped pages would count against a worker's memory limit."""

    def __init__(self, path: str) -> None:
        npy = np.lib.format
        with open_file(path) as file:
            old = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
            shape, self._by_column, self._dtype = read_header(file)
            self._offset = file.tell()
            size = file.seek(0, 2)
        if self._dtype.hasobject:
            raise ValueError("it holds pickled Python objects; save it as an array of numbers")
        super().__init__(path, shape, self._dtype)
        if size < self._offset + self.rows * self.width * self._dtype.itemsize:
            raise ValueError("the file is cut short")

    def _read_rows(self, start: int, stop: int) -> np.ndarray:
        with open_file(self.path) as file:
            if not self._by_column:
                block = np.empty((stop - start, self.width), self._dtype)
                self._fill(file, block, start * self.width)
                return block
            columns = np.empty((self.width, stop - start), self._dtype)
            for j, column in enumerate(columns):
                self._fill(file, column, j * self.rows + start)
            return columns.T

    def _fill(self, file: IO[bytes], target: np.ndarray, first_item: int) -> None:
        file.seek(self._offset + first_item * self._dtype.itemsize)
        if file.readinto(target.reshape(-1).view(np.uint8)) != target.nbytes:  # type: ignore
            raise ValueError("the file is cut short")


class ZarrFile(ArrayFile):
    """An array, or a group whose 1-D arrays are the columns, in order of name."""

    def __init__(self, path: str) -> None:
        import zarr

        node = zarr.open(path, mode="r")
        self._columns: dict[str, Any] = {}
        if isinstance(node, zarr.Array):
            super().__init__(path, node.shape, node.dtype)
            self._array, self.chunk_rows = node, node.chunks[0]
            return
        with warnings.catch_warnings(action="ignore"):  # Zarr warns of every foreign file.
            self._open_group(path, dict(sorted(node.arrays())))

    def _open_group(self, path: str, arrays: dict[str, Any]) -> None:
        self.index_names = [name for name, a in arrays.items() if _dimensions(a) == [name]]
        data = {name: a for name, a in arrays.items() if name not in self.index_names}
        shapes = Counter(a.shape for a in data.values() if a.ndim == 1)
        if not shapes:
            example = f", such as {path}/{next(iter(data))}" if data else ""
            raise ValueError(f"the group has no 1-D arrays; give the path of an array{example}")
        shape = max(shapes, key=lambda shape: (shapes[shape], shape))
        self._columns = {name: a for name, a in arrays.items() if a.shape == shape}
        self.path, self.rows = path, shape[0]
        self.dtypes = {name: a.dtype for name, a in self._columns.items()}
        self.chunk_rows = max(a.chunks[0] for name, a in self._columns.items() if name in data)
        if others := [name for name in arrays if name not in self._columns]:
            self.notes = [f"Left out arrays of {path} with another shape: {', '.join(others)}."]

    def read(self, start: int, stop: int, names: Sequence[str]) -> np.ndarray | list[np.ndarray]:
        if self._columns:
            return [self._columns[name][start:stop] for name in names]
        return super().read(start, stop, names)

    def _read_rows(self, start: int, stop: int) -> np.ndarray:
        return np.asarray(self._array[start:stop])


def _dimensions(array: Any) -> list[str]:
    """The dimension names that xarray records, in Zarr format 3 or 2."""
    named = getattr(array.metadata, "dimension_names", None)
    return list(named or array.attrs.get("_ARRAY_DIMENSIONS", ()))

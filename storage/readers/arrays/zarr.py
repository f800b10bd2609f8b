"""A Zarr array, or the arrays of a Zarr group."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import zarr

from outsift.storage import fs
from outsift.storage.readers.arrays.decoded import ORDER_ATTRIBUTE, decode, quietly, variables_of
from outsift.storage.readers.arrays.variable import Variable

_ABSENT = 2**64 - 1  # In a shard's index, which has an offset and a length for each chunk.


class ZarrFile:
    """Consolidated metadata is never used: appending to an array leaves it out of date."""

    def __init__(self, path: str) -> None:
        self.path = path
        with quietly():
            node = _open(path)
            arrays = dict(sorted(node.arrays())) if isinstance(node, zarr.Group) else {"": node}
            if not arrays:
                inner = next((f", such as {path}/{name}" for name in node.group_keys()), "")
                raise ValueError(f"the group has no arrays; give the path of one that has{inner}")
        self.notes = _absent_chunks(path, arrays)
        self._places = {name: n for n, name in enumerate(node.attrs.get(ORDER_ATTRIBUTE, ()))}
        self._group = path  # In which xarray finds the arrays that have named dimensions.
        self._named = [name for name, array in arrays.items() if _dimensions(array) is not None]
        if self._named == [""]:
            self._group, _, name = path.rpartition("/")
            self._named = [name] if _is_group(self._group) else []
        self._plain = [name for name in arrays if name not in self._named and self._group == path]
        self._plain = self._plain if self._named else list(arrays)

    @contextmanager
    def open(self) -> Iterator[dict[str, Variable]]:
        found = self._decoded() if self._named else {}
        for name in self._plain:
            with quietly():
                array = _open(f"{self.path}/{name}".rstrip("/"))
            found[name] = Variable(array, _dimensions(array), array.chunks, fills=_fills(array))
        yield {
            name: found[name] for name in sorted(found, key=lambda n: (self._places.get(n, -1), n))
        }

    def _decoded(self) -> dict[str, Variable]:
        import xarray as xr

        class NamedArrays(xr.backends.ZarrStore):
            """xarray refuses a whole group if one of its arrays has no named dimensions."""

            def array_keys(self) -> tuple[str, ...]:
                arrays = self.arrays()
                return tuple(name for name, array in arrays if _dimensions(array) is not None)

        with quietly():
            group = zarr_store(self._group, read_only=True)
            store = NamedArrays.open_group(group, mode="r", consolidated=False)
        dataset = decode(xr.open_dataset, store, engine="store")
        # One array of a group is read with its coordinates.
        return variables_of(dataset if self._group == self.path else dataset[self._named])


class RawZarrFile:
    """Undecoded: an array of rows by columns, or a group's 1-D arrays of the commonest length."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.notes: list[str] = []

    @contextmanager
    def open(self) -> Iterator[dict[str, Variable]]:
        with quietly():
            node = zarr.open(zarr_store(self.path, read_only=True), mode="r")
            arrays = _raw_columns(node) if isinstance(node, zarr.Group) else {"": node}
        yield {name: Variable(array, None, array.chunks) for name, array in arrays.items()}


def _raw_columns(group: zarr.Group) -> dict[str, Any]:
    arrays = {name: array for name, array in sorted(group.arrays()) if array.ndim == 1}
    shapes = Counter(array.shape for name, array in arrays.items() if _dimensions(array) != (name,))
    if not shapes:
        raise ValueError("the group has no 1-D arrays; give the path of one of its arrays")
    shape = max(shapes, key=lambda shape: (shapes[shape], shape))
    return {name: array for name, array in arrays.items() if array.shape == shape}


def zarr_store(path: str, read_only: bool = False) -> Any:
    """What to give Zarr or xarray, which take a local name with :: in it for a chain of URLs."""
    return zarr.storage.LocalStore(path, read_only=read_only) if fs.is_local(path) else path


def _open(path: str) -> Any:
    store = zarr_store(path, read_only=True)
    with suppress(zarr.errors.NodeTypeValidationError, FileNotFoundError):
        return zarr.open_array(store, mode="r")
    return zarr.open_group(store, mode="r", use_consolidated=False)


def _is_group(path: str) -> bool:
    return any(fs.exists(f"{path}/{name}") for name in ("zarr.json", ".zgroup"))


def _dimensions(array: Any) -> tuple[str, ...] | None:
    """The names that xarray records, in Zarr format 3 or 2. A single value needs none."""
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    if names is None and array.ndim == 0 and array.metadata.zarr_format == 3:
        return ()
    return None if names is None or None in names else tuple(names)


def _fills(array: Any) -> tuple[float, ...]:
    """Zarr fills with 0, and `zarr.ones` with 1. Any other value was chosen to mark gaps."""
    if array.dtype.kind not in "iuf":
        return ()
    marks = [array.attrs.get(name) for name in ("_FillValue", "missing_value")]
    marks += [array.fill_value] if array.fill_value not in (0, 1) else []
    return tuple(mark for mark in marks if isinstance(mark, Real) and math.isfinite(mark))  # type: ignore


def _absent_chunks(path: str, arrays: dict[str, Any]) -> list[str]:
    """Zarr leaves out a chunk that holds only the fill value, and a lost one looks the same."""
    keys = fs.tree(os.path.realpath(path) if fs.is_local(path) else path)
    files = defaultdict(list)
    for key in keys:
        if key.rpartition("/")[2][:1].isdigit():
            files["" if "" in arrays else key.partition("/")[0]].append(f"{path}/{key}")
    counts = []
    for name, array in arrays.items():
        sides = zip(array.shape, array.chunks, strict=True)
        total = math.prod(-(-size // max(side, 1)) for size, side in sides)
        own = files[name]
        stored = sum(fs.each(partial(_chunks_in, array), own)) if array.shards else len(own)
        if array.ndim and stored < total:
            of = f" of {name!r}" if name else ""
            read_as = "missing" if _is_gap(array) else array.fill_value
            counts.append(f"{total - stored:,} of {total:,}{of}, read as {read_as}")
    return [f"Chunks are absent from {path}: {'; '.join(counts[:10])}."] if counts else []


def _chunks_in(array: Any, shard: str) -> int:
    """How many chunks a shard holds, by its index."""
    codec = array.metadata.codecs[0].to_dict()["configuration"]
    size = 16 * math.prod(array.shards) // math.prod(array.chunks)
    checksum = 4 * sum(inner["name"] == "crc32c" for inner in codec["index_codecs"])
    with fs.open_file(shard, read_ahead=False) as file:
        if codec["index_location"] == "end":
            file.seek(-size - checksum, os.SEEK_END)
        return int((np.frombuffer(file.read(size), np.uint64)[::2] != _ABSENT).sum())


def _is_gap(array: Any) -> bool:
    """Whether the fill value is read as a missing value."""
    fill = array.fill_value
    if _dimensions(array) is not None and array.metadata.zarr_format == 2:
        return fill is not None  # xarray stores its _FillValue there.
    return bool(fill != fill or fill in _fills(array))

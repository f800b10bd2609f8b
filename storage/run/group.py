"""Zarr 3 groups of checksummed arrays, which tasks write a whole chunk at a time.

Chunks go straight between NumPy's memory and the store. zarr-python reads them all, but would
copy each chunk, take milliseconds for each array, and read a lost chunk as zeros.
"""

import base64
import json
import operator
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
from crc32c import crc32c  # Unlike the one that Zarr brings, it releases the GIL.

from outsift.storage import fs
from outsift.storage.errors import DamagedRunError, InputError

T = TypeVar("T")
METADATA = "zarr.json"
ZARR_MARKERS = (METADATA, ".zarray", ".zgroup")  # one is at the root of any Zarr store
_ZARR_KEY = re.compile(
    r"(zarr\.json|\.z(array|group|attrs|metadata)|c|(c\.)?\d+(\.\d+)*)(\.[0-9a-f]{8}\.partial)?"
)


@dataclass(frozen=True)
class Group:
    """A group's metadata is written last, so it is also the record that its work is complete."""

    url: str

    def __truediv__(self, name: object) -> "Group":
        # Names also come from a run's attributes, which anyone may have edited.
        if {"", ".", ".."} & set(str(name).replace("\\", "/").split("/")):
            raise InputError(f"The run is damaged: {name!r} is not a name inside {self.url}.")
        return Group(f"{self.url}/{name}")

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def attributes(self) -> dict[str, Any] | None:
        """None unless the group is complete."""
        data = fs.read(f"{self.url}/{METADATA}")
        try:
            return None if data is None else dict(json.loads(data.tobytes())["attributes"])
        except (ValueError, KeyError, TypeError):
            return None

    def record(self) -> dict[str, Any]:
        """The attributes of a group that must be complete."""
        attributes = self.attributes()
        if attributes is None:
            raise _damaged(f"{self.url}/{METADATA}", "is missing or unreadable")
        return attributes

    def commit(self, attributes: Mapping[str, Any] | None = None) -> None:
        _write_json(self.url, {"node_type": "group", "attributes": attributes or {}})

    def save(self, arrays: Mapping[str, np.ndarray], inline: int = -1, **attributes: Any) -> None:
        """Complete the group with these arrays, each in one chunk.

        Those of up to `inline` bytes go into the metadata instead, which saves two files each.
        """
        layout: dict[str, list] = {}
        writes: list[Callable[[], None]] = []
        for name, given in arrays.items():
            array, url = np.asarray(given), f"{self.url}/{name}"
            layout[name] = [array.dtype.name, array.shape]
            if array.nbytes <= inline:
                layout[name].append(base64.b64encode(b"".join(_checksummed([array]))).decode())
                continue
            writes.append(partial(declare, url, array.dtype.name, array.shape, array.shape))
            if array.size:
                writes.append(partial(write_chunk, chunk_url(url, [0] * array.ndim), [array]))
        fs.each(operator.call, writes, lambda _: self.url)
        self.commit({**attributes, "arrays": layout})

    def load(self, *names: str) -> dict[str, np.ndarray]:
        """The named arrays of `save`, or all."""
        layout = self.record()["arrays"]

        def read(name: str) -> np.ndarray:
            dtype, shape, *inline = layout[name]
            if not all(shape):
                return np.zeros(shape, dtype)
            if inline:
                data = _verified(_decoded(inline[0]), f"{self.url}/{METADATA}")
            else:
                data = read_chunk(chunk_url((self / name).url, [0] * len(shape)))
            return data.view(dtype).reshape(shape)

        names = names or tuple(layout)
        return dict(zip(names, fs.each(read, names, lambda _: self.url), strict=True))

    def array(self, name: str) -> np.ndarray:
        return self.load(name)[name]

    def names(self) -> list[str]:
        """Its members. No member's name has a dot, so stray files are left out."""
        return [name for name in fs.names(self.url) if "." not in name]

    def remove(self) -> None:
        """Delete the group's metadata and chunks. Whatever else was put there stays."""
        if os.path.islink(self.url):
            return
        # The record goes first, so that a removal cut short leaves nothing that looks complete.
        fs.delete([f"{self.url}/{METADATA}"])
        fs.delete_tree(self.url, zarr_keys)


def is_run(folder: str) -> bool:
    try:
        return "outsift_format" in (Group(folder).attributes() or {})
    except OSError:  # Credentials often reach one prefix of a bucket, and nothing above it.
        return False


def zarr_keys(files: Sequence[str]) -> list[str]:
    """Those of a folder's files that are Zarr's metadata or chunks, except in a run kept there."""
    sign = f"stages/{METADATA}"
    runs = tuple(name.removesuffix(sign) for name in files if name.endswith(f"/{sign}"))
    return [
        name
        for name in files
        if _ZARR_KEY.fullmatch(name.rpartition("/")[2]) and not name.startswith(runs)
    ]


def read_each(read: Callable[[Group], T], groups: Sequence[Group]) -> list[T]:
    """Of groups in an object store, several at a time."""
    return fs.each(read, groups, lambda group: group.url)


def declare(
    url: str,
    dtype: str,
    shape: Sequence[int],
    chunks: Sequence[int],
    dimensions: Sequence[str] | None = None,
    compressors: Sequence[dict[str, Any]] = (),
) -> None:
    """Write an array's metadata."""
    name = url.rpartition("/")[2]
    encoding: dict[str, Any] = {"name": "bytes", "configuration": {"endian": "little"}}
    fill: Any = "NaN" if dtype.startswith("float") else False if dtype == "bool" else 0
    if dtype == "variable_length_bytes":
        encoding, fill = {"name": "vlen-bytes", "configuration": {}}, ""
    grid = {"chunk_shape": [max(size, 1) for size in chunks]}
    metadata = {
        "node_type": "array",
        "shape": list(shape),
        "data_type": dtype,
        "chunk_grid": {"name": "regular", "configuration": grid},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": fill,
        "codecs": [encoding, *compressors, {"name": "crc32c"}],
        "dimension_names": dimensions or [f"{name}_{axis}" for axis in range(len(shape))],
    }
    _write_json(url, metadata)


def chunk_url(array_url: str, index: Sequence[int]) -> str:
    return ".".join([f"{array_url}/c", *map(str, index)])


def write_chunk(url: str, arrays: Sequence[np.ndarray]) -> None:
    fs.write(url, _checksummed(arrays))


def _checksummed(arrays: Sequence[np.ndarray]) -> list[Any]:
    pieces, checksum = [np.ascontiguousarray(a).reshape(-1).view(np.uint8) for a in arrays], 0
    for piece in pieces:
        checksum = crc32c(piece.data, checksum)
    return [*pieces, checksum.to_bytes(4, "little")]


def write_chunks(chunks: Mapping[str, np.ndarray]) -> None:
    """Each array to its URL; to an object store, several at a time."""
    fs.each(lambda url: write_chunk(url, [chunks[url]]), list(chunks))


def read_chunk(url: str) -> np.ndarray:
    data = fs.read(url)
    if data is None:
        raise _damaged(url, "is missing")
    return _verified(data, url)


def _decoded(text: str) -> np.ndarray:
    try:
        return np.frombuffer(base64.b64decode(text), np.uint8).copy()
    except ValueError:
        return np.zeros(0, np.uint8)  # which fails its checksum


def _verified(data: np.ndarray, url: str) -> np.ndarray:
    if len(data) <= 4 or crc32c(data[:-4].data) != int.from_bytes(data[-4:], "little"):
        raise _damaged(url, "fails its checksum")
    return data[:-4]


def _write_json(url: str, metadata: dict[str, Any]) -> None:
    fs.write(f"{url}/{METADATA}", [json.dumps({"zarr_format": 3, **metadata}).encode()])


def _damaged(url: str, fault: str) -> DamagedRunError:
    return DamagedRunError(f"{url} {fault}. Repeat the command that made the run to mend it.", url)

"""The three arrays at a run's root, with one value for each input row.

They are nearly all estimates and repeated flags, so they shrink to about a quarter, in less time
than most disks take to write the difference.
"""

from collections.abc import Mapping

import numpy as np
from numcodecs import Blosc

from outsift.storage.run.group import Group, chunk_url, declare, read_chunk, write_chunks

RESULT = {"score": "float64", "outlier": "bool", "status": "uint8"}
SCORED, CLEARED, SKIPPED = range(3)
MOST_CHUNK_ROWS = 2**27  # Blosc takes less than 2 GiB at once.
_SETTINGS = {"cname": "lz4", "clevel": 1, "blocksize": 0}
_BLOSC = Blosc(shuffle=Blosc.SHUFFLE, **_SETTINGS)


def write_result_chunk(group: Group, chunk: int, arrays: Mapping[str, np.ndarray]) -> int:
    """Store one chunk of each array, and return the bytes that this took."""
    packed = {
        chunk_url(f"{group.url}/{name}", [chunk]): np.frombuffer(_BLOSC.encode(array), np.uint8)
        for name, array in arrays.items()
    }
    write_chunks(packed)
    return sum(map(len, packed.values()))


def result_chunk(group: Group, name: str, chunk: int, compressed: bool) -> np.ndarray:
    """A chunk of a result array. The last one is padded to full length."""
    data = read_chunk(chunk_url(f"{group.url}/{name}", [chunk]))
    return np.frombuffer(bytearray(_BLOSC.decode(data)) if compressed else data, RESULT[name])


def declare_result(group: Group, name: str, rows: int, chunk_rows: int, compressed: bool) -> None:
    size = np.dtype(RESULT[name]).itemsize
    blosc = {
        "name": "blosc",
        "configuration": {**_SETTINGS, "shuffle": "shuffle", "typesize": size},
    }
    url = f"{group.url}/{name}"
    declare(url, RESULT[name], [rows], [chunk_rows], ["row"], [blosc] if compressed else [])

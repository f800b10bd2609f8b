"""Rows in transit between tasks: one chunk of a Zarr array of byte strings for each fragment.

A fragment is a JSON list of [name, type, shape], then those arrays, each padded to 8 bytes.
"""

import json
import math
from collections.abc import Mapping

import numpy as np

from outsift.storage.run.group import Group, chunk_url, declare, read_chunk, write_chunk


def fragment_url(sender: Group, receiver: int, number: int) -> str:
    return chunk_url(f"{sender.url}/fragments", [receiver, number])


def declare_fragments(sender: Group, receivers: int, most: int) -> None:
    declare(f"{sender.url}/fragments", "variable_length_bytes", (receivers, most), (1, 1))


def write_fragment(url: str, arrays: Mapping[str, np.ndarray]) -> None:
    layout = json.dumps([[name, a.dtype.name, a.shape] for name, a in arrays.items()]).encode()
    pieces = [np.frombuffer(layout + b" " * ((4 - len(layout)) % 8), np.uint8)]
    for array in arrays.values():
        pieces += [array, np.zeros(-array.nbytes % 8, np.uint8)]
    # Zarr's framing, one string and its length, is followed by the length of the layout.
    head = np.array([1, 4 + sum(piece.nbytes for piece in pieces), len(pieces[0])], np.uint32)
    write_chunk(url, [head, *(piece for piece in pieces if piece.size)])


def read_fragment(url: str) -> dict[str, np.ndarray]:
    data, arrays = read_chunk(url), {}
    at = 12 + int.from_bytes(data[8:12], "little")
    for name, dtype, shape in json.loads(data[12:at].tobytes()):
        size = math.prod(shape) * np.dtype(dtype).itemsize
        arrays[name] = data[at : at + size].view(dtype).reshape(shape)
        at += size + -size % 8
    return arrays

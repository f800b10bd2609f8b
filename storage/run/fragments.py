"""Rows in transit between tasks: one chunk of a Zarr array of byte strings for each fragment.

A fragment is a JSON list of [name, type, shape], then those arrays, each padded to 8 bytes.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from outsift.storage import fs
from outsift.storage.run.group import Group, chunk_url, declare, read_chunk, write_chunk
from outsift.storage.run.transfers import Transfers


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


def read_fragments(urls: Sequence[str], rows: Sequence[int]) -> Iterator[dict[str, np.ndarray]]:
    """Each fragment in turn. From an object store, the next few are fetched meanwhile.

    `rows` is about how many each holds. With the width of the first one's rows, that says how
    many can be fetched ahead within the bound on memory.
    """
    if len(urls) < 2 or fs.is_local(urls[0]):
        yield from map(read_fragment, urls)
        return
    fragment = read_fragment(urls[0])
    width = sum(array[:1].nbytes for array in fragment.values())
    ahead: Transfers[dict[str, np.ndarray]] = Transfers()
    try:
        for url, count in zip(urls[1:], rows[1:], strict=True):
            while not ahead.has_room(count * width):
                yield fragment
                fragment = ahead.collect()
            ahead.start(count * width, read_fragment, url)
        yield fragment
        while ahead:
            yield ahead.collect()
    finally:
        ahead.stop()


class FragmentWriter:
    """Writes a sender's fragments; to an object store, while the sender goes on working."""

    def __init__(self, sender: Group) -> None:
        self._sender = sender
        self._behind: Transfers[None] | None = None if fs.is_local(sender.url) else Transfers()

    def write(self, receiver: int, number: int, arrays: Mapping[str, np.ndarray]) -> None:
        """The arrays must not be changed afterwards."""
        url = fragment_url(self._sender, receiver, number)
        if self._behind is None:
            write_fragment(url, arrays)
            return
        size = sum(array.nbytes for array in arrays.values())
        while not self._behind.has_room(size):
            self._behind.collect()
        # A view would keep the whole array that it is part of in memory.
        own = {name: a if a.base is None else a.copy() for name, a in arrays.items()}
        self._behind.start(size, write_fragment, url, own)

    def close(self, receivers: int, most: int) -> None:
        """Return once all are stored. No receiver has more than `most` fragments."""
        if most:
            declare_fragments(self._sender, receivers, most)
        while self._behind:
            self._behind.collect()
        self.stop()

    def stop(self) -> None:
        if self._behind is not None:
            self._behind.stop()

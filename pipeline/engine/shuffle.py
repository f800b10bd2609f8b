"""Moving rows between the tasks of two stages, through the store.

Each sender writes fragments for its receivers, and a receiver deletes them once its own output is
complete. When there are too many pairs for that, rows travel in hops through relay tasks: with
tasks numbered in base `radix`, each hop sets one digit of a row's place to that of its receiver.
Fragments then number at most FAN for each task and hop, however many tasks there are.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from outsift.storage.readers.base import group_by_rows
from outsift.storage.run.fragments import (
    declare_fragments,
    fragment_url,
    read_fragment,
    write_fragment,
)
from outsift.storage.run.group import Group
from outsift.workers.kernels.sort import group

FAN = 128
Fragment = dict[str, np.ndarray]


@dataclass(frozen=True)
class ShufflePlan:
    receivers: int
    hops: int
    radix: int
    buffer: int  # bytes that a task may hold back, to write fewer fragments

    @classmethod
    def between(cls, senders: int, receivers: int, buffer: int) -> "ShufflePlan":
        most, hops = max(senders, receivers, 1), 1
        while min(senders, receivers) > FAN and FAN**hops < most:
            hops += 1
        radix = math.ceil(most ** (1 / hops))
        return cls(receivers, hops, radix + (radix**hops < most), buffer)

    def next_place(self, hop: int, place: int, slot: int) -> int:
        """The place with this hop's digit set to `slot`."""
        step = self.radix**hop
        return place + (slot - place // step % self.radix) * step


class ShuffleWriter:
    def __init__(self, sender: Group, route: ShufflePlan, hop: int = 0) -> None:
        self._sender, self._route, self._hop = sender, route, hop
        self._waiting: dict[int, list[Fragment]] = defaultdict(list)
        self._held = 0
        self._counts: dict[int, int] = defaultdict(int)
        self._rows: dict[int, int] = defaultdict(int)
        self.bytes = 0

    def send(self, receivers: np.ndarray, /, **arrays: np.ndarray) -> None:
        """Send row i of each array to `receivers[i]`."""
        route, slots = self._route, receivers
        if route.hops > 1:
            slots = receivers // route.radix**self._hop % route.radix
        if self._hop < route.hops - 1:
            arrays["receiver"] = receivers.astype(np.uint32)
        starts, grouped = group(slots, route.radix, list(arrays.values()))
        for slot in np.flatnonzero(np.diff(starts)).tolist():
            rows = slice(starts[slot], starts[slot + 1])
            self._rows[slot] += int(rows.stop - rows.start)
            self._waiting[slot].append(dict(zip(arrays, (a[rows] for a in grouped), strict=True)))
        self._held += sum(array.nbytes for array in grouped)
        if self._held > route.buffer:
            self._flush()

    def close(self) -> list[tuple[int, int, int]]:
        """Write what is left. Returns each slot that has fragments, with their number and rows."""
        self._flush()
        if self._counts:
            declare_fragments(self._sender, self._route.radix, max(self._counts.values()))
        return [(slot, count, self._rows[slot]) for slot, count in self._counts.items()]

    def _flush(self) -> None:
        for slot, fragments in self._waiting.items():
            write_fragment(fragment_url(self._sender, slot, self._counts[slot]), joined(fragments))
            self._counts[slot] += 1
        self.bytes += self._held
        self._waiting.clear()
        self._held = 0


@dataclass(frozen=True)
class ShuffleInput:
    """The fragments that a stage wrote for one task."""

    stage: Group
    fragments: list[tuple[int, int, int, int]]  # a sender, its slot, how many, and their rows

    def urls(self) -> list[str]:
        return [
            fragment_url(self.stage / sender, slot, number)
            for sender, slot, count, _ in self.fragments
            for number in range(count)
        ]

    def split(self, rows: int) -> list["ShuffleInput"]:
        """Inputs of about this many rows, for work that need not see them all together."""
        runs = group_by_rows([fragments[-1] for fragments in self.fragments], rows)
        return [ShuffleInput(self.stage, self.fragments[run]) for run in runs]


def batches(urls: list[str], size: int) -> Iterator[Fragment]:
    """The fragments' rows, joined into batches of about `size` bytes."""
    waiting: list[Fragment] = []
    held = 0
    for fragment in map(read_fragment, urls):
        waiting.append(fragment)
        held += sum(array.nbytes for array in fragment.values())
        if held >= size:
            yield joined(waiting)
            waiting, held = [], 0
    if waiting:
        yield joined(waiting)


def joined(fragments: list[Fragment]) -> Fragment:
    if len(fragments) == 1:
        return fragments[0]
    return {
        name: np.concatenate([fragment[name] for fragment in fragments]) for name in fragments[0]
    }

"""Moving rows between the tasks of two stages, through the store.

Each sender writes letters for its receivers, and a receiver deletes them once its own output is
complete. When there are too many pairs for that, rows travel in hops through relay tasks: with
tasks numbered in base `radix`, each hop sets one digit of a row's place to that of its receiver.
Letters then number at most FAN for each task and hop, however many tasks there are.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from outsift.storage.readers.base import group_by_rows
from outsift.storage.run.fragments import declare_letters, letter_url, read_letter, write_letter
from outsift.storage.run.group import Group
from outsift.workers.kernels.sort import group

FAN = 128
Letter = dict[str, np.ndarray]


@dataclass(frozen=True)
class Route:
    receivers: int
    hops: int
    radix: int
    buffer: int  # bytes that a task may hold back, to write fewer letters

    @classmethod
    def between(cls, senders: int, receivers: int, buffer: int) -> "Route":
        most, hops = max(senders, receivers, 1), 1
        while min(senders, receivers) > FAN and FAN**hops < most:
            hops += 1
        radix = math.ceil(most ** (1 / hops))
        return cls(receivers, hops, radix + (radix**hops < most), buffer)

    def next_place(self, hop: int, place: int, slot: int) -> int:
        """The place with this hop's digit set to `slot`."""
        step = self.radix**hop
        return place + (slot - place // step % self.radix) * step


class Outbox:
    def __init__(self, sender: Group, route: Route, hop: int = 0) -> None:
        self._sender, self._route, self._hop = sender, route, hop
        self._waiting: dict[int, list[Letter]] = defaultdict(list)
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
        """Write what is left. Returns each slot that has letters, with their number and rows."""
        self._flush()
        if self._counts:
            declare_letters(self._sender, self._route.radix, max(self._counts.values()))
        return [(slot, count, self._rows[slot]) for slot, count in self._counts.items()]

    def _flush(self) -> None:
        for slot, letters in self._waiting.items():
            write_letter(letter_url(self._sender, slot, self._counts[slot]), joined(letters))
            self._counts[slot] += 1
        self.bytes += self._held
        self._waiting.clear()
        self._held = 0


@dataclass(frozen=True)
class Inbox:
    """The letters that a stage wrote for one task."""

    stage: Group
    letters: list[tuple[int, int, int, int]]  # a sender, its slot, how many, and their rows

    def urls(self) -> list[str]:
        return [
            letter_url(self.stage / sender, slot, number)
            for sender, slot, count, _ in self.letters
            for number in range(count)
        ]

    def split(self, rows: int) -> list["Inbox"]:
        """Inboxes of about this many rows, for work that need not see them all together."""
        runs = group_by_rows([letters[-1] for letters in self.letters], rows)
        return [Inbox(self.stage, self.letters[run]) for run in runs]


def batches(urls: list[str], size: int) -> Iterator[Letter]:
    """The letters' rows, joined into batches of about `size` bytes."""
    waiting: list[Letter] = []
    held = 0
    for letter in map(read_letter, urls):
        waiting.append(letter)
        held += sum(array.nbytes for array in letter.values())
        if held >= size:
            yield joined(waiting)
            waiting, held = [], 0
    if waiting:
        yield joined(waiting)


def joined(letters: list[Letter]) -> Letter:
    if len(letters) == 1:
        return letters[0]
    return {name: np.concatenate([letter[name] for letter in letters]) for name in letters[0]}

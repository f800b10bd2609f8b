"""Moving rows between the tasks of two stages, through the store.

A sender groups its rows by receiver and writes each group as a fragment. A receiver reads its
fragments, and deletes them once its own output is complete.

With n senders and n receivers that makes n² fragments. So past FAN tasks, rows travel in hops
through relay tasks. Write the tasks' numbers in base `radix`, which is at most FAN: hop h takes a
row to the task whose number is that of the task that it is in, with digit h replaced by digit h
of its receiver's. That digit is the row's slot. After the last hop every digit is the receiver's,
and no task has written to more than `radix` slots.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from outsift.storage.readers.base import group_by_rows
from outsift.storage.run.fragments import FragmentWriter, fragment_url, read_fragments
from outsift.storage.run.group import Group
from outsift.workers.kernels.sort import group

FAN = 128  # the most slots that a task writes to, where rows can be relayed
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
        """The task that gets what task `place` writes to this slot in this hop."""
        step = self.radix**hop
        return place + (slot - place // step % self.radix) * step


class ShuffleWriter:
    """A sender's side of one hop. It buffers rows by slot, and writes a fragment for each."""

    def __init__(self, sender: Group, route: ShufflePlan, hop: int = 0) -> None:
        self._fragments, self._route, self._hop = FragmentWriter(sender), route, hop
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
        self._fragments.close(self._route.radix, max(self._counts.values(), default=0))
        return [(slot, count, self._rows[slot]) for slot, count in self._counts.items()]

    def stop(self) -> None:
        """Give up, leaving no write under way."""
        self._fragments.stop()

    def _flush(self) -> None:
        for slot, fragments in self._waiting.items():
            self._fragments.write(slot, self._counts[slot], joined(fragments))
            self._counts[slot] += 1
        self.bytes += self._held
        self._waiting.clear()
        self._held = 0


@dataclass(frozen=True)
class ShuffleInput:
    """The fragments that a stage wrote for one task."""

    stage: Group
    fragments: list[tuple[int, int, int, int]]  # (sender, slot, fragments, rows in them all)

    def urls(self) -> list[str]:
        return [
            fragment_url(self.stage / sender, slot, number)
            for sender, slot, count, _ in self.fragments
            for number in range(count)
        ]

    def read(self) -> Iterator[Fragment]:
        rows = [rows // count for _, _, count, rows in self.fragments for _ in range(count)]
        return read_fragments(self.urls(), rows)

    def split(self, rows: int) -> list["ShuffleInput"]:
        """Inputs of about this many rows, for work that need not see them all together."""
        runs = group_by_rows([fragments[-1] for fragments in self.fragments], rows)
        return [ShuffleInput(self.stage, self.fragments[run]) for run in runs]


def batches(fragments: Iterable[Fragment], size: int) -> Iterator[Fragment]:
    """The fragments' rows, joined into batches of about `size` bytes."""
    waiting: list[Fragment] = []
    held = 0
    for fragment in fragments:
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

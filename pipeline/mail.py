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
from typing import Any

import numpy as np

from outsift.storage.group import Group, read_each
from outsift.storage.letters import declare_letters, letter_url, read_letter, write_letter
from outsift.workers.grouping import group

FAN = 128
Letter = dict[str, np.ndarray]


@dataclass(frozen=True)
class Route:
    senders: int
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
        return cls(senders, receivers, hops, radix + (radix**hops < most), buffer)

    def holds(self, hop: int, place: int) -> bool:
        """Whether any row can be at this place before this hop."""
        step = self.radix**hop
        return place % step < self.receivers and place // step * step < self.senders

    def places(self, hop: int) -> list[int]:
        return [place for place in range(self.radix**self.hops) if self.holds(hop, place)]


class Outbox:
    def __init__(self, sender: Group, route: Route, hop: int = 0) -> None:
        self._sender, self._route, self._hop = sender, route, hop
        self._waiting: dict[int, list[Letter]] = defaultdict(list)
        self._held = 0
        self._counts: dict[int, int] = defaultdict(int)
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
            self._waiting[slot].append(dict(zip(arrays, (a[rows] for a in grouped), strict=True)))
        self._held += sum(array.nbytes for array in grouped)
        if self._held > route.buffer:
            self._flush()

    def close(self) -> dict[str, Any]:
        """What the sender's record must say of its letters."""
        self._flush()
        if self._counts:
            declare_letters(self._sender, self._route.radix, max(self._counts.values()))
        return {"letters": self._counts}

    def _flush(self) -> None:
        for slot, letters in self._waiting.items():
            write_letter(letter_url(self._sender, slot, self._counts[slot]), joined(letters))
            self._counts[slot] += 1
        self.bytes += self._held
        self._waiting.clear()
        self._held = 0


@dataclass(frozen=True)
class Post:
    """The letters that a stage's tasks wrote on one hop of a route."""

    stage: Group
    route: Route
    hop: int

    def urls(self, receiver: int) -> list[str]:
        step, radix, urls = self.route.radix**self.hop, self.route.radix, []
        slot = receiver // step % radix
        places = range(receiver - slot * step, receiver + (radix - slot) * step, step)
        senders = [self.stage / place for place in places if self.route.holds(self.hop, place)]
        for sender, record in zip(senders, read_each(Group.record, senders), strict=True):
            count = record["letters"].get(str(slot), 0)
            urls += [letter_url(sender, slot, number) for number in range(count)]
        return urls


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

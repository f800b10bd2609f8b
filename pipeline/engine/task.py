"""One task of a stage. It owns a Zarr group in the store, whose record marks it as done."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from outsift.engine.shuffle import Fragment, ShuffleInput, ShufflePlan, ShuffleWriter, batches
from outsift.storage import fs
from outsift.storage.errors import DamagedRunError
from outsift.storage.run.group import Group, read_each

Result = dict[str, Any]
_INLINE = 2**14  # bytes; a smaller array is kept in its group's metadata


class Task:
    def __init__(self, group: Group, number: int) -> None:
        self.group, self.number = group, number
        self.bytes = 0
        self._writer: ShuffleWriter | None = None
        self._fragments: list[str] = []
        self._consumed: list[Group] = []

    def save(self, group: Group, arrays: Mapping[str, np.ndarray]) -> None:
        self.bytes += sum(array.nbytes for array in arrays.values())
        # A result is for other programs to read too, so all its arrays are Zarr arrays.
        own = group.url.startswith(f"{self.group.url}/")
        group.save(arrays, _INLINE if own else -1)

    def writer(self, route: ShufflePlan, hop: int = 0) -> ShuffleWriter:
        self._writer = ShuffleWriter(self.group, route, hop)
        return self._writer

    def read(self, incoming: ShuffleInput, size: int = 0) -> Iterator[Fragment]:
        """This task's fragments, in batches of about `size` bytes; deleted once it is done."""
        self._fragments += incoming.urls()
        return batches(incoming.read(), size)

    def consume(self, group: Group) -> None:
        """Delete this group once the task is done."""
        self._consumed.append(group)

    def perform(self, work: Callable[..., Result], *args: Any) -> Result:
        """Do the work unless it is done. Its arrays are stored; the rest goes to the client.

        Dask can run a task twice, even at the same time. Both attempts write the same bytes, but
        the first to finish deletes the fragments that the other is reading. So a missing fragment
        is damage only if the task is still not done.
        """
        started = time.perf_counter()
        record = self.group.attributes()
        try:
            result = record["result"] if record else self._complete(work, args)
        except DamagedRunError:
            if not (record := self.group.attributes()):
                raise
            result = record["result"]
        finally:
            if self._writer:
                self._writer.stop()
        return {**result, "seconds": time.perf_counter() - started}

    def _complete(self, work: Callable[..., Result], args: tuple) -> Result:
        output = work(self, *args)
        arrays = {name: output.pop(name) for name in list(output) if _is_array(output[name])}
        if self._writer:
            output["fragments"] = self._writer.close()
            self.bytes += self._writer.bytes
        output["bytes"] = self.bytes + sum(array.nbytes for array in arrays.values())
        self.group.save(arrays, _INLINE, result=output)
        fs.delete(self._fragments)
        read_each(Group.remove, self._consumed)
        return dict(json.loads(json.dumps(output)))  # just as a resumed run would read it


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray)

"""What a finished run has stored. `Run` adds what users do with it."""

import os
import shutil
import tempfile
import weakref
from functools import cached_property
from typing import Any

import numpy as np

from outsift import migrate
from outsift.manifest import Manifest
from outsift.storage.errors import InputError
from outsift.storage.run.group import Group
from outsift.storage.run.results import result_chunk
from outsift.storage.run.store import Store


class StoredRun:
    def __init__(self, store: Store | str | os.PathLike[str]) -> None:
        self.store = store if isinstance(store, Store) else Store(store)
        self.summary: dict[str, Any] = self.store.finished()
        self.old = migrate.is_old(self.summary)
        self.manifest = migrate.manifest(self.summary) if self.old else Manifest.of(self.summary)
        self.memo: dict[str, Any] = {}  # small things that were slow to read or work out
        self._stored = self.store.results / self.manifest.result

    @cached_property
    def result(self) -> Group:
        """What the run stored besides its three arrays, in today's format."""
        if not self.old:
            return self._stored
        folder = tempfile.mkdtemp(prefix="outsift-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        migrate.result(self.store, self.manifest, Group(folder))
        return Group(folder)

    @property
    def details(self) -> dict[str, np.ndarray]:
        """The method's own outputs, such as the ODAR space or UPFC's centres."""
        return (self.result / "method").load()

    def chunk(self, name: str, number: int) -> np.ndarray:
        """One of the chunks, of `summary["chunk_rows"]` rows, of a result array."""
        rows = self.manifest.counts.rows - number * self.manifest.chunk_rows
        return stored_chunk(self.store, self._stored, self.manifest.compressed, name, number, rows)


def stored_chunk(
    store: Store, result: Group, compressed: bool, name: str, number: int, rows: int
) -> np.ndarray:
    if result.attributes() is None:
        raise InputError(f"The run at {store.url} was replaced or removed. Open it again.")
    return result_chunk(store.root, name, number, compressed)[:rows]

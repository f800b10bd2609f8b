"""A finished run."""

import os
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from outsift.storage.store import RESULT, Store, result_chunk

if TYPE_CHECKING:
    import dask.array


class Run:
    """A finished run. `summary` holds its settings, inputs, columns, counts and cut-off."""

    def __init__(self, store: Store | str | os.PathLike[str]) -> None:
        self.store = store if isinstance(store, Store) else Store(store)
        self.summary: dict[str, Any] = self.store.finished()
        self.result = self.store.results / self.summary["result"]

    @property
    def score(self) -> "dask.array.Array":
        """Each input row's score: higher is more outlying, NaN if the row was skipped."""
        return self._lazy("score")

    @property
    def outlier(self) -> "dask.array.Array":
        """Whether each input row is flagged."""
        return self._lazy("outlier")

    @property
    def status(self) -> "dask.array.Array":
        """0 scored in full; 1 cleared, so the score is an estimate; 2 skipped."""
        return self._lazy("status")

    @property
    def details(self) -> dict[str, np.ndarray]:
        """The method's own outputs, such as the ODAR space or UPFC's centres."""
        return (self.result / "method").load()

    def chunk(self, name: str, number: int) -> np.ndarray:
        """One of the chunks, of `summary["chunk_rows"]` rows, of a result array."""
        rows = self.summary["counts"]["rows"] - number * self.summary["chunk_rows"]
        return _chunk(self.store, name, number, rows)

    def drop_intermediates(self) -> None:
        """Free the stages' space. The result stays, but can no longer score new rows."""
        self.store.drop_intermediates()

    def _lazy(self, name: str) -> "dask.array.Array":
        import dask.array

        whole, rest = divmod(self.summary["counts"]["rows"], self.summary["chunk_rows"])
        sizes = (self.summary["chunk_rows"],) * whole + (rest,) * bool(rest)
        key = f"{name}-{dask.base.tokenize(self.result.url)}"
        # The tasks hold the store, so that a temporary one lasts as long as the array.
        graph = {
            (key, n): (partial(_chunk, self.store, name, n, size),) for n, size in enumerate(sizes)
        }
        return dask.array.Array(graph, key, (sizes,), RESULT[name])


def _chunk(store: Store, name: str, number: int, rows: int) -> np.ndarray:
    return result_chunk(store.root, name, number)[:rows]

"""A lazy array of flags that pandas accepts as a choice of rows."""

from typing import Any

import dask.array
import numpy as np


class Mask(dask.array.Array):
    """pandas takes any other Dask array for a list of labels, but calls a key that is callable."""

    @classmethod
    def of(cls, flags: dask.array.Array) -> "Mask":
        return cls(flags.dask, flags.name, flags.chunks, flags.dtype)

    def __invert__(self) -> "Mask":
        return self.of(super().__invert__())

    def __call__(self, frame: Any) -> np.ndarray:
        return np.asarray(self)

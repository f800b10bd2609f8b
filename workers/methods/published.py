"""What `--paper` means for any method that has a published form."""

from collections.abc import Callable

import numpy as np

from outsift.workers.methods.base import Arrays, Method, Searched
from outsift.workers.options import MethodOptions


class Published(Method):
    """Every row is a candidate, and `fit` sees them all."""

    def threshold(self, wanted: float | None) -> float:
        return -np.inf

    def unit(self) -> float:
        return 1.0

    def ordinary(self, near: np.ndarray, far: np.ndarray) -> np.ndarray:
        return np.zeros(len(near))

    def describe(self, candidates: Searched, around: Searched) -> Arrays:
        return {"points": candidates.points}


def either(
    default: type[Method], published: type[Published]
) -> Callable[[MethodOptions, Arrays], Method]:
    """A module's `METHOD`, which follows the `paper` option."""
    return lambda options, state: (published if options.paper else default)(options, state)

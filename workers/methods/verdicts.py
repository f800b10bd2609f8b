"""What the methods share whose verdict is not a threshold on one measure."""

import numpy as np


def banded(values: np.ndarray, flagged: np.ndarray, bound: float) -> np.ndarray:
    """Scores that put every flagged row above every other, and keep the order within each kind.

    Values up to `bound`, where the ordinary rows lie, stay as they are unless flagged.
    """
    scores = values.copy()
    beyond = values > bound
    scores[beyond] = bound * (2 - bound / values[beyond])
    return np.where(flagged, values + 2 * bound, scores)


def locate(known: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each row number is in the sorted `known`, and whether it is there at all."""
    places = np.minimum(np.searchsorted(known, rows), len(known) - 1)
    return places, known[places] == rows

"""Moving records: a stable counting sort by a small key, and taking some from columns."""

from collections.abc import Iterable

import numpy as np

from outsift.workers.kernels.jit import kernel


def group(keys: np.ndarray, size: int, arrays: list[np.ndarray]) -> tuple[np.ndarray, list]:
    """Where each key below `size` starts, and the arrays with their rows in key order."""
    starts, places = np.zeros(size + 1, np.int64), np.empty(len(keys), np.uint32)
    _place(keys.astype(np.uint32, copy=False), starts, places)
    grouped = []
    for array in arrays:
        out = np.empty(array.shape, array.dtype)
        if array.size:
            _scatter(_words(np.require(array, None, ["C", "W"])), places, _words(out))
        grouped.append(out)
    return starts, grouped


def gather(bands: list[np.ndarray], places: np.ndarray) -> np.ndarray:
    """The (d, m) values at these places in bands of (columns, n) floats."""
    out, left = np.empty((sum(map(len, bands)), len(places)), np.result_type(*bands)), 0
    for band in bands:
        plain = np.require(band, out.dtype, ["C", "W"])
        _gather(plain, places.astype(np.uint32, copy=False), out[left : left + len(band)])
        left += len(band)
    return out


def side_by_side(bands: list[np.ndarray], rows: slice = slice(None)) -> np.ndarray:
    """These rows of the bands, as (n, d). Each column is in one piece."""
    some = [band[:, rows] for band in bands]
    return (some[0] if len(some) == 1 else np.concatenate(some)).T


def taken(arrays: Iterable[np.ndarray], which: np.ndarray) -> list[np.ndarray]:
    """Each array's rows at these places, or where this mask holds. Indexing takes far longer."""
    places = _places(which)
    return [array.take(places, axis=0) for array in arrays]


def chosen(rows: np.ndarray, which: np.ndarray) -> np.ndarray:
    """`rows[which]` of (n, d) floats, in Fortran order, in which NumPy is quicker on short rows."""
    return gather([rows.T], _places(which)).T


def _places(which: np.ndarray) -> np.ndarray:
    return np.flatnonzero(which) if which.dtype == bool else which


def _words(array: np.ndarray) -> np.ndarray:
    """A 2-D view in a type of the same size or less, so that few variants need compiling."""
    return array.reshape(len(array), -1).view(np.uint8 if array.itemsize < 4 else np.uint32)


@kernel
def _gather(columns: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(columns)):
        for i in range(len(places)):
            out[j, i] = columns[j, places[i]]


@kernel
def _place(keys: np.ndarray, starts: np.ndarray, places: np.ndarray) -> None:
    for i in range(len(keys)):
        starts[keys[i] + np.uint32(1)] += 1
    free = np.empty(len(starts) - 1, np.uint32)
    for key in range(len(free)):
        free[key] = starts[key]
        starts[key + 1] += starts[key]
    for i in range(len(keys)):
        places[i] = free[keys[i]]
        free[keys[i]] += 1


@kernel
def _scatter(source: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    width = source.shape[1]
    if width >= 8:
        for i in range(len(places)):
            for j in range(width):
                out[places[i], j] = source[i, j]
        return
    # For short rows, a stretch that fits the cache is moved one column at a time.
    for start in range(0, len(places), 512):
        for j in range(width):
            for i in range(start, min(start + 512, len(places))):
                out[places[np.uint64(i)], j] = source[np.uint64(i), j]

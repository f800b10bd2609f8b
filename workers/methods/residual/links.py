"""The graph of mutual neighbours: its links, its residual curve and its components."""

import numpy as np

# The rank of a link that never forms.
NEVER = np.iinfo(np.int16).max


def link_ranks(
    rows: np.ndarray,
    distances: np.ndarray,
    places: np.ndarray,
    their_distances: np.ndarray,
    their_neighbours: np.ndarray,
) -> np.ndarray:
    """For each row and neighbour, the least k at which each is among the other's k nearest.

    `places` (n, k) says where a neighbour's own list is in the last two arrays. Lists are ordered
    by (distance, row), so a row's place in one is found by bisection, even if it is a new row.
    """
    k = distances.shape[1]
    ahead = np.zeros(distances.shape, np.int16)
    for bit in reversed(range(k.bit_length())):
        trial = ahead + (1 << bit)
        last = places * k + (np.minimum(trial, k) - 1)
        distance = their_distances.take(last)
        tied = (distance == distances) & (their_neighbours.take(last) < rows[:, None])
        ahead = np.where((trial <= k) & ((distance < distances) | tied), trial, ahead)
    return np.where(ahead < k, np.maximum(ahead, np.arange(k, dtype=np.int16)) + 1, NEVER)


def residual_curve(first_links: np.ndarray, k: int) -> np.ndarray:
    """R(1) to R(k): how many rows have no link yet, from the rank of each row's first link."""
    formed = np.bincount(first_links[first_links <= k], minlength=k + 1)
    return len(first_links) - np.cumsum(formed)[1:]


def stopping_k(curve: np.ndarray) -> int:
    """The first k at which the curve is flat, or its last."""
    flat = np.flatnonzero(curve[1:] == curve[:-1])
    return int(flat[0]) + 2 if len(flat) else len(curve)


def components(places: np.ndarray, linked: np.ndarray) -> np.ndarray:
    """For each row, the number of its connected component."""
    from scipy.sparse import coo_array, csgraph

    ends = np.nonzero(linked)[0], places[linked]
    graph = coo_array((np.ones(len(ends[0]), bool), ends), shape=(len(places), len(places)))
    return csgraph.connected_components(graph, directed=False)[1].astype(np.int64)


def joined_weight(roots: np.ndarray, linked: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The total weight of the components that each row links to, counting each once."""
    roots = np.sort(np.where(linked, roots, -1), axis=1)
    distinct = np.diff(roots, axis=1, prepend=-1) > 0
    return (weights[roots] * distinct).sum(axis=1)

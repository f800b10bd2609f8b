"""A method's shelters for many cells, in the form that the filters' kernels take."""

import numpy as np

from outsift.workers.methods.base import Method, Shelter

_AT_ONCE = 512  # cells; a method compares each with all that it knows, which should fit the cache


def shelter_in_parts(
    method: Method, centres: np.ndarray, spreads: np.ndarray, level: float
) -> Shelter:
    steps = [slice(start, start + _AT_ONCE) for start in range(0, len(centres), _AT_ONCE)]
    parts = [method.shelter(centres[some], spreads[some], level) for some in steps]
    for_cells = (np.concatenate([part[n] for part in parts]) for n in range(3))
    low, high = np.max([p.low for p in parts], axis=0), np.min([p.high for p in parts], axis=0)
    return Shelter(*(np.require(a, np.float64, ["C", "W"]) for a in (*for_cells, low, high)))

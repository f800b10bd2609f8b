"""Wires, roofs and water lie flat, however sparse they are. Noise does not."""

import numpy as np

from outsift.workers.kernels.jit import kernel

_FLAT = 0.1  # the scatter of heights around a plane, over the scatter in x and y
_ALONG = 4  # neighbours on one wire. The next may be on another, above or below it.


def lie_flat(points: np.ndarray, nearby: np.ndarray) -> np.ndarray:
    """Whether each of (n, d) points lies on one line or slope with its (n, k, d) neighbours."""
    flat = np.zeros(len(points), bool)
    if points.shape[1] == 3:
        _lie_flat(np.ascontiguousarray(nearby - points[:, None], np.float64), flat)
    return flat


def lie_in_line(points: np.ndarray, nearby: np.ndarray) -> np.ndarray:
    """Whether each lies with the nearest few of them on one line, at less than 45 degrees."""
    if points.shape[1] < 3:
        return np.zeros(len(points), bool)
    offsets = np.concatenate([points[:, None], nearby[:, :_ALONG]], axis=1) - points[:, None]
    offsets -= offsets.mean(axis=1, keepdims=True)
    scatter, axes = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)
    thin = scatter[:, 0] + scatter[:, 1] < _FLAT**2 * scatter[:, 2]
    return thin & (axes[:, 2, 2] ** 2 < 0.5)


@kernel
def _lie_flat(offsets: np.ndarray, flat: np.ndarray) -> None:
    """Fit z to x and y by least squares, for the origin and each (k, 3) of `offsets`."""
    for i in range(len(offsets)):
        count, sums = offsets.shape[1] + 1, np.zeros((4, 3))
        for offset in offsets[i]:
            for a in range(3):
                sums[3, a] += offset[a]
                for b in range(3):
                    sums[a, b] += offset[a] * offset[b]
        for a in range(3):
            for b in range(3):
                sums[a, b] -= sums[3, a] * sums[3, b] / count
        # Slope has a cost, so that a line has a plane, and a wall has none.
        allowed = _FLAT**2 * (sums[0, 0] + sums[1, 1])
        xx, yy, xy = sums[0, 0] + allowed / 2, sums[1, 1] + allowed / 2, sums[0, 1]
        xz, yz = sums[0, 2], sums[1, 2]
        explained = (yy * xz * xz - 2 * xy * xz * yz + xx * yz * yz) / (xx * yy - xy * xy)
        flat[i] = sums[2, 2] - explained < allowed

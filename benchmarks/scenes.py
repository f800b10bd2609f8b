"""Seeded airborne scans of a forest and of a town, at any density, with noise planted in them."""

import numpy as np

REAL, HIGH, LOW, CLUMP = range(4)


def scan(scene, density, points, seed=0, east=0.0):
    """(points, 3) in metres and in the order of the sweeps, which lie twice as far apart as the
    pulses along them."""
    random, side = np.random.default_rng(seed), np.sqrt(points / density)
    along = np.arange(points) / points
    zigzag = abs(along * round(np.sqrt(points / 2)) % 2 - 1)
    x, y = np.array([zigzag, along]) * side + random.normal(0, 0.1 / density**0.5, (2, points))
    height = scene(random, x + east, y, density**-0.5)
    xyz = np.c_[x + east, y, ground(x + east, y) + height + random.normal(0, 0.02, points)]
    return xyz[np.isfinite(height)].round(2)


def ground(x, y):
    return 200 + 15 * np.sin(x / 170) * np.cos(y / 230) + np.sin(x / 23 + y / 31)


def forest(random, x, y, spacing):
    """Trees of 12 to 30 m, with clearings and undergrowth."""
    wooded = np.sin(x / 90) + np.cos(y / 70 + x / 200) > -1
    crowns = _trees(random, x, y, 7, 1.0) * wooded
    bushes = random.exponential(1.5, len(x)).clip(0, 10) * (random.random(len(x)) < 0.1) * wooded
    return np.where(crowns > 0, crowns, bushes)


def town(random, x, y, spacing):
    """Flat roofs with no walls under them, single trees, a power line, and a river."""
    (i, u), (j, v) = np.divmod(x, 30), np.divmod(y, 30)
    size = 8 + 10 * _hashed(i, j, 1)
    roofs = (4 + 16 * _hashed(i, j, 2) ** 3) * ((u < size) & (v < size))
    height = np.maximum(roofs, 0.6 * _trees(random, x, y, 10, 0.15))
    # Water returns one pulse in thirty, and a wire about one in two of those that pass it.
    river = abs(y % 400 - 60 - 15 * np.sin(x / 40)) < 15
    height = np.where(river, np.where(random.random(len(x)) < 1 / 30, -1, np.nan), height)
    for offset in (22, 25, 28):
        hit = abs(x % 300 - offset) < spacing / 4
        x[hit] += offset - x[hit] % 300
        height[hit] = 18 + 6 * (y[hit] % 200 / 100 - 1) ** 2
    return height


def plant(xyz, seed=0, sizes=(20, 20, 50, 100, 200), strays=100):
    """The points with noise put in among them, and each one's kind.

    Strays lie 15 to 150 m above all within 15 m of them, or 8 to 40 m below. Clumps are 2 to 8 m
    wide, and their middle is 20 m above.
    """
    random, added, kinds = np.random.default_rng(seed), [], []
    for kind, size in [(HIGH, 1), (LOW, 1)] * (strays // 2) + [(CLUMP, size) for size in sizes]:
        x, y, _ = xyz[random.integers(len(xyz))]
        band = xyz[abs(xyz[:, 0] - x) < 15]
        z = band[abs(band[:, 1] - y) < 15, 2]
        above = 20 if kind == CLUMP else random.uniform(15, 150)
        centre = [x, y, z.min() - random.uniform(8, 40) if kind == LOW else z.max() + above]
        added.append(random.normal(centre, random.uniform(0.5, 2) * (kind == CLUMP), (size, 3)))
        kinds += [kind] * size
    places = random.integers(len(xyz), size=len(kinds))
    planted = np.insert(np.full(len(xyz), REAL), places, kinds)
    return np.insert(xyz, places, np.concatenate(added), axis=0), planted


def _trees(random, x, y, apart, share):
    """The height of each pulse's return from a crown; 0 if it reaches the ground."""
    (i, u), (j, v) = np.divmod(x, apart), np.divmod(y, apart)
    from_trunk = np.hypot(u - apart / 2, v - apart / 2) / (2.5 + 2 * _hashed(i, j, 3))
    top = (12 + 18 * _hashed(i, j, 4)) * (1 - 0.4 * from_trunk**2)
    hit = (from_trunk < 1) & (_hashed(i, j, 5) < share) & (random.random(len(x)) < 0.75)
    return top * (1 - random.exponential(0.12, len(x))).clip(0.02) * hit


def _hashed(i, j, salt):
    return np.sin(i * 12.9 + j * 78.2 + salt * 3.7) * 43758.5 % 1

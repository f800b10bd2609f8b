"""A seeded airborne survey of a forest on hills, as LAZ tiles, with noise planted in it.

Points come in the order of the scanner's sweeps, as in real tiles, which is what LAZ compresses
well. A point's `user_data` says whether it was planted.
"""

import laspy
import numpy as np

REAL, STRAY, CLUMP = range(3)
TILE_POINTS = 1_000_000
DENSITY = 16  # points to a square metre
ORIGIN = np.array([500_000, 6_600_000, 0])
_TREE_SPACING = 7.0  # metres
_STRAY_SHARE = 1e-4
_CLUMP_SIZES = (20, 60, 200)  # in each tile


def header() -> laspy.LasHeader:
    made = laspy.LasHeader(point_format=6)
    made.scales, made.offsets = [0.01] * 3, ORIGIN
    made.global_encoding.wkt = True
    return made


def tile(number: int, across: int, points: int) -> laspy.ScaleAwarePointRecord:
    """One square tile of a survey that is `across` tiles wide."""
    random, side = np.random.default_rng(number), np.sqrt(points / DENSITY)
    x, y, returns, of_pulse, pulse = _sweeps(random, points, side)
    across_track = x / side - 0.5
    x, y = x + number % across * side, y + number // across * side
    # A pulse's first return is from the top of the canopy, and most last ones from the ground.
    canopy = _canopy(x, y)
    on_ground = (canopy < 2) | ((returns == of_pulse) & (of_pulse > 1))
    height = canopy * (1 - (returns - 1) * 0.3 - random.exponential(0.06, points)).clip(0.02)
    z = _ground(x, y) + np.where(on_ground, 0, height) + random.normal(0, 0.03, points)
    xyz = np.c_[x, y, z]
    planted = _plant(random, xyz)

    record = laspy.ScaleAwarePointRecord.zeros(points, header=header())
    record.x, record.y, record.z = (xyz + ORIGIN).T
    record.return_number, record.number_of_returns = returns, of_pulse
    record.classification, record.user_data = np.where(on_ground, 2, 1), planted
    record.intensity = random.gamma(6, np.where(on_ground, 300, 120))
    record.gps_time, record.scan_angle = 3e8 + 60 * number + pulse * 4e-6, across_track * 5000
    record.point_source_id = np.full(points, number // across + 1)
    return record


def _sweeps(random: np.random.Generator, points: int, side: float) -> tuple[np.ndarray, ...]:
    """Each point's x and y, its return's number, its pulse's number of returns, and the pulse."""
    counts = random.choice([1, 2, 3], points, p=[0.55, 0.3, 0.15])
    pulse = np.repeat(np.arange(points), counts)[:points]
    returns = np.arange(points) - np.r_[0, np.cumsum(counts)][pulse] + 1
    along = pulse / (pulse[-1] + 1)
    zigzag = abs(along * round(np.sqrt(pulse[-1])) % 2 - 1)
    x, y = np.array([zigzag, along]) * side + random.normal(0, 0.05, (2, points))
    return x, y, returns, counts[pulse], pulse


def _ground(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return 200 + 25 * np.sin(x / 170) * np.cos(y / 230) + 3 * np.sin(x / 23 + y / 31)


def _canopy(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Its height above the ground: domes of 12 to 30 m on a grid, and clearings."""
    (i, u), (j, v) = np.divmod(x, _TREE_SPACING), np.divmod(y, _TREE_SPACING)
    tall, wide = (np.sin(i * a + j * b) * 43758.5 % 1 for a, b in [(12.9, 78.2), (39.3, 11.1)])
    from_trunk = np.hypot(u - _TREE_SPACING / 2, v - _TREE_SPACING / 2) / (3 + 2 * wide)
    wooded = np.sin(x / 90) + np.cos(y / 70 + x / 200) > -1
    return (12 + 18 * tall) * (1 - 0.4 * from_trunk**2) * (from_trunk < 1) * wooded


def _plant(random: np.random.Generator, xyz: np.ndarray) -> np.ndarray:
    """Move single points above the trees or below the ground, and clumps 20 m above the trees."""
    planted, ground = np.full(len(xyz), REAL), _ground(xyz[:, 0], xyz[:, 1])
    strays = random.choice(len(xyz), round(len(xyz) * _STRAY_SHARE), replace=False)
    high, low = random.uniform(45, 200, len(strays)), random.uniform(-40, -8, len(strays))
    xyz[strays, 2] = ground[strays] + np.where(random.random(len(strays)) < 0.7, high, low)
    planted[strays] = STRAY
    for size in _CLUMP_SIZES:
        first = random.integers(len(xyz) - size)
        centre = [*xyz[first, :2], ground[first] + 30 + 20]
        xyz[first : first + size] = random.normal(centre, 0.7, (size, 3))
        planted[first : first + size] = CLUMP
    return planted

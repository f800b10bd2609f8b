"""The default for point clouds: what it finds, what it spares, and what the filter relies on."""

import laspy
import numpy as np
import pytest
from method_driver import judge
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

import outsift
from outsift.workers.methods.multiscale.balls import Balls
from outsift.workers.methods.multiscale.flatness import lie_flat
from outsift.workers.methods.multiscale.options import MultiscaleOptions
from outsift.workers.prepare import sampling
from outsift.workers.whole import Whole

OPTIONS = MultiscaleOptions().for_input(point_cloud=True)


def forest(density, points=20_000, seed=0, east=0.0):
    """Sloping ground, under a canopy that is up to 25 high. Both rise by 0.1 to the north."""
    random = np.random.default_rng(seed)
    x, y = random.uniform(0, np.sqrt(points / density), (2, points))
    canopy = (20 + 5 * np.sin(x / 2) * np.sin(y / 3)) * random.uniform(0.6, 1, points)
    return np.c_[x + east, y, 0.1 * y + canopy * (random.random(points) < 0.6)]


def crowns(density, side, seed, east=0.0):
    """Trees of 12 to 28 with nothing under their crowns, so that the sample can lose one whole."""
    random = np.random.default_rng(seed)
    xy, trunks = (random.uniform(0, side, (int(side**2 * n), 2)) for n in (density, 1 / 90))
    away, tree = KDTree(trunks).query(xy)
    top = random.uniform(12, 28, len(trunks))[tree] * (1 - away**2 / 40)
    hit = (away < 4.5) & (random.random(len(xy)) < 0.75)
    z = (top - random.exponential(2, len(xy))).clip(0) * hit + random.normal(0, 0.04, len(xy))
    return np.c_[xy[:, 0] + east, xy[:, 1], z]


def clump(x, y, size, seed=0, spread=0.8):
    return np.random.default_rng(seed).normal([x, y, 0.1 * y + 45], spread, (size, 3))


def noisy(density=4, points=20_000):
    """A forest, then 30 strays above and below it, then clumps of 20, 60 and 200."""
    trees, random = forest(density, points), np.random.default_rng(1)
    strays, side = trees[:30].copy(), trees[:, 0].max()
    heights = np.r_[random.uniform(45, 150, 20), random.uniform(-40, -15, 10)]
    strays[:, 2] = 0.1 * strays[:, 1] + heights
    clumps = [clump(side * at, side * at, n) for at, n in [(0.1, 20), (0.5, 60), (0.9, 200)]]
    return np.concatenate([trees, strays, *clumps])


def flags(points, **options):
    return judge(points, MultiscaleOptions(**options).for_input(point_cloud=True)).outlier


def write(path, xyz):
    las = laspy.create(point_format=6)
    las.header.scales, las.header.offsets = [0.001] * 3, [500_000, 6_000_000, 0]
    las.xyz = xyz + las.header.offsets
    las.write(path)
    return path


@pytest.mark.parametrize("density", [0.5, 4, 30])
def test_strays_and_clumps_are_found_at_any_density(density):
    flagged = flags(noisy(density))
    assert flagged[20_000:].all() and flagged[:20_000].mean() < 0.002


def test_the_unit_does_not_matter():
    points = noisy()
    np.testing.assert_array_equal(flags(points * 4), flags(points))


def test_a_sparse_tile_beside_a_dense_one_is_judged_as_if_alone():
    dense, sparse = noisy(50), noisy(0.5) + np.array([20, 0, 0])
    together, alone = flags(np.r_[dense, sparse]), np.r_[flags(dense), flags(sparse)]
    assert (together != alone).mean() < 0.002
    assert together[len(dense) + 20_030 :].all()


@pytest.mark.parametrize("densities", [(10, 1), (16, 2), (20, 1)])
def test_sparse_crowns_are_spared_alone_and_beside_a_dense_tile(densities):
    alone, together = [], []
    for seed in range(8):
        dense, sparse = crowns(densities[0], 100, seed), crowns(densities[1], 100, seed + 9, 100)
        alone.append(flags(sparse))
        together.append(flags(np.r_[dense[dense[:, 0] > 70], sparse])[-len(sparse) :])
    assert np.mean(alone) < 0.0001 and np.mean(together) < 0.0003


def test_a_tight_clump_beside_a_crown_is_not_taken_for_another():
    trees, random = crowns(1, 100, 0), np.random.default_rng(0)
    edge = trees[trees[:, 0] > 97]
    beside = edge[edge[:, 2].argmax()] + [18, 0, -3]
    assert flags(np.r_[trees, random.normal(beside, 0.4, (30, 3))])[-30:].all()


@pytest.mark.parametrize("density", [2, 8])
def test_wide_clumps_do_not_stand_on_the_treetops(density):
    trees, places = forest(density, density * 120**2), [(x, y) for x in (30, 90) for y in (30, 90)]
    for seed in range(4):
        clumps = [clump(x, y, 200, seed=seed + x + 9 * y, spread=3) for x, y in places]
        flagged = flags(np.concatenate([trees, *clumps]))[len(trees) :]
        assert flagged.reshape(4, -1).mean(axis=1).min() > 0.9


@pytest.mark.parametrize("step", [0.001, 0.5])
@pytest.mark.parametrize("size", [100, 20_000])
def test_the_order_of_the_points_changes_no_score(size, step):
    points = (noisy(1, size)[: size + 50] / step).round() * step
    expected = judge(points, OPTIONS)
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(len(points))
        shuffled = judge(points[order], OPTIONS)
        np.testing.assert_array_equal(shuffled.outlier, expected.outlier[order])
        np.testing.assert_array_equal(shuffled.score, expected.score[order])


def test_the_order_of_the_files_changes_no_flag(tmp_path):
    west, east = write(tmp_path / "w.las", noisy()), write(tmp_path / "e.las", crowns(1, 99, 0, 71))
    first, second = (outsift.detect(tiles, quiet=True) for tiles in ([west, east], [east, west]))
    flagged = second.outlier[:]
    np.testing.assert_array_equal(np.roll(first.outlier[:], 99**2), flagged)
    np.testing.assert_array_equal(np.roll(first.score[:], 99**2)[flagged], second.score[:][flagged])


def test_a_clump_is_found_when_less_than_a_tenth_is_sampled(monkeypatch):
    monkeypatch.setattr(sampling, "_DENSE_ROWS", 1000)
    flagged = flags(noisy(10, 40_000))
    assert flagged[40_000:].all() and flagged[:40_000].mean() < 0.002


def test_clumps_that_are_close_together_do_not_pass_for_a_roof():
    flock = [clump(x, y, 30, seed=x + y) for x in (5, 17, 29) for y in (5, 17, 29)]
    assert flags(np.concatenate([forest(16), *flock]))[20_000:].all()


def test_plentiful_haze_is_not_taken_for_a_sparse_surface():
    haze = np.random.default_rng(0).uniform([0, 0, 50], [70, 70, 200], (1000, 3))
    assert flags(np.r_[forest(4), haze])[20_000:].all()


def test_wires_a_roof_and_water_are_spared():
    random = np.random.default_rng(0)
    ground = random.uniform(0, [70, 70, 0.05], (20_000, 3))
    along = np.arange(0, 70, 1.2)
    wire = np.c_[along, 10 + 0.3 * along, 12 + (along - 35) ** 2 / 400]
    stacked = np.linspace([[10, 40, 15], [10, 40, 19]], [[10, 70, 15], [10, 70, 19]], 36)
    roof = random.uniform([50, 50, 15], [54, 54, 15.05], (64, 3))
    water = random.uniform([70, 0, -1], [100, 70, -0.95], (300, 3))
    flagged = flags(np.r_[ground, wire, *stacked, roof, water, [[30, 60, 12]]])
    assert flagged[-1] and flagged[20_000:].sum() <= 3


def test_a_line_and_a_slope_lie_flat_but_a_wall_and_a_ball_do_not():
    u, v, w = np.random.default_rng(0).normal(size=(3, 11))
    shapes = np.array([(u, 2 * u, u / 3), (u, v, (u + v) / 3), (u, 2 * u, v), (u, v, w)])
    shapes = shapes.transpose(0, 2, 1)
    assert lie_flat(shapes[:, 0], shapes[:, 1:]).tolist() == [True, True, False, False]


def test_copies_and_tiny_or_level_clouds():
    points = noisy(points=3000)
    assert flags(np.r_[points, np.full((2000, 3), -500.0)])[3000:].all()
    assert flags(np.repeat(points[:3030], 12, axis=0))[36_000:].all()
    assert not flags(np.ones((100, 3))).any()
    level = np.r_[points[:30] * [1, 1, 0], [[900, 900, 0]]]
    assert np.flatnonzero(flags(level)).tolist() == [30]


@pytest.fixture(scope="module")
def method():
    return Whole(np.r_[noisy(30, 5000), forest(0.5, 3000, east=3000)], OPTIONS).method


@pytest.fixture(scope="module")
def anywhere(method):
    """Positions on, near and very far from the surface."""
    random, centres = np.random.default_rng(0), method.state["centres"].T[:800]
    return centres + random.normal(size=(800, 3)) * random.choice([0, 1, 10, 1e4, 1e100], (800, 1))


def test_far_is_brute_force_and_the_same_in_any_batch(method, anywhere):
    far, close = method.far(anywhere), np.abs(anywhere).max(axis=1) < 1e6
    on = np.flatnonzero(method.state["radii"])
    radii = method.state["radii"][on]
    away = cdist(anywhere[close], method.state["centres"].T[on]) / radii
    widest = np.maximum((radii * (away < 1)).max(axis=1), radii[away.argmin(axis=1)])
    expected = np.c_[away.min(axis=1), widest * method.state["isolated"]]
    np.testing.assert_allclose(far[close], expected, rtol=1e-4, atol=1e-4)
    assert np.isfinite(far).all()
    for batch in np.split(np.random.default_rng(0).permutation(800), [1, 2, 9, 300]):
        np.testing.assert_array_equal(method.far(anywhere[batch]), far[batch])


def test_stretched_balls_are_brute_force(method, anywhere):
    balls, weights = Balls(*(method.state[name] for name in Balls._fields)), np.array([0.5, 0.5, 1])
    points, on = anywhere[np.abs(anywhere).max(axis=1) < 1e6], np.flatnonzero(balls.radii)
    away = cdist(points * weights, balls.centres.T[on] * weights) / balls.radii[on]
    found = balls.nearest(points, weights=weights)
    np.testing.assert_allclose(found.radii_away, away.min(axis=1), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("level", [0, 1e-6, 0.3, 0.99, 1, 1.5, 1e100])
def test_a_shelter_is_safe_to_its_very_edge(method, anywhere, level):
    random = np.random.default_rng(0)
    shelter = method.shelter(anywhere, random.exponential(1, len(anywhere)), level)
    usable = shelter.reach[:, 0] >= 0
    assert usable.all() or level < 0.3
    for depth in (0, 0.5, 1, 1, 1):
        steps = random.normal(size=anywhere.shape)
        steps *= depth * shelter.reach / np.linalg.norm(steps, axis=1, keepdims=True)
        raw = method.raw_score(shelter.radius, method.far(shelter.anchors[:, 0] + steps))
        assert (raw[usable] <= level).all()


@pytest.mark.parametrize("top", [None, 100, 600])
def test_filter_and_layout_change_no_flag(tmp_path, top):
    wire = np.linspace([0, 5, 40], [70, 9, 42], 100)
    points = np.random.default_rng(0).permutation(np.r_[noisy(), wire])
    tiles = [write(tmp_path / f"{n}.las", part) for n, part in enumerate(np.array_split(points, 3))]
    full = outsift.detect(write(tmp_path / "all.las", points), filter="none", top=top, quiet=True)
    run = outsift.detect(tiles, chunk_rows=4000, top=top, quiet=True)
    flagged, scores, cleared = run.outlier[:], run.score[:], run.status[:] == 1
    np.testing.assert_array_equal(flagged, full.outlier[:])
    np.testing.assert_array_equal(scores[~cleared], full.score[:][~cleared])
    assert cleared.mean() > 0.8 and scores[~flagged].max() <= scores[flagged].min()
    assert top or (310 <= flagged.sum() < 340 and scores[flagged].min() > 1)


@pytest.mark.parametrize("k", [6, 12])
def test_a_real_column_of_noise_in_any_order(shared, k):
    las, counts = laspy.read(shared / "lidar" / "append-bug.laz"), []
    for seed in range(4):
        order = np.random.default_rng(seed).permutation(len(las.points))
        flagged = flags(las.xyz[order], k=k)
        assert flagged[np.asarray(las.classification)[order] == 65].mean() > 0.9
        counts.append(flagged.sum())
    assert max(counts) < 1.25 * min(counts)

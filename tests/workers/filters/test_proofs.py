"""The cover and the tiles' filter clear no row that a brute-force search would not."""

import numpy as np
import pytest
from oracle import AWKWARD, awkward, brute_force
from scipy.spatial.distance import cdist

from outsift.workers.calibration import Sampled
from outsift.workers.filters import cover, rim
from outsift.workers.filters.adaptive import clear
from outsift.workers.filters.cover import Frame
from outsift.workers.filters.locating import KEPT
from outsift.workers.methods.base import Method, Shelter
from outsift.workers.options import MethodOptions
from outsift.workers.prepare.encoder import Columns, Encoder

K = 5


class Fenced(Method):
    """Shelters a ball around the middle, inside a box."""

    def shelter(self, centres, spreads, level):
        count, width = centres.shape
        edge, reach = np.full(width, self.state["edge"]), np.full((count, 1), self.state["reach"])
        return Shelter(np.full(count, level), np.zeros((count, 1, width)), reach, -edge, edge)


def sampled(points, every=1):
    columns = Columns(points.min(axis=0), points.max(axis=0), points.dtype == np.float32)
    rows = np.arange(0, len(points), every)
    encoder, order = Encoder.fit(points, columns, "none"), np.arange(len(rows))
    return Sampled.of(encoder, points[rows], rows, order, len(points))


def covered(points, method, level):
    sample = sampled(points, every=3)
    frame = Frame.around(sample.encoder, sample.points)
    grid = cover.grid_for(frame, sample.points, K)
    witnesses = cover.choose_witnesses(frame, grid, sample.points, 64)
    built = cover.build(frame, grid, witnesses, method, level)
    return built, *built.locate(sample.encoder.encode(points, sample.points.dtype).points, method)


def cleared_by(proof, points, method, level):
    if proof == "cover":
        return covered(points, method, level)[2] < KEPT
    table = sampled(points)
    return clear(table.cells, table.encoder, method, level, np.zeros(len(points), bool))[0][
        np.argsort(table.cells.rows)
    ]


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("proof", ["cover", "tile"])
def test_no_row_is_cleared_by_a_radius_a_hair_too_short(kind, proof):
    points, method = awkward(kind), Method(MethodOptions(k=K), {})
    near = brute_force(points, K)[0].mean(axis=1)
    for level in np.quantile(near[near > 0], [0.1, 0.5, 0.9, 1], method="lower") * (1 - 1e-13):
        assert (near[cleared_by(proof, points, method, level)] <= level).all()
    assert cleared_by(proof, points, method, 30 * np.quantile(near, 0.99)).mean() > 0.9


@pytest.mark.parametrize("proof", ["cover", "tile"])
@pytest.mark.parametrize(("reach", "edge"), [(1.5, np.inf), (np.inf, 1.0)])
def test_no_row_outside_the_shelter_is_cleared(proof, reach, edge):
    points = awkward("gaussian")
    positions = sampled(points).encoder.positions(points)
    inside = (np.linalg.norm(positions, axis=1) <= reach) & (np.abs(positions) <= edge).all(axis=1)
    method = Fenced(MethodOptions(k=K), {"reach": reach, "edge": edge})
    np.testing.assert_array_equal(cleared_by(proof, points, method, 9.0), inside)


@pytest.mark.parametrize("kind", [kind for kind in AWKWARD if kind != "sparse"])
def test_the_rim_holds_every_cleared_row_in_a_ball(kind):
    points = awkward(kind)
    built, cells, marks = covered(points, Method(MethodOptions(k=K), {}), np.inf)
    queries = points[:4] + np.ptp(points, axis=0) * np.array([[0.01], [0.3], [-5], [1e6]])
    apart = cdist(queries, points)
    radii = np.sort(apart, axis=1)[:, K]
    gaps, reaching = rim.gaps(built, queries, radii**2)
    picked = rim.pick(rim.least_marks(gaps), cells, marks)
    needed = np.flatnonzero((apart <= radii[:, None]).any(axis=0) & (marks < KEPT))
    assert not ((apart <= radii[:, None]) & (marks < KEPT))[
        np.setdiff1d(np.flatnonzero(radii), reaching)
    ].any()
    assert np.isin(needed, picked).all() and (marks[picked] < KEPT).all()
    assert points.shape[1] > 3 or kind == "duplicates" or len(picked) < len(points) / 2

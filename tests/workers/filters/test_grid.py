"""The cover gives a row the cell and the mark that a plain walk down the grid does."""

import numpy as np
import pytest

from outsift.workers.filters import cover
from outsift.workers.filters.cover import Frame, mark_distances
from outsift.workers.filters.grid import draw_grid
from outsift.workers.methods.base import Method
from outsift.workers.options import MethodOptions


@pytest.mark.parametrize("width", [1, 3, 8, 9, 17])
@pytest.mark.parametrize("depth", [0, 2, 3, 5, 6, 7])
def test_cells_and_marks(width, depth):
    # Whole numbers put many rows right on a border.
    points = np.random.default_rng(width).integers(4, size=(3000, width)).astype(np.float32)
    frame, grid = Frame(np.zeros(width), np.ones(width), np.array(1.0)), draw_grid(points, depth)
    method, witnesses = (
        Method(MethodOptions(k=5), {}),
        cover.choose_witnesses(frame, grid, points, 64),
    )
    built = cover.build(frame, grid, witnesses, method, 1.0)
    cells, marks = built.locate(points, method)

    nodes = np.ones(len(points), int)
    for _ in range(depth):
        nodes = 2 * nodes + (
            points[np.arange(len(points)), grid.column[nodes]] > grid.border[nodes]
        )
    np.testing.assert_array_equal(cells, nodes - 2**depth)
    np.testing.assert_array_equal(grid.cells(points), cells)
    distances = np.linalg.norm(points - built.centres[cells].astype(float), axis=1)
    marked = mark_distances()[marks]
    assert (distances * (1 - 1e-6) <= marked).all() and (marked <= distances * 1.005).all()

"""What the witnesses lend, and their radii, against SciPy's distances."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from outsift.workers.methods.multiscale.witnesses import Witnesses, summarise


@pytest.mark.parametrize("width", [1, 4, 7])
@pytest.mark.parametrize("count", [0, 1, 16, 37])
def test_each_row_gets_the_best_that_any_witness_offers(count, width):
    rng = np.random.default_rng(width)
    points, centres = rng.normal(size=(count, width)), rng.normal(size=(9, width))
    points[:1] = 1e140
    spacings, holds, reaches = rng.uniform(0.2, 2, (3, 9))
    lent, remoteness = Witnesses(centres, spacings, holds, reaches).measure(points)
    apart = cdist(points, centres)
    np.testing.assert_allclose(lent, (spacings * np.minimum(holds / apart, 1) ** 4).max(axis=1))
    np.testing.assert_allclose(remoteness, np.square(apart / reaches).min(axis=1))


def test_a_radius_holds_half_a_set():
    points = np.random.default_rng(0).normal(size=(3000, 3))
    centres, radii, _ = summarise(points, np.ones(3000), 100)
    np.testing.assert_allclose(radii, np.sort(cdist(centres, points))[:, 49])

import numpy as np
import pytest
from oracle import arrays, awkward, detect

import outsift
from outsift.workers.filters.dom import divisions

# Rows and P in Table 3 of the DOM paper.
PUBLISHED = {213: 8, 998: 14, 3100: 21, 5632: 25, 8783: 29, 16_984: 36, 25_395: 41, 58_654: 53}
PUBLISHED |= {81_324: 59, 100_000: 63}


def test_divisions():
    exact_roots = {63: 5, 64: 6, 1000: 15, 10**6: 131, 10**9 - 1: 1176, 10**9: 1177}
    assert all(divisions(rows) == bins for rows, bins in (PUBLISHED | exact_roots).items())


@pytest.mark.parametrize(
    "options", [{"filter": "dom", "scale": "robust"}, {"paper": True}], ids=str
)
def test_rows_in_cells_of_fewer_than_p_are_kept(options):
    points = awkward("sorted", 5000)[:, :2]
    bins = divisions(5000)
    counts, edges = np.histogramdd(points, bins)
    cell = tuple(np.digitize(points[:, j], edges[j][1:-1]) for j in range(2))
    run = outsift.detect(points, method="knn", chunk_rows=600, **options)
    np.testing.assert_array_equal(arrays(run)[2], counts[cell] >= bins)
    assert run.summary["dom"] == {"P": bins, "T": bins, "kept_share": (counts[cell] < bins).mean()}


def test_the_paper_scorer_sees_only_the_kept_rows():
    points = awkward("sorted", 5000)[:, :2]
    scores, _, status = detect(points, method="knn", paper=True, chunk_rows=600)
    alone = detect(points[status == 0], method="knn", scale="none", filter="none")[0]
    np.testing.assert_array_equal(scores[status == 0], alone)


def test_paper_is_refused_when_its_rows_cannot_fit():
    with pytest.raises(outsift.InputError, match=r"needs [\d,]+MB.*--paper"):
        points = np.random.default_rng(0).random((200_000, 4))
        detect(points, method="residual", paper=True, memory_limit="600MB")

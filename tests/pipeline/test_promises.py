"""The filter loses nothing, neighbours are exact, and layout does not change the answer."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from oracle import AWKWARD, arrays, awkward, brute_force, detect, highest

import outsift
from outsift.engine import shuffle
from outsift.stages import layout, rim
from outsift.workers import verdicts
from outsift.workers.filters import planning
from outsift.workers.options import METHODS
from outsift.workers.prepare import sampling


def assert_same_flags(one, other):
    np.testing.assert_array_equal(one[1], other[1])
    np.testing.assert_array_equal(one[0][one[1]], other[0][other[1]])


@pytest.mark.parametrize("kind", AWKWARD)
def test_knn_is_brute_force_across_small_tiles(kind, small_sample):
    points = awkward(kind)
    distances, rows = brute_force(points, 7)
    exact, options = distances.mean(axis=1), {"method": "knn", "k": 7, "scale": "none", "top": 40}

    full, _, status = detect(points, filter="none", chunk_rows=100, **options)
    np.testing.assert_allclose(full, exact, rtol=1e-12)
    assert not status.any()

    run = outsift.detect(points, chunk_rows=130, quiet=True, **options)
    scores, flags, status = arrays(run)
    np.testing.assert_array_equal(np.flatnonzero(flags), highest(full, 40))
    np.testing.assert_array_equal(scores[status == 0], full[status == 0])
    assert (status == 1).any() and scores[status == 1].max() <= scores[flags].min()
    for page in run.summary["flagged_pages"]:
        found = (run.result / "flagged" / page).load()
        np.testing.assert_array_equal(found["neighbours"], rows[found["rows"]])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["duplicates", "ties", "heavy tails", "large offset", "sparse"])
@pytest.mark.parametrize("top", [None, 25])
def test_filter_and_layout_change_no_flag(method, kind, top, small_sample):
    points = awkward(kind, 900, seed=1)
    full = detect(points, method=method, top=top, filter="none")
    scores, flags, status = tiled = detect(points, method=method, top=top, chunk_rows=150)
    assert_same_flags(full, tiled)
    assert np.isfinite(scores).all()
    assert scores[status == 1].max(initial=0) <= scores[flags].min(initial=np.inf)
    if top:
        np.testing.assert_array_equal(np.flatnonzero(flags), highest(full[0], top))


@pytest.mark.parametrize("method", METHODS)
def test_a_table_larger_than_the_sample_in_any_files(method, tmp_path, monkeypatch):
    monkeypatch.setattr(verdicts, "MOST_FITTED", 100)
    rng = np.random.default_rng(2)
    points = rng.standard_t(4, (60_000, 3)) + 30 * rng.integers(3, size=(60_000, 1))
    table = pa.table(dict(zip("abc", points.T, strict=True)))
    for n, (start, stop) in enumerate([(0, 7), (7, 41_000), (41_000, 60_000)]):
        pq.write_table(table[start:stop], tmp_path / f"{n}.parquet", row_group_size=9000)
    full = detect(points, method=method, filter="none")
    scores, flags, status = split = detect(tmp_path, method=method, chunk_rows=7000)
    assert_same_flags(full, split)
    assert flags.any() and (status == 1).mean() > 0.9
    ranks = [np.argsort(np.argsort(values)) for values in (scores, full[0])]
    assert np.corrcoef(*ranks)[0, 1] > 0.8


@pytest.mark.parametrize("kind", ["gaussian", "duplicates", "large offset", "tiny", "many columns"])
@pytest.mark.parametrize("moved", [False, True])
def test_neighbours_that_the_cover_cleared_are_found(kind, moved, small_sample, monkeypatch):
    """The strays' nearest rows are in a tight cluster, where every row is cleared."""
    monkeypatch.setattr(planning, "_WORTHWHILE", 0)
    monkeypatch.setattr(planning, "_MOST_SEARCHED", 1)
    monkeypatch.setattr(rim, "_QUESTION_COST", np.inf if moved else 0)
    points = awkward(kind, 4000)
    span, middle = np.ptp(points, axis=0), np.median(points, axis=0)
    points[:2000] = (points[:2000] - middle) / 100 + middle + 9 * span
    points[:8] += span * np.random.default_rng(0).choice([-2, 2], points[:8].shape)
    options = {"method": "knn", "scale": "none", "top": 8, "chunk_rows": 1500, "quiet": True}
    quick, full = (outsift.detect(points, filter=f, **options) for f in ("adaptive", "none"))
    stages = {stage["stage"]: stage for stage in quick.summary["stages"]}
    assert stages["rim-answer"]["rows_out"] and ("rim-pick" in stages) == moved
    shown = ["outsift_row", "outsift_score", "outsift_neighbours"]
    assert quick.outliers()[shown].equals(full.outliers()[shown])


@pytest.mark.parametrize("method", METHODS)
def test_estimates_do_not_depend_on_the_layout(method, small_sample):
    points = awkward("heavy tails", 9000)
    one, other = (detect(points, method=method, chunk_rows=size) for size in (1100, 9000))
    assert (one[2] == 1).mean() > 0.8
    np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize("method", ["multiscale", "knn"])
def test_reordering_a_table_that_is_all_sample_changes_only_the_order(method):
    rng = np.random.default_rng(0)
    points = rng.standard_t(3, (25_000, 3)).round(2)
    points[:160] = 20 + rng.normal(size=(160, 3))  # It is about as large as a clump can be.
    order = rng.permutation(len(points))
    before = [array[order] for array in detect(points, method=method)]
    assert_same_flags(before, detect(points[order], method=method))


def test_residual_looks_little_beyond_its_candidates_neighbours():
    points = np.random.default_rng(0).normal(size=(12_000, 3))
    run = outsift.detect(points, method="residual", k=64, chunk_rows=6000, quiet=True)
    first, *further = (s["rows_out"] for s in run.summary["stages"] if s["stage"] == "expand")
    assert sum(further) < first / 4


def test_the_highest_cleared_rows_have_exact_scores():
    points = awkward("gaussian", 40_000)
    (scores, _, status), full = detect(points), detect(points, filter="none")[0]
    top = highest(full, 1500)
    assert not status[top].any() and (status == 1).mean() > 0.9
    np.testing.assert_array_equal(highest(scores, 1500), top)


def test_a_constant_column_changes_no_score_of_a_table_larger_than_the_sample(monkeypatch):
    monkeypatch.setattr(sampling, "_USUAL_VALUES", 44_000)
    monkeypatch.setattr(sampling, "_FEW_COLUMNS", 2)
    points = awkward("heavy tails", 45_000)
    np.testing.assert_array_equal(detect(points), detect(np.insert(points, 1, 7, axis=1)))


def test_relays_and_wide_row_numbers_change_nothing(monkeypatch):
    points = awkward("heavy tails")
    direct = detect(points, method="residual", chunk_rows=100)
    monkeypatch.setattr(shuffle, "FAN", 3)
    monkeypatch.setattr(layout, "_NARROW_ROWS", 0)
    run = outsift.detect(points, method="residual", chunk_rows=100, quiet=True)
    assert "reduce-relay" in [stage["stage"] for stage in run.summary["stages"]]
    assert_same_flags(direct, arrays(run))


def test_the_threshold_is_lowered_until_there_are_enough_candidates():
    points = np.repeat([[0.0], [1], [5]], [300, 200, 3], axis=0)
    run = outsift.detect(points, method="knn", top=10, chunk_rows=100, quiet=True)
    assert [stage["stage"] for stage in run.summary["stages"]].count("filter") == 2
    assert np.flatnonzero(run.outlier).compute().tolist() == [*range(7), 500, 501, 502]


@pytest.mark.parametrize("share", [0.2, 0.999])
def test_share_flags_that_share(share):
    points = awkward("gaussian", 15_000)
    _, flags, _ = detect(points, method="knn", share=share, chunk_rows=2000)
    full = detect(points, method="knn", filter="none")[0]
    np.testing.assert_array_equal(np.flatnonzero(flags), highest(full, round(share * 15_000)))


@pytest.mark.parametrize("name", ["cover", "http"])
def test_the_filter_clears_nine_tenths_of_real_tables(shared, name):
    points = np.load(shared / "adbench" / f"{name}.npz")["X"]
    _, flags, status = detect(points, method="knn", top=len(points) // 100)
    assert (status == 1).mean() >= 0.9 and flags.sum() == len(points) // 100

"""Inputs that break other outlier detectors. Those about files are with the readers' tests."""

import numpy as np
import pandas as pd
import pytest
from oracle import arrays, detect, highest

import outsift
from outsift.workers.filters.planning import EXACT_ROWS
from outsift.workers.options import METHODS

every_method = pytest.mark.parametrize("method", METHODS)


def planted(rows=2000, columns=3):
    """A Gaussian whose last five rows are far out, each in its own direction."""
    points = np.random.default_rng(3).normal(size=(rows, columns))
    points[-5:, :2] = [[15, 0], [-18, 2], [0, 14], [3, -20], [16, 16]]
    return points


@every_method
def test_copies_give_nobody_an_enormous_score(method):
    values = np.r_[np.full(10, 0.1), np.linspace(0.1, 0.2, 30), [3, 9, -7, 20, -15]]
    scores, _, _ = detect(values, method=method, k=5)
    assert highest(scores, 5).tolist() == [40, 41, 42, 43, 44]


@every_method
@pytest.mark.parametrize(
    "points",
    [
        np.ones((100, 10)),
        np.arange(1.0, 101).repeat(2).reshape(-1, 2),
        np.mgrid[:30, :30].reshape(2, -1).T,
    ],
    ids=["ones", "line", "lattice"],
)
def test_regular_tables_have_no_outliers(method, points):
    scores, flags, _ = detect(points, method=method)
    assert np.isfinite(scores).all() and not flags.any()


@every_method
def test_a_constant_column_changes_no_score(method):
    points = planted()
    with_constant = np.insert(points, 1, 7.0, axis=1)
    np.testing.assert_array_equal(*(detect(x, method=method)[0] for x in (points, with_constant)))


@every_method
def test_top_is_exact_among_ties(method):
    scores, flags, _ = detect(np.repeat([1.0, -1], [37, 13]), method=method, top=10)
    np.testing.assert_array_equal(np.flatnonzero(flags), highest(scores, 10))


@every_method
def test_a_large_offset_changes_no_rank(method):
    points = planted() * 1e-3 + 5e6
    near, far = (detect(x, method=method, top=50)[0] for x in (points - 5e6, points))
    np.testing.assert_array_equal(np.argsort(near)[-50:], np.argsort(far)[-50:])


@every_method
def test_a_hundred_thousand_copies_and_one_next_to_them(method):
    values = np.r_[np.ones(100_000), np.nextafter(1, 2)]
    assert np.flatnonzero(detect(values, method=method, top=1)[1]).tolist() == [100_000]


def test_copies_fill_no_tile_beyond_its_size_and_are_not_searched():
    rng = np.random.default_rng(0)
    points = np.where(rng.random((300_000, 1)) < 0.95, 0, rng.normal(size=(300_000, 2)).round(2))
    run = outsift.detect(points, chunk_rows=20_000, quiet=True)
    stages = {stage["stage"]: run.store.stages / stage["group"] for stage in run.summary["stages"]}
    assert max(tile["rows_in"] for tile in stages["index"].record()["results"]) < 30_000
    assert (
        sum(tile["searched"] for tile in stages["filter"].record()["results"]) < 6000 + EXACT_ROWS
    )


@every_method
@pytest.mark.parametrize("wild", [np.float32(1e30), 1e30, -1.7e308])
def test_one_wild_row_ranks_first_and_hides_nothing(method, wild):
    points = planted().astype(type(wild))
    points[0, 0] = wild
    scores, flags, _ = detect(points, method=method, chunk_rows=700)
    assert np.isfinite(scores).all() and scores.argmax() == 0
    assert flags[0] and flags[-5:].all() and flags.sum() < 40


@every_method
def test_missing_and_infinite_values_cost_only_their_rows(method):
    points = planted()
    gaps = [[np.nan, 0, 0], [np.inf, 0, np.nan], [0, 0, -np.inf]]
    options = {"method": method, "scale": "none"}
    run = outsift.detect(np.insert(points, [0, 700, 700], gaps, axis=0), quiet=True, **options)
    scores, flags, status = arrays(run)
    assert np.flatnonzero(status == 2).tolist() == [0] and np.isnan(scores[0])
    assert flags[[701, 702]].all() and run.summary["missing"] == {"0": 1, "2": 1}
    np.testing.assert_array_equal(np.delete(scores, [0, 701, 702]), detect(points, **options)[0])


def test_a_column_nearly_all_missing_is_named():
    frame = pd.DataFrame(planted(), columns=["a", "b", "rare"])
    frame.loc[40:, "rare"] = np.nan
    with pytest.raises(outsift.InputError, match=r"'rare' in 1,960.*--exclude rare"):
        detect(frame, scale="none")


@every_method
def test_units_change_no_flag(method):
    points = planted()
    flags = [detect(x, method=method)[1] for x in (points, points * [1, 1000, 1e-3])]
    np.testing.assert_array_equal(*flags)


@pytest.mark.parametrize("rows", [0, 1, 2])
def test_too_few_rows(rows):
    with pytest.raises(outsift.InputError, match="rows"):
        detect(np.arange(2.0 * rows).reshape(rows, 2))


@every_method
def test_sorted_input_with_its_outliers_last(method):
    points = planted(20_000)
    points[:-5] = points[np.argsort(points[:-5, 0])]
    _, flags, status = detect(points, method=method, chunk_rows=4000)
    assert flags[-5:].all() and flags.mean() < 0.01 and (status == 1).mean() > 0.9


def test_flights_that_are_too_fast_rank_high(shared):
    flights = pd.read_csv(shared / "flights.csv.gz").select_dtypes("number")
    fast = np.flatnonzero(flights["distance"] / flights["air_time"] * 60 > 640)
    assert len(fast) == 4 and np.isin(fast, highest(detect(flights)[0], 100)).all()

"""`Run.outliers`: the order, the columns, and whether a reason names what was planted."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist

import outsift
from outsift.workers.options import METHODS


def blamed(run, rows):
    """The most responsible column of each of these rows, all of which must be flagged."""
    found = run.outliers().set_index("outsift_row").loc[rows, "outsift_columns"]
    return [int(columns[0]["column"]) for columns in found]


def correlated(width, rows=3000):
    random = np.random.default_rng(width)
    return random.normal(size=(rows, 1)) + random.normal(0, 0.05, (rows, width))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("width", [3, 8, 40])
def test_a_displaced_column_is_named_among_correlated_ones(method, width):
    table, rows, columns = correlated(width), [10, 500, 900], [0, 2, 1]
    table[rows, columns] += np.array([9, -10, 12]) * np.sqrt(width)
    table *= 10.0 ** (np.arange(width) % 4)
    assert blamed(outsift.detect(table, method=method, top=8), rows) == columns


@pytest.mark.parametrize("method", METHODS)
def test_rows_displaced_together_do_not_vouch_for_each_other(method):
    table, rows = np.random.default_rng(0).normal(size=(4000, 5)), list(range(100, 108))
    table[rows] *= 0.3
    table[rows, 3] += 30
    found = outsift.detect(table, method=method, top=20).outliers().set_index("outsift_row")
    for (named,) in found.loc[rows, "outsift_columns"]:
        assert named["column"] == "3"
        assert abs(named["usual"]) < 2


@pytest.mark.parametrize("options", [{}, {"top": 5}, {"method": "upfc"}])
def test_a_group_is_held_against_the_ordinary_rows(options):
    table = np.random.default_rng(1).normal(size=(10_000, 4))
    table[:30] = table[:30] * 0.05 + [0, -25, 0, 0]
    found = outsift.detect(table, **options).outliers().query("outsift_row < 30")
    assert len(found) == options.get("top", 30)
    assert set(found["outsift_kind"]) == {"group"}
    assert all(text.startswith("in a group: column 1 is -2") for text in found["outsift_reason"])
    assert all(columns[0]["usual"] > -5 for columns in found["outsift_columns"])


def test_a_row_carried_towards_another_cluster_names_the_column_that_moved():
    table = np.random.default_rng(2).normal(0, 0.2, (4000, 4))
    table[2000:] += [10, 3, 3, 0]
    table[7, 0] += 10
    assert blamed(outsift.detect(table, scale="none"), [7]) == [0]


def test_one_column_of_two_thousand_is_named():
    table = np.random.default_rng(3).normal(size=(300, 2000))
    table[5, 1234] = 200
    (named,) = outsift.detect(table, top=1).outliers()["outsift_columns"][0]
    assert (named["column"], named["value"]) == ("1234", 200)


def test_a_wild_value_is_held_against_ordinary_ones():
    table = np.random.default_rng(4).normal(size=(2000, 3))
    table[9, 1] = 1e30
    first = outsift.detect(table).outliers().iloc[0]
    assert first["outsift_reason"].startswith("isolated: column 1 is 1e+30 (expected ")
    assert abs(first["outsift_columns"][0]["usual"]) < 4


def test_values_beyond_what_the_pipeline_or_python_can_hold_are_shown():
    table = pa.table({"x": [1e300, *range(99)], "until": pa.array([2**31 - 1] * 100, pa.date32())})
    run = outsift.detect(table)
    assert "x is 1e+300" in run.outliers()["outsift_reason"][0]
    assert "x is 1e+300" in run._repr_html_()


def test_a_reason_has_the_digits_that_tell_large_values_apart():
    table = 5e6 + np.random.default_rng(5).normal(0, 0.001, (1000, 1))
    table[3] = 5e6 + 0.05
    assert "5,000,000.05 (" in outsift.detect(table).outliers()["outsift_reason"][0]


def test_neighbours_match_brute_force():
    table = np.random.default_rng(6).uniform(size=(3000, 2))
    table[40] = [0.5, 1.6]
    first = outsift.detect(table, method="knn", k=5, scale="none").outliers().iloc[0]
    nearest = np.argsort(cdist(table[[40]], table)[0])[1:6]
    assert first["outsift_neighbours"] == nearest.tolist()


def test_any_limit_gives_the_head_of_the_whole_in_score_then_row_order(tmp_path):
    table = pd.DataFrame(np.random.default_rng(7).integers(0, 40, (3000, 2)), columns=["a", "b"])
    table.to_parquet(tmp_path / "in.parquet", row_group_size=400)
    options = {"method": "knn", "share": 0.3, "chunk_rows": 400}
    run = outsift.detect(tmp_path / "in.parquet", tmp_path / "run", **options)
    run.drop_intermediates()
    (tmp_path / "in.parquet").unlink()

    score, rows = run.score.compute(), np.flatnonzero(run.outlier.compute())
    rows = sorted(rows, key=lambda row: (-score[row], row))
    whole = run.outliers()
    assert whole["outsift_row"].tolist() == rows
    assert whole["outsift_score"].tolist() == score[rows].tolist()
    pd.testing.assert_frame_equal(whole[["a", "b"]], table.loc[rows].reset_index(drop=True))
    for limit in (0, 1, 77, 5000):
        pd.testing.assert_frame_equal(run.outliers(limit), whole[:limit])
    with pytest.raises(outsift.InputError, match="limit"):
        run.outliers(-1)


@pytest.mark.parametrize("spelling", ["{:03}", "1.{}0", "9007199254740993{}123"])
def test_ids_come_second_and_keep_their_spelling(tmp_path, spelling):
    lines = [f"{99 if n == 7 else n % 5},{spelling.format(n)}" for n in range(200)]
    (tmp_path / "in.csv").write_text("\n".join(["x,key", *lines]))
    found = outsift.detect(tmp_path / "in.csv", id="key", top=1).outliers()
    assert list(found)[:4] == ["outsift_row", "key", "outsift_score", "outsift_reason"]
    assert found.loc[0, ["key", "x"]].tolist() == [spelling.format(7), 99]


def test_the_inputs_own_outsift_columns_and_large_integers_survive():
    marks = [2**60 + 1, None] + [0] * 98
    table = pa.table({"x": [500.0, 300.0, *range(98)], "outsift_row": marks})
    found = outsift.detect(table, top=2).outliers()
    assert found["outsift_row_2"].tolist() == [0, 1]
    assert found["outsift_row"][0] == 2**60 + 1


def test_nothing_flagged_gives_no_rows_and_every_column():
    found = outsift.detect(pd.DataFrame({"x": np.ones(100)})).outliers()
    assert found.empty
    assert {"outsift_row", "outsift_reason", "x"} < set(found)


def test_new_rows_are_explained_by_the_reference_table():
    table = correlated(4)
    new = table[:50] + 0.001
    new[20, 2] += 8
    assert blamed(outsift.score(outsift.detect(table), new), [20]) == [2]

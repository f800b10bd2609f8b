"""--by: a segment's result is that of running outsift on it alone."""

import numpy as np
import pandas as pd
import pytest
from oracle import arrays, detect, highest
from printed import squeezed

import outsift
from outsift.stages import divide
from outsift.workers.options import METHODS

SIZES = {"large": 2500, "mid": 300, "small": 40, "tiny": 6, "pair": 2}


def fleet(seed=0, sizes=SIZES):
    """Each shop has its own level and spread, and its first row is far from them."""
    rng, parts = np.random.default_rng(seed), []
    for level, (shop, size) in enumerate(sizes.items()):
        values = rng.standard_t(8, (size, 2))
        values[0] = 40
        parts.append(
            pd.DataFrame(values * 3**level + 100 * level, columns=["x", "y"]).assign(shop=shop)
        )
    return pd.concat(parts).sample(frac=1, random_state=seed).reset_index(drop=True)


@pytest.mark.parametrize("method", METHODS)
def test_each_segment_is_judged_alone_in_any_layout(method, small_sample):
    frame = fleet()
    frame.loc[5, "x"] = np.inf
    scores, flags, status = whole = detect(frame, by="shop", method=method)
    for shop, rows in frame.groupby("shop").indices.items():
        if shop == "pair":
            assert (status[rows] == 2).all() and np.isnan(scores[rows]).all()
            continue
        alone = detect(frame.iloc[rows], method=method, filter="none")
        np.testing.assert_array_equal(flags[rows], alone[1])
        np.testing.assert_allclose(scores[rows] / scores[rows].max(), alone[0] / alone[0].max())
    assert flags[5] and scores[flags].min() >= 1
    # In blocks this small, the two largest segments go through the stages.
    np.testing.assert_array_equal(detect(frame, by="shop", method=method, chunk_rows=250), whole)


@pytest.mark.parametrize(
    "options", [{"paper": True, "method": "odar", "k": 3}, {"sigma": 3, "method": "knn"}], ids=str
)
def test_other_cut_offs_apply_to_each_segment(options):
    frame = fleet(sizes={"a": 900, "b": 200})
    flags = detect(frame, by="shop", chunk_rows=300, **options)[1]
    for rows in frame.groupby("shop").indices.values():
        np.testing.assert_array_equal(flags[rows], detect(frame.iloc[rows], **options)[1])


@pytest.mark.parametrize("chunk_rows", [None, 250])
@pytest.mark.parametrize("top", [2, 400])
def test_top_takes_the_highest_scores_of_all_segments(top, chunk_rows):
    frame = fleet()
    scores, flags, _ = detect(frame, by="shop", top=top, chunk_rows=chunk_rows)
    np.testing.assert_array_equal(np.flatnonzero(flags), highest(np.nan_to_num(scores), top))


@pytest.mark.parametrize("method", ["multiscale", "residual"])
@pytest.mark.parametrize("chunk_rows", [None, 250])
def test_new_rows_meet_their_own_segment(method, chunk_rows, tmp_path):
    frame, new = fleet(), fleet(1, {**SIZES, "unseen": 7})
    run = outsift.detect(frame, by="shop", method=method, chunk_rows=chunk_rows)
    new.to_csv(tmp_path / "new.csv", index=False)
    scored = outsift.score(run, tmp_path / "new.csv", chunk_rows=700)
    _, flags, status = arrays(scored)
    np.testing.assert_array_equal(status == 2, new["shop"].isin(["pair", "unseen"]))
    assert scored.summary["segments"]["unscored"] == 2
    for shop in ("large", "small"):
        alone = outsift.detect(frame[frame["shop"] == shop], method=method)
        rows = new["shop"] == shop
        np.testing.assert_array_equal(flags[rows], outsift.score(alone, new[rows]).outlier)


def test_keys_are_any_columns_of_any_type(tmp_path):
    frame = fleet(sizes={"a": 200, "b": 200, "c": 200})
    expected = detect(frame, by="shop")
    keyed = frame.assign(
        site=(frame["shop"] == "a") * 7, shop=frame["shop"].map({"a": "x", "b": "x"})
    )
    keyed.to_parquet(tmp_path / "in.parquet", row_group_size=130)
    found = detect(tmp_path / "in.parquet", by=["site", "shop"], chunk_rows=260)
    np.testing.assert_array_equal(found, expected)


def test_segments_that_are_all_too_small_are_refused():
    frame = pd.DataFrame({"x": np.arange(50.0), "name": [f"n{n}" for n in range(50)]})
    with pytest.raises(outsift.InputError, match="50 segments has too few rows"):
        detect(frame, by="name")


def test_a_fleet_of_real_servers(shared):
    path = shared / "tables" / "servers.csv.gz"
    flags = detect(path, by="host")[1]
    assert flags.sum() < 200 and pd.read_csv(path)["incident"][flags].nunique() >= 11


@pytest.mark.parametrize("method", METHODS)
def test_a_very_large_segment_is_filtered_as_it_would_be_alone(method, small_sample, monkeypatch):
    monkeypatch.setattr(divide, "FILTERED_ROWS", 2000)
    frame, new = fleet(), fleet(1)
    rows, new_rows = (some["shop"] == "large" for some in (frame, new))
    frame.loc[rows.idxmax(), ["x", "y"]] = np.nan
    run = outsift.detect(frame, by="shop", method=method, chunk_rows=250)
    alone = outsift.detect(frame[rows], method=method)
    scored = outsift.score(run, new), outsift.score(alone, new[new_rows])
    for (whole, own), chosen in (((run, alone), rows), (scored, new_rows)):
        scores, flags, status = (array[chosen] for array in arrays(whole))
        expected = arrays(own)
        np.testing.assert_array_equal((flags, status), expected[1:])
        np.testing.assert_allclose(scores / np.nanmax(scores), expected[0] / np.nanmax(expected[0]))
        assert (status == 1).mean() > 0.7
    assert (arrays(run)[2][~rows] != 1).all()


def two_sites():
    """Site B has no values in c."""
    frame = pd.DataFrame(np.random.default_rng(0).random((2000, 3)), columns=list("abc"))
    frame.loc[1000:, "c"] = np.nan
    return frame.assign(site=np.repeat(["A", "B"], 1000))


@pytest.mark.parametrize("chunk_rows", [None, 250])
def test_a_column_that_is_nearly_empty_in_a_segment_is_named(chunk_rows):
    frame = two_sites()
    assert outsift.detect(frame, by="site", chunk_rows=chunk_rows).summary["unjudged"] == {}
    frame.loc[1500:1505, "c"] = [1e9, 0.1, 0.2, 0.3, 0.4, 0.5]
    run = outsift.detect(frame, by="site", chunk_rows=chunk_rows)
    assert run.summary["unjudged"] == {"c": {"rows": 6, "segments": 1}}
    text = squeezed("show", run.store.url)
    assert "; 6 values in c not judged" in text
    assert "not judged c (6 rows in 1 segment): nearly empty" in text


@pytest.mark.parametrize("chunk_rows", [None, 250])
def test_new_values_in_a_column_that_their_segment_lacked_are_named(chunk_rows):
    frame = two_sites()
    run = outsift.detect(frame, by="site", chunk_rows=chunk_rows)
    assert outsift.score(run, frame[900:1100]).summary["unjudged"] == {}
    new = outsift.score(run, frame[1000:1300].assign(c=1e9))
    assert new.summary["unjudged"] == {"c": {"rows": 300, "segments": 1}}
    assert new.summary["constant"] == []
    assert "; 300 values in c not judged" in repr(new)


@pytest.mark.parametrize(("before", "scale", "rows"), [(np.nan, "auto", 3), (0.1, "robust", 2)])
def test_a_pooled_run_names_such_values_too(before, scale, rows):
    frame = two_sites().assign(c=before)
    run = outsift.detect(frame, columns="a,b,c", scale=scale)
    new = outsift.score(run, frame[:4].assign(c=[0.1, 7, 1e9, np.nan]))
    assert new.summary["unjudged"] == {"c": {"rows": rows, "segments": 0}}


def test_a_whole_number_is_one_key_however_it_is_written(tmp_path):
    frame = two_sites().assign(site=np.repeat([7, 12345678901], 1000))
    run, floats = outsift.detect(frame, by="site"), frame.astype(float)
    frame.to_csv(tmp_path / "a.csv", index=False)
    floats.to_csv(tmp_path / "b.csv", index=False)
    for new in (floats, tmp_path / "b.csv"):
        assert outsift.score(run, new).summary["counts"]["skipped"] == 0
    both = outsift.detect([tmp_path / "a.csv", tmp_path / "b.csv"], by="site", exclude="c", top=40)
    assert both.summary["segments"]["count"] == 2
    assert set(both.findings()["segment"]) == {"site=7", "site=12345678901"}
    with pytest.raises(outsift.InputError, match="One is site=007"):
        outsift.score(run, frame.assign(site="007"))


def test_a_column_can_be_named_by_an_integer():
    frame = pd.DataFrame({0: np.arange(200) % 2, 1: np.sqrt(np.arange(200)), 2: 1.0})
    summary = outsift.detect(frame, by=0, columns=1).summary
    assert (summary["segments"]["count"], summary["columns"]) == (2, ["1"])

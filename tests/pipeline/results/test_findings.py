"""Findings, and what reasons say of faults, dates, segments and grids."""

import shlex

import numpy as np
import pandas as pd
import pytest
from printed import output, squeezed

import outsift
from outsift.results import clumps
from outsift.results.explained import explained

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def normal(rows, names="abc"):
    values = np.random.default_rng(0).normal(50, 1, (rows, len(names))).round(2)
    return pd.DataFrame(values, columns=list(names))


@pytest.fixture(scope="module")
def messy(tmp_path_factory):
    table, folder = normal(6000).assign(same=1.0), tmp_path_factory.mktemp("messy")
    table.loc[100:399, "a"] = -999
    table.loc[1000:1024, ["b", "c"]] = table.loc[1000:1024, ["b", "c"]] / 10 + [85, 85]
    table.loc[2000:2019, ["b", "c"]] = table.loc[2000:2019, ["b", "c"]] / 10 + [85, 5]
    table.loc[[5, 3005, 5005], "a"], table.loc[6, "a"], table.loc[7, "same"] = [70, 80, 95], 20, 9
    table = table.astype({"c": object})
    table.loc[[10, 4010], "c"], table.loc[11, "c"], table.loc[12, "c"] = "no signal", "oops", "-inf"
    table.to_csv(folder / "in.csv", index=False)
    return outsift.detect(folder / "in.csv", folder / "run", chunk_rows=1500)


def test_rows_that_share_a_cause_are_one_finding(messy):
    rows = messy.outliers().groupby("outsift_finding")["outsift_row"].agg(set)
    assert rows["placeholder -999 in a"] == set(range(100, 400))
    assert rows['stray word "no signal" in c'] == {10, 4010}
    assert (rows['stray word "oops" in c'], rows["-infinity in c"]) == ({11}, {12})
    assert rows["exceptions in same, which is nearly constant"] == {7}
    assert {5, 3005, 5005} <= rows["a higher than expected"] and 6 in rows["a lower than expected"]
    groups = sorted(map(sorted, rows[rows.index.str.startswith("group around")]))
    assert groups[:2] == [list(range(1000, 1025)), list(range(2000, 2020))]


def test_the_findings_count_and_quote_the_flagged_rows(messy):
    flagged, findings = messy.outliers(), messy.findings().set_index("finding")
    highest = flagged.groupby("outsift_finding").first()
    assert findings["count"].to_dict() == flagged["outsift_finding"].value_counts().to_dict()
    for name in ("row", "score", "reason"):
        assert findings[name].to_dict() == highest[f"outsift_{name}"].to_dict()
    assert findings["kind"].tolist()[:2] == ["placeholder", "invalid"]


def test_exports_get_the_same_words_a_stretch_at_a_time(messy):
    parts = [explained(messy, start, start + 700).to_pandas() for start in range(0, 6000, 700)]
    expected = messy.outliers().sort_values("outsift_row")
    for name, column in pd.concat(parts).items():
        assert column.tolist() == expected[f"outsift_{name}"].tolist()


def test_the_layout_does_not_change_the_findings(messy):
    pd.testing.assert_frame_equal(
        outsift.detect(messy.summary["inputs"]).findings(), messy.findings()
    )


def test_no_finding_fills_the_top_rows(messy):
    top = output("show", messy.store.url, "--top", 12).partition("Top rows")[2].partition("Run")[0]
    assert top.count("in a group") <= 4 and "a is 95 (expected " in top


def test_the_advice_can_be_pasted_and_adds_to_what_was_given(messy, tmp_path):
    command = ["detect", *messy.summary["inputs"], "-o", tmp_path / "run", "--overwrite"]
    assert "add --missing=-999" in output("show", messy.store.url)
    advice = output(*command, "--missing=-999").partition(", add ")[2].splitlines()[0]
    text = squeezed(*command, *shlex.split(advice))
    assert "placeholder" not in text and '"no signal"' not in text and '"oops"' in text


def test_a_gap_is_never_in_a_reason():
    table = normal(3000).assign(b=lambda t: t["a"] + t["b"] / 20)
    table.loc[::3, "b"], table.loc[[3, 6], "a"] = np.nan, [80, 10]
    found = outsift.detect(table, share=0.1).outliers().dropna(subset="a")
    gapped = found[found["b"].isna()]
    assert {3, 6} <= set(gapped["outsift_row"])
    assert not gapped["outsift_reason"].str.contains("b is|nan").any()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(("step", "wrong"), [("D", "1970-01-02"), ("7min", "2031-05-06 07:08:09")])
def test_dates_are_given_as_dates(tmp_path, suffix, step, wrong):
    table = normal(300, "x").assign(when=pd.date_range("2024-01-01", periods=300, freq=step))
    table.loc[9, "when"] = pd.Timestamp(wrong)
    getattr(table, f"to_{suffix}")(tmp_path / f"in.{suffix}", index=False)
    first = outsift.detect(tmp_path / f"in.{suffix}", columns="when,x").outliers().iloc[0]
    assert first["outsift_reason"].startswith(f"isolated: when is {wrong} (expected 2024-")
    assert first["outsift_finding"] == f"when {'earlier' if step == 'D' else 'later'} than expected"


def fleet():
    table = normal(1803, "x").assign(**{"the shop": ["A", "B\x1b", "C"] * 600 + ["D"] * 2 + ["E"]})
    table["x"] *= table["the shop"].map({"A": 1, "B\x1b": 2, "C": 3, "D": 4, "E": 5})
    table.loc[[0, 1], "x"] = 150
    return table


def test_segments_are_named_and_so_are_those_that_were_not_scored(tmp_path):
    run = outsift.detect(fleet(), tmp_path / "run", by="the shop")
    findings = run.findings().set_index("row").loc[[0, 1]]
    assert findings["segment"].tolist() == ["the shop=A", r"the shop=B\x1b"]
    assert findings["finding"][0] == "x higher than expected, for the shop=A"
    assert findings["reason"][1].endswith(r"), for the shop=B\x1b")
    text = squeezed("show", tmp_path / "run")
    assert (
        "; 3 not scored" in text
        and "3 rows in 2 segments too small (the shop=D; the shop=E)" in text
    )
    assert "--by" not in text


def test_a_column_that_explains_most_of_the_variation_is_suggested(tmp_path):
    table = fleet().assign(noise=np.random.default_rng(1).integers(0, 80, 1803).astype(str))
    outsift.detect(table, tmp_path / "run")
    assert "add --by 'the shop'" in squeezed("show", tmp_path / "run")
    outsift.detect(table.drop(columns="the shop"), tmp_path / "other")
    assert "--by" not in output("show", tmp_path / "other")


def test_a_grid_cell_is_given_by_its_coordinates():
    xarray = pytest.importorskip("xarray")
    values = np.random.default_rng(2).normal(size=(20, 30))
    values[3, 4] = 40
    axes = {"time": pd.date_range("2020-01-01", periods=20), "lat": np.arange(30) / 2}
    found = outsift.detect(xarray.DataArray(values, axes, name="t").to_dataset()).outliers()
    assert found["outsift_reason"][0].endswith("), at time=2020-01-04, lat=2")


def test_the_flags_pick_a_pandas_frames_rows_and_stay_lazy():
    table = normal(500).set_axis(range(1000, 0, -2))
    table.iloc[7, 0] = 500
    flags = outsift.detect(table, top=1).outlier
    assert table[flags].index.tolist() == [986] and len(table.loc[~flags, "a"]) == 499
    assert len(table[~flags]) == (~flags).sum().compute() == 499
    assert type(flags.compute()) is np.ndarray


@pytest.mark.parametrize("chunk_rows", [None, 100])
def test_a_column_s_rarer_stray_words_are_one_finding(tmp_path, chunk_rows):
    table = pd.DataFrame({"a": np.arange(600) % 50}, dtype=object)
    words = [f"about {n}" for n in range(9)] + ["faint"] * 3 + ["lost"] * 2 + ["inf"]
    table.loc[np.arange(15) * 40 + 5, "a"] = words
    table.to_csv(tmp_path / "in.csv", index=False)
    run = outsift.detect(tmp_path / "in.csv", chunk_rows=chunk_rows)
    findings = run.findings().set_index("finding")
    expected = {'stray word "faint" in a': 3, 'stray word "lost" in a': 2}
    expected |= {"other stray words in a": 9, "infinity in a": 1}
    assert findings["count"].to_dict() == expected
    assert run.attach(table)["outsift_finding"].value_counts().to_dict() == expected
    text = squeezed("show", run.store.url)
    assert text.count("add --missing") == 2
    assert "cut-off set by the method time" in text  # A fault's score is no cut-off.


def test_the_gaps_line_leaves_out_the_rows_that_were_not_scored():
    table = normal(300, "ab")
    table.loc[:24, "a"], table.loc[:31, "b"] = np.nan, np.nan
    run = outsift.detect(table, top=1)
    text = squeezed("show", run.store.url)
    assert "7 rows, judged on the values present: b (7) not scored 25 rows" in text


def test_a_year_has_no_separator():
    table = pd.DataFrame({"year": np.append(1071, 1950 + np.arange(300) % 41)})
    (reason,) = outsift.detect(table, top=1).outliers()["outsift_reason"]
    assert "year is 1071 (expected 19" in reason


def test_a_row_is_in_a_group_only_if_its_finding_is_one(messy, monkeypatch):
    monkeypatch.setattr(clumps, "MOST_CLUMPS", 1)
    rows = outsift.open(messy.store.url).outliers()
    grouped = rows["outsift_finding"].str.startswith("group")
    assert grouped.any() and rows["outsift_reason"].str.startswith("in a group").equals(grouped)

"""`outsift show`, the summary after `detect`, and `outsift demo`."""

import json
import re
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from printed import output, squeezed

import outsift


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 2)), columns=["x", "y\x1b[2J"])
    table.loc[77, "x"], table.loc[[1, 2, 3], "x"] = 50, np.nan
    table["key"] = [f"[red]\x1b]0;{n}\n" + "long " * 50 for n in range(2000)]
    table = table.assign(
        same=1.0, spare=np.inf, price=Decimal("1.50"), day=pd.Timestamp(2020, 1, 2)
    )
    path = tmp_path_factory.mktemp("show") / "run.zarr"
    outsift.detect(table, path, id="key", exclude=["spare", "price"], top=4)
    return path


def test_the_summary_accounts_for_every_row_and_column(store):
    text, counts = squeezed("show", store), outsift.open(store).summary["counts"]
    for expected in (
        "4 outliers in 2,000 rows (0.20%)",
        "constant same left out key (id); spare, price (excluded); day (dates or times)",
        "gaps 3 rows, judged on the values present: x (3)",
        f"candidates {counts['candidates']:,} ",
        "set by --top 4",
        "isolated: x is 50 (expected ",
        "outsift report",
    ):
        assert expected in text


def test_a_users_text_is_shown_as_text_and_kept_short(store):
    text = output("show", store)
    assert "\x1b" not in text
    assert r"[red]\x1b]0;77\n" in text
    assert max(map(len, text.partition("Next")[0].splitlines())) <= 140


def test_json_is_strict_and_holds_the_top_rows(store):
    shown = json.loads(output("show", store, "--json", "--top", 2), parse_constant=pytest.fail)
    first, _ = shown["outliers"]
    assert (first["row"], first["kind"], first["columns"][0]["value"]) == (77, "isolated", 50)
    assert (first["values"]["spare"], first["values"]["price"]) == (None, "1.50")
    assert shown["counts"]["flagged"] == 4


def test_show_imports_nothing_slow(store):
    script = (
        "import sys; from outsift.cli import commands;"
        "commands(['show', sys.argv[1]], standalone_mode=False);"
        "assert not {'pandas', 'rich', 'numba', 'dask'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, store], check=True, capture_output=True)


def test_a_wide_table_stays_tidy(tmp_path):
    outsift.detect(np.random.default_rng(1).normal(size=(100, 500)), tmp_path / "run", top=3)
    text = output("show", tmp_path / "run")
    assert "and 480 more" in text
    assert len(text.splitlines()) < 45


def test_the_grid_and_the_methods_facts_are_given(tmp_path):
    table = np.random.default_rng(2).normal(size=(1500, 2))
    run = outsift.detect(table, tmp_path / "run", method="residual", paper=True)
    text, dom = squeezed("show", tmp_path / "run"), run.summary["dom"]
    assert f"P = {dom['P']}, T = {dom['T']}, kept " in text
    assert f"stopping k = {run.summary['method']['stopping_k']}" in text
    assert "proved" not in text


def test_nothing_flagged_is_said_plainly(tmp_path):
    run = outsift.detect(np.ones((100, 2)), tmp_path / "run")
    assert output("show", tmp_path / "run").startswith("No outliers in 100 rows")
    assert json.loads(output("show", tmp_path / "run", "--json"))["outliers"] == []
    assert "No outliers in 100 rows" in repr(run)


def test_no_outliers_is_not_said_of_what_was_not_scored():
    table = pd.DataFrame({"x": [np.nan] * 3 + [1.0] * 97, "note": "text", "key": range(100)})
    said = "No outliers in 97 rows, with 1 of their 2 columns scored; 3 more rows not scored"
    assert said in repr(outsift.detect(table, id="key"))


def test_the_demo_finds_its_faults_and_keeps_a_run_only_when_asked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = squeezed("demo")
    assert not list(tmp_path.iterdir())
    assert re.search(
        r"found 8 of 8 with a broken relation.*? isolated: flow_m3h is \S+ \(exp", text
    )
    assert re.search(r"found 150 of 150 with a placeholder.*? vibration_mms is -999", text)
    assert re.search(r"found 8 of 8 with a gap.*? isolated: pressure_bar is", text)
    assert re.search(r"found 30 of 30 in a row.*? in a group: temperature_c is", text)
    output("demo", "-o", "demo.zarr")
    assert outsift.open("demo.zarr").findings()["count"][0] == 150


def test_a_row_without_any_value_is_not_said_to_be_judged(tmp_path):
    table = np.random.default_rng(0).normal(size=(100, 2))
    table[:5, 0] = table[:2, 1] = np.nan
    outsift.detect(table, tmp_path / "run.zarr")
    text = squeezed("show", tmp_path / "run.zarr")
    assert "gaps 3 rows, judged" in text and "not scored 2 rows with no value" in text

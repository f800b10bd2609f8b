import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from oracle import arrays, awkward, command, detect

import outsift
from outsift.workers.options import METHODS


@pytest.fixture
def folder(tmp_path):
    np.savetxt(tmp_path / "t.csv", awkward("sorted"), delimiter=",", header="a,b,c", comments="")
    (tmp_path / "words.csv").write_text("a,b\n" + "x,y\n" * 20)
    (tmp_path / "short.csv").write_text("a,b\n1.5,2\n3,4\n")
    (tmp_path / "broken.parquet").write_text("not Parquet")
    return tmp_path


def test_the_command_gives_what_python_gives(folder):
    options = ["--columns", "a,c", "--method", "odar", "--top", "7", "-k", "4", "--json"]
    done = command("detect", "t.csv", "-o", "run.zarr", *options, cwd=folder)
    summary = json.loads(done.stdout)
    assert summary["columns"] == ["a", "c"] and summary["counts"]["flagged"] == 7
    expected = detect(folder / "t.csv", columns=["a", "c"], method="odar", top=7, k=4)
    np.testing.assert_array_equal(arrays(outsift.open(folder / "run.zarr")), expected)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("t.csv --top 0", "--top must be at least 1"),
        ("t.csv --top 5 --share 0.1", "only one of --top and --share"),
        ("t.csv --top 5000", "more than the 1,200"),
        ("t.csv --method forest", "must be one of multiscale"),
        ("t.csv -k 1000", "-k must be at most 256"),
        ("t.csv --alpha 0.1", "only to --method upfc"),
        ("t.csv --memory-limit lots", "a size such as 2GB"),
        ("t.csv --memory-limit 100MB", "MB for each worker"),
        ("t.csv --columns a,z", "'z'"),
        ("absent.csv", "absent.csv"),
        ("broken.parquet", "broken.parquet"),
        ("words.csv", "numeric"),
        ("short.csv", "Too few rows"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(folder, words, cause):
    done = command("detect", *words.split(), "-o", "run.zarr", "--quiet", cwd=folder)
    assert done.returncode == 2 and cause in done.stderr and done.stderr.count("\n") == 1
    assert not done.stdout and not (folder / "run.zarr").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"topp": 3}, "no option 'topp'"),
        ({"top": 2.5}, "whole number"),
        ({"share": np.nan}, "above"),
    ],
)
def test_python_options_are_checked_too(options, cause):
    with pytest.raises(outsift.InputError, match=cause):
        outsift.detect(awkward("sorted"), **options)


def test_a_dry_run_prints_the_plan_and_writes_nothing(folder):
    done = command("detect", "t.csv", "-o", "run.zarr", "--dry-run", cwd=folder)
    assert [line.split()[0] for line in done.stdout.splitlines()] == [
        "rows",
        "tiles",
        "memory",
        "scratch",
    ]
    plan = outsift.detect(awkward("sorted"), folder / "run.zarr", dry_run=True, chunk_rows=100)
    assert (plan.rows, plan.tiles) == (1200, 12) and not (folder / "run.zarr").exists()


def test_help_loads_no_numerical_library():
    check = "import sys, outsift.cli; sys.exit(bool({'numpy', 'dask'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@pytest.mark.parametrize("method", METHODS)
def test_flights(shared, method):
    columns = ["dep_delay", "arr_delay", "air_time", "distance"]
    run = outsift.detect(shared / "flights.csv.gz", columns=columns, method=method, top=500)
    counts = run.summary["counts"]
    assert (counts["rows"], counts["skipped"], counts["flagged"]) == (336_776, 0, 500)
    assert 1301 in run.outliers()["dep_delay"].tolist()  # the longest delay of the year


def test_escape_codes_in_a_name_stay_text(folder):
    done = command("detect", "a\x1b]0;title\x07.csv", "-o", "run.zarr", cwd=folder)
    assert r"a\x1b]0;title\x07.csv" in done.stderr and done.stderr[:-1].isprintable()


def test_advice_names_only_options_that_apply(folder):
    words = pa.table({name: ["x"] * 20 for name in "abc"})
    with pytest.raises(outsift.InputError, match="--delimiter"):
        outsift.detect(folder / "words.csv")
    with pytest.raises(outsift.InputError, match=r"Choose columns with --columns\.$"):
        outsift.detect(words)
    with pytest.raises(
        outsift.InputError, match=r"not numeric \(text\), so it cannot be scored\.$"
    ):
        outsift.score(outsift.detect(folder / "t.csv"), words)

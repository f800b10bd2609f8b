"""`Run.export`: which rows, with what added, and what it refuses to do."""

import csv
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import outsift
from outsift.cli import commands

ADDED = ["outsift_row", "outsift_score", "outsift_outlier", "outsift_status"]
WHY = ["outsift_reason", "outsift_finding"]


@pytest.fixture
def table():
    x = np.random.default_rng(0).standard_t(3, 2500).astype(np.float32)
    x[[5, 1700]] = np.nan
    ids = np.arange(2500) + 2**60
    return pa.table({"id": ids, "x": x, "day": pa.array(range(2500), pa.date32())})


@pytest.fixture
def run(tmp_path, table):
    (tmp_path / "in").mkdir()
    pq.write_table(table[:1100], tmp_path / "in/a.parquet", row_group_size=450)
    pq.write_table(table[1100:], tmp_path / "in/b.parquet", row_group_size=900)
    return outsift.detect(tmp_path / "in", tmp_path / "run", top=40, chunk_rows=512)


@pytest.mark.parametrize("rows", ["outliers", "inliers", "all"])
def test_rows_come_in_input_order_with_their_values_and_results(run, table, tmp_path, rows):
    outlier = run.outlier.compute()
    wanted = np.flatnonzero({"outliers": outlier, "inliers": ~outlier, "all": outlier | True}[rows])
    run.drop_intermediates()
    done = run.export(tmp_path / "out.parquet", rows)
    written = pq.read_table(tmp_path / "out.parquet")

    assert (done.rows, done.skipped) == (len(wanted), 0 if rows == "outliers" else 2)
    why = [] if rows == "inliers" else WHY
    assert written.column_names == [*table.column_names, *ADDED, *why, "outsift_file"]
    listed = run.outliers().set_index("outsift_row")
    for name in why:
        assert written[name].to_pylist() == [listed[name].get(row) for row in wanted]
    assert written["outsift_file"].to_pylist() == [
        "ab"[int(n >= 1100)] + ".parquet" for n in wanted
    ]
    assert written["outsift_score"].null_count == done.skipped
    results = np.arange(2500), run.score.compute(), outlier, run.status.compute()
    expected = dict(zip(written.column_names, [*table.columns, *results], strict=False))
    for name, column in expected.items():
        assert written[name].type == pa.array(np.asarray(column)).type
        np.testing.assert_array_equal(written[name], np.asarray(column)[wanted])


def test_csv_cells_keep_their_spelling_and_formulas_are_guarded(tmp_path):
    lines = [f"{n:04};{n % 7},50;{'=1+1' if n == 3 else 'ok'}" for n in range(100)]
    (tmp_path / "in.csv").write_text("\n".join(["key;x;note", *lines]), "utf-16")
    outsift.detect(tmp_path / "in.csv", tmp_path / "run", id="key", encoding="utf-16")
    arguments = ["export", str(tmp_path / "run"), str(tmp_path / "out.csv"), "--rows", "all"]
    assert "before 1 cell " in CliRunner().invoke(commands, arguments).stdout
    with open(tmp_path / "out.csv", encoding="utf-8-sig") as file:
        assert list(csv.reader(file))[4][:4] == ["0003", "3,50", "'=1+1", "3"]


def test_an_export_fed_back_in_keeps_its_own_results(run, tmp_path):
    run.export(tmp_path / "once.parquet", "inliers")
    outsift.detect(tmp_path / "once.parquet").export(tmp_path / "twice.parquet", "all")
    once, twice = (pq.read_table(tmp_path / f"{name}.parquet") for name in ("once", "twice"))
    assert twice.column_names == once.column_names + [f"{name}_2" for name in ADDED + WHY]
    assert twice.select(ADDED).equals(once.select(ADDED))


def test_no_outliers_gives_the_header_alone(tmp_path):
    outsift.detect(pa.table({"x": np.ones(50)})).export(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split() == [",".join(["x", *ADDED, *WHY])]


def test_new_rows_are_exported_from_their_own_input(run, tmp_path):
    scored = outsift.score(run, pa.table({"x": [0.0, 900.0], "label": ["a", "b"]}))
    scored.export(tmp_path / "out.parquet", "inliers")
    assert pq.read_table(tmp_path / "out.parquet")["label"].to_pylist() == ["a"]


@pytest.mark.parametrize("fate", ["has changed", "is gone"])
def test_only_outliers_can_be_exported_without_the_same_input(run, table, tmp_path, fate):
    if fate == "is gone":
        (tmp_path / "in").rename(tmp_path / "elsewhere")
    else:
        pq.write_table(table[1:1101], tmp_path / "in/a.parquet")
    with pytest.raises(outsift.InputError, match=fate):
        run.export(tmp_path / "out.csv", "all")
    assert not (tmp_path / "out.csv").exists()
    assert run.export(tmp_path / "out.csv").rows == 40


def test_the_input_and_the_store_are_never_written_to(run, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "in")
    for name in ("in/a.parquet", "link/b.parquet", "run/out.csv"):
        with pytest.raises(outsift.InputError, match=r"run's input|inside the run"):
            run.export(tmp_path / name, overwrite=True)
    assert run.export(tmp_path / "run.csv", "all").rows == 2500


def test_an_existing_file_is_replaced_only_on_request(run, tmp_path):
    (tmp_path / "out.csv").write_text("mine")
    with pytest.raises(outsift.InputError, match="--overwrite"):
        run.export(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "mine"
    CliRunner().invoke(commands, ["export", run.store.url, f"{tmp_path}/out.csv", "--overwrite"])
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 41


def test_an_unknown_choice_of_rows_is_refused(run, tmp_path):
    with pytest.raises(outsift.InputError, match="outliers, inliers, all"):
        run.export(tmp_path / "out.csv", "clean")


def test_export_imports_nothing_that_it_does_not_use(run, tmp_path):
    script = (
        "import sys; from outsift.run import Run; Run('run').export('out.csv', 'all');"
        "assert not {'pandas', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 2501


@pytest.mark.parametrize("name", ["out.xlsx", "out.parquet.gz", "out.laz", "out.npy"])
def test_a_format_that_cannot_be_written_is_refused(run, tmp_path, name):
    with pytest.raises(outsift.InputError, match=r"in \.parquet"):
        run.export(tmp_path / name)
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize("name", ["out.arrow", "out.arrows"])
def test_arrow_from_files_whose_categories_differ(tmp_path, name):
    for n in range(2):
        shop = pa.array([f"shop {n}"] * 50).dictionary_encode()
        columns = {"x": np.arange(50.0) ** 2, "shop": shop}
        pq.write_table(pa.table(columns), tmp_path / f"{n}.parquet")
    outsift.detect(f"{tmp_path}/*.parquet").export(tmp_path / name, "all")
    table = (pa.ipc.open_stream if name[-1] == "s" else pa.ipc.open_file)(
        tmp_path / name
    ).read_all()
    assert table["shop"].to_pylist() == ["shop 0"] * 50 + ["shop 1"] * 50
    assert table["outsift_file"].to_pylist() == ["0.parquet"] * 50 + ["1.parquet"] * 50


@pytest.mark.parametrize("odd", [None, 2**60 + 1, 7])
def test_the_flagged_rows_of_plain_numbers_are_kept_to_the_bit(odd, tmp_path):
    """They are rebuilt from the scored numbers, unless a null or a vast integer is among them."""
    rng = np.random.default_rng(0)
    kinds = {"a": np.float32, "b": np.float64, "c": np.int8, "d": np.uint32}
    columns = {name: rng.normal(50, 5, 300).astype(kind) for name, kind in kinds.items()}
    columns["a"][:3], columns["b"][0] = (900.1, -900.1, 5000.1), -0.0
    table = pa.table({**columns, "e": pa.array([odd, *range(299)], pa.int64())})
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=2)
    outsift.detect(tmp_path / "in.parquet", top=3, chunk_rows=100).export(tmp_path / "out.parquet")
    found = pq.read_table(tmp_path / "out.parquet", columns=table.column_names)
    assert found.equals(table[:3]) and np.signbit(found["b"][0].as_py())

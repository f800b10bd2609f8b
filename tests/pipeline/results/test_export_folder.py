"""Export to a folder: one file for each input file, under its name and in its format."""

import gzip
import io
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import outsift
from outsift.cli import commands
from outsift.exporting import jobs
from outsift.storage import fs
from outsift.storage.readers.naming import relative_names

X = np.random.default_rng(0).standard_t(3, (1500, 2)).round(3)
TABLE = pa.table({"x": X[:, 0], "y": X[:, 1], "note": [f"n{n}" for n in range(1500)]})
SHARES = {
    "year=2025/a.parquet": range(700),
    "year=2025/empty.parquet": range(700, 700),
    "year=2026/a.parquet": range(700, 1500),
}
ROWS = ["outliers", "inliers", "all"]


def wanted(run, rows):
    outlier = np.asarray(run.outlier)
    return np.flatnonzero({"outliers": outlier, "inliers": ~outlier, "all": outlier | True}[rows])


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def run(tmp_path):
    for name, rows in SHARES.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(TABLE[rows.start : rows.stop], tmp_path / "in" / name, row_group_size=300)
    return outsift.detect(tmp_path / "in", tmp_path / "run", top=30, chunk_rows=256)


@pytest.mark.parametrize("rows", ROWS)
def test_a_partitioned_table_stays_one(run, tmp_path, rows):
    done, expected = run.export(tmp_path / "out", rows), wanted(run, rows)
    assert (done.rows, done.files) == (len(expected), 3)
    assert files_in(tmp_path / "out") == list(SHARES)
    for name, own in SHARES.items():
        table = pq.ParquetFile(tmp_path / "out" / name).read()
        assert table["outsift_row"].to_pylist() == [row for row in expected if row in own]
        assert table["outsift_file"].to_pylist() == [name] * len(table)
        assert "year" not in table.column_names
    whole = pq.read_table(tmp_path / "out")
    assert whole.select(TABLE.column_names).equals(TABLE.take(expected))
    if rows != "inliers":
        reasons = run.outliers().set_index("outsift_row")["outsift_reason"]
        assert whole["outsift_reason"].to_pylist() == list(map(reasons.get, expected))
    assert whole["year"].to_pylist() == [2025 + (row >= 700) for row in expected]
    np.testing.assert_array_equal(whole["outsift_score"], np.asarray(run.score)[expected])


def test_a_partition_that_the_output_names_lack_stays_a_column(run, tmp_path):
    outsift.detect(tmp_path / "in/year=2026").export(tmp_path / "out", "all")
    assert set(pq.read_table(tmp_path / "out/a.parquet")["year"].to_pylist()) == {2026}


@pytest.mark.parametrize("rows", ROWS)
def test_csv_files_keep_their_compression_and_marks(tmp_path, rows):
    frame, marks = TABLE.to_pandas(), {"sep": ";", "decimal": ","}
    names = {"a.csv": slice(0, 3), "b.csv.gz": slice(3, 900), "c.csv.zip": slice(900, 1500)}
    (tmp_path / "in").mkdir()
    for name, own in names.items():
        frame[own].to_csv(tmp_path / "in" / name, index=False, **marks)
    run = outsift.detect(tmp_path / "in", tmp_path / "run", top=30)
    words = ["export", run.store.url, f"{tmp_path}/out.d/", "--rows", rows]
    assert "to 3 files in" in CliRunner().invoke(commands, words).stdout
    copies = [pd.read_csv(tmp_path / "out.d" / name, **marks) for name in names]
    whole, expected = pd.concat(filter(len, copies)), wanted(run, rows)
    assert whole[frame.columns].values.tolist() == frame.iloc[expected].values.tolist()
    np.testing.assert_allclose(whole["outsift_score"], np.asarray(run.score)[expected])
    assert gzip.decompress((tmp_path / "out.d/b.csv.gz").read_bytes()).startswith(b"x;y;note;")

    run.export(tmp_path / "one.arrow", rows)
    joined = pa.ipc.open_file(tmp_path / "one.arrow").read_all()
    assert joined["x"].to_pylist() == X[expected, 0].tolist()
    sources = joined["outsift_file"].to_pylist()
    assert sources == whole["outsift_file"].tolist()
    assert sources == [list(names)[int(row >= 3) + int(row >= 900)] for row in expected]


@pytest.mark.parametrize(
    "array",
    [
        X.astype(">f4"),
        X[:, 0],
        np.asfortranarray(X),
        np.rec.fromarrays([X[:, 0], TABLE["note"].to_pylist()], "f4,U6", names="x,note"),
    ],
    ids=["big-endian", "one column", "by column", "records"],
)
def test_arrays_keep_their_form_unless_they_must_hold_results(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    run = outsift.detect(tmp_path / "a.npy", top=30)
    run.export(tmp_path / "clean", "inliers")
    clean = np.load(tmp_path / "clean/a.npy")
    assert clean.dtype == array.dtype
    np.testing.assert_array_equal(clean, array[wanted(run, "inliers")])
    for rows in ("all", "outliers"):
        run.export(tmp_path / f"{rows}.npy", rows)
        records, expected = np.load(tmp_path / f"{rows}.npy"), wanted(run, rows)
        np.testing.assert_array_equal(records["outsift_outlier"], np.asarray(run.outlier)[expected])
        np.testing.assert_allclose(records[records.dtype.names[0]], X[expected, 0], rtol=1e-6)


def test_a_table_from_memory_gets_plain_names(tmp_path):
    outsift.detect(X).export(tmp_path / "out", "all")
    assert files_in(tmp_path / "out") == ["part-00000.npy"]


def test_an_object_store(run, tmp_path):
    run.export(f"memory:///{tmp_path.name}/out[1]/", "all")
    data = fs.read(f"memory:///{tmp_path.name}/out[1]/year=2026/a.parquet")
    assert pq.read_table(io.BytesIO(data))["note"].equals(TABLE["note"][700:])


def test_on_a_cluster(run, tmp_path):
    run.export(tmp_path / "here", "all")
    run.export(tmp_path / "there", "all", workers=1, quiet=True)
    for name in SHARES:
        assert (tmp_path / "there" / name).read_bytes() == (tmp_path / "here" / name).read_bytes()


def test_one_refused_name_keeps_all_from_being_written(run, tmp_path):
    (tmp_path / "out/year=2026").mkdir(parents=True)
    (tmp_path / "out/year=2026/a.parquet").write_text("mine")
    with pytest.raises(outsift.InputError, match="--overwrite"):
        run.export(tmp_path / "out", "all")
    assert files_in(tmp_path / "out") == ["year=2026/a.parquet"]
    assert run.export(tmp_path / "out", "all", overwrite=True).rows == 1500


@pytest.mark.parametrize("folder", ["in", "in/clean", "run/clean"])
def test_no_folder_in_the_input_or_the_run(run, tmp_path, folder):
    with pytest.raises(outsift.InputError, match=r"input|inside the run"):
        run.export(tmp_path / folder, "all", overwrite=True)
    assert files_in(tmp_path / "in") == list(SHARES)


def test_a_file_whose_input_changes_meanwhile_never_appears(run, tmp_path, monkeypatch):
    def touching(output, tables, write=jobs.write_parquet):
        os.utime(tmp_path / "in/year=2026/a.parquet", (1, 1))
        return write(output, tables)

    monkeypatch.setattr(jobs, "write_parquet", touching)
    with pytest.raises(outsift.InputError, match="changed during the export"):
        run.export(tmp_path / "out", "all")
    assert not [name for name in files_in(tmp_path / "out") if "2026" in name]


def test_outputs_are_no_more_readable_than_the_input(run, tmp_path):
    (tmp_path / "in/year=2026/a.parquet").chmod(0o600)
    run.export(tmp_path / "out", "all")
    assert (tmp_path / "out/year=2026/a.parquet").stat().st_mode & 0o077 == 0


def test_an_option_of_detect_alone_is_refused(run, tmp_path):
    with pytest.raises(outsift.InputError, match="no option 'chunk_rows'"):
        run.export(tmp_path / "out", chunk_rows=100)


@pytest.mark.parametrize(
    ("inputs", "paths", "names"),
    [
        (["/d"], ["/d/k=1/a"], ["k=1/a"]),
        (["/d/a"], ["/d/a"], ["a"]),
        (["/d/*/a"], ["/d/x/a"], ["x/a"]),
        (["/d/ab/a", "/d/ac"], ["/d/ab/a", "/d/ac/a"], ["ab/a", "ac/a"]),
        (["s3://b/a", "s3://c/a"], ["s3://b/a", "s3://c/a"], ["b/a", "c/a"]),
    ],
)
def test_names_start_from_the_folder_that_holds_every_input(inputs, paths, names):
    assert relative_names(inputs, paths) == names


@pytest.mark.parametrize("rows", ROWS)
def test_arrow_files_keep_their_form_and_categories(tmp_path, rows):
    forms = {"a.feather": (pa.ipc.new_file, pa.ipc.open_file)}
    forms["b.arrow"] = pa.ipc.new_stream, pa.ipc.open_stream
    (tmp_path / "in").mkdir()
    for n, (name, (new, _)) in enumerate(forms.items()):
        table = TABLE[750 * n :][:750]
        table = table.set_column(2, "note", table["note"].dictionary_encode())
        with new(tmp_path / "in" / name, table.schema) as writer:
            writer.write_table(table, 200)
    run = outsift.detect(tmp_path / "in", top=30, chunk_rows=1000)
    run.export(tmp_path / "out", rows)
    copy = pa.concat_tables(read(tmp_path / "out" / n).read_all() for n, (_, read) in forms.items())
    assert pa.types.is_dictionary(copy["note"].type)
    assert copy.select(TABLE.column_names).to_pylist() == TABLE.take(wanted(run, rows)).to_pylist()


@pytest.mark.parametrize("rows", ["outliers", "all"])
@pytest.mark.parametrize("delimiter", ";,")
def test_each_output_has_one_decimal_mark(tmp_path, rows, delimiter):
    frame = TABLE.to_pandas()[:600].round(2)
    (tmp_path / "in").mkdir()
    frame[:300].to_csv(tmp_path / "in/a.csv", index=False, sep="\t")
    frame[300:].to_csv(tmp_path / "in/b.csv", index=False, sep=delimiter, decimal=",")
    run = outsift.detect(tmp_path / "in", top=30)
    run.export(tmp_path / "out", rows)
    run.export(tmp_path / "one.csv", rows)
    first = pd.read_csv(tmp_path / "out/a.csv", sep="\t")
    second = pd.read_csv(tmp_path / "out/b.csv", sep=delimiter, decimal=",")
    expected = frame.assign(outsift_score=np.asarray(run.score)).iloc[wanted(run, rows)]
    for table in (pd.concat([first, second]), pd.read_csv(tmp_path / "one.csv")):
        for name in ("x", "y", "outsift_score"):
            np.testing.assert_allclose(table[name], expected[name])


@pytest.mark.parametrize(("y", "mark", "last"), [("2", ",", "2.5"), ("2.5", ".", "7,5")])
def test_one_file_has_decimal_commas_unless_a_column_has_points(tmp_path, y, mark, last):
    cells = ["1.234,5", "1.234", "1,234", *["7,5"] * 30, last]
    (tmp_path / "in.csv").write_text("x;y\n" + "".join(f"{x};{y}\n" for x in cells))
    run = outsift.detect(tmp_path / "in.csv")
    run.export(tmp_path / "one.csv", "all")
    table = pd.read_csv(tmp_path / "one.csv", decimal=mark, thousands="." if mark == "," else None)
    assert table["x"].tolist() == [1234.5, 1234, 1.234, *[7.5] * 30, float(last.replace(",", "."))]
    np.testing.assert_allclose(table["outsift_score"], np.asarray(run.score))

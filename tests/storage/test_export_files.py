import csv

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import TABLE, X, numbers, opened, records

from outsift.storage.output import Output
from outsift.storage.writers.table import write_csv, write_parquet


def write_table(path, tables):
    return (write_parquet if str(path).endswith("parquet") else write_csv)(
        Output(str(path)), tables
    )


def cells(path):
    with open(path, newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize(
    "suffix",
    ["parquet", "csv", "tsv", "csv.gz", "csv.bz2", "tsv.zst", "csv.lz4", "csv.xz", "csv.zip"],
)
def test_round_trip(tmp_path, suffix):
    table = TABLE.rename_columns(["a", "b", "c"])
    for folder in (tmp_path, f"memory:///{tmp_path.name}"):
        path = f"{folder}/out.{suffix}"
        assert write_table(path, [table[:0], table[:300], table[300:]]).rows == 1000
        np.testing.assert_equal(numbers(opened(path)), X)


def test_no_rows(tmp_path):
    write_table(tmp_path / "out.parquet", [TABLE[:0]])
    write_table(tmp_path / "out.csv", [TABLE[:0]])
    assert pq.read_table(tmp_path / "out.parquet") == TABLE[:0]
    assert cells(tmp_path / "out.csv") == [["0", "1", "2"]]


def test_a_csv_copy_keeps_every_cell(tmp_path):
    text = ',code,x,note\n0,007,-1.50,"a,""b""\nc"\n1,9007199254740993,NA,-\n2,3,+1e3,\n'
    (tmp_path / "in.csv").write_text(text)
    table = records(opened(tmp_path / "in.csv"))
    assert write_table(tmp_path / "out.csv", [table]).guarded == 0
    assert (tmp_path / "out.csv").read_text() == text
    write_table(tmp_path / "out.parquet", [table])
    copy = pq.read_table(tmp_path / "out.parquet").to_pydict()
    assert (copy["code"][0], copy["x"]) == ("007", [-1.5, None, 1000])


def test_a_parquet_copy_keeps_pandas_types_and_index(tmp_path):
    columns = {"x": pd.array([1, None], "Int32"), "kind": pd.Categorical(["a", "b"])}
    frame = pd.DataFrame(columns, index=[7, 7])
    frame.to_parquet(tmp_path / "in.parquet")
    write_table(tmp_path / "out.parquet", [records(opened(tmp_path / "in.parquet"))])
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), frame)


def test_formulas_stay_text(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"]
    plain = ["-5", "-1,5", "a=b", ""]
    table = pa.table({"=name": pa.array(formulas + plain).dictionary_encode(), "n": range(10)})
    assert write_table(tmp_path / "out.csv", [table]).guarded == 7
    expected = ["'" + cell for cell in ["=name", *formulas]] + plain
    assert [line[0] for line in cells(tmp_path / "out.csv")] == expected


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_csv_floats_read_back_exactly(tmp_path, dtype):
    bits = np.random.default_rng(0).bytes(80_000)
    values = np.append(np.frombuffer(bits, dtype), np.array([np.inf, -np.inf, 0, 1], dtype))
    write_table(tmp_path / "out.csv", [pa.table({"x": values, "n": range(len(values))})])
    written = [float(line[0]) for line in cells(tmp_path / "out.csv")[1:]]
    np.testing.assert_array_equal(np.array(written, dtype), values)


def test_nested_and_binary_columns(tmp_path):
    table = pa.table({"list": [[1, 2], None], "bytes": [b"\xff", None], "none": [None, None]})
    write_table(tmp_path / "out.csv", [table])
    assert cells(tmp_path / "out.csv")[1:] == [["[1, 2]", "ff", ""], ["", "", ""]]
    write_table(tmp_path / "out.parquet", [table])
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == table.to_pylist()


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, name):
    def failing():
        yield TABLE
        raise KeyboardInterrupt

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(tmp_path / name, failing())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]

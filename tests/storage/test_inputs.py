import datetime
import os
from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
import zarr
from reading import TABLE, X, numbers, opened, records

import outsift
from outsift.storage.errors import InputError
from outsift.storage.readers import is_table, spool


def save_as(kind, path):
    if kind == "parquet":
        pq.write_table(TABLE, path, row_group_size=130)
    elif kind == "small files":
        path.mkdir()
        (path / "_SUCCESS").touch()
        for n in range(100):
            pq.write_table(TABLE.slice(n * 10, 10), path / f"{n:03}.parquet")
    elif kind.startswith("npy"):
        with open(path, "wb") as file:
            np.save(file, np.asfortranarray(X, ">f8") if "fortran" in kind else X)
    elif kind.startswith("zarr"):
        zarr.create_array(path, data=X, chunks=(70, 2), zarr_format=int(kind[-1]))
    else:
        group = zarr.open_group(path, mode="w", zarr_format=int(kind[-1]))
        for j in range(3):
            group.create_array(str(j), data=X[:, j], chunks=(70,))


@pytest.mark.parametrize(
    "kind",
    ["parquet", "small files", "npy", "npy fortran", "zarr 2", "zarr 3", "group 2", "group 3"],
)
def test_every_format_gives_the_same_rows(tmp_path, kind):
    save_as(kind, tmp_path / "data")
    source = opened(tmp_path / "data")
    assert (source.estimated_rows, source.counted) == (1000, True)
    assert 3 <= len(source.parts(300)) <= 4
    np.testing.assert_equal(numbers(source, 300), X)
    assert records(source, 300) == TABLE
    (part,) = source.parts(10_000)
    batches = list(part.numbers(64))
    assert [len(batch) for batch in batches] == [64] * 15 + [40]
    assert all(batch.flags.f_contiguous for batch in batches)
    for positions in ([], [0, 129, 130, 700, 999]):
        (taken,) = part.take(np.array(positions, int))
        assert taken == TABLE.take(pa.array(positions, pa.int64()))
    np.testing.assert_equal(numbers(opened(tmp_path / "data", columns=("2", "0"))), X[:, [2, 0]])


def test_one_huge_row_group_is_read_in_bounded_memory(tmp_path):
    table = pa.table({"x": np.random.default_rng(0).random(4_000_000)})
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=len(table))
    before = pa.total_allocated_bytes()
    (part,) = opened(tmp_path / "t.parquet").parts(1000)
    assert max(pa.total_allocated_bytes() for _ in part.numbers(10_000)) - before < 8 << 20


@pytest.mark.parametrize(
    ("values", "dtype"),
    [([1, None], "f4"), ([1, 2**24 + 1], "f8"), ([0.5, 0.1], "f8"), ([1.0, 1e300], "f8")],
)
def test_float32_only_when_lossless(tmp_path, values, dtype):
    result = numbers(opened(*spool(pa.table({"x": [0] * 100 + values}), tmp_path)))
    assert result.dtype == dtype
    np.testing.assert_equal(result[100:, 0], np.array(values, float))


def test_parquet_types(tmp_path):
    day = datetime.date(1970, 1, 3)
    table = pa.table(
        {
            "price": [Decimal("1.25"), None],
            "a.b": pa.array([1, 2], pa.uint8()),
            "ok": [True, None],
            "day": [day, day],
            "tags": [[1], [2, 3]],
            "name": pa.array(["a", "b"]).dictionary_encode(),
            "id": [2**60 + 1, 5],
        }
    )
    pq.write_table(table, tmp_path / "t.parquet")
    source = opened(tmp_path)
    np.testing.assert_equal(numbers(source), [[1.25, 1], [np.nan, 2]])
    assert records(source).to_pylist() == table.to_pylist()
    chosen = numbers(opened(tmp_path, columns=("ok", "day")))
    np.testing.assert_equal(chosen, [[1, 2 * 86_400], [np.nan, 2 * 86_400]])
    with pytest.raises(InputError, match=r"'tags'.*not numeric"):
        opened(tmp_path, columns=("tags",))


def test_hive_partitions_and_a_pandas_index_are_carried(tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2, 3], "year": [2020, 2021, 2021]}, index=[9, 9, 4])
    frame.to_parquet(tmp_path / "t", partition_cols=["year"])
    source = opened(tmp_path / "t")
    assert source.ignored == {"__index_level_0__": "index", "year": "partition"}
    assert records(source).to_pydict() == {
        "x": [1, 2, 3],
        "__index_level_0__": [9, 9, 4],
        "year": [2020, 2021, 2021],
    }
    assert numbers(opened(tmp_path / "t", columns=("year",))).tolist() == [[2020], [2021], [2021]]
    (keys,) = source.parts(10)[0].keys(["year"], 10)
    assert keys.to_pydict() == {"year": [2020, 2021, 2021]}


def test_a_wide_row_group_is_read_in_bands_to_the_same_result(tmp_path):
    values = np.random.default_rng(0).normal(size=(3000, 70))
    values[:, :30] = values[:, :30].astype(np.float32)  # One band is stored as float32.
    table = pa.table({f"x{j}": column for j, column in enumerate(values.T)})
    table = table.append_column("pair", pa.array([{"a": n, "b": str(n)} for n in range(3000)]))
    pq.write_table(table, tmp_path / "t.parquet")
    assert len(opened(tmp_path / "t.parquet").parts(1000)[0].split_columns()) == 3
    banded = outsift.detect(tmp_path / "t.parquet", top=50, chunk_rows=1000).outliers()
    whole = outsift.detect(values, top=50).outliers()
    for name in ("outsift_row", "outsift_score"):
        assert banded[name].tolist() == whole[name].tolist()
    expected = table.take(banded["outsift_row"].tolist()).to_pydict()
    assert banded[table.column_names].to_dict("list") == expected


def test_more_rows_of_a_wide_row_group_than_are_held_at_once(tmp_path):
    values = np.random.default_rng(0).integers(100, size=(1000, 9000), dtype=np.int8)
    table = pa.table({f"x{j}": column for j, column in enumerate(values)})
    pq.write_table(table, tmp_path / "t.parquet")
    (part,), positions = opened(tmp_path / "t.parquet").parts(9000), np.arange(1, 9000, 2)
    assert pa.concat_tables(part.take(positions)).equals(table.take(positions))


def test_files_with_other_column_orders_and_types(tmp_path):
    pq.write_table(pa.table({"x": [1], "y": [2.0]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"y": [4.0], "x": [3.5]}), tmp_path / "b.parquet")
    assert records(opened(tmp_path / "*.parquet")).to_pydict() == {"x": [1, 3.5], "y": [2, 4]}
    backwards = opened(tmp_path / "b.parquet", tmp_path / "a.parquet")
    assert numbers(backwards).tolist() == [[4, 3.5], [2, 1]]
    pq.write_table(pa.table({"x": ["u"]}), tmp_path / "c.parquet")
    with pytest.raises(InputError, match=r"'x' is .* string in .*c\.parquet"):
        opened(tmp_path)
    with pytest.raises(InputError, match=r"c\.parquet lacks the column 'y'"):
        opened(tmp_path, exclude=("x",))


def test_xarray_coordinates_and_text_are_carried(tmp_path):
    columns = {"x": ("t", [1.0, 2.0]), "name": ("t", np.array(["a", "b"], object))}
    xr.Dataset(columns, {"t": [5, 6]}).to_zarr(tmp_path / "d.zarr", consolidated=False)
    source = opened(tmp_path / "d.zarr")
    assert source.ignored == {"name": "text", "t": "coordinate"}
    assert records(source).to_pydict() == {"name": ["a", "b"], "t": [5, 6], "x": [1, 2]}


def test_the_fingerprint_follows_files_and_chunks(tmp_path):
    save_as("small files", tmp_path / "files")
    save_as("zarr 3", tmp_path / "array")
    before = [opened(tmp_path / name).fingerprint for name in ("files", "array")]
    zarr.create_array(tmp_path / "files" / "run.zarr", data=X)
    assert opened(tmp_path / "files").fingerprint == before[0]
    (tmp_path / "files" / "050.parquet").unlink()
    os.utime(tmp_path / "array" / "c" / "3" / "0", ns=(1, 1))
    assert not {opened(tmp_path / name).fingerprint for name in ("files", "array")} & set(before)


def test_urls(tmp_path):
    folder = f"memory:///{tmp_path.name}"
    spool(TABLE, f"{folder}/parquet")
    spool(X, f"{folder}/npy")
    zarr.create_array(f"{folder}/zarr", data=X)
    with fsspec.open(f"{folder}/t.csv", "w") as file:
        TABLE.to_pandas().to_csv(file, index=False)
    for name in ("parquet", "npy/*.npy", "zarr", "t.csv"):
        np.testing.assert_equal(numbers(opened(f"{folder}/{name}"), 300), X)


@pytest.mark.parametrize("url", ["memory://me:hush@b/t.csv", "memory://b/t.csv?Signature=hush"])
def test_urls_with_secrets_are_refused_without_repeating_them(url):
    with pytest.raises(InputError, match="credentials") as error:
        opened(url)
    assert "hush" not in str(error.value)


def test_refusals(tmp_path):
    (tmp_path / "bad.parquet").write_text("x,y\n1,2\n")
    np.save(tmp_path / "cube.npy", np.zeros((2, 2, 2)))
    np.save(tmp_path / "wide.npy", np.zeros((2, 2001)))
    np.save(tmp_path / "ok.npy", X)
    (tmp_path / "short.npy").write_bytes((tmp_path / "ok.npy").read_bytes()[:-8])
    for name, options, message in [
        ("absent.csv", {}, "no such file"),
        ("*.tsv", {}, "No file matches"),
        ("", {}, "mixes formats"),
        ("bad.parquet", {}, r"Cannot read .*bad\.parquet"),
        ("cube.npy", {}, "reshape"),
        ("wide.npy", {}, "limit is 2,000"),
        ("short.npy", {}, "cut short"),
        ("ok.npy", {"columns": ("7",)}, "no column '7'"),
        ("ok.npy", {"columns": ("0",), "id": "0"}, "also in"),
    ]:
        with pytest.raises(InputError, match=message):
            opened(tmp_path / name, **options)


@pytest.mark.parametrize(
    "table",
    [
        X,
        X.tolist(),
        np.rec.fromarrays(X.T),
        TABLE,
        TABLE.to_batches()[0],
        pd.DataFrame(X),
        xr.DataArray(X),
        da.from_array(X, chunks=(300, 2)),
        dd.from_pandas(pd.DataFrame(X), npartitions=3),
    ],
    ids=lambda table: type(table).__name__,
)
def test_tables_in_memory_are_spooled_once(tmp_path, table):
    assert is_table(table)
    source = opened(*spool(table, tmp_path))
    assert not source.ignored
    np.testing.assert_equal(numbers(source), X)
    assert opened(*spool(table, tmp_path)).fingerprint == source.fingerprint


def test_paths_are_not_tables(tmp_path):
    assert not any(map(is_table, ["a.csv", tmp_path, ["a.csv"], (tmp_path,)]))


def test_a_dataframe_keeps_its_index_and_categories(tmp_path):
    columns = {"x": [1.0, 2, 3], "kind": pd.Categorical([1, 2, 1]), "y": [1, "oops", 3]}
    paths = spool(pd.DataFrame(columns, index=[7, 7, 2]), tmp_path)
    source = opened(*paths, exclude=("y",))
    assert source.ignored == {"index": "index", "kind": "categories", "y": "excluded"}
    assert records(source)["index"].to_pylist() == [7, 7, 2]
    assert opened(*spool(pd.Series([1.0, 2], name="x"), tmp_path)).names == ["x"]

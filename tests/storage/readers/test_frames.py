"""Tables in memory."""

import dask.dataframe as dd
import netCDF4
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from reading import TABLE, X, check_reads_agree, numbers, opened, records

from outsift.storage.errors import InputError
from outsift.storage.readers import is_table, spool


@pytest.mark.parametrize("lazy", [False, True])
def test_polars_frames_keep_their_text_and_categories(tmp_path, lazy):
    frame = pl.DataFrame(
        {
            "x": [1.0, None, 3],
            "text": ["a", None, "more than twelve bytes"],
            "kind": pl.Series(["a", "b", "a"], dtype=pl.Categorical),
            "size": pl.Series(["s", "l", None], dtype=pl.Enum(["s", "l"])),
            "tags": [["a"], [], None],
            "v": pl.Series([[1, 2], None, [3, 4]], dtype=pl.Array(pl.Float32, 2)),
            "huge": pl.Series([1, 2, 2**100], dtype=pl.Int128),
        }
    )
    table = frame.lazy() if lazy else frame
    assert is_table(table)
    source = opened(*spool(table, tmp_path))
    assert source.columns == ["x", "huge"]
    assert check_reads_agree(source).to_pylist() == frame.to_dicts()
    assert opened(*spool(table, tmp_path)).fingerprint == source.fingerprint


@pytest.mark.parametrize("make", [pl.Series, pd.Series, pa.array, xr.DataArray])
def test_one_column(tmp_path, make):
    np.testing.assert_equal(numbers(opened(*spool(make(X[:, 0]), tmp_path))), X[:, :1])


def test_a_few_rows_leave_a_long_list_of_categories_behind(tmp_path):
    names = pd.Categorical([None, *(f"name {n}" for n in range(20_000))])
    (part,) = opened(*spool(pd.DataFrame({"x": 1.0, "name": names}), tmp_path)).parts(50_000)
    (taken,) = part.take(np.array([0, 3, 20_000]))
    assert taken["name"].to_pylist() == [None, "name 2", "name 19999"]
    assert taken.nbytes < 1000


def test_pandas_types_that_arrow_lacks_are_carried(tmp_path):
    frame = pd.DataFrame({"x": [1.0, 3], "bin": pd.cut([1, 3], [0, 2, 4]), "z": [1j, 2j]})
    frame["day"] = pd.period_range("2020", periods=2, freq="D")
    source = opened(*spool(frame, tmp_path))
    assert (source.columns, source.ignored["day"]) == (["x"], "periods")
    assert check_reads_agree(source)["bin"].to_pylist() == ["(0, 2]", "(2, 4]"]


def test_no_variable_of_a_dataset_is_lost_for_its_name_or_type(tmp_path):
    frame = pd.DataFrame({"km/h": [1.0, 2], "n": pd.array([None, 5], "Int64"), 3: ["a", "b"]})
    source = opened(*spool(frame.to_xarray(), tmp_path))
    assert (source.columns, source.ignored["3"]) == (["km/h", "n"], "text")
    np.testing.assert_equal(numbers(source), [[1, np.nan], [2, 5]])


def test_a_stream_of_batches(tmp_path):
    stream = pa.RecordBatchReader.from_batches(TABLE.schema, TABLE.to_batches(70))
    assert records(opened(*spool(stream, tmp_path))) == TABLE


def test_a_column_of_arrays_is_a_vector(tmp_path):
    source = opened(*spool(pd.DataFrame({"name": "a", "embedding": list(X)}), tmp_path))
    assert source.vectors == [[0, 1, 2]]
    np.testing.assert_equal(numbers(source), X)


def test_a_stray_word_among_numbers_is_infinite_and_kept(tmp_path):
    paths = spool(pd.DataFrame({"y": [1, "oops", 3.5, None, "skip", 2]}), tmp_path)
    source = opened(*paths, missing=("skip",))
    np.testing.assert_equal(numbers(source).ravel(), [1, np.inf, 3.5, np.nan, np.nan, 2])
    assert check_reads_agree(source)["y"][1].as_py() == "oops"


def test_masks_are_kept(tmp_path):
    masked = np.ma.masked_array([[1, 2], [3, 4]], [[False, True], [False, False]])
    fields = np.ma.masked_array([(1, 2), (3, 4)], [(False, True), (False, False)], "i4,f4")
    with netCDF4.Dataset(tmp_path / "t.nc", "w") as file:
        file.createDimension("n", 2)
        variable = file.createVariable("v", "i2", ("n", "n"), fill_value=-99)
        variable[:] = masked
        for table in (variable, masked, list(masked), fields):
            np.testing.assert_equal(numbers(opened(*spool(table, tmp_path))), [[1, np.nan], [3, 4]])


def test_a_dataset_is_spooled_by_its_content(tmp_path):
    array = xr.DataArray(X.copy(), dims=("time", "site"), attrs={"made": object()})
    first = opened(*spool(array, tmp_path))
    assert (first.columns, first.estimated_rows) == (["value"], 3000)
    assert opened(*spool(array, tmp_path)).fingerprint == first.fingerprint
    array[5, 1] = 99
    assert numbers(opened(*spool(array.stack(cell=array.dims), tmp_path)))[16, 0] == 99


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"name": ["a", "b"]}),
        dd.from_pandas(pd.DataFrame({"name": ["a", "b"]}), npartitions=2),
        np.zeros((2, 2001)),
        xr.Dataset({"name": ("t", ["a", "b"])}),
        pa.table({"v": [[1, 2]] * 70_000 + [[1]]}),
    ],
    ids=lambda table: type(table).__name__,
)
def test_an_error_names_no_temporary_file(tmp_path, table):
    with pytest.raises(InputError, match=r"[Tt]he table") as error:
        numbers(opened(*spool(table, tmp_path)))
    assert "/" not in str(error.value)

"""NumPy, Zarr, NetCDF, HDF5 and xarray. The oracle is xarray's own `to_dataframe`."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import fsspec
import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from reading import X, cells, check_reads_agree, numbers, opened, records

from outsift.storage.errors import InputError
from outsift.storage.output import Output
from outsift.storage.readers import spool
from outsift.storage.readers.arrays import piece, variable
from outsift.storage.readers.arrays.alignment import record_of
from outsift.storage.writers import grid as grid_writer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DIMS = ("time", "level", "x")


def weather():
    rng = np.random.default_rng(0)
    temp = rng.uniform(0, 30, (4, 5, 6)).round(2)
    temp[1, 2] = np.nan
    variables = {
        "temp": (DIMS, temp),
        "wind": (DIMS[::-1], rng.random((6, 5, 4), np.float32)),
        "height": ("x", np.arange(6.0)),
    }
    coordinates = {
        "time": pd.date_range("2020-01-01", periods=4, freq="6h", unit="ns"),
        "level": ("level", [1000, 850, 700, 500, 200], {"units": "hPa"}),
        "lat": (("level", "x"), rng.random((5, 6))),
        "run": 7,
    }
    dataset = xr.Dataset(variables, coordinates)
    dataset.temp.encoding = {
        "dtype": "int16",
        "scale_factor": 0.01,
        "add_offset": 5.0,
        "_FillValue": -999,
    }
    return dataset


def saved(dataset, form, folder):
    path = folder / ("t.zarr" if form.startswith("zarr") else "t.nc")
    if form.startswith("zarr"):
        dataset.chunk(time=3, x=4).to_zarr(path, zarr_format=int(form[-1]))
    elif form.startswith("NETCDF"):
        dataset.to_netcdf(path, format=form, engine="netcdf4")
    else:
        return spool(dataset.chunk(x=4) if form == "dask" else dataset, folder)[0]
    return path


@pytest.mark.parametrize(
    "form", ["zarr 2", "zarr 3", "NETCDF4", "NETCDF3_CLASSIC", "memory", "dask"]
)
def test_each_cell_is_a_row_with_its_coordinates(tmp_path, form):
    source = opened(saved(weather(), form, tmp_path))
    expected = weather().drop_vars("height").to_dataframe(DIMS).reset_index()
    assert source.columns == ["temp", "wind"]
    assert source.ignored == dict.fromkeys([*DIMS, "lat", "run"], "coordinate")
    assert "other dimensions: height." in source.notes[-1]
    found = check_reads_agree(source, 70).to_pandas()
    pd.testing.assert_frame_equal(found, expected[source.names], check_dtype=False)


def test_options_choose_among_variables_of_other_dimensions(tmp_path):
    path = saved(weather(), "NETCDF4", tmp_path)
    for options in ({"columns": ("height",)}, {"exclude": ("temp", "wind")}):
        assert numbers(opened(path, **options)).ravel().tolist() == list(range(6))
    both = numbers(opened(path, columns=("temp", "height", "level")), 30)
    assert both[:7, 1:].tolist() == [*([x, 1000] for x in range(6)), [0, 850]]
    assert records(opened(path, by=("height",)))["height"].to_pylist() == list(range(6)) * 20
    with pytest.raises(InputError, match=r"'time' lies on \(time: 4\)"):
        opened(path, columns=("time", "height"))


def test_one_array_of_a_group_is_decoded_too(tmp_path):
    path = saved(weather(), "zarr 3", tmp_path)
    zarr.open_group(path).create_array("notes", data=np.arange(3))  # It has no named dimensions.
    for source in (opened(path / "temp"), opened(path, columns=("temp",))):
        np.testing.assert_allclose(numbers(source).ravel(), weather().temp.values.ravel())
        assert "time" in source.ignored


def test_each_file_has_its_own_packing_and_calendar(tmp_path):
    for n, scale in enumerate((0.5, 0.25)):
        time = ("time", [59 + n], {"units": "days since 2001-01-01", "calendar": "360_day"})
        month = ("time", [n], {"units": "months since 2001-01-01"})
        dataset = xr.Dataset({"v": (("time", "x"), [[1.0, 2.5]])}, {"time": time})
        packing = {"dtype": "int8", "scale_factor": scale, "_FillValue": -1}
        dataset.to_netcdf(tmp_path / f"{n}.nc", encoding={"v": packing})
    table = check_reads_agree(opened(tmp_path))
    assert table["v"].to_pylist() == [1, 2.5, 1, 2.5]
    assert table["time"][0].as_py() == "2001-02-30 00:00:00"
    dataset.assign_coords(time=month).to_netcdf(tmp_path / "months.nc")
    assert records(opened(tmp_path / "months.nc"))["time"].to_pylist() == [1, 1]


@pytest.mark.parametrize("seed", range(8))
def test_any_chunks_give_the_cells_in_c_order(tmp_path, monkeypatch, seed):
    for module, name, size in (
        (piece, "BATCH_BYTES", 800),
        (variable, "BATCH_BYTES", 800),
        (piece, "_STRIPE_BYTES", 900),
    ):
        monkeypatch.setattr(module, name, size)
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(2, 9, 2 + seed % 3).tolist())
    values = rng.random((2, *shape))
    with h5py.File(tmp_path / "t.h5", "w") as file:
        for name, data in zip("ab", values, strict=True):
            file.create_dataset(
                name, data=data, chunks=tuple(rng.integers(1, shape, endpoint=True))
            )
    source = opened(tmp_path / "t.h5")
    np.testing.assert_equal(numbers(source, 40), values.reshape(2, -1).T)
    table = check_reads_agree(source, 500)
    assert cells(table)[:-2] == np.indices(shape).reshape(len(shape), -1).tolist()


def test_threads_can_share_a_netcdf_file(tmp_path):
    values = np.random.default_rng(0).random((60, 20_000))
    xr.Dataset({"v": (("t", "x"), values)}).to_netcdf(tmp_path / "t.nc")
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda part: next(part.numbers(20_000)), opened(tmp_path).parts(20_000))
    np.testing.assert_equal(np.hstack(list(found)).T, values)


def test_plain_hdf5_arrays_are_rows_by_columns(tmp_path):
    with h5py.File(tmp_path / "one.h5", "w") as file:
        file.create_dataset("X", data=X, compression="lzf")
    with h5py.File(tmp_path / "group.h5", "w") as file:
        file["data/X"], file["data/y"], file["scale"] = X, X[:, 0], [1.0]
    with h5py.File(tmp_path / "records.h5", "w") as file:
        file["table"] = np.rec.fromarrays(X.T, names="a,b,c")
    np.testing.assert_equal(numbers(opened(tmp_path / "one.h5"), 300), X)
    group = opened(tmp_path / "group.h5")
    assert check_reads_agree(group).column_names == [*(f"data/X[{j}]" for j in range(3)), "data/y"]
    assert check_reads_agree(opened(tmp_path / "records.h5"))["c"].to_pylist() == X[:, 2].tolist()


@pytest.mark.parametrize(
    "form", ["NETCDF4", "NETCDF3_CLASSIC", "NETCDF3_64BIT", "NETCDF3_64BIT_DATA"]
)
@pytest.mark.parametrize("unlimited", [None, 3])
def test_a_truncated_netcdf_file_is_refused_by_name(tmp_path, form, unlimited):
    path = tmp_path / "cut.nc"
    with netCDF4.Dataset(path, "w", format=form) as file:
        file.createDimension("t", unlimited)
        file.title = "odd"
        for name, dtype in (("a", "i2"), ("b", "f4")):
            file.createVariable(name, dtype, ("t",))[:3] = [1, 2, 3]
    assert numbers(opened(path)).tolist() == [[1, 1], [2, 2], [3, 3]]
    whole = path.read_bytes()
    for size in (len(whole) - 1, 30, 3):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"Cannot read .*cut\.nc"):
            opened(path)


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_netcdf_behind_a_url(tmp_path, form):
    path, url = saved(weather(), form, tmp_path), f"memory:///{tmp_path.name}/t.nc"
    with fsspec.open(url, "wb") as file:
        file.write(path.read_bytes())
    np.testing.assert_equal(numbers(opened(url), 50), numbers(opened(path)))


@pytest.mark.parametrize("version", [2, 3])
def test_stale_consolidated_metadata_hides_no_rows(tmp_path, version):
    dataset, path = xr.Dataset({"x": ("t", X[:500, 0])}), tmp_path / "t.zarr"
    dataset.to_zarr(path, zarr_format=version, consolidated=True)
    zarr.open_array(path / "x").append(X[500:, 0])
    np.testing.assert_equal(numbers(opened(path)), X[:, :1])


@pytest.mark.parametrize(("fill", "read"), [(0, 0.0), (-9999, np.nan), (np.nan, np.nan)])
def test_absent_chunks_are_counted_and_a_chosen_fill_is_missing(tmp_path, fill, read):
    path = tmp_path / "t.zarr"
    zarr.create_array(path, data=X, chunks=(100, 3), fill_value=fill)
    assert opened(path).notes == []
    shutil.rmtree(path / "c" / "3")
    source, expected = opened(path), X.copy()
    expected[300:400] = read
    np.testing.assert_equal(numbers(source), expected)
    assert f"1 of 10, read as {'missing' if fill else 0.0}" in source.notes[0]
    check_reads_agree(source)


@pytest.mark.parametrize("index", ["start", "end"])
def test_absent_chunks_are_counted_inside_a_shard(tmp_path, index):
    shards = {"shape": (300, 3), "index_location": index}
    array = zarr.create_array(tmp_path / "t.zarr", data=X, chunks=(50, 3), shards=shards)
    assert opened(tmp_path / "t.zarr").notes == []
    array[250:600] = 0
    assert "7 of 20, read as 0.0" in opened(tmp_path / "t.zarr").notes[0]


def test_npy_oddities(tmp_path):
    fields = [("größe温度", ">f4"), ("minute", ">M8[m]"), ("month", "M8[M]"), ("gap", "m8[h]")]
    fields += [("half", "f2"), ("long", "g"), ("name", "U3"), ("v", "f4", (2,))]
    array = np.zeros(2, fields + [(f"field_number_{j}", "u1") for j in range(600)])
    array["größe温度"], array["v"], array["name"] = [1.5, 2], [[1, 2], [3, 4]], ["é", "b"]
    array["minute"], array["month"], array["gap"] = ["2020-01-02T03:04", "NaT"], "9999-12", 2
    np.save(tmp_path / "t.npy", array)
    source = opened(tmp_path / "t.npy", columns=("größe温度", "minute", "half", "long", "v"))
    table = records(source).select(["minute", "month", "gap", "name"])
    assert cells(table) == [
        ["2020-01-02 03:04:00", None],
        ["9999-12-01"] * 2,
        ["7200"] * 2,
        ["é", "b"],
    ]
    np.testing.assert_equal(
        numbers(source), [[1.5, 1577934240, 0, 0, 1, 2], [2, np.nan, 0, 0, 3, 4]]
    )


def results(start, stop):
    rows = np.arange(start, stop)
    return {"score": rows / 2, "outlier": rows % 7 == 0, "status": (rows % 3).astype(np.uint8)}


def check_results(dataset, first_row=0):
    for name, values in results(first_row, first_row + 120).items():
        found = dataset[f"outsift_{name}"]
        assert (found.dims, found.dtype) == (DIMS, values.dtype)
        np.testing.assert_equal(found.values.ravel(), values)
    xr.testing.assert_identical(dataset.coords.to_dataset(), weather().coords.to_dataset())


@pytest.mark.parametrize("name", ["out.nc", "out.zarr"])
def test_results_are_written_back_on_the_grid(tmp_path, monkeypatch, name):
    monkeypatch.setattr(grid_writer, "_CHUNK_CELLS", 25)
    grid = opened(saved(weather(), "NETCDF4", tmp_path)).grid()
    grid_writer.write_grid(Output(str(tmp_path / name)), grid, results, first_row=10)
    check_results(xr.load_dataset(tmp_path / name), first_row=10)


def test_results_are_attached_lazily(tmp_path):
    grid = record_of(opened(saved(weather(), "NETCDF4", tmp_path)).grids)
    attached = grid_writer.attach_grid(weather(), ["temp", "wind"], 120, grid, results)
    assert attached.outsift_score.chunks and "height" in attached
    check_results(attached)
    with pytest.raises(InputError, match="120 cells, and this dataset has 90"):
        grid_writer.attach_grid(weather().isel(time=slice(3)), ["temp"], 120, grid, results)


def test_a_dataset_keeps_the_order_of_its_variables(tmp_path):
    dataset = xr.Dataset({name: ("t", X[:, j]) for j, name in enumerate(["z", "u/v", "a"])})
    source = opened(*spool(dataset, str(tmp_path)))
    assert source.columns == ["z", "u/v", "a"]
    np.testing.assert_equal(numbers(source), X)


def test_decoded_values_are_refused_where_stored_ones_are_wanted(tmp_path):
    for form in ("NETCDF4", "memory"):
        with pytest.raises(InputError, match="other units"):
            opened(saved(weather(), form, tmp_path), raw_zarr=True)

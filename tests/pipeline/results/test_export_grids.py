"""Results back on their grid, and Zarr tables without their outliers."""

import numpy as np
import pytest
import xarray as xr
import zarr

import outsift

X = np.random.default_rng(0).standard_t(3, (1200, 2))


def dataset(rows=slice(None)):
    heat, rain = (X[rows, j].reshape(-1, 6, 10) for j in range(2))
    dims = ("day", "lat", "lon")
    return xr.Dataset({"heat": (dims, heat), "rain": (dims, rain)}, {"lat": np.arange(6) * 0.5})


def assert_on_grid(found, run, rows=slice(None)):
    assert found["outsift_score"].dims == ("day", "lat", "lon")
    np.testing.assert_array_equal(found["lat"], np.arange(6) * 0.5)
    for name in ("score", "outlier", "status"):
        expected = np.asarray(getattr(run, name))[rows]
        np.testing.assert_array_equal(found[f"outsift_{name}"].values.ravel(), expected)


def test_one_grid(tmp_path):
    run = outsift.detect(dataset(), top=9, chunk_rows=256)
    attached = run.attach(dataset())
    assert_on_grid(attached, run)
    assert attached["heat"].equals(dataset()["heat"])
    assert run.export(tmp_path / "out.nc").rows == 1200
    assert_on_grid(xr.load_dataset(tmp_path / "out.nc"), run)
    run.export(tmp_path / "out.zarr", "all")
    assert_on_grid(xr.open_zarr(tmp_path / "out.zarr", consolidated=False), run)
    with pytest.raises(outsift.InputError, match="cannot lose cells"):
        run.export(tmp_path / "clean.zarr", "inliers")


def test_a_folder_of_grids(tmp_path):
    shares = {"a.nc": slice(0, 300), "b.nc": slice(300, 1200)}
    (tmp_path / "in").mkdir()
    for name, rows in shares.items():
        dataset(rows).to_netcdf(tmp_path / "in" / name, engine="h5netcdf")
    run = outsift.detect(tmp_path / "in", top=9)
    assert run.export(tmp_path / "out", "all").files == 2
    for name, rows in shares.items():
        assert_on_grid(xr.load_dataset(tmp_path / "out" / name), run, rows)
    with pytest.raises(outsift.InputError, match="to a folder"):
        run.export(tmp_path / "one.nc")


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_the_inliers_of_a_zarr_array(tmp_path, zarr_format):
    paths = [tmp_path / "a.zarr", tmp_path / "b.zarr"]
    for path, rows in zip(paths, np.split(X, [500]), strict=True):
        zarr.create_array(path, data=rows, chunks=(64, 2), zarr_format=zarr_format)
    run = outsift.detect(paths, top=40)
    assert run.export(tmp_path / "clean", "inliers").rows == 1160
    kept = [zarr.open_array(tmp_path / "clean" / path.name)[:] for path in paths]
    np.testing.assert_array_equal(np.vstack(kept), X[~np.asarray(run.outlier)])


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_the_inliers_of_packed_columns(tmp_path, zarr_format):
    times = np.datetime64("2026-01-01", "ns") + np.arange(1200) * np.timedelta64(1, "h")
    variables = {"a": ("time", X[:, 0]), "b": ("time", X[:, 1]), "limits": ("end", [0, 9])}
    packing = {"a": {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -9999}}
    made = xr.Dataset(variables, {"time": times}, {"title": "kept"})
    made.to_zarr(
        tmp_path / "in.zarr", encoding=packing, zarr_format=zarr_format, consolidated=False
    )
    run = outsift.detect(tmp_path / "in.zarr", top=40)
    run.export(tmp_path / "out.zarr", "inliers")
    old, new = (xr.open_zarr(tmp_path / f"{n}.zarr", consolidated=False) for n in ("in", "out"))
    xr.testing.assert_identical(new.load(), old.load().isel(time=~np.asarray(run.outlier)))


def spiked():
    """With one wild cell, and variables whose dimensions are in different orders."""
    heat, rain = np.random.default_rng(0).normal(size=(2, 12, 6, 6))
    heat[2, 1, 4] = 99
    return xr.Dataset(
        {"heat": (("day", "lat", "lon"), heat), "air": (("day", "lon", "lat"), rain)},
        {
            "day": np.datetime64("2026-01-01", "s") + np.arange(12) * np.timedelta64(1, "D"),
            "lat": np.arange(6, 0, -1, "f4") / 10,
            "site": ("lon", list("fedcba")),
        },
    )


def flagged_heat(run, given):
    attached = run.attach(given)
    assert attached["outsift_outlier"].sum() == 1
    return attached["heat"].where(attached["outsift_outlier"]).max().compute()


@pytest.mark.parametrize("saved", [False, True])
def test_attach_follows_the_dimensions_and_coordinates_of_the_run(tmp_path, saved):
    spiked().to_netcdf(tmp_path / "in.nc")
    run = outsift.detect(tmp_path / "in.nc" if saved else spiked(), top=1)
    (tmp_path / "in.nc").unlink()
    run.drop_intermediates()
    for given in (spiked(), spiked().transpose("lon", "lat", "day"), spiked()["heat"].T):
        assert flagged_heat(run, given) == 99
    for given, cause in (
        (spiked().sortby("lat"), "coordinate 'lat'"),
        (spiked().sortby("site"), "coordinate 'site'"),
        (spiked().roll(day=1, roll_coords=True), "coordinate 'day'"),
        (spiked().rename(lat="y"), "dimensions that were scored"),
    ):
        with pytest.raises(outsift.InputError, match=cause):
            run.attach(given)


def test_attach_takes_times_that_are_not_decoded():
    raw = spiked().assign_coords(day=("day", range(12), {"units": "days since 2026-01-01"}))
    run = outsift.detect(raw, top=1)
    assert flagged_heat(run, raw) == flagged_heat(run, spiked()) == 99


def test_attach_joins_files_in_the_order_in_which_they_were_read(tmp_path):
    parts = {"10.nc": spiked().isel(day=slice(5, 12)), "9.nc": spiked().isel(day=slice(5))}
    for name, part in parts.items():
        part.to_netcdf(tmp_path / name)
    run = outsift.detect(tmp_path, top=1)
    assert flagged_heat(run, xr.concat(parts.values(), "day")) == 99
    with pytest.raises(outsift.InputError, match="coordinate 'day'"):
        run.attach(spiked())


def test_attach_to_a_grid_needs_a_run_of_one(tmp_path):
    with pytest.raises(outsift.InputError, match="was a table"):
        outsift.detect(spiked().to_dataframe(), top=1).attach(spiked())
    zarr.create_array(tmp_path / "plain.zarr", data=spiked()["heat"].values)
    assert flagged_heat(outsift.detect(tmp_path / "plain.zarr", top=1), spiked()) == 99


def test_a_local_name_with_two_colons_is_no_chain_of_urls(tmp_path):
    dataset().to_zarr(tmp_path / "grid.zarr", consolidated=False)
    zarr.create_array(tmp_path / "table.zarr", data=X)
    for name, rows in (("grid", "all"), ("table", "inliers")):
        path = (tmp_path / f"{name}.zarr").rename(tmp_path / f"a::{name}.zarr")
        outsift.detect(path, top=9).export(tmp_path / f"b::{name}.zarr", rows)
        assert (tmp_path / f"b::{name}.zarr" / "zarr.json").exists()

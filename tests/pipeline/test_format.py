"""Runs stored in each released format still open, whole.

`formats/<format>.zip` holds a run of `table()` for each method, made with top=5 and chunk_rows=100,
and the scores that each gave to the table and to `NEW`. From format 2 it also holds two runs of
`fleet()`, pooled and by shop. They were made with a sample of 400 rows, so that they have a cover.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
from oracle import arrays, brute_force

import outsift
from outsift.storage.readers.listing import fingerprint, list_files

NEW = [[0.1, 0.2], [9.0, -9.0]]


def table():
    return np.tan(np.arange(300.0).reshape(150, 2) ** 2)


@pytest.fixture(scope="module", params=[1, 2])
def version(request):
    return request.param


@pytest.fixture(scope="module")
def stored(tmp_path_factory, version):
    folder = tmp_path_factory.mktemp("formats")
    shutil.unpack_archive(Path(__file__).parents[1] / "formats" / f"{version}.zip", folder)
    return folder


@pytest.mark.parametrize("method", ["multiscale", "knn", "residual", "odar", "upfc"])
def test_a_stored_run_opens_whole(stored, version, method):
    run, expected = outsift.open(stored / method), json.loads((stored / "scores.json").read_text())
    scores, flags, _ = arrays(run)
    np.testing.assert_array_equal(scores, expected[method]["table"])
    top = run.outliers()
    assert sorted(top["outsift_row"]) == np.flatnonzero(flags).tolist() and len(top) == 5
    np.testing.assert_allclose(top[["0", "1"]], table()[top["outsift_row"]])
    run.report(stored / f"{method}.html")
    assert run.export(stored / f"{method}.csv").rows == 5
    new, before = np.asarray(outsift.score(run, NEW).score), expected[method]["new"]
    if (version, method) == (1, "multiscale"):  # It is fitted again, so only the order is kept.
        new, before = np.argsort(new), np.argsort(before)
    np.testing.assert_allclose(new, before)


@pytest.mark.parametrize("version", [1], indirect=True)
def test_scores_stored_with_robust_scaling_are_distances(stored):
    run = outsift.open(stored / "knn")
    points = table() * (run.result / "encoder").array("weights")
    np.testing.assert_allclose(run.score, brute_force(points, 10)[0].mean(axis=1))


@pytest.mark.parametrize("version", [1], indirect=True)
@pytest.mark.parametrize("method", ["multiscale", "residual", "upfc"])
def test_a_format_1_run_keeps_its_kinds(stored, method):
    run = outsift.open(stored / method)
    kinds = run.outliers().set_index("outsift_row")["outsift_kind"]
    for page in run.manifest.flagged_pages:
        kept = (run.store.results / run.manifest.result / "flagged" / page).load()
        np.testing.assert_array_equal(kinds[kept["rows"]] == "group", kept["grouped"])


def old_run_of(path, stored, **attributes):
    """The format 1 run of `table()`, as if it had been read from this path."""
    store = shutil.copytree(stored / "knn", path.parent / "run")
    metadata = json.loads((store / "zarr.json").read_text())
    origin = {"inputs": [str(path)], "fingerprint": fingerprint(list_files([str(path)]))}
    metadata["attributes"] |= origin | attributes
    (store / "zarr.json").write_text(json.dumps(metadata))
    return outsift.open(store)


def exported(run, folder, rows="all"):
    run.export(folder / f"{rows}.parquet", rows=rows, overwrite=True)
    return pq.read_table(folder / f"{rows}.parquet").to_pandas()


def written_by_xarray(folder, form):
    """A path whose stored values are those of `table()`, and whose decoded cells are not."""
    packed = {str(j): ("t", table()[:, j], {"scale_factor": 0.01}) for j in range(2)}
    dataset = xr.Dataset(packed | {"X": (("t", "column"), table())}, {"t": range(150)})
    dataset.to_zarr(folder / "in.zarr", consolidated=False)
    return folder / {"packed": "in.zarr", "matrix": "in.zarr/X"}[form]


@pytest.mark.parametrize("version", [1], indirect=True)
@pytest.mark.parametrize("form", ["packed", "matrix"])
def test_zarr_is_read_undecoded_for_a_format_1_run(stored, tmp_path, form):
    path = written_by_xarray(tmp_path, form)
    run = old_run_of(path, stored)
    new = outsift.score(run, path)
    np.testing.assert_array_equal(new.score, outsift.score(run, table()).score)
    np.testing.assert_array_equal(exported(new, tmp_path)[["0", "1"]], table())
    np.testing.assert_array_equal(exported(run, tmp_path)[["0", "1"]], table())
    assert len(exported(run, tmp_path, "inliers")) == 145


@pytest.mark.parametrize("version", [1], indirect=True)
def test_a_first_row_of_years_stays_a_row_of_a_format_1_run(stored, tmp_path):
    path = tmp_path / "in.csv"
    np.savetxt(path, [[2020, 2010], *table()[1:]], "%g", ",")
    note = f"{path} has no header, so its columns are named 0, 1, ... (--header)."
    assert exported(old_run_of(path, stored, notes=[note]), tmp_path)["0"][0] == 2020


@pytest.mark.parametrize("version", [1], indirect=True)
def test_columns_named_like_ids_stay_those_of_a_format_1_run(stored, tmp_path):
    path, names = tmp_path / "in.parquet", ["PULocationID", "DOLocationID"]
    pq.write_table(pa.table(list(table().astype(int).T), names), path)
    run = old_run_of(path, stored, columns=names, read_columns=names)
    assert len(exported(run, tmp_path, "inliers")) == 145


def fleet():
    steps = np.arange(2000.0)
    return pa.table({"x": np.tan(steps**2), "y": np.sin(steps), "shop": steps % 50 == 0})


@pytest.mark.parametrize("version", [2], indirect=True)
@pytest.mark.parametrize("name", ["pooled", "by shop"])
def test_a_stored_cover_still_clears_and_scores_new_rows(stored, name):
    run, expected = outsift.open(stored / name), json.loads((stored / "scores.json").read_text())
    np.testing.assert_array_equal(run.score, expected[name]["table"])
    scored = outsift.score(run, fleet()[:300])
    np.testing.assert_allclose(scored.score, expected[name]["new"], rtol=1e-5)
    stages = [stage["stage"] for stage in scored.summary["stages"]]
    assert scored.summary["counts"]["cleared"] > 200 and "rim-answer" in stages

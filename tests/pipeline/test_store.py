"""Nothing of the user's is lost, damage is noticed, and other Zarr readers agree with ours."""

import gc
import json
import os

import numpy as np
import pytest
import xarray
import zarr
from oracle import arrays, awkward, command

import outsift
from outsift.storage.run.fragments import declare_fragments, fragment_url, write_fragment
from outsift.storage.run.group import Group


@pytest.fixture
def table(tmp_path):
    np.save(tmp_path / "table.npy", awkward("heavy tails"))
    return tmp_path / "table.npy"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "run.zarr"


def redone(run):
    return {stage["stage"] for stage in run.summary["stages"] if stage["reused"] < stage["tasks"]}


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def test_xarray_and_zarr_read_everything(table, store):
    run = outsift.detect(table, store, method="odar", chunk_rows=500)
    opened = xarray.open_zarr(store, consolidated=False)
    for name, array in zip(("score", "outlier", "status"), arrays(run), strict=True):
        np.testing.assert_array_equal(opened[name], array, strict=True)
    assert opened.attrs["outsift_format"] == 2 and opened.attrs["counts"]["rows"] == 1200
    saved = [path.parent for path in store.rglob("zarr.json") if b'"arrays"' in path.read_bytes()]
    assert len(saved) > 20
    for path in saved:
        for name, array in Group(str(path)).load().items():
            if (path / name).exists() or "results" in path.parts:
                np.testing.assert_array_equal(zarr.open_array(path / name)[...], array)


def test_a_result_of_estimates_takes_little_room(store):
    run = outsift.detect(np.random.default_rng(0).normal(size=(200_000, 2)), store)
    chunks = [path for name in ("score", "outlier", "status") for path in (store / name).iterdir()]
    assert sum(path.stat().st_size for path in chunks) < 4 * 200_000
    np.testing.assert_array_equal(zarr.open_array(store / "score")[:], run.score)


def test_a_fragment_is_a_zarr_chunk(tmp_path):
    write_fragment(fragment_url(Group(str(tmp_path)), 1, 0), {"x": np.array([7, 8, 9], np.uint8)})
    declare_fragments(Group(str(tmp_path)), 2, 1)
    stored = zarr.open_array(tmp_path / "fragments")[:]
    assert stored[0, 0] == b"" and bytes([7, 8, 9]) in stored[1, 0]


@pytest.mark.parametrize("kind", ["folder", "zarr", "file"])
def test_what_is_not_a_run_is_left_alone(table, store, kind):
    if kind == "zarr":
        zarr.create_group(store)
    elif kind == "folder":
        store.mkdir()
    mine = store if kind == "file" else store / "thesis.txt"
    mine.write_text("mine")
    before = sorted(store.parent.rglob("*"))
    with pytest.raises(outsift.InputError, match="not an outsift run"):
        outsift.detect(table, store, overwrite=True)
    assert sorted(store.parent.rglob("*")) == before and mine.read_text() == "mine"


def test_the_same_request_again_writes_nothing(table, store):
    for data, place in ((table, store), (np.load(table), store.with_name("memory.zarr"))):
        outsift.detect(data, place, top=5)
        written = (place / "zarr.json").stat().st_mtime_ns
        outsift.detect(data, place, top=5, chunk_rows=100)
        outsift.detect(data, place, top=5, overwrite=True)
        assert (place / "zarr.json").stat().st_mtime_ns == written


def test_overwrite_is_needed_and_reuses_what_applies(table, store):
    outsift.detect(table, store, top=5, chunk_rows=300)
    with pytest.raises(outsift.InputError, match=r"other settings \(top\).*--overwrite"):
        outsift.detect(table, store, top=6)
    for options in ({"top": 6}, {"share": 0.1}, {"method": "residual"}, {"top": 5}):
        run = outsift.detect(table, store, overwrite=True, **options)
        assert not redone(run) & {"scan", "fit", "probe"}
        np.testing.assert_array_equal(run.outlier, outsift.detect(table, **options).outlier)
    assert redone(outsift.detect(table, store, overwrite=True, k=4)) & {"fit", "probe"} == {"probe"}
    assert len(list((store / "stages").glob("filter-*"))) == 1


def test_the_old_result_survives_a_failed_overwrite(table, store):
    class Broken:
        def fit_predict(self, values):
            raise ZeroDivisionError

    before = arrays(outsift.detect(np.load(table), store))
    with pytest.raises(ZeroDivisionError):
        outsift.detect(table, store, method="odar", clusterer=Broken(), top=200, overwrite=True)
    np.testing.assert_array_equal(arrays(outsift.open(store)), before)
    outsift.open(store).export(store.with_name("all.parquet"), rows="all")


def test_a_replaced_run_does_not_show_the_new_scores(table, store):
    old = outsift.detect(table, store)
    outsift.detect(table, store, method="knn", overwrite=True)
    with pytest.raises(outsift.InputError, match="was replaced"):
        old.score.compute()


def test_changed_input_is_noticed(table, store):
    outsift.detect(table, store, chunk_rows=100)
    np.save(table, awkward("heavy tails", 500, seed=4))
    with pytest.raises(outsift.InputError, match="input that has changed"):
        outsift.detect(table, store)
    run = outsift.detect(table, store, overwrite=True)
    np.testing.assert_array_equal(run.score, outsift.detect(table).score)
    assert sorted(os.listdir(store / "score")) == ["c.0", "zarr.json"]


@pytest.mark.parametrize("harm", [os.unlink, flip_a_bit])
def test_a_damaged_result_is_never_read_and_is_mended(table, store, harm):
    before = arrays(outsift.detect(table, store, chunk_rows=300))
    harm(store / "score" / "c.2")
    with pytest.raises(outsift.DamagedRunError, match=r"score/c\.2"):
        outsift.open(store).score.compute()
    np.testing.assert_array_equal(arrays(outsift.detect(table, store)), before)


@pytest.mark.parametrize("harm", [os.unlink, flip_a_bit])
@pytest.mark.parametrize("chunk", ["scan-*/1/columns/c.0.0", "probe-*/0/probes/squared/c.0.0"])
def test_a_damaged_intermediate_is_rebuilt(table, store, harm, chunk, monkeypatch):
    monkeypatch.setattr("outsift.engine.task._INLINE", 0)
    outsift.detect(table, store, chunk_rows=300)
    harm(next((store / "stages").glob(chunk)))
    run = outsift.detect(table, store, top=9, overwrite=True)
    np.testing.assert_array_equal(run.outlier, outsift.detect(table, top=9).outlier)


def test_a_damaged_array_in_a_record_is_rebuilt(table, store):
    expected = arrays(outsift.detect(table, store, chunk_rows=300))
    path = next(store.glob("stages/scan-*/1/zarr.json"))
    record = json.loads(path.read_text())
    kept = record["attributes"]["arrays"]["columns"]
    kept[2] = kept[2][8:16] + kept[2][8:]
    path.write_text(json.dumps(record))
    run = outsift.detect(table, store, filter="none", overwrite=True)
    np.testing.assert_array_equal(arrays(run), expected)
    assert "scan" in redone(run)


def test_clean_keeps_the_result(table, store):
    run = outsift.detect(table, store, top=5)
    before, rows = arrays(run), run.outliers()
    assert command("clean", store).returncode == 0
    assert not list((store / "stages").glob("*-*"))
    np.testing.assert_array_equal(arrays(outsift.open(store)), before)
    assert outsift.open(store).outliers()["outsift_reason"].equals(rows["outsift_reason"])


def test_a_newer_format_is_refused(table, store):
    outsift.detect(table, store)
    metadata = json.loads((store / "zarr.json").read_text())
    metadata["attributes"]["outsift_format"] += 1
    (store / "zarr.json").write_text(json.dumps(metadata))
    with pytest.raises(outsift.InputError, match="newer outsift"):
        outsift.open(store)


def test_a_temporary_store_lasts_as_long_as_its_arrays(table):
    run = outsift.detect(table)
    url, scores = run.store.url, run.score
    del run
    assert np.isfinite(scores.compute()).all()
    del scores
    gc.collect()
    assert not os.path.exists(url)

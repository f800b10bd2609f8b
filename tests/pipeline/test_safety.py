"""Whole commands replace no input, delete only a run's own files, and let no one else read."""

import errno
import fcntl
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr

import outsift
from outsift.storage import fs
from outsift.storage.readers import content
from outsift.storage.run.store import Store


def make_table(path, outlier=0):
    values = np.random.default_rng(0).random((200, 2))
    values[outlier] = 9
    np.savetxt(path, values, "%.4f", ",", header="a,b", comments="")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A run in the working folder, which is a project with its own input."""
    (tmp_path / "project" / "data").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    make_table("data/in.csv")
    return outsift.detect("data/in.csv", "run.zarr", top=1)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def edit_attributes(store, change):
    metadata = json.loads(Path(store, "zarr.json").read_text())
    change(metadata["attributes"])
    Path(store, "zarr.json").write_text(json.dumps(metadata))


def commands():
    yield lambda: outsift.open("run.zarr").drop_intermediates()
    yield lambda: outsift.detect("data/in.csv", "run.zarr", top=2, overwrite=True)


def test_the_performance_report_replaces_nothing(run):
    Path("old.html").write_text("mine")
    before = contents(".")
    for path, overwrite in (("data/in.csv", True), ("old.html", False), ("run.zarr/a.html", True)):
        with pytest.raises(outsift.InputError, match=r"input|--overwrite|inside the run"):
            outsift.detect("data/in.csv", "new.zarr", performance_report=path, overwrite=overwrite)
    assert contents(".") == before and not os.path.exists("new.zarr")


def test_nothing_is_changed_through_a_link(run):
    stage = run.summary["stages"][0]["group"]
    for inner in ("stages", "results", "score", "stages/lock", f"stages/{stage}/0"):
        link, outside = Path("run.zarr", inner), Path("outside").absolute()
        outside.mkdir()
        link.rename(outside / "moved")
        link.symlink_to(outside / "moved")
        before = contents(outside)
        for command in commands():
            with pytest.raises(outsift.InputError, match="is a link"):
                command()
        assert contents(outside) == before
        link.unlink()
        (outside / "moved").rename(link)
        outside.rmdir()


def test_attributes_cannot_lead_out_of_the_run(run):
    shutil.copytree("run.zarr", "other.zarr")
    before = contents("other.zarr")
    staged = {**run.summary, "result": "../../other.zarr"}
    edit_attributes("run.zarr", lambda found: found.update(state="publishing", next=staged))
    with pytest.raises(outsift.InputError, match="not a name inside"):
        outsift.detect("data/in.csv", "run.zarr", top=1, overwrite=True)
    assert contents("other.zarr") == before


def test_what_others_put_in_a_run_stays(run):
    shutil.copytree("run.zarr", "copy")
    stage = f"stages/{run.summary['stages'][0]['group']}"
    for folder in ("stages", "results", "score", stage):
        shutil.copytree("copy", f"run.zarr/{folder}/inner.zarr")
        for name in (".DS_Store", "notes.txt"):
            Path("run.zarr", folder, name).write_text("mine")
    theirs = {p: c for p, c in contents("run.zarr").items() if "inner" in str(p) or c == b"mine"}
    for command in commands():
        command()
        assert theirs.items() <= contents("run.zarr").items()
    assert outsift.open("run.zarr").summary["counts"]["flagged"] == 2


def test_no_store_in_a_run_around_its_input_or_over_its_reference(run):
    os.symlink("run.zarr", "latest")
    shutil.copy("data/in.csv", "run.zarr/in.csv")
    with pytest.raises(outsift.InputError, match="inside the run"):
        outsift.detect("data/in.csv", "latest/stages/inner.zarr")
    with pytest.raises(outsift.InputError, match="which is read"):
        outsift.detect("latest/in.csv", "run.zarr", overwrite=True)
    with pytest.raises(outsift.InputError, match="store of their own"):
        outsift.score("latest", "data/in.csv", "run.zarr", overwrite=True)


def test_a_project_can_be_moved(run, tmp_path):
    make_table("new.csv", 5)
    outsift.score(run, "new.csv", "scored.zarr")
    (tmp_path / "project").rename(tmp_path / "moved")
    os.symlink(tmp_path / "moved" / "run.zarr", tmp_path / "latest")
    before = contents(".")
    outsift.detect("data/in.csv", "run.zarr", top=1)
    outsift.score("run.zarr", "new.csv", "scored.zarr")
    for store in ("run.zarr", "scored.zarr", tmp_path / "latest"):
        with pytest.raises(outsift.InputError, match="part of the run's input"):
            outsift.open(store).export("data/in.csv", overwrite=True)
    assert contents(".") == before
    assert outsift.open(tmp_path / "latest").export("all.csv", "all").rows == 200
    edit_attributes("run.zarr", lambda found: found.pop("location"))  # as 0.1.0 wrote it
    with pytest.raises(outsift.InputError, match="part of the run's input"):
        outsift.open("run.zarr").export("data/in.csv", overwrite=True)


def test_a_store_among_its_inputs_is_not_read(run):
    first = outsift.detect("data/*", "data/run.zarr")
    for again in ("data/*", "data", ["data/in.csv", "data/run.zarr"]):
        assert outsift.detect(again, "data/run.zarr").summary == first.summary


def test_overwrite_reads_a_replacement_of_the_same_size_and_time(run):
    before = os.stat("data/in.csv")
    make_table("data/in.csv", 7)
    os.utime("data/in.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert os.path.getsize("data/in.csv") == before.st_size
    again = outsift.detect("data/in.csv", "run.zarr", top=1, overwrite=True)
    assert np.flatnonzero(again.outlier.compute()).tolist() == [7]


@pytest.mark.parametrize("most_bytes", [1 << 24, 400])
def test_a_replacement_of_the_same_size_and_time_is_told_from_a_copy(run, monkeypatch, most_bytes):
    monkeypatch.setattr(content, "_MOST_BYTES", most_bytes)
    first = outsift.detect("data", "new.zarr", top=1)
    monkeypatch.chdir(shutil.copytree(".", "../copy"))
    os.chmod("data/in.csv", 0o640)
    assert outsift.detect("data", "new.zarr", top=1).summary == first.summary
    assert outsift.open("new.zarr").export("clean.csv", "inliers").rows == 199
    before = os.stat("data/in.csv")
    make_table("data/in.csv", 100)
    os.utime("data/in.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(outsift.InputError, match="changed since"):
        outsift.detect("data", "new.zarr", top=1)
    with pytest.raises(outsift.InputError, match="changed since"):
        outsift.open("new.zarr").export("wrong.csv", "inliers")


def test_an_input_that_moved_without_its_run_is_not_replaced(run):
    make_table("data/more.csv")
    both = outsift.detect("data", "both.zarr")
    zarr.create_array("data/in.zarr", data=np.random.default_rng(0).random((50, 2)))
    array = outsift.detect("data/in.zarr", "array.zarr")
    shutil.copy2("data/in.csv", "copy.csv")
    run.export("copy.csv", overwrite=True)
    os.rename("data", "moved")
    os.rename("moved/more.csv", "other.csv")
    edit_attributes("run.zarr", lambda found: found.pop("marks"))  # as 0.1.0 wrote it
    before = contents(".")
    for its_run, path in (
        (outsift.open("run.zarr"), "moved/in.csv"),
        (both, "moved/in.csv"),
        (both, "other.csv"),
        (array, "moved/in.zarr"),
    ):
        for write in (its_run.export, its_run.report):
            with pytest.raises(outsift.InputError, match="part of the run's input"):
                write(path, overwrite=True)
    assert contents(".") == before
    both.export("copy.csv", overwrite=True)


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize(
    ("given", "refused", "allowed"),
    [
        ("data", ["data/out/", "data/clean.csv", "data/a.parquet"], ["data/_out/", "data2/"]),
        ("data/**/*.csv", ["data/out/", "data/clean.csv"], ["data/a.parquet", "data/.out/"]),
        ("data/*.csv", ["data/clean.csv"], ["data/out/", "clean.csv"]),
        ("d*", ["data2/", "d.csv"], ["out/"]),
        ("data/in.csv", [], ["data/clean.csv", "data/out/"]),
    ],
)
def test_no_output_joins_the_input(tmp_path, remote, given, refused, allowed):
    make_table(tmp_path / "table")
    root = f"{'memory://' * remote}{tmp_path}"
    fs.write(f"{root}/data/in.csv", [(tmp_path / "table").read_bytes()])
    run = outsift.detect(f"{root}/{given}", top=1)
    for name in refused:
        with pytest.raises(outsift.InputError, match="would become part of the run's input"):
            run.export(f"{root}/{name}", "all")
    run.report(f"{root}/data/report.html")
    for name in allowed:
        assert run.export(f"{root}/{name}", "all").rows == 200
    assert outsift.detect(f"{root}/{given}", top=1).summary["counts"]["rows"] == 200


def test_new_rows_can_be_added_to_the_input_of_their_reference(run):
    make_table("new.csv")
    scored = outsift.score(outsift.detect("data", "all.zarr"), "new.csv")
    assert scored.export("data/", "all").files == 1


def test_a_store_is_no_more_readable_than_its_input(run):
    make_table("new.csv")
    os.chmod("data/in.csv", 0o600)
    private = outsift.detect("data/in.csv", "private.zarr")
    outsift.score(private, "new.csv", "scored.zarr")
    outsift.detect("data/in.csv", "run.zarr", top=1)
    os.unlink("data/in.csv")
    private.report("report.html")
    made = [*Path("private.zarr").glob("**/*"), *Path("scored.zarr").glob("**/*")]
    for path in (*made, "private.zarr", "run.zarr", "report.html"):
        assert not os.stat(path).st_mode & 0o077, path


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_disk_without_locks_will_do(run, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", refuse)
    for command in commands():
        command()
    assert outsift.open("run.zarr").summary["counts"]["flagged"] == 2


def test_a_refused_run_leaves_nothing_where_open_files_cannot_be_deleted(tmp_path, monkeypatch):
    def unlink_as_nfs(path, unlink=os.unlink):
        with open(path) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return os.rename(path, f"{os.path.dirname(path)}/.nfs0001")
        unlink(path)

    monkeypatch.setattr(os, "unlink", unlink_as_nfs)
    with pytest.raises(outsift.InputError, match=r"\b1 (complete )?row"):
        outsift.detect(np.ones((1, 2)), tmp_path / "run.zarr")
    assert not list(tmp_path.iterdir())


def test_a_store_has_one_writer(run):
    with Store("run.zarr").claimed(), pytest.raises(outsift.InputError, match="in use"):
        outsift.detect("data/in.csv", "run.zarr", top=1)

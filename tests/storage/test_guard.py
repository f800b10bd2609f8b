"""What may be written, with which permissions, and that it appears whole or not at all."""

import os
from pathlib import Path

import pytest

from outsift.storage import fs
from outsift.storage.errors import InputError
from outsift.storage.guard import Guard
from outsift.storage.run.group import Group

pytestmark = pytest.mark.usefixtures("usual_umask")


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def guard(tmp_path, usual_umask):
    (tmp_path / "in.csv").write_text("mine")
    (tmp_path / "in.zarr").mkdir()
    Group(f"{tmp_path}/in.zarr").commit()
    Group(f"{tmp_path}/other.zarr").commit({"outsift_format": 1})
    return Guard([f"{tmp_path}/in.csv", f"{tmp_path}/in.zarr"])


def write(guard, path, overwrite=False):
    with guard.output(path, overwrite).create() as file:
        file.write(b"new")
    return os.stat(path).st_mode & 0o777


def test_no_name_for_an_input_or_the_inside_of_a_run_gets_past(guard, tmp_path):
    (tmp_path / "soft.csv").symlink_to("in.csv")
    (tmp_path / "hard.csv").hardlink_to(tmp_path / "in.csv")
    (tmp_path / "here").symlink_to(".")
    (tmp_path / "latest").symlink_to("other.zarr")
    for name in ("in.csv", "soft.csv", "hard.csv", "here/in.csv", "x/../in.csv", "in.zarr/a/b.csv"):
        for path in (f"{tmp_path}/{name}", f"file://{tmp_path}/{name}"):
            with pytest.raises(InputError, match="part of the run's input"):
                guard.output(path, overwrite=True)
            with pytest.raises(InputError, match="part of the run's input"):
                guard.store(fs.absolute(path))
    for name in ("other.zarr/a.csv", "latest/deep/er/a.zarr", "other.zarr"):
        with pytest.raises(InputError, match="inside the run"):
            guard.output(tmp_path / name, overwrite=True)


def test_only_a_plain_file_is_replaced_and_only_if_asked(guard, tmp_path):
    (tmp_path / "old.csv").write_text("old")
    (tmp_path / "dangling.csv").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe.csv")
    for name in ("old.csv", "dangling.csv"):
        with pytest.raises(InputError, match="--overwrite"):
            guard.output(tmp_path / name, overwrite=False)
    for path, message in ((tmp_path / "pipe.csv", "pipe"), (tmp_path, "folder")):
        with pytest.raises(InputError, match=message):
            guard.output(path, overwrite=True)
    with (
        pytest.raises(InputError, match="appeared"),
        guard.output(tmp_path / "late.csv", overwrite=False).create(),
    ):
        (tmp_path / "late.csv").write_text("mine")
    assert (tmp_path / "late.csv").read_text() == "mine" and not list(tmp_path.glob(".*"))


def test_a_folder_export_stays_in_its_folder_and_out_of_the_input(tmp_path):
    guard = Guard(folders=[str(tmp_path / "in")])
    for folder, names, message in (
        ("out", ["a.csv", "../b.csv"], "not the name of a file inside"),
        ("out", ["a.csv", "a.csv"], "Two files"),
        ("in/clean", ["a.csv"], "part of the run's input"),
    ):
        with pytest.raises(InputError, match=message):
            guard.folder(tmp_path / folder, names, overwrite=True)
    assert guard.folder(tmp_path / "out", ["d=1/a.csv"], False)[0].path.endswith("/out/d=1/a.csv")


@pytest.mark.parametrize(
    ("source", "replaced", "expected"),
    [(0o644, None, 0o644), (0o600, None, 0o600), (0o440, None, 0o640), (0o644, 0o600, 0o600)],
)
def test_permissions_are_no_wider_than_they_were(guard, tmp_path, source, replaced, expected):
    (tmp_path / "in.csv").chmod(source)
    if replaced:
        (tmp_path / "out.csv").touch(replaced)
    assert write(guard, tmp_path / "out.csv", overwrite=True) == expected


def test_a_closed_folder_above_the_input_counts_unless_it_holds_the_output(tmp_path):
    (tmp_path / "home").mkdir(0o700)
    (tmp_path / "home" / "in.csv").touch()
    guard = Guard([f"{tmp_path}/home/in.csv"])
    assert write(guard, tmp_path / "out.csv") == 0o600
    assert write(guard, tmp_path / "home" / "out.csv") == 0o644


@pytest.mark.parametrize("name", ["out[2024].csv", "é" * 120 + ".csv"])
@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_the_next_export_removes_what_a_killed_one_left(tmp_path, scheme, name):
    folder = f"{scheme}{tmp_path}"
    others = {"out2.csv", ".mine.0123abcd.partial"}
    for other in others:
        fs.write(f"{folder}/{other}", [b"mine"])
    killed = Guard().output(f"{folder}/{name}", False).create()
    killed.__enter__().close()
    assert len(fs.names(folder)) == 3
    with Guard().output(f"{folder}/{name}", False).create() as file:
        file.write(b"new")
    assert set(fs.names(folder)) == {name, *others}
    assert fs.read(f"{folder}/{name}").tobytes() == b"new"


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_a_zarr_store_is_replaced_whole_unless_it_holds_more(tmp_path, scheme):
    url = f"{scheme}{tmp_path}/out.zarr"
    for array in ("old", "new"):
        with Guard().output(url, overwrite=True).staged() as path:
            Group(path).save({array: [1.0]})
    assert sorted(fs.names(url)) == ["new", "zarr.json"]
    assert fs.names(f"{scheme}{tmp_path}") == ["out.zarr"]
    fs.write(f"{url}/notes.txt", [b"mine"])
    with pytest.raises(InputError, match=r"also holds notes\.txt"):
        Guard().output(url, overwrite=True)


def test_a_staged_file_is_private_from_the_start(guard, tmp_path):
    (tmp_path / "in.csv").chmod(0o600)
    with guard.output(tmp_path / "out.nc", False).staged() as path:
        Path(path).write_text("new")
        assert not Path(path).parent.stat().st_mode & 0o077
    assert (tmp_path / "out.nc").stat().st_mode & 0o777 == 0o600

"""From paths, folders, globs and URLs to the files they mean."""

import glob
import hashlib
import os
import stat
from collections.abc import Sequence
from typing import NamedTuple

from outsift.storage.errors import InputError
from outsift.storage.fs import is_local
from outsift.storage.readers.files import exists, filesystem, open_file, reading, suffixes

FORMATS = {
    ".parquet": "Parquet",
    ".parq": "Parquet",
    ".pq": "Parquet",
    ".csv": "CSV",
    ".tsv": "CSV",
    ".tab": "CSV",
    ".npy": "NumPy",
}
UNSUPPORTED = {".xlsx", ".xls", ".ods", ".json", ".jsonl", ".npz", ".h5", ".feather", ".pkl"}
ZARR_MARKERS = ("zarr.json", ".zarray", ".zgroup")
STAMP_KEYS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "created")


class InputFile(NamedTuple):
    """A file or a whole Zarr store. `stamp` changes when its content does."""

    path: str
    size: int
    stamp: str
    format: str = ""


def list_files(inputs: Sequence[str]) -> list[InputFile]:
    """The files behind absolute inputs, in reading order. All are of one format."""
    files: list[InputFile] = []
    for path in inputs:
        with reading(path):
            files += [_with_format(file) for file in _expand(path)]
    if not files:
        raise InputError("No input was given.")
    for file in files:
        if file.format != files[0].format:
            raise InputError(
                f"The input mixes formats: {files[0].path} is {files[0].format} and {file.path} "
                f"is {file.format}. Choose one kind with a pattern such as '*.parquet'."
            )
    return files


def fingerprint(files: Sequence[InputFile]) -> str:
    return hashlib.sha256(repr([file[:3] for file in files]).encode()).hexdigest()[:32]


def _expand(path: str) -> list[InputFile]:
    if exists(path):
        return _file_or_folder(path)
    if not glob.has_magic(path):
        raise InputError(f"Cannot read {path}: no such file or folder.")
    matches = sorted(_glob(path))
    files = [file for m in matches if not _is_bookkeeping(m) for file in _file_or_folder(m)]
    if not files:
        raise InputError(f"No file matches {path}.")
    # 'data/**' matches a folder and also the files inside it.
    return list(dict.fromkeys(files))


def _is_bookkeeping(path: str) -> bool:
    return os.path.basename(path).startswith((".", "_SUCCESS", "_metadata", "_common_metadata"))


def _file_or_folder(path: str) -> list[InputFile]:
    if file := _describe(path):
        return [file]
    files = sorted(_walk(path))
    if any(file.path[len(path) + 1 :] in ZARR_MARKERS for file in files):
        return [InputFile(path, sum(file.size for file in files), fingerprint(files), "Zarr")]
    if any("/_delta_log/" in file.path[len(path) :] for file in files):
        raise InputError(
            f"{path} is a Delta table, whose folder also holds deleted rows. "
            "Save it as plain Parquet first."
        )
    return _tables_among(files, path)


def _tables_among(files: list[InputFile], folder: str) -> list[InputFile]:
    """Leave out hidden files, Spark's markers and whatever lies in a Zarr store, such as a run."""
    stores = tuple(
        os.path.dirname(f.path) + "/" for f in files if os.path.basename(f.path) in ZARR_MARKERS
    )
    visible = [
        file
        for file in files
        if not file.path.startswith(stores)
        and not any(_is_hidden(name) for name in file.path[len(folder) :].split("/"))
    ]
    tables = [file for file in visible if suffixes(file.path)[0] in FORMATS]
    tables = tables or [file for file in visible if suffixes(file.path)[0] == ""]
    if not tables:
        raise InputError(f"{folder} holds no Parquet, CSV, TSV or .npy file, and is not Zarr.")
    return tables


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_")) and "=" not in name


def _with_format(file: InputFile) -> InputFile:
    if file.format:
        return file
    suffix, codec = suffixes(file.path)
    if suffix in UNSUPPORTED:
        raise InputError(f"Cannot read {file.path}: save it as CSV, Parquet, .npy or Zarr first.")
    if suffix in FORMATS or codec:
        return file._replace(format=FORMATS.get(suffix, "CSV"))
    with open_file(file.path) as stream:
        magic = stream.read(4)
    return file._replace(format={b"PAR1": "Parquet", b"\x93NUM": "NumPy"}.get(magic, "CSV"))


# Local paths bypass fsspec, which is slow to import and rounds modification times.


def _glob(pattern: str) -> list[str]:
    if is_local(pattern):
        return glob.glob(pattern, recursive=True)
    fs, inner = filesystem(pattern)
    return [fs.unstrip_protocol(name) for name in fs.glob(inner)]


def _describe(path: str) -> InputFile | None:
    """The file at a path, or None for a folder."""
    if not is_local(path):
        fs, inner = filesystem(path)
        info = fs.info(inner)
        return None if info["type"] == "directory" else _remote_file(path, info)
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        return None
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path} is a pipe or device, and input is read twice. Save it to a file.")
    return InputFile(path, status.st_size, str(status.st_mtime_ns))


def _walk(folder: str) -> list[InputFile]:
    if not is_local(folder):
        fs, inner = filesystem(folder)
        found = fs.find(inner, detail=True)
        return [_remote_file(folder + name[len(inner) :], info) for name, info in found.items()]
    files = []
    for entry in os.scandir(folder):
        file = _describe(entry.path)
        files += [file] if file else _walk(entry.path)
    return files


def _remote_file(path: str, info: dict) -> InputFile:
    stamp = next((info[key] for key in STAMP_KEYS if info.get(key)), "")
    return InputFile(path, info["size"] or 0, str(stamp))

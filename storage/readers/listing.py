"""From paths, folders, globs and URLs to the files they mean."""

import contextlib
import glob
import hashlib
import os
from collections.abc import Callable, Sequence

from outsift.storage import fs
from outsift.storage.compression import suffixes
from outsift.storage.errors import InputError, reading
from outsift.storage.readers import registry
from outsift.storage.readers.walking import (
    Entry,
    InputFile,
    Walker,
    all_files,
    describe,
    is_hidden,
    is_table,
)

__all__ = [
    "InputFile",
    "find_files",
    "fingerprint",
    "fingerprint_as",
    "list_files",
    "mark",
    "revision",
    "zarr_files",
]

# Table formats whose Parquet files also hold deleted and outdated rows. Each is known by a
# folder at its root, and by how the name of some file in that folder ends.
_VERSIONED = {
    "_delta_log": ("a Delta table", ""),
    "metadata": ("an Iceberg table", (".metadata.json", ".metadata.json.gz")),
    ".hoodie": ("a Hudi table", "hoodie.properties"),
}


def list_files(inputs: Sequence[str]) -> list[InputFile]:
    """The files behind absolute inputs, in reading order. All are of one format."""
    if not inputs:
        raise InputError("No input was given.")
    walker = Walker()
    files = [file for found in fs.each(lambda p: find_files(p, walker), inputs) for file in found]
    if [file.path for file in files] != list(inputs[:1]):  # One file, named, is just a file.
        _refuse_versioned(files, walker)
    files = [_with_format(file) for file in files]
    for file in files:
        if file.format != files[0].format:
            raise InputError(
                f"The input mixes formats: {files[0].path} is {files[0].format} and {file.path} "
                f"is {file.format}. Choose one kind with a pattern such as '*.parquet'."
            )
    return files


def find_files(path: str, walker: Walker | None = None) -> list[InputFile]:
    """The files behind one input, whatever they hold. A name that exists is never a glob."""
    walker = walker or Walker()
    with reading(path):
        if entry := walker.entry(path):
            if files := _files_of(entry, walker):
                return files
            kinds = ", ".join(kind.name for kind in registry.READ)
            raise InputError(f"{path} holds no file of a format that outsift reads: {kinds}.")
        if not glob.has_magic(path):
            raise InputError(f"Cannot read {path}: no such file or folder.")
        matches = [m for m in walker.matches(path) if not (m.is_folder and walker.is_run(m.path))]
        files = [file for match in matches for file in _files_of(match, walker)]
    if not files:
        raise InputError(f"No file matches {path}.")
    return list(dict.fromkeys(files))  # 'data/**/*' matches a folder and also the files in it.


def fingerprint(files: Sequence[InputFile]) -> str:
    """Changes when a file is edited, added, removed or renamed."""
    return _digest([file[:3] for file in files])


def fingerprint_as(inputs: Sequence[str], former: Sequence[str]) -> str:
    """The fingerprint that inputs which have been moved had under their former names."""
    files = []
    for now, then in zip(inputs, former, strict=True):
        rename = _renaming(now, then)
        for file in find_files(now):
            is_store = file.format == registry.ZARR.name and now != then
            file = _zarr_store(file.path, rename) if is_store else file
            files.append(file._replace(path=rename(file.path)))
    return fingerprint(files)


def revision(files: Sequence[InputFile]) -> str | None:
    """Changes when a file is replaced in any way, but not when their folder is renamed.

    None if the file system cannot tell.
    """
    if not all(file.revision for file in files):
        return None
    local = [os.path.dirname(file.path) for file in files if fs.is_local(file.path)]
    shared = os.path.commonpath(set(local)) if local else ""
    return _digest([(file.path.removeprefix(shared), file.size, file.revision) for file in files])


def mark(file: InputFile) -> str:
    """Stays the same when a file is renamed or moved. A Zarr store's stamp holds its name."""
    stamp = file.revision if file.format == registry.ZARR.name else file.stamp
    return _digest([file.size, stamp])[:12]


def zarr_files(path: str) -> list[InputFile]:
    return sorted(file for file in all_files(path) if not file.path.endswith("/.DS_Store"))


def _digest(values: list) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


def _renaming(now: str, then: str) -> Callable[[str], str]:
    while "/" in now and "/" in then and os.path.basename(now) == os.path.basename(then):
        now, then = now.rpartition("/")[0], then.rpartition("/")[0]
    return lambda path: then + path.removeprefix(now)


def _files_of(entry: Entry, walker: Walker) -> list[InputFile]:
    """Of a folder: its tables; else its Zarr stores, other than runs; else its bare files."""
    if not entry.is_folder:
        return [describe(entry)]
    if walker.is_zarr(entry.path):
        return [_zarr_store(entry.path)]
    folders = sorted(walker.folders(entry.path))
    visible = [
        child
        for folder in folders
        if not walker.is_zarr(folder)
        for child in walker.children(folder)
        if not child.is_folder and not is_hidden(child.name)
    ]
    if tables := [child for child in visible if is_table(child.name)]:
        return sorted(map(describe, tables))
    stores = [f for f in folders if walker.is_zarr(f) and not walker.is_run(f)]
    bare = (child for child in visible if not suffixes(child.name)[0])
    return [_zarr_store(store) for store in stores] or sorted(map(describe, bare))


def _zarr_store(path: str, rename: Callable[[str], str] = str) -> InputFile:
    files = zarr_files(path)
    stamp = fingerprint([file._replace(path=rename(file.path)) for file in files])
    size = sum(file.size for file in files)
    return InputFile(path, size, stamp, registry.ZARR.name, revision(files) or "")


def _refuse_versioned(files: list[InputFile], walker: Walker) -> None:
    """Refuse Parquet files that belong to a versioned table, however they were reached."""
    parquet = (f.path for f in files if suffixes(f.path)[0] in (*registry.PARQUET.suffixes, ""))
    parents = {os.path.dirname(path) for path in parquet if not path.startswith("http")}
    folders = {above for parent in parents for above in fs.lineage(fs.resolved(parent))}
    suspects = [
        f"{folder}/{name}"
        for folder in sorted(folders)
        for name in _VERSIONED
        if folder not in walker.listed or any(e.name == name for e in walker.listed[folder])
    ]
    for suspect, found in zip(suspects, fs.each(_is_table_log, suspects), strict=True):
        if found:
            root, name = suspect.rsplit("/", 1)
            raise InputError(
                f"{root} is {_VERSIONED[name][0]}, whose files also hold deleted rows. "
                "Save it as plain Parquet first."
            )


def _is_table_log(folder: str) -> bool:
    ending = _VERSIONED[os.path.basename(folder)][1]
    with contextlib.suppress(OSError):  # The folders above an input may be closed to the user.
        return any(name.endswith(ending) for name in fs.names(folder))  # type: ignore[arg-type]
    return False


def _with_format(file: InputFile) -> InputFile:
    if file.format:
        return file
    suffix, codec = suffixes(file.path)

    def head() -> bytes:
        if codec:
            return b""
        with reading(file.path), fs.open_file(file.path) as stream:
            return stream.read(registry.HEAD_BYTES)

    kind = registry.identify(file.path, suffix, head)
    if codec and kind != registry.CSV:
        raise InputError(f"Cannot read {file.path}: it is compressed {kind.name}. Unpack it first.")
    return file._replace(format=kind.name)

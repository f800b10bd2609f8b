"""Writing a file for the user, which appears under its name only once it is complete."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from outsift.storage import fs
from outsift.storage.errors import InputError

_STEM_BYTES = 200  # leaves room for the rest of a partial file's name
_PARTIAL_NAME = re.compile(rf"\.(.+)\.[0-9a-f]{{8}}{re.escape(fs.PARTIAL)}", re.DOTALL)


@dataclass(frozen=True)
class Output:
    """A place that `Guard` has cleared for writing."""

    path: str
    mode: int = 0o777  # the widest permissions that it may have
    overwrite: bool = True
    stale: tuple[str, ...] = ()  # partial files that killed attempts left

    def __fspath__(self) -> str:
        return self.path

    @contextlib.contextmanager
    def create(self) -> Iterator[IO[bytes]]:
        """The file to write. If the block raises, nothing has changed."""
        with self._partial() as partial:
            with self._writing():
                file = fs.open_new(partial, self.mode)
            with file:
                yield file
            self._publish(partial)

    @contextlib.contextmanager
    def staged(self) -> Iterator[str]:
        """For a library that wants a name: a local path at which to make a file or a Zarr store."""
        local = fs.is_local(self.path)
        with self._partial() if local else tempfile.TemporaryDirectory() as folder:
            if local:
                with self._writing():
                    os.mkdir(folder, 0o700)
            made = f"{folder}/{os.path.basename(self.path)}"
            yield made
            if local:
                os.chmod(made, os.stat(made).st_mode & self.mode)
                self._publish(made)
            else:
                self._upload(made)

    @contextlib.contextmanager
    def _partial(self) -> Iterator[str]:
        """An unused hidden name beside the output; what has that name afterwards is deleted."""
        folder, name = self.path.rsplit("/", 1)
        partial = f"{folder}/.{partial_stem(name)}.{os.urandom(4).hex()}{fs.PARTIAL}"
        if fs.is_local(folder):
            with self._writing():
                os.makedirs(folder or "/", exist_ok=True)
        for stale in self.stale:
            with contextlib.suppress(PermissionError):  # another user's
                fs.remove([stale])
        try:
            yield partial
        finally:
            with contextlib.suppress(OSError):
                fs.remove([partial])

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            folder = os.path.dirname(self.path)
            raise InputError(f"Cannot write into {folder}: {error.strerror or error}") from error

    def _publish(self, made: str) -> None:
        self._require_free()
        if not fs.is_local(made):
            fs.move([(made, self.path)])
            return
        if os.path.isdir(made) and os.path.lexists(self.path):
            # A folder cannot be renamed over another. The old one goes with the partial folder.
            os.rename(self.path, f"{made}.old")
        os.replace(made, self.path)

    def _upload(self, made: str) -> None:
        if not os.path.isdir(made):
            with open(made, "rb") as source, self.create() as target:
                shutil.copyfileobj(source, target)
            return
        self._require_free()
        fs.delete_tree(self.path)

        def send(name: str) -> None:
            fs.write(f"{self.path}/{name}", [fs.read(f"{made}/{name}")])

        # The root's files go last: until they are there, no reader takes this for a Zarr store.
        files = fs.tree(made)
        for nested in (True, False):
            fs.each(send, [name for name in files if ("/" in name) == nested], lambda _: self.path)

    def _require_free(self) -> None:
        if not self.overwrite and fs.exists(self.path):
            raise InputError(f"{self.path} has appeared meanwhile. It was left as it is.")


def create_file(target: Output | str) -> contextlib.AbstractContextManager[IO[bytes]]:
    """`Output.create`. A bare path is unchecked, so give one only for a file inside a run."""
    if isinstance(target, str):
        folder = os.path.dirname(target)
        target = Output(target, fs.make_folder(folder) if fs.is_local(folder) else 0o777)
    return target.create()


def partial_stem(name: str) -> str:
    """The part of an output's name that the names of its partial files repeat."""
    return os.fsencode(name)[:_STEM_BYTES].decode(errors="ignore")


def partials_in(folder: str) -> dict[str, list[str]]:
    """A folder's partial files, by their `partial_stem`."""
    found: dict[str, list[str]] = {}
    with contextlib.suppress(PermissionError):  # A drop box can be written to but not listed.
        for name in fs.names(folder or "/"):
            if match := _PARTIAL_NAME.fullmatch(name):
                found.setdefault(match[1], []).append(f"{folder}/{name}")
    return found

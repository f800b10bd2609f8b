"""A run's store: who may write to it, and how a result becomes visible."""

import contextlib
import errno
import os
import re
from collections.abc import Iterator
from typing import Any

import locket

from outsift.storage import fs
from outsift.storage.errors import InputError
from outsift.storage.run.group import METADATA, Group, chunk_url, read_each, zarr_keys
from outsift.storage.run.results import RESULT, declare_result, result_chunk

FORMAT = 2
# The names that outsift gives to stages and results, and to saved tables. It deletes no others.
_OWN_GROUP = re.compile(r"(.+-)?[0-9a-f]{12,}|layout")
_OWN_TABLE = re.compile(r"\.?(table-)?[0-9a-f]{32}\..+")
_LOCKLESS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)


class Store:
    def __init__(self, url: str | os.PathLike[str]) -> None:
        self.root = Group(fs.absolute(url))
        self.stages, self.results = self.root / "stages", self.root / "results"
        self.layout = self.stages / "layout"
        self.spool = f"{self.stages.url}/input"  # where a table in memory is saved
        self._lock, self._discarded = f"{self.stages.url}/lock", False

    @property
    def url(self) -> str:
        return self.root.url

    def decoded(self, fingerprint: str) -> Group:
        """Where tasks keep the decoded form of an input that is slow to decode."""
        return self.stages / f"decoded-{fingerprint}"

    def attributes(self) -> dict[str, Any]:
        """Empty if nothing is here yet; an error if something other than a run is."""
        try:
            attributes = self.root.attributes() or {}
        except OSError as error:
            raise InputError(f"Cannot open {self.url}: {error.strerror or error}") from error
        if attributes.get("outsift_format", 0) > FORMAT:
            raise InputError(f"{self.url} was written by a newer outsift. Upgrade to open it.")
        if "outsift_format" in attributes:
            return attributes
        taken = fs.is_local(self.url) and os.path.isfile(self.url)
        if taken or not all(map(_is_leftover, fs.names(self.url))):
            raise InputError(f"{self.url} exists and is not an outsift run. It was left as it is.")
        return {}

    def finished(self) -> dict[str, Any]:
        """The attributes of a finished run."""
        attributes = self.attributes()
        if not attributes:
            raise InputError(f"There is no run at {self.url}.")
        if attributes["state"] != "finished":
            raise InputError(f"{self.url} is unfinished. Repeat its command to finish it.")
        return attributes

    @contextlib.contextmanager
    def claimed(self, mode: int = 0o777) -> Iterator[None]:
        """Be the store's only writer, with permissions no wider than `mode`.

        Object stores and some network disks have no locks; there that is left to the user.
        """
        fresh = not self.attributes()
        try:
            if fs.is_local(self.url):
                self._refuse_links()
                self._restrict(mode)
            if fresh:
                self._set_state("running")
        except OSError as error:
            raise InputError(f"Cannot write to {self.url}: {error.strerror or error}.") from error
        for folder in (self.stages, self.results):
            if folder.attributes() is None:
                folder.commit()
        try:
            with self._locked():
                if not fresh and (attributes := self.attributes())["state"] == "publishing":
                    written = {"outsift_format": attributes["outsift_format"]}
                    self._finish({**attributes["next"], **written})
                yield
        finally:
            # NFS keeps a deleted file, and so its folder, for as long as the file is open.
            if self._discarded:
                self._remove()

    def _refuse_links(self) -> None:
        """What is written or deleted through a link would be outside the run."""
        own = [self.stages.url, self.results.url, *(f"{self.url}/{name}" for name in RESULT)]
        for path in filter(os.path.islink, [*own, self.spool, self._lock]):
            raise _linked(path)
        for folder in (self.stages, self.results):
            for name in filter(_OWN_GROUP.fullmatch, folder.names()):
                for path in filter(os.path.islink, fs.subfolders((folder / name).url)):
                    raise _linked(path)

    def _restrict(self, mode: int) -> None:
        """The root's permissions bar the way to all within, and new files take them on."""
        os.makedirs(os.path.dirname(self.url), exist_ok=True)
        with contextlib.suppress(FileExistsError):
            os.mkdir(self.url, mode)
        present = os.stat(self.url).st_mode & 0o7777
        if present & 0o777 & ~mode:
            try:
                os.chmod(self.url, present & (0o7000 | mode))
            except OSError as error:
                raise InputError(
                    f"{self.url} is open to users who cannot read the input, and cannot be closed "
                    f"({error.strerror}). Choose another store."
                ) from error

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            try:
                if fs.is_local(self.url):
                    with contextlib.suppress(FileExistsError):
                        fs.open_new(self._lock, fs.make_folder(self.stages.url)).close()
                    stack.enter_context(locket.lock_file(self._lock, timeout=0))
            except locket.LockError:
                raise InputError(f"{self.url} is in use by another run.") from None
            except OSError as error:
                if error.errno not in _LOCKLESS:
                    raise
            yield

    def publish(self, attributes: dict[str, Any]) -> None:
        """Replace the result by the one staged in `results`. If cut short, `claimed` goes on."""
        self._set_state("publishing", next=attributes)
        self._finish(attributes)

    def _finish(self, attributes: dict[str, Any]) -> None:
        staged, chunks = self.results / attributes["result"], result_chunks(attributes)
        rows, chunk_rows = attributes["counts"]["rows"], attributes["chunk_rows"]
        fs.delete([f"{self.url}/{name}/{METADATA}" for name in RESULT])

        def move(name: str) -> None:
            array = f"{self.url}/{name}"
            urls = [chunk_url(array, [chunk]) for chunk in chunks]
            fs.move([(chunk_url(f"{staged.url}/{name}", [c]), urls[c]) for c in chunks])
            fs.delete(list({f"{array}/{key}" for key in zarr_keys(fs.names(array))} - set(urls)))
            declare_result(self.root, name, rows, chunk_rows, attributes.get("compressed", False))
            (staged / name).remove()

        fs.each(move, list(RESULT), lambda _: self.url)
        self._set_state("finished", **attributes)
        self._keep_only(self.results, [attributes["result"]])
        used = [stage["group"] for stage in attributes["stages"]]
        decoded = self.decoded(attributes["fingerprint"]).name
        self._keep_only(self.stages, [*used, "layout", decoded])

    def verify(self, attributes: dict[str, Any], staged: bool = False) -> None:
        """Read a result through, so that any damage raises DamagedRunError."""
        result, compressed = (
            self.results / attributes["result"],
            attributes.get("compressed", False),
        )
        for chunk in result_chunks(attributes):
            for name in RESULT:
                result_chunk(result if staged else self.root, name, chunk, compressed)
        flagged = [f"flagged/{page}" for page in attributes["flagged_pages"]]
        values = [f"values/{page}" for page, _ in attributes["value_pages"]]
        for name in ("encoder", "sample", "method", *flagged, *values):
            (result / name).load()

    def has_intermediates(self) -> bool:
        stages = self.attributes()["stages"]
        return all((self.stages / stage["group"]).attributes() for stage in stages)

    def drop_intermediates(self) -> None:
        self.finished()
        with self.claimed():
            self._keep_only(self.stages, [])

    def prune_spool(self) -> None:
        """Delete saved tables that the finished run does not rest on."""
        attributes = self.root.attributes() or {}
        if attributes.get("state") == "finished":
            self._keep_tables({path.rpartition("/")[2] for path in attributes["inputs"]})

    def discard(self) -> None:
        """Undo `claimed`, as it ends, on a store that was new."""
        self._discarded = True

    def _remove(self) -> None:
        self._keep_tables(set())
        fs.delete([self._lock])
        for group in (self.stages, self.results):
            group.remove()
        fs.delete([f"{self.url}/{METADATA}"])
        with contextlib.suppress(OSError):
            os.rmdir(self.url)
        self._discarded = False

    def _keep_tables(self, names: set[str]) -> None:
        unused = filter(_OWN_TABLE.fullmatch, set(fs.names(self.spool)) - names)
        fs.remove([f"{self.spool}/{name}" for name in unused])

    def _set_state(self, state: str, /, **attributes: Any) -> None:
        self.root.commit({"outsift_format": FORMAT, **attributes, "state": state})

    @staticmethod
    def _keep_only(folder: Group, names: list[str]) -> None:
        unused = filter(_OWN_GROUP.fullmatch, set(folder.names()) - set(names))
        read_each(Group.remove, [folder / name for name in unused])


def result_chunks(attributes: dict[str, Any]) -> range:
    return range(-(-attributes["counts"]["rows"] // attributes["chunk_rows"]))


def _is_leftover(name: str) -> bool:
    """Whether this is what a file browser leaves, or a kill during a store's very first write."""
    return name == ".DS_Store" or (name.startswith(METADATA) and name.endswith(fs.PARTIAL))


def _linked(path: str) -> InputError:
    return InputError(
        f"{path} is a link, and outsift changes nothing outside a run. Replace it by what it "
        "leads to. To keep a run on another disk, link to the whole run."
    )

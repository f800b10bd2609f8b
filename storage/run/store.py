"""A run's store: who may write to it, and how a result becomes visible."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import locket
import numpy as np

from outsift.storage import fs
from outsift.storage.errors import InputError
from outsift.storage.run.group import METADATA, Group, chunk_url, declare, read_chunk

FORMAT = 1
# The arrays at the root, with one value for each input row.
RESULT = {"score": "float64", "outlier": "bool", "status": "uint8"}
SCORED, CLEARED, SKIPPED = range(3)


class Store:
    def __init__(self, url: str | os.PathLike[str]) -> None:
        self.root = Group(fs.normalise(url))
        if not fs.is_local(self.url) and ("@" in self.url.split("/")[2] or "?" in self.url):
            raise InputError("Give a store's credentials in the environment, not in its URL.")
        self.stages, self.results = self.root / "stages", self.root / "results"
        self.layout = self.stages / "layout"
        self.spool = f"{self.stages.url}/input"  # where a table in memory is saved

    @property
    def url(self) -> str:
        return self.root.url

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
    def claimed(self) -> Iterator[None]:
        """Be the store's only writer. Object stores have no locks."""
        if not self.attributes():
            try:
                self._set_state("running")
            except OSError as error:
                reason = error.strerror or error
                raise InputError(f"Cannot write to {self.url}: {reason}.") from error
        with contextlib.ExitStack() as stack:
            for folder in (self.stages, self.results):
                if folder.attributes() is None:
                    folder.commit()
            if fs.is_local(self.url):
                try:
                    stack.enter_context(locket.lock_file(f"{self.stages.url}/lock", timeout=0))
                except locket.LockError:
                    raise InputError(f"{self.url} is in use by another run.") from None
            if self.attributes()["state"] == "publishing":
                self._finish(self.attributes()["next"])
            yield

    def publish(self, attributes: dict[str, Any]) -> None:
        """Replace the result by the one staged in `results`. If cut short, `claimed` goes on."""
        self._set_state("publishing", next=attributes)
        self._finish(attributes)

    def _finish(self, attributes: dict[str, Any]) -> None:
        staged, shape = self.results / attributes["result"], attributes["counts"]["rows"]
        chunks = result_chunks(attributes)
        fs.delete([f"{self.url}/{name}/{METADATA}" for name in RESULT])
        for name, dtype in RESULT.items():
            array = f"{self.url}/{name}"
            urls = [chunk_url(array, [chunk]) for chunk in chunks]
            moves = [(chunk_url(f"{staged.url}/{name}", [c]), urls[c]) for c in chunks]
            fs.move(moves)
            fs.delete(list({f"{array}/{key}" for key in fs.names(array)} - set(urls)))
            declare(array, dtype, [shape], [attributes["chunk_rows"]], ["row"])
            (staged / name).remove()
        self._set_state("finished", **attributes)
        self._keep_only(self.results, [attributes["result"]])
        used = [stage["group"] for stage in attributes["stages"]]
        self._keep_only(self.stages, [*used, "input", "layout"])

    def verify(self, attributes: dict[str, Any], staged: bool = False) -> None:
        """Read a result through, so that any damage raises DamagedRunError."""
        result = self.results / attributes["result"]
        for chunk in result_chunks(attributes):
            for name in RESULT:
                result_chunk(result if staged else self.root, name, chunk)
        flagged = [f"flagged/{page}" for page in attributes["flagged_pages"]]
        values = [f"values/{page}" for page, _ in attributes["value_pages"]]
        for name in ("space", "sample", "method", *flagged, *values):
            (result / name).load()

    def has_intermediates(self) -> bool:
        stages = self.attributes()["stages"]
        return all((self.stages / stage["group"]).attributes() for stage in stages)

    def drop_intermediates(self) -> None:
        self.finished()
        with self.claimed():
            self._keep_only(self.stages, ["input"])

    def prune_spool(self) -> None:
        """Delete saved tables that the finished run does not rest on."""
        attributes = self.root.attributes() or {}
        if attributes.get("state") == "finished":
            used = {path.rpartition("/")[2] for path in attributes["inputs"]}
            fs.delete([f"{self.spool}/{name}" for name in set(fs.names(self.spool)) - used])

    def discard(self) -> None:
        """Undo `claimed` on a store that was new."""
        for group in (self.stages, self.results):
            group.remove()
        fs.delete([f"{self.url}/{METADATA}"])
        with contextlib.suppress(OSError):
            os.rmdir(self.url)

    def _set_state(self, state: str, /, **attributes: Any) -> None:
        self.root.commit({**attributes, "outsift_format": FORMAT, "state": state})

    @staticmethod
    def _keep_only(folder: Group, names: list[str]) -> None:
        for name in set(folder.names()) - {*names, "lock"}:
            (folder / name).remove()


def result_chunks(attributes: dict[str, Any]) -> range:
    return range(-(-attributes["counts"]["rows"] // attributes["chunk_rows"]))


def result_chunk(group: Group, name: str, chunk: int) -> np.ndarray:
    """A chunk of a result array. The last one is padded to full length."""
    return read_chunk(chunk_url(f"{group.url}/{name}", [chunk])).view(RESULT[name])


def _is_leftover(name: str) -> bool:
    """Whether this is what a kill during a store's very first write leaves."""
    return name.startswith(METADATA) and name.endswith(fs.PARTIAL)

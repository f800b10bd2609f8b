"""Proof that a worker sees the same input and stores as the client."""

import os
from dataclasses import dataclass

from outsift.storage import fs
from outsift.storage.run.group import Group

_SAMPLED = 8  # input files that each worker looks at; a task reports any other that it misses
_proven: set[str] = set()  # the markers of the runs that this worker has been found fit for


@dataclass(frozen=True)
class Access:
    """What the client sees."""

    inputs: tuple[tuple[str, int | None], ...]  # with their sizes
    store: str
    marker: Group  # under a new name, so no other store at that path can hold it
    references: tuple[tuple[str, str | None], ...]  # finished runs, with the name of their result

    @classmethod
    def of(cls, inputs: list[str], stores: list[str]) -> "Access":
        """The first store is the one to be written; the marker is left in it."""
        marker = Group(stores[0]) / "stages" / f"marker-{os.urandom(8).hex()}"
        marker.commit()
        sampled = dict.fromkeys(inputs[:: len(inputs) // _SAMPLED + 1] + inputs[-1:])
        sizes = tuple((path, fs.size(path)) for path in sampled)
        return cls(sizes, stores[0], marker, tuple((url, _result(url)) for url in stores[1:]))


def fault(access: Access) -> str | None:
    """Called on a worker: how to end the sentence "Worker X ...", or None if all is well."""
    if access.marker.url in _proven:
        return None
    try:
        found = _difference(access)
    except OSError as error:
        return f"cannot reach the input or the store: {error}"
    if not found:
        _proven.add(access.marker.url)
    return found


def _difference(access: Access) -> str | None:
    shared = "on storage that all workers share, such as a network disk or s3://."
    if access.marker.attributes() is None:
        return f"cannot see the store {access.store}. Give a store (-o, or store=) {shared}"
    if fs.is_local(access.store) and not os.access(access.marker.url, os.W_OK):
        return f"may not write to the store {access.store}. Does it run as another user?"
    for url, result in access.references:
        if _result(url) != result:
            return f"cannot see the run {url}. Put it {shared}"
    for path, size in access.inputs:
        if fs.size(path) != size:
            return f"cannot see the input {path}, or has another file of that name. Put it {shared}"
    return None


def _result(url: str) -> str | None:
    return (Group(url).attributes() or {}).get("result")

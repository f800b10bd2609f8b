"""What a finished run was made from, wherever that is now.

A run records the absolute names of its inputs and of its own store. If the store has moved since,
its inputs may have moved with it, so they are looked for in both places.
"""

import contextlib
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from outsift.storage import fs
from outsift.storage.errors import InputError
from outsift.storage.guard import Guard
from outsift.storage.readers.content import checksum
from outsift.storage.readers.listing import InputFile, find_files, fingerprint_as, mark, revision
from outsift.storage.run.group import Group

Attributes = Mapping[str, Any]


def guard_for(stores: Sequence[str], inputs: Sequence[str] = ()) -> Guard:
    """The guard for what is made from these input files and runs, and from those runs' inputs."""
    files, folders, runs = list(inputs), [], _with_references(stores)
    lost = Counter(one for attributes in runs.values() for one in attributes.get("marks", ()))
    for url, attributes in runs.items():
        for given in _given(attributes):
            found = []
            for place in _places(given, url, attributes):
                there = _files(place)
                found += (paths := [file.path for file in there])
                lost.subtract(map(mark, there))
                # New rows may well be added to the input of the run that they were scored against.
                if url in stores and paths not in ([], [place]):
                    folders.append(place)
            # The store had the permissions of an input that is gone, so it stands in for that.
            files += found or [url]
    was_input = partial(_was_input, set(+lost), list(runs.values()))
    return Guard(list(dict.fromkeys(files)), list(runs), folders, was_input)


def is_replaced(files: Sequence[InputFile], attributes: Attributes) -> bool:
    """Whether files with the run's fingerprint have other content all the same.

    A copy or a chmod changes the revision too, so that only says when to look.
    """
    known = attributes.get("checksum")
    return bool(known) and revision(files) != attributes["revision"] and checksum(files) != known


def current_inputs(url: str, attributes: Attributes) -> list[str]:
    """The run's inputs under their present names. An InputError says how they have changed."""
    recorded = attributes["inputs"]
    choices = [_places(given, url, attributes) for given in recorded]
    moved = [next(filter(_files, places[:-1]), places[-1]) for places in choices]
    fault = ""
    for inputs in dict.fromkeys([tuple(moved), tuple(recorded)]):
        try:
            if fingerprint_as(inputs, recorded) == attributes["fingerprint"]:
                return list(inputs)
            fault = fault or "has changed since: a file was edited, added or removed"
        except InputError as error:
            fault = fault or f"is gone ({str(error).rstrip('.')})"
    raise InputError(f"The run's input {fault}.")


def has_moved_to(inputs: Sequence[str], url: str, attributes: Attributes) -> bool:
    """Whether these are the run's own inputs, unchanged, in the place that they moved to."""
    if list(inputs) == attributes["inputs"]:
        return False
    try:
        now = current_inputs(url, attributes)
    except InputError:
        return False
    return list(map(fs.resolved, now)) == list(map(fs.resolved, inputs))


def _was_input(lost: set[str], runs: Sequence[Attributes], path: str) -> bool:
    """`lost` has the marks of the input files that are no longer where they are looked for."""
    if lost and not lost.isdisjoint(map(mark, _files(path))):
        return True
    # A run of 0.1.0 has no marks, but the fingerprint of a single file does as well.
    for run in runs:
        if "marks" not in run and len(given := _given(run)) == 1 and not _files(given[0]):
            with contextlib.suppress(InputError):
                if fingerprint_as([path], given) == run["fingerprint"]:
                    return True
    return False


def _with_references(stores: Sequence[str]) -> dict[str, Attributes]:
    runs: dict[str, Attributes] = {url: Group(url).attributes() or {} for url in stores}
    for url, attributes in list(runs.items()):
        if reference := attributes.get("reference"):
            for place in _places(reference, url, attributes):
                with contextlib.suppress(OSError):
                    if found := Group(place).attributes():
                        runs[place] = found
    return runs


def _given(attributes: Attributes) -> list[str]:
    """A run's inputs, except a table from memory: that lies in the run, and is safe there."""
    inputs = attributes.get("inputs", ())
    return [path for path in inputs if not os.path.dirname(path).endswith("/stages/input")]


def _files(place: str) -> list[InputFile]:
    try:
        return find_files(place)
    except InputError:
        return []


def _places(recorded: str, url: str, attributes: Attributes) -> list[str]:
    """Where a recorded path may be now: beside the store if that has moved; last, where it was."""
    moved = dict.fromkeys(_moved(recorded, url, attributes.get("location")))
    return [*(place for place in moved if place != recorded), recorded]


def _moved(recorded: str, url: str, then: str | None) -> Iterator[str]:
    if not (fs.is_local(recorded) and fs.is_local(url)):
        return
    for now in dict.fromkeys([url, os.path.realpath(url)]):
        if then and fs.is_local(then):
            yield os.path.normpath(f"{now}/{os.path.relpath(recorded, then)}")
        elif not then and not _files(recorded):
            # Runs of 0.1.0 do not say where they were. Try each end of the path beside the store.
            parts = recorded.split("/")
            for folder in fs.lineage(os.path.dirname(now))[:2]:
                yield from ("/".join([folder, *parts[n:]]) for n in range(1, len(parts)))

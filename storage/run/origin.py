"""What a finished run was made from, wherever that is now.

A run records the absolute names of its inputs and of its own store. If the store has moved since,
its inputs may have moved with it, so they are looked for in both places.
"""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from outsift.storage import fs
from outsift.storage.errors import InputError
from outsift.storage.guard import Guard
from outsift.storage.readers.listing import fingerprint, list_files
from outsift.storage.run.group import Group

Attributes = Mapping[str, Any]


def guard_for(url: str, attributes: Attributes) -> Guard:
    """The guard for whatever is written from the run at `url`."""
    return Guard(*protected(url, attributes))


def protected(url: str, attributes: Attributes) -> tuple[list[str], list[str]]:
    """The input files and the stores of this run and of the run that it was scored against."""
    runs = {url: attributes}
    if "reference" in attributes:
        for place in _places(attributes["reference"], url, attributes):
            with contextlib.suppress(OSError):
                runs.setdefault(place, Group(place).attributes() or {})
    files = []
    for store, recorded in runs.items():
        for given in recorded.get("inputs", ()):
            for place in _places(given, store, recorded):
                with contextlib.suppress(InputError):  # Input that is gone needs no protection.
                    files += [file.path for file in list_files([place])]
    return files, list(runs)


def current_inputs(url: str, attributes: Attributes) -> list[str]:
    """The run's inputs under their present names. An InputError says how they have changed."""
    choices = [_places(given, url, attributes) for given in attributes["inputs"]]
    moved = [next(filter(_is_there, places[:-1]), places[-1]) for places in choices]
    fault = ""
    for inputs in dict.fromkeys([tuple(moved), tuple(attributes["inputs"])]):
        try:
            if fingerprint(list_files(inputs)) == attributes["fingerprint"]:
                return list(inputs)
            fault = fault or "has changed since: a file was edited, added or removed"
        except InputError as error:
            fault = fault or f"is gone ({str(error).rstrip('.')})"
    raise InputError(f"The run's input {fault}.")


def _is_there(place: str) -> bool:
    with contextlib.suppress(InputError):
        return bool(list_files([place]))
    return False


def _places(recorded: str, url: str, attributes: Attributes) -> list[str]:
    """Where a recorded path may be now: beside the store if that has moved, else where it was."""
    return list(dict.fromkeys([*_moved(recorded, url, attributes.get("location")), recorded]))


def _moved(recorded: str, url: str, then: str | None) -> Iterator[str]:
    if then and fs.is_local(then) and fs.is_local(recorded) and fs.is_local(url):
        for now in (url, os.path.realpath(url)):
            yield os.path.normpath(f"{now}/{os.path.relpath(recorded, then)}")

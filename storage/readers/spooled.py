"""The names of the files that hold a table from memory, which no message may show."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from outsift.storage.errors import InputError

_NAME = re.compile(r"table-[0-9a-f]{32}\.[a-z]+")


def spooled_path(folder: str, digest: str, suffix: str) -> str:
    return f"{folder}/table-{digest[:32]}{suffix}"


def is_spooled(path: str) -> bool:
    return _NAME.fullmatch(path.rpartition("/")[2]) is not None


def reworded(text: str, paths: Sequence[str]) -> str:
    """A message about these files, in terms of the table that they hold, if they hold one."""
    if not (paths and is_spooled(paths[0])):
        return text
    text = text.replace(f"{paths[0]} (and the other files)", "the table")
    for path in paths:
        text = text.replace(path, "a part of the table" if paths[1:] else "the table")
    return text[:1].upper() + text[1:]


@contextmanager
def rewording(paths: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if (text := reworded(str(error), paths)) == str(error):
            raise
        raise InputError(text) from None

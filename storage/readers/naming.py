"""Short names for the files of an input."""

from collections.abc import Sequence
from itertools import takewhile


def relative_names(inputs: Sequence[str], paths: Sequence[str]) -> list[str]:
    """Each file's path from the deepest folder that holds all the absolute inputs.

    For one folder that is the folder itself, and for a glob the part before its first pattern.
    """
    places = [given.split("/") for given in inputs] + [path.split("/")[:-1] for path in paths]
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*places, strict=False))))
    return ["/".join(filter(None, path.split("/")[depth:])) for path in paths]

"""Errors whose message is meant for the user."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input or options. The command line prints the message and exits with code 2."""


class DamagedRunError(RuntimeError):
    """A stored chunk is missing or fails its checksum."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message, key)
        self.key = key

    def __str__(self) -> str:
        return str(self.args[0])


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Report a library's complaint about a file as an error that names the file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Every codec and file system has exception types of its own.
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}") from error


class FailedCheckError(Exception):
    """The `run` finished, with more rows flagged or unscored than `--fail-above` allows."""

    def __init__(self, message: str, run: object = None) -> None:
        super().__init__(message)
        self.run = run

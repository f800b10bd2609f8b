"""Errors whose message is meant for the user."""


class InputError(ValueError):
    """Bad input or options. The command line prints the message and exits with code 2."""


class DamagedRunError(RuntimeError):
    """A stored chunk is missing or fails its checksum."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message, key)
        self.key = key

    def __str__(self) -> str:
        return str(self.args[0])

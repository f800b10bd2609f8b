"""Options that say how to read the input. `outsift.settings` explains the metadata."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    columns: tuple[str, ...] | None = field(
        default=None, metadata={"help": "Columns to score.  [default: every numeric column]"}
    )
    exclude: tuple[str, ...] | None = field(
        default=None, metadata={"help": "Columns to leave out of the score."}
    )
    id: str | None = field(
        default=None, metadata={"help": "Column that identifies a row: shown, never scored."}
    )
    by: tuple[str, ...] | None = field(
        default=None,
        metadata={"help": "Judge each segment, such as a shop, alone: the columns that name it."},
    )
    encoding: str = field(default="utf-8", metadata={"help": "CSV: text encoding."})
    delimiter: str | None = field(
        default=None,
        metadata={"help": "CSV: one character, or 'tab' or 'space'.  [default: detected]"},
    )
    quote: str | None = field(
        default=None,
        metadata={
            "help": "CSV: the quotes around cells.  [default: detected]",
            "choices": ("double", "single", "none"),
        },
    )
    decimal: str | None = field(
        default=None,
        metadata={"help": "CSV: decimal mark.  [default: detected]", "choices": (".", ",")},
    )
    header: bool | None = field(
        default=None,
        metadata={"help": "CSV: whether the first row names the columns.  [default: detected]"},
    )
    skip_rows: int | None = field(
        default=None,
        metadata={"help": "CSV: lines to skip above the table.  [default: detected]", "min": 0},
    )
    missing: tuple[str, ...] | None = field(
        default=None,
        metadata={"help": "Numbers or words that mean a missing value, besides NA and the like."},
    )
    # No option for users. Zarr is read as plain rows of stored values, whatever its attributes say.
    raw_zarr: bool = False

    @property
    def missing_numbers(self) -> tuple[float, ...]:
        return numbers_among(self.missing or ())


def numbers_among(words: Iterable[str]) -> tuple[float, ...]:
    number = r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf)"
    return tuple(float(word) for word in words if re.fullmatch(number, word.strip(), re.I))


def pasteable(flag: str, *values: str) -> str:
    """An option as it can be pasted into a shell, such as --exclude 'Postal Code'.

    Control characters are spelled out in the shell's $'...' form, so none reaches the terminal.
    """
    text = ",".join(values)
    joint = "=" if text.startswith("-") else " "
    if text.isprintable():
        return flag + joint + shlex.quote(text)
    codes = (
        c if c.isprintable() and c not in "'\\" else "".join(f"\\x{b:02x}" for b in c.encode())
        for c in text
    )
    return f"{flag}{joint}$'{''.join(codes)}'"

"""Options that say how to read the input. `outsift.settings` explains the metadata."""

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
        metadata={"help": "CSV: words that mean a missing value, besides NA, null and the like."},
    )

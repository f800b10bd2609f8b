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
    encoding: str = field(default="utf-8", metadata={"help": "CSV: text encoding."})

"""What an export did."""

from dataclasses import dataclass
from typing import Any

from outsift.exporting.options import ExportOptions
from outsift.results.wording import counted, plain
from outsift.storage.writers.table import Written
from outsift.stored import StoredRun


@dataclass(frozen=True)
class Exported:
    path: str
    rows: int
    skipped: int  # rows among them that were never scored
    guarded: int  # CSV cells given a leading apostrophe
    files: int | None = None  # in the folder, if `path` is one
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, run: StoredRun, path: str, written: Written, options: ExportOptions, **more: Any
    ) -> "Exported":
        counts = run.manifest.counts
        # A grid has every cell, whichever rows were asked for.
        only_flagged = options.rows == "outliers" and written.rows == counts.flagged
        skipped = 0 if only_flagged else counts.skipped
        return cls(path, written.rows, skipped, written.guarded, **more)

    def __str__(self) -> str:
        files = "" if self.files is None else f"{counted(self.files, 'file')} in "
        lines = [f"Wrote {counted(self.rows, 'row')} to {files}{plain(self.path)}"]
        if self.skipped:
            lines.append(f"That includes {counted(self.skipped, 'row')} that had no score.")
        if self.guarded:
            lines.append(
                f"Put an apostrophe before {counted(self.guarded, 'cell')} that a spreadsheet "
                "would run as a formula. Parquet keeps such text as it is."
            )
        return "\n".join([*lines, *map(plain, self.notes)])

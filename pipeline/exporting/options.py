"""The options of `export`. Those that say where the work is done are the same as for `detect`."""

from dataclasses import dataclass, fields
from typing import Any

from outsift.engine.options import RunOptions
from outsift.settings import Settings
from outsift.storage.errors import InputError

ROWS = ("outliers", "inliers", "all")
NOISE_CLASSES = (7, 18)  # "low point (noise)" and "high noise" in the LAS specification
_ONLY_FOR_DETECT = ("chunk_rows", "dry_run", "overwrite", "performance_report", "fail_above")
WORK_OPTIONS = [option for option in fields(RunOptions) if option.name not in _ONLY_FOR_DETECT]


@dataclass(frozen=True)
class ExportOptions:
    rows: str
    overwrite: bool
    noise_class: int | None
    work: RunOptions

    @classmethod
    def of(
        cls, rows: str, overwrite: bool, noise_class: int | None, work: dict[str, Any]
    ) -> "ExportOptions":
        if rows not in ROWS:
            raise InputError(f"--rows must be one of {', '.join(ROWS)}, not {rows!r}.")
        if noise_class not in (None, *NOISE_CLASSES):
            raise InputError(f"--noise-class must be 7 or 18, not {noise_class!r}.")
        names = [option.name for option in WORK_OPTIONS]
        for name in work.keys() - set(names):
            raise InputError(f"export takes no option {name!r}. It takes {', '.join(names)}.")
        return cls(rows, overwrite, noise_class, Settings.of(work))

"""Progress on stderr: bars on a terminal, timestamped lines in a log."""

import sys
import time
from typing import Any

_INTERVAL = 10.0  # seconds between a stage's lines


class Progress:
    def __init__(self, quiet: bool, delay: float = 0.0) -> None:
        """Stages that end within `delay` seconds go unmentioned, so short runs stay silent."""
        self.quiet = quiet
        self._from = time.monotonic() + delay
        self._last_line = 0.0
        self._bars: Any = None
        self._rows: dict[str, Any] = {}

    def note(self, text: str) -> None:
        if not self.quiet:
            stamp = "" if sys.stderr.isatty() else time.strftime("%Y-%m-%dT%H:%M:%S ")
            print(stamp + text, file=sys.stderr, flush=True)

    def update(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if self.quiet or now < self._from:
            return
        if sys.stderr.isatty():
            self._draw(stage, done, total)
        elif done == total or now - self._last_line >= (_INTERVAL if done else 1):
            self.note(f"{stage}: {done:,} of {total:,} tasks")
            self._last_line = now

    def close(self) -> None:
        if self._bars:
            self._bars.stop()

    def _draw(self, stage: str, done: int, total: int) -> None:
        if not self._bars:
            from rich import progress as rich
            from rich.console import Console

            shown = (rich.BarColumn(), rich.MofNCompleteColumn(), rich.TimeElapsedColumn())
            console = Console(stderr=True)
            self._bars = rich.Progress(
                "{task.description}", *shown, console=console, transient=True, redirect_stdout=False
            )
            self._bars.start()
        if stage not in self._rows:
            self._rows[stage] = self._bars.add_task(stage)
        self._bars.update(self._rows[stage], completed=done, total=total)

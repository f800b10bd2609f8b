"""Progress on stderr: bars on a terminal, timestamped lines in a log."""

import logging
import sys
import threading
import time
from typing import Any

_BRIEF = 1.0  # a stage that takes less gets no line, and its bar does not stay
_LOGGER = logging.getLogger("outsift")


class Progress:
    def __init__(self, quiet: bool, delay: float = 0.0, interval: float = 10.0) -> None:
        """Stages that end within `delay` seconds go unmentioned, so short runs stay silent.

        After `interval` seconds of silence, a log is told where the run is.
        """
        self.quiet, self._delay, self._terminal = quiet, delay, sys.stderr.isatty()
        self._interval = interval
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._said: set[str] = set()
        self._stage, self._done, self._total = "", 0, 0
        self._created = self._began = self._last_line = time.monotonic()
        self._bars: Any = None
        self._bar: Any = None

    def note(self, text: str) -> None:
        if not self.quiet:
            self.say(text)

    def say(self, text: str) -> None:
        """A line that the user has asked for, and so gets in a quiet run too."""
        with self._lock:
            self._last_line = time.monotonic()
            if self._bars:
                self._bars.console.out(text, highlight=False)
            else:
                stamp = "" if self._terminal else time.strftime("%Y-%m-%dT%H:%M:%S ")
                print(stamp + text, file=sys.stderr, flush=True)

    def note_once(self, text: str) -> None:
        with self._lock:
            if text not in self._said:
                self._said.add(text)
                self.note(text)

    def update(self, stage: str, done: int, total: int) -> None:
        with self._lock:
            first = not self._stage
            if stage != self._stage or self._done == self._total:
                self._begin()
            self._stage, self._done, self._total = stage, done, total
            if first:
                _LOGGER.addFilter(self._take_notice)
                threading.Thread(target=self._show_life, daemon=True).start()
            if self._terminal:
                self._draw()
            elif (first and not self._delay) or (done == total and self._worth_a_line()):
                self._write_line()

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            _LOGGER.removeFilter(self._take_notice)
            if self._bars:
                self._bars.stop()
                self._bars = None

    def _begin(self) -> None:
        if self._bar is not None and not self._worth_a_line():
            self._bars.remove_task(self._bar)
        self._began, self._bar = time.monotonic(), None

    def _worth_a_line(self) -> bool:
        return time.monotonic() - self._began >= _BRIEF and self._may_show()

    def _may_show(self) -> bool:
        return not self.quiet and time.monotonic() - self._created >= self._delay

    def _take_notice(self, record: logging.LogRecord) -> bool:
        """What tasks log, such as the notice about compiling, becomes a note."""
        self.note_once(record.getMessage())
        return False

    def _show_life(self) -> None:
        """One task can take minutes, with no update meanwhile."""
        while not self._closed.wait(0.5):
            with self._lock:
                if self._closed.is_set():
                    return
                if self._terminal:
                    self._draw()
                elif time.monotonic() - self._last_line >= self._interval:
                    self._write_line()

    def _write_line(self) -> None:
        seconds = time.monotonic() - self._began
        self.note(f"{self._stage}: {self._done:,} of {self._total:,} tasks, {seconds:.0f} s")

    def _draw(self) -> None:
        if not self._may_show():
            return
        self._bars = self._bars or _started_bars()
        if self._bar is None:
            self._bar = self._bars.add_task(self._stage, total=self._total)
        self._bars.update(self._bar, completed=self._done)


def _started_bars() -> Any:
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.SpinnerColumn(finished_text="[green]✓"),
        "{task.description:<14}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bars.start()
    return bars

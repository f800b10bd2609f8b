"""Time a whole command, with the peak memory of all its processes and the disk that it takes."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

OUTSIFT = [sys.executable, "-m", "outsift"]


@dataclass(frozen=True)
class Measured:
    seconds: float
    memory: float  # GB
    scratch: float
    failure: str = ""

    def __str__(self) -> str:
        return self.failure or f"{self.seconds:.1f} s, {self.memory:.1f} GB"


def measure(command: list, folder: Path, patience: float | None = None) -> Measured:
    """Stop the command after `patience` seconds, or before it exhausts the machine's memory."""
    free, peaks, over = shutil.disk_usage(folder).free, [0, 0], threading.Event()
    failure = ""

    def watch() -> None:
        nonlocal failure
        while not over.wait(0.1):
            with contextlib.suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                family = [parent, *parent.children(recursive=True)]
                peaks[0] = max(peaks[0], sum(member.memory_info().rss for member in family))
            peaks[1] = max(peaks[1], free - shutil.disk_usage(folder).free)
            if peaks[0] > 0.85 * psutil.virtual_memory().total:
                failure = "out of memory"
            elif patience and time.perf_counter() - started > patience:
                failure = f"over {patience:.0f} s"
            if failure:
                return process.kill()

    with tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdout=subprocess.DEVNULL, stderr=errors
        )
        threading.Thread(target=watch).start()
        code = process.wait()
        seconds = time.perf_counter() - started
        over.set()
        if code and not failure:
            errors.seek(0)
            raise RuntimeError(f"{command} failed:\n{errors.read()}")
    return Measured(seconds, peaks[0] / 1e9, peaks[1] / 1e9, failure)


def detect(table: Path, *options: object, keep: bool = False) -> Measured:
    """One run from nothing, into run.zarr beside the table."""
    store = table.parent / "run.zarr"
    shutil.rmtree(store, ignore_errors=True)
    try:
        return measure([*OUTSIFT, "detect", table, "-o", store, *options], table.parent)
    finally:
        if not keep:
            shutil.rmtree(store, ignore_errors=True)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    print("|" + "---|" * len(cells))

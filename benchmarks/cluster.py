"""What a cluster costs, and whether outsift's departures from a plain LocalCluster pay.

    python benchmarks/cluster.py [--rows 10000000]

There are two departures: workers are forked from a fork server instead of spawned, and a long run
on threads starts its dashboard only when the link is opened.
A run's figures are the best of its repeats.
"""

import argparse
import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from shutil import rmtree

import numpy as np
import psutil
from measure import header, row

from outsift.engine.execution import executor_for
from outsift.engine.options import RunOptions
from outsift.engine.progress import Progress

SPAWN = "import outsift.engine.cluster.host as host; host.START_METHOD = 'spawn'"
OFFER = "import outsift.engine.dashboard as dashboard; dashboard.LONG_VALUES = 0"
NO_OFFER = f"{OFFER}; dashboard.LONG_VALUES, dashboard.LONG_SECONDS = 10**18, 10**6"
WAYS = {  # what to do before the command, and its options
    "threads, no link": (NO_OFFER, []),
    "threads, link offered": (OFFER, []),
    "--dashboard": ("", ["--dashboard"]),
    "--workers 2": ("", ["--workers", 2]),
    "--workers 2, spawned": (SPAWN, ["--workers", 2]),
    "--workers 8": ("", ["--workers", 8]),
    "--workers 8, spawned": (SPAWN, ["--workers", 8]),
}


def command_seconds(table: Path, prelude: str, options: list) -> tuple[float, float]:
    """Wall and CPU seconds. Workers are not the command's children, so they are sampled."""
    store = table.parent / "run.zarr"
    rmtree(store, ignore_errors=True)
    program = f"{prelude}\nfrom outsift.cli import main; main()"
    words = [sys.executable, "-c", program, "detect", table, "-o", store, *options]
    started, used = time.perf_counter(), {}
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen(list(map(str, words)), **silent) as command:
        while command.poll() is None:
            with contextlib.suppress(psutil.Error):
                for process in (command, *command.children(recursive=True)):
                    used[process.pid] = sum(process.cpu_times()[:2])
            time.sleep(0.03)
    assert command.returncode == 0, words
    return time.perf_counter() - started, sum(used.values())


def stage_seconds(options: RunOptions, tasks: int) -> float:
    """Of a stage whose tasks do nothing."""
    times = []
    with executor_for(options, 0, Progress(quiet=True)) as executor:
        for stage in range(15):
            graph = {(f"empty-{stage}", number): (int,) for number in range(tasks)}
            started = time.perf_counter()
            executor.run("empty", graph, lambda key, result: None)
            times.append(time.perf_counter() - started)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()

    header("An empty stage", "1 task", "100 tasks")
    for name, options in (("threads", {}), ("--workers 2", {"workers": 2})):
        times = [stage_seconds(RunOptions(**options), tasks) for tasks in (1, 100)]
        row(name, *(f"{1000 * seconds:.0f} ms" for seconds in times))

    sizes = (10_000, given.rows)
    header("A whole run", *(f"{rows:,} x 3" for rows in sizes))
    with tempfile.TemporaryDirectory() as folder:
        tables = [Path(folder, f"{rows}.npy") for rows in sizes]
        for table, rows in zip(tables, sizes, strict=True):
            np.save(table, np.random.default_rng(0).standard_normal((rows, 3), np.float32))
            command_seconds(table, "", [])  # compiles the kernels
        # The ways take turns, so that a busy minute does not fall on one of them.
        rounds = [
            [[command_seconds(table, *way) for table in tables] for way in WAYS.values()]
            for _ in range(given.repeats)
        ]
    for name, times in zip(WAYS, np.min(rounds, axis=0), strict=True):
        row(name, *(f"{wall:.2f} s ({cpu:.2f} CPU)" for wall, cpu in times))


if __name__ == "__main__":
    main()

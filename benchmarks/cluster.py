"""What a cluster costs, and whether outsift's departures from a plain LocalCluster pay.

    python benchmarks/cluster.py [--rows 20000000]

There are two departures: workers are forked from a fork server instead of spawned, and a long run
on threads starts its dashboard only when the link is opened. Each figure is the median wall time.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path
from shutil import rmtree

import numpy as np
from measure import header, measure, row

from outsift.engine.execution import executor_for
from outsift.engine.options import RunOptions
from outsift.engine.progress import Progress

SPAWN = "import outsift.engine.cluster.host as host; host.START_METHOD = 'spawn'"
OFFER = "import outsift.engine.dashboard as dashboard; dashboard.LONG_VALUES = 0"
NO_OFFER = f"{OFFER}; dashboard.LONG_VALUES = dashboard.LONG_SECONDS = 10**9 * 5"
WAYS = {  # what to do before the command, and its options
    "threads, no link": (NO_OFFER, []),
    "threads, link offered": (OFFER, []),
    "--dashboard": ("", ["--dashboard"]),
    "--workers 2": ("", ["--workers", 2]),
    "--workers 2, spawned": (SPAWN, ["--workers", 2]),
    "--workers 8": ("", ["--workers", 8]),
    "--workers 8, spawned": (SPAWN, ["--workers", 8]),
}


def command_seconds(table: Path, prelude: str, options: list) -> float:
    store = table.parent / "run.zarr"
    rmtree(store, ignore_errors=True)
    program = f"{prelude}\nfrom outsift.cli import main; main()"
    words = [sys.executable, "-c", program, "detect", table, "-o", store, *options]
    return measure(words, table.parent).seconds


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
    parser.add_argument("--rows", type=int, default=20_000_000)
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
        for name, way in WAYS.items():
            runs = [[command_seconds(t, *way) for _ in range(given.repeats)] for t in tables]
            row(name, *(f"{statistics.median(times):.2f} s" for times in runs))


if __name__ == "__main__":
    main()

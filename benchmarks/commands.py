"""Every command and its Python equivalent, by method, format and size. Each is timed once.

python benchmarks/commands.py [--rows N...] [--columns N...] [--data FOLDER]
"""

import argparse
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import tables
from measure import OUTSIFT, header, measure, row

import outsift
from outsift.workers.options import METHODS

MOST_VALUES = 20_000_000
NEW_ROWS = 10_000


def both(words: list, call: Callable[[], object], output: Path | None, data: Path) -> str:
    """Seconds for the command, then for the call in this process."""

    def remove() -> None:
        if output and output.exists():
            shutil.rmtree(output) if output.is_dir() else output.unlink()

    remove()
    command = measure([*OUTSIFT, *words], data).seconds
    remove()
    started = time.perf_counter()
    call()
    return f"{command:.1f} / {time.perf_counter() - started:.2f}"


def timings(data: Path, rows: int, columns: int) -> dict[str, str]:
    store, scored, page = data / "run.zarr", data / "new.zarr", data / "report.html"
    table, copy = tables.make(data, rows, columns, "mixture"), data / "export.parquet"
    new = tables.make(data, min(rows, NEW_ROWS), columns, "mixture")

    def detect(source: Path, **options: str) -> str:
        words = [word for name, value in options.items() for word in (f"--{name}", value)]
        call = partial(outsift.detect, source, store, quiet=True, **options)
        return both(["detect", source, "-o", store, *words], call, store, data)

    found = {}
    for form in ("csv", "npy", "zarr", "netcdf"):
        source = tables.make(data, rows, columns, "mixture", form)
        found[f"detect, {form}"] = detect(source)
        shutil.rmtree(source) if source.is_dir() else source.unlink()
    found["detect, a tenth of the cells missing"] = detect(tables.make(data, rows, columns, "gaps"))
    keyed = tables.with_segments(table, 10)
    found["detect, `--by` 10 segments"] = detect(keyed, by="unit")
    keyed.unlink()
    found |= {f"detect, {method}": detect(table, method=method) for method in METHODS[::-1]}
    run = outsift.open(store)
    later = {
        "show": ([], lambda: (run.findings(), run.outliers(10)), None),
        "report": (["-o", page], lambda: run.report(page), page),
        "export": ([copy, "--rows", "all"], lambda: run.export(copy, rows="all"), copy),
        "score": ([new, "-o", scored], lambda: outsift.score(run, new, scored, quiet=True), scored),
    }
    for name, (words, call, output) in later.items():
        found[name] = both([name, store, *words], call, output, data)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 300_000, 5_000_000])
    parser.add_argument("--columns", type=int, nargs="+", default=[2, 12, 60])
    parser.add_argument("--data", type=Path, default=Path("build/benchmarks"))
    given = parser.parse_args()
    timings(given.data, 1000, 2)  # loads and compiles what the calls need
    sizes = [(n, d) for n in given.rows for d in given.columns if n * d <= MOST_VALUES]
    results = [timings(given.data, *size) for size in sizes]
    header("Seconds: command / Python", *(f"{n:,} x {d}" for n, d in sizes))
    for name in results[0]:
        row(name, *(result[name] for result in results))

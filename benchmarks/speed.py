"""Whole-process timings beside the peers, as Markdown tables. Run nothing else meanwhile.

python benchmarks/speed.py [SECTION...] [--data FOLDER]
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tables
from measure import OUTSIFT, Measured, detect, header, measure, row

import outsift
from outsift.workers.options import METHODS

M = 1_000_000
PEERS = ("coniferest", "quitefastmst", "sklearn", "pykdtree")


def median(measurements: list[Measured]) -> Measured:
    return sorted(measurements, key=lambda measured: measured.seconds)[len(measurements) // 2]


def ours(table: Path, *options: object, repeats: int = 3) -> Measured:
    return median([detect(table, *options) for _ in range(repeats)])


def peer(name: str, table: Path, patience: float | None = None) -> Measured:
    script, scores = Path(__file__).with_name("peers.py"), table.with_name("scores.npy")
    command = [sys.executable, script, name, table, scores]
    runs = [measure(command, table.parent, patience)]
    while not runs[0].failure and runs[0].seconds < 10 and len(runs) < 3:
        runs.append(measure(command, table.parent))
    scores.unlink(missing_ok=True)
    return median(runs)


def race(label: str, table: Path, names: tuple[str, ...], *options: object) -> float:
    """Print a row, and return the best peer's seconds. A peer is stopped once it has lost."""
    mine, theirs, best = ours(table, *options), {}, None
    for name in names:
        theirs[name] = peer(name, table, best)
        best = best if theirs[name].failure else min(theirs[name].seconds, best or np.inf)
    assert best, "no peer finished"
    row(label, mine, *(theirs.get(name, "") for name in PEERS), f"{best / mine.seconds:.1f}x")
    return best


def peers(data: Path) -> None:
    header("Input", "outsift", *PEERS, "Ratio")
    small = tables.make(data, 20 * M, 3, "mixture")
    race("20M x 3", small, PEERS)
    # Each of the other rows has the fastest of each kind of peer.
    forests = ("coniferest", "quitefastmst")
    race("20M x 8", tables.make(data, 20 * M, 8, "mixture"), forests)
    race("1M x 40, skewed and correlated", tables.make(data, M, 40, "skewed"), forests)
    race("1M x 100, clusters of full rank", tables.make(data, M, 100, "mixture"), forests)
    exact = ("--method", "knn", "--filter", "none")
    race("20M x 3, `--method knn --filter none`", small, ("quitefastmst",), *exact)
    large = tables.make(data, 100 * M, 3, "mixture")
    best = race("100M x 3", large, forests[::-1])
    header("Method, on 100M x 3", "outsift", "Ratio to the same peer")
    for method in METHODS[1:]:
        measured = ours(large, "--method", method, repeats=1)
        row(method, measured, f"{best / measured.seconds:.1f}x")


def embeddings(data: Path) -> None:
    header("200,000 x 384", "outsift", "faiss, flat index", "Ratio")
    table = tables.make(data, 200_000, 384, "embeddings", "vectors")
    mine = ours(table)
    theirs = peer("faiss", table, patience=8 * mine.seconds)
    ratio = "over " * bool(theirs.failure) + f"{theirs.seconds / mine.seconds:.1f}x"
    row("unit vectors around 200 topics", mine, theirs, ratio)


def shapes(data: Path) -> None:
    header("20M x 3", "outsift")
    for shape in tables.SHAPES:
        row(shape, ours(tables.make(data, 20 * M, 3, shape)))
    for form in tables.FORMATS[1:]:
        row(f"mixture, {form}", ours(tables.make(data, 20 * M, 3, "mixture", form)))
    for options in ("--top 1000", "--scale robust"):
        row(
            f"mixture, `{options}`", ours(tables.make(data, 20 * M, 3, "mixture"), *options.split())
        )


def share(data: Path) -> None:
    header("20M x 3", "outsift")
    row("`--share 0.2`", detect(tables.make(data, 20 * M, 3, "mixture"), "--share", 0.2))


def csv(data: Path) -> None:
    header("20M x 8", "Parquet", "CSV", "Polars parses it in", "The extra, over Polars' time")
    typed, text = (tables.make(data, 20 * M, 8, "mixture", form) for form in ("parquet", "csv"))
    parse = [sys.executable, "-c", "import polars, sys; polars.read_csv(sys.argv[1])", text]
    rounds = [(detect(typed), detect(text), measure(parse, data)) for _ in range(3)]
    typed, text, polars = map(median, map(list, zip(*rounds, strict=True)))
    row("mixture", typed, text, polars, f"{(text.seconds - typed.seconds) / polars.seconds:.1f}")


def grid(data: Path) -> None:
    header("100M x 3, not compressed", "Parquet", "NetCDF", "Ratio")
    forms = [tables.make(data, 100 * M, 3, "mixture", form) for form in ("plain-parquet", "netcdf")]
    table, cells = map(ours, forms)
    row("mixture", table, cells, f"{cells.seconds / table.seconds:.1f}")


def segments(data: Path) -> None:
    header("Table", "Segments", "`--by`", "`--filter none`, pooled", "Ratio")
    for millions, count, huge in (
        (20, 1000, 0),
        (20, 10, 0),
        (0.5, 10_000, 0),
        (5, 100_000, 0),
        (10.2, 1000, 0.98),
    ):
        table = tables.make(data, round(millions * M), 3, "mixture")
        keyed, pooled = tables.with_segments(table, count, huge), detect(table, "--filter", "none")
        found = detect(keyed, "--by", "unit", *(["--memory-limit", "1GB"] if huge else []))
        label = f"{count:,}" + ", one with 98% of the rows" * bool(huge)
        row(f"{millions}M x 3", label, found, pooled, f"{found.seconds / pooled.seconds:.1f}")


def new_rows(data: Path) -> None:
    header("Reference", "`detect`", "New rows", "`score`")
    for rows, columns, count in ((20 * M, 3, 20 * M), (M, 100, 10_000)):
        table, new = tables.make(data, rows, columns, "mixture"), data / "new.parquet"
        values = np.concatenate(
            [tables.block("mixture", 999 + at, min(M, count), columns) for at in range(0, count, M)]
        )
        pq.write_table(pa.table({f"x{j}": column for j, column in enumerate(values.T)}), new)
        rounds = []
        for _ in range(3):
            reference = detect(table, keep=True)
            with tempfile.TemporaryDirectory(dir=data) as folder:
                words = ["score", data / "run.zarr", new, "-o", f"{folder}/new.zarr"]
                rounds.append((reference, measure([*OUTSIFT, *words], data)))
        reference, scored = map(median, map(list, zip(*rounds, strict=True)))
        row(f"{rows:,} x {columns}", reference, f"{count:,}", scored)


def written(data: Path) -> None:
    header("100M x 3", "Tasks", "Seconds", "Rows out", "Bytes written, for each input row")
    detect(tables.make(data, 100 * M, 3, "mixture"), keep=True)
    for stage in outsift.open(data / "run.zarr").summary["stages"]:
        figures = (
            f"{stage['seconds']:.2f}",
            f"{stage['rows_out']:,}",
            f"{stage['bytes'] / 100 / M:.2f}",
        )
        row(stage["stage"], stage["tasks"], *figures)


def small(data: Path) -> None:
    header("Small jobs", "Seconds")
    table = tables.make(data, 10_000, 5, "mixture", "csv")
    values, calls = tables.block("mixture", 0, 1000, 5), []
    for _ in range(7):
        started = time.perf_counter()
        outsift.detect(values).outlier.compute()
        calls.append(time.perf_counter() - started)
    timings = {
        "`outsift --help`": median([measure([*OUTSIFT, "--help"], data) for _ in range(5)]).seconds,
        "10,000 x 5 CSV, `outsift detect`": ours(table, repeats=5).seconds,
        "the same, scikit-learn isolation forest": peer("sklearn", table).seconds,
        "the same, scikit-learn neighbours": peer("sklearn_knn", table).seconds,
        "repeated `outsift.detect`, 1,000 x 5": np.median(calls),
    }
    with tempfile.TemporaryDirectory() as empty:
        os.environ["NUMBA_CACHE_DIR"] = empty
        timings["first run ever, in several tiles"] = detect(table, "--chunk-rows", 2000).seconds
        del os.environ["NUMBA_CACHE_DIR"]
    for label, seconds in timings.items():
        row(label, f"{seconds:.2f}")


def engines(data: Path) -> None:
    """Both on one thread: microseconds for each query, and nanoseconds for each row to build."""
    from pykdtree.kdtree import KDTree
    from threadpoolctl import threadpool_limits

    from outsift.workers.neighbours.search import search
    from outsift.workers.neighbours.tree import build

    def timed(call, *args):
        call(*args)
        started = time.perf_counter()
        return call(*args), time.perf_counter() - started

    header("Tile", "Build: cells, pykdtree (ns a row)", "Search: cells, pykdtree (µs a query)")
    for rows, columns in ((2 * M, 1), (2 * M, 3), (M, 8), (250_000, 32), (80_000, 100)):
        values = tables.block("structure" if columns == 32 else "mixture", 0, rows, columns)
        weights, count = np.ones(columns), 300_000 // columns
        cells, ours_build = timed(build, [(values, np.arange(rows, dtype=np.uint32))], weights)
        queries = cells.points(np.arange(count))
        ours_search = timed(search, cells, weights, queries, cells.rows[:count], 10)[1]
        with threadpool_limits(1):
            tree, their_build = timed(KDTree, cells.points(np.arange(rows)))
            their_search = timed(tree.query, queries, 11)[1]
        built = f"{ours_build / rows * 1e9:.0f}, {their_build / rows * 1e9:.0f}"
        searched = f"{ours_search / count * 1e6:.1f}, {their_search / count * 1e6:.1f}"
        row(f"{rows:,} x {columns}", built, searched)


def memory(data: Path) -> None:
    header("`--workers 2 --memory-limit 1GB`", "20M x 3", "100M x 3", "Time ratio")
    for options in ("--method multiscale", "--method residual"):
        words = ["--workers", 2, "--memory-limit", "1GB", *options.split()]
        few, many = (detect(tables.make(data, n * M, 3, "mixture"), *words) for n in (20, 100))
        row(f"`{options}`", few, many, f"{many.seconds / few.seconds:.1f}")


def workers(data: Path) -> None:
    """With one worker, time outside any task is the client's and the scheduler's.

    With two, it also holds the wait for each stage's last task.
    """
    header("100M x 3", "Whole process", "From the first stage on", "Outside any task")
    table = tables.make(data, 100 * M, 3, "mixture")
    for count in (1, 2):
        measured = detect(table, "--workers", count, keep=True)
        summary = outsift.open(data / "run.zarr").summary
        busy = sum(stage["task_seconds"] for stage in summary["stages"]) / count
        staged = sum(stage["seconds"] for stage in summary["stages"])
        row(f"`--workers {count}`", measured, f"{staged:.1f} s", f"{1 - busy / staged:.1%}")


SECTIONS = {
    section.__name__: section
    for section in (
        peers,
        embeddings,
        shapes,
        share,
        csv,
        grid,
        segments,
        new_rows,
        written,
        small,
        engines,
        memory,
        workers,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; default all")
    parser.add_argument("--data", type=Path, default=Path("build/benchmarks"))
    arguments = parser.parse_args()
    # Compile first, for both float types, and for many columns.
    detect(tables.make(arguments.data, 200_000, 100, "mixture"))
    for shape in ("mixture", "float64"):
        for method in METHODS:
            table = tables.make(arguments.data, 600_000, 3, shape)
            detect(table, "--method", method)
    for name in arguments.sections or SECTIONS:
        SECTIONS[name](arguments.data.resolve())

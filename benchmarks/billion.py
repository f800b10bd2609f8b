"""One very large run, checked against a streamed brute-force search.

python benchmarks/billion.py [--rows 1000000000] [--data FOLDER]    needs about 50 GB of disk
"""

import argparse
from pathlib import Path

import numba
import numpy as np
import pyarrow.parquet as pq
import tables
from measure import detect, header, row

import outsift
from outsift import frozen
from outsift.settings import method_options
from outsift.workers.methods.base import Searched

CHECKED = 100  # flagged rows, and as many cleared ones


@numba.njit(parallel=True)
def lower(best, queries, own, block, start, weights):
    """Put each row of the (3, n) block into the sorted squared distances that it beats."""
    for q in numba.prange(len(queries)):
        for i in range(block.shape[1]):
            squared = 0.0
            for j in range(3):
                squared += ((block[j, i] - queries[q, j]) * weights[j]) ** 2
            if squared < best[q, -1] and start + i != own[q]:
                best[q, -1] = squared
                best[q].sort()


def blocks(table: Path, encoder):
    """Each batch's first row, and its points as (3, n)."""
    start = 0
    for batch in pq.ParquetFile(table, pre_buffer=False).iter_batches(2**16):
        numbers = np.array([column.to_numpy() for column in batch.columns]).T
        yield start, encoder.encode(numbers, encoder.point_type()).points.T.astype(np.float64)
        start += len(batch)


def choose(run: outsift.Run) -> tuple[np.ndarray, int]:
    """Random flagged rows; then cleared ones, half random and half with the highest estimates."""
    rng, size = np.random.default_rng(0), run.summary["chunk_rows"]
    flagged, cleared = [], []
    for chunk in rng.integers(run.summary["counts"]["rows"] // size, size=CHECKED // 2):
        places = np.flatnonzero(run.chunk("status", chunk) == 1)
        closest = places[run.chunk("score", chunk)[places].argmax()]
        cleared += [chunk * size + place for place in (rng.choice(places), closest)]
        flagged += list(chunk * size + rng.choice(np.flatnonzero(run.chunk("outlier", chunk)), 2))
    return np.array(flagged + cleared), len(flagged)


def verify(table: Path, run: outsift.Run) -> str:
    rows, flagged = choose(run)
    options = method_options(run.manifest.settings)
    model = frozen.restore(run.store, run.manifest, options).thaw(None)[0].model
    encoder, method, queries = model.encoder(), model.method(), np.zeros((len(rows), 3))
    for start, block in blocks(table, encoder):
        inside = (rows >= start) & (rows < start + block.shape[1])
        queries[inside] = block[:, rows[inside] - start].T
    best = np.full((len(rows), method.k), np.inf)
    for start, block in blocks(table, encoder):
        lower(best, queries, rows, block, start, encoder.weights)
    exact = method.raw_score(method.near(np.sqrt(best)), method.far(encoder.positions(queries)))
    found = Searched(rows, encoder.positions(queries), np.sqrt(best), np.zeros(best.shape, int))
    scores = method.judge(found[:flagged], found[:0])[0]
    np.testing.assert_allclose(run.score[rows[:flagged]].compute(), scores, rtol=1e-12)
    assert (exact[:flagged] > model.levels.threshold).all()
    assert (exact[flagged:] <= model.levels.threshold).all()
    return f"{flagged} flagged and {len(rows) - flagged} cleared rows agree"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**9)
    parser.add_argument("--data", type=Path, default=Path("build/benchmarks"))
    arguments = parser.parse_args()
    table = tables.make(arguments.data, arguments.rows, 3, "mixture")
    measured = detect(table, keep=True)
    run = outsift.open(arguments.data / "run.zarr")
    header("Stage", "Tasks", "Seconds", "GB written")
    for stage in run.summary["stages"]:
        row(
            stage["stage"], stage["tasks"], f"{stage['seconds']:.1f}", f"{stage['bytes'] / 1e9:.2f}"
        )
    header("Input", "Whole process", "Peak scratch", "Flagged", "Brute force")
    counts = run.summary["counts"]
    cells = (measured, f"{measured.scratch:.0f} GB", f"{counts['flagged']:,}", verify(table, run))
    row(f"{arguments.rows:,} x 3", *cells)

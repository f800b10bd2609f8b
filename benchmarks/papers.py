"""Reproduce the three papers' results with `--paper`.

python benchmarks/papers.py DATA_FOLDER

The folder holds aggregation.csv, x3p4c.csv, odar-table-v.csv, odds/ and adbench/. ODAR's Tables IV
and VI are read from the paper's text, papers/odar.txt beside that folder, when it is there.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import outsift
from outsift.workers.filters.dom import divisions

PLANTED = [(2, 16), (20, 16), (27, 15), (26, 29), (39, 15), (1, 1), (26, 1)]
PUBLISHED_CENTRES = [
    (0.40484, 0.43367, 0.82029),
    (0.56410, 0.05305, 0.72988),
    (0.90617, 0.99680, 0.37469),
    (0.94810, 0.36077, 0.53080),
]
ODAR_KS = range(2, 21, 2)


def published(table: np.ndarray, method: str, grid: str = "none", **options: Any) -> Any:
    return outsift.detect(table, method=method, paper=True, filter=grid, quiet=True, **options)


def flagged_rows(run: Any) -> list[int]:
    """Counted from 1, as the papers do."""
    return (np.flatnonzero(np.asarray(run.outlier)) + 1).tolist()


def dom() -> None:
    print("DOM: divisions P, which is also the threshold T")
    for rows in (64, 1_000, 100_000, 10**6, 10**9):
        print(f"  {rows:>13,} rows: {divisions(rows)}")


def residual(data: Path) -> None:
    print("Residual neighbours")
    shapes = np.vstack([pd.read_csv(data / "aggregation.csv")[["x", "y"]], PLANTED])
    blocks = np.load(data / "adbench" / "PageBlocks.npz")
    for grid in ("none", "dom"):
        run = published(shapes, "residual", grid)
        stop = run.summary["method"]["stopping_k"]
        print(f"  --filter {grid}")
        print(f"    Aggregation, rows 789-795 planted: k = {stop}, flags {flagged_rows(run)}")
        score = np.asarray(published(blocks["X"], "residual", grid).score)
        print(f"    PageBlocks: ROC-AUC {roc_auc_score(blocks['y'], score):.3f} (paper: 0.691)")


def upfc(data: Path) -> None:
    table = pd.read_csv(data / "x3p4c.csv")[["p1", "p2", "p3"]].to_numpy()
    run = published(table, "upfc")
    facts, centres = run.summary["method"], np.asarray(run.details["centres"])
    error = np.abs(centres[:, None] - PUBLISHED_CENTRES).max(axis=2).min(axis=0).max()
    print("UPFC on x3p4c")
    print(f"  chosen c = {facts['clusters']} (paper: 4), beta = {facts['beta']:.10f}")
    print(f"  largest difference from the published centres: {error:.6f}")
    for approach, alpha in ((1, 0.01), (2, 0.05), (1, 0.05)):
        rows = flagged_rows(published(table, "upfc", approach=approach, alpha=alpha))
        print(f"  approach {approach}, alpha {alpha}: flags {rows}")


def _printed_table(text: Path, number: str) -> dict[str, list[float]]:
    lines = text.read_text(encoding="utf-8").split(f"TABLE {number}:")[1].splitlines()
    rows = [line.split() for line in lines if " dataset\t" in line][:10]
    return {row[0].lower(): [float(cell) for cell in row[2:]] for row in rows}


def _odar_accuracies(file: Path, clusterer: str) -> list[float]:
    table = np.load(file)
    runs = (published(table["X"], "odar", k=k, clusterer=clusterer) for k in ODAR_KS)
    return [balanced_accuracy_score(table["y"], np.asarray(run.outlier)) for run in runs]


def odar(data: Path) -> None:
    fifth = pd.read_csv(data / "odar-table-v.csv", index_col=0)
    tables = {("V", "kmeans"): fifth.T.to_dict("list")}
    if (text := data.parent / "papers" / "odar.txt").exists():
        tables["IV", "delta"] = _printed_table(text, "IV")
        tables["VI", "dpc"] = _printed_table(text, "VI")
    print("ODAR: balanced accuracy on ten tables, k = 2 to 20")
    for (number, clusterer), cells in tables.items():
        theirs = np.array(list(cells.values()))
        ours = np.array([_odar_accuracies(data / "odds" / f"{n}.npz", clusterer) for n in cells])
        print(
            f"  Table {number}, {clusterer}: mean {ours.mean():.3f} (paper: {theirs.mean():.3f}), "
            f"mean absolute error {np.abs(ours - theirs).mean():.3f}"
        )


def main(data_folder: Path | str) -> None:
    dom()
    for reproduce in (residual, upfc, odar):
        reproduce(Path(data_folder).resolve())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Reproduce the papers' results.")
    parser.add_argument("data_folder", type=Path)
    main(parser.parse_args().data_folder)

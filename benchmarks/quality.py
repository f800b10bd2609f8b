"""Print how well the methods rank and flag, beside the usual detectors.

python benchmarks/quality.py DATA_FOLDER
python benchmarks/quality.py --tables cutoff --rows 10000000

The folder holds adbench/ and odds/, with `X` and `y` in each .npz file, and what papers.py reads.
Every figure of ours comes from `outsift.detect` with default settings.
"""

import argparse
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from itertools import groupby, product
from operator import itemgetter
from pathlib import Path

import numpy as np
import papers
import synthetic
from measure import header, row
from scipy.stats import rankdata, skew
from sklearn import datasets
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import scale

import outsift
from outsift.workers.options import METHODS

TABLES = ("ranking", "thinned", "noise", "cutoff", "papers")


def ours(table: np.ndarray, method: str) -> np.ndarray:
    return np.asarray(outsift.detect(table, method=method, quiet=True).score)


def forest(table: np.ndarray) -> np.ndarray:
    return -IsolationForest(random_state=0).fit(table).score_samples(table)


def ecod(table: np.ndarray) -> np.ndarray:
    """Each column's rarer tail, as PyOD sums them."""
    left, right = (-np.log(rankdata(t, "max", axis=0) / len(t)) for t in (table, -table))
    return np.where(skew(table) == 0, left + right, np.maximum(left, right)).sum(axis=1)


def knn(table: np.ndarray) -> np.ndarray:
    return NearestNeighbors(n_neighbors=5).fit(scale(table)).kneighbors()[0][:, -1]


def lof(table: np.ndarray) -> np.ndarray:
    return -LocalOutlierFactor().fit(scale(table)).negative_outlier_factor_


DETECTORS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "`multiscale`": partial(ours, method="multiscale"),
    "`knn`": partial(ours, method="knn"),
    "Isolation forest": forest,
    "ECOD": ecod,
    "kNN": knn,
    "LOF": lof,
}


def heading(title: str, *names: str) -> None:
    print(f"\n{title}")
    header(*names)


def qualities(table: np.ndarray, labels: np.ndarray) -> list[tuple[float, float]]:
    with warnings.catch_warnings():
        # The peers warn about copies and constant columns.
        warnings.simplefilter("ignore")
        scores = [detector(table) for detector in DETECTORS.values()]
    return [(roc_auc_score(labels, s), average_precision_score(labels, s)) for s in scores]


def compare(title: str, tables: Iterable[tuple[str, np.ndarray, np.ndarray]]) -> None:
    """One line for each name among the (name, table, labels), then the mean of the lines."""
    heading(f"{title}: ROC-AUC / average precision", "Table", "Shape", *DETECTORS)
    results = []
    for name, same in groupby(tables, key=itemgetter(0)):
        versions = [version[1:] for version in same]
        pairs = np.mean([qualities(*version) for version in versions], axis=0)
        shape = "{:,} x {:,}".format(*versions[0][0].shape)
        row(name, shape, *(f"{auc:.2f} / {precision:.2f}" for auc, precision in pairs))
        results.append(pairs)
    row("**Mean**", "", *(f"{auc:.3f} / {ap:.3f}" for auc, ap in np.mean(results, axis=0)))


def ranking(folder: Path) -> None:
    files = ((path.stem, np.load(path)) for path in sorted(folder.glob("*.npz")))
    compare(folder.name, ((name, f["X"].astype(float), f["y"].ravel()) for name, f in files))


def thinned() -> None:
    """Each class of scikit-learn's tables in turn, thinned to 3% of the rows, is the outliers."""
    tables, random = [], np.random.default_rng(0)
    for name in ("digits", "wine", "breast_cancer", "iris"):
        table, classes = getattr(datasets, f"load_{name}")(return_X_y=True)
        for rare in np.unique(classes):
            usual = np.flatnonzero(classes != rare)
            few = random.permutation(np.flatnonzero(classes == rare))[: len(usual) * 3 // 97]
            rows = np.sort(np.concatenate([usual, few]))
            tables.append((name, table[rows], classes[rows] == rare))
    compare("scikit-learn's tables", tables)


def noise() -> None:
    tables = []
    for share, columns in product((0.001, 0.01), (2, 3, 8)):
        table, labels = synthetic.table("12 clusters", 100_000, columns, "noise", share)
        tables.append((f"{share:.1%} noise, {columns} columns", table, labels))
    compare("Noise among 12 clusters", tables)


def rates(method: str, rows: int, columns: int, shape: str, seed: int) -> list[float]:
    """The share of clean rows flagged, recall and precision on noise, and recall on a clump."""
    found = []
    for planted in ("", "noise", "clump"):
        table, truth = synthetic.table(shape, rows, columns, planted, seed=seed)
        flagged = np.asarray(outsift.detect(table, method=method, quiet=True).outlier)
        found.append(flagged[truth].mean() if planted else flagged.mean())
        if planted == "noise":
            found.append(flagged[truth].sum() / max(flagged.sum(), 1))
    return found


def cutoff(methods: list[str], sizes: list[int], widths: list[int], seeds: int) -> None:
    names = "Method", "Rows", "Clean rows flagged", "Noise recall", "Noise precision"
    cases = list(product(widths, synthetic.SHAPES, range(seeds)))
    heading(f"Cut-offs: worst (mean) of {len(cases)} tables", *names, "Clump recall")
    for method, rows in product(methods, sizes):
        clean, *others = np.transpose([rates(method, rows, *case) for case in cases])
        shares = (f"{values.min():.2f} ({values.mean():.2f})" for values in others)
        row(f"`{method}`", f"{rows:,}", f"{clean.max():.2%} ({clean.mean():.2%})", *shares)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure ranking and cut-offs.")
    parser.add_argument("data_folder", type=Path, nargs="?", help="for ranking and papers")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    cut = parser.add_argument_group("the cut-off table")
    cut.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    cut.add_argument("--rows", nargs="+", type=int, default=[10_000, 100_000])
    cut.add_argument("--columns", nargs="+", type=int, default=[2, 3, 10])
    cut.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    if {"ranking", "papers"} & set(args.tables) and not (
        args.data_folder and (args.data_folder / "adbench").is_dir()
    ):
        parser.error("the ranking and papers tables need a data folder that holds adbench/")
    if "ranking" in args.tables:
        ranking(args.data_folder / "adbench")
        ranking(args.data_folder / "odds")
    if "thinned" in args.tables:
        thinned()
    if "noise" in args.tables:
        noise()
    if "cutoff" in args.tables:
        cutoff(args.methods, args.rows, args.columns, args.seeds)
    if "papers" in args.tables:
        print()
        papers.main(args.data_folder)


if __name__ == "__main__":
    main()

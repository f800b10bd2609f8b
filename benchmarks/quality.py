"""Print how well the methods rank and flag, beside the usual detectors.

python benchmarks/quality.py DATA_FOLDER
python benchmarks/quality.py --tables cutoff --rows 10000000

The folder holds macrodata/, adbench/ and odds/, with `X` and `y` in each .npz file, and what
papers.py reads.
Every figure of ours comes from `outsift.detect` with default settings.
"""

import argparse
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby, product
from operator import itemgetter
from pathlib import Path

import numpy as np
import papers
import planted
import synthetic
from measure import header, row
from scipy.stats import rankdata, skew
from sklearn import datasets
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import PowerTransformer, scale

import outsift
from outsift.workers.options import METHODS

TABLES = ("planted", "labelled", "ranking", "thinned", "noise", "cutoff", "papers")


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


def power_lof(table: np.ndarray) -> np.ndarray:
    return lof(PowerTransformer().fit_transform(table))


Labelled = tuple[str, np.ndarray, np.ndarray]  # a name, a table and its labels
Detectors = dict[str, Callable[[np.ndarray], np.ndarray]]
DETECTORS: Detectors = {
    "`multiscale`": partial(ours, method="multiscale"),
    "`knn`": partial(ours, method="knn"),
    "Isolation forest": forest,
    "ECOD": ecod,
    "kNN": knn,
    "LOF": lof,
}
PLANTED_PEERS: Detectors = {
    "LOF after `PowerTransformer`": power_lof,
    "LOF": lof,
    "Isolation forest": forest,
}


def heading(title: str, *names: str) -> None:
    print(f"\n{title}")
    header(*names)


def qualities(table: np.ndarray, labels: np.ndarray, detectors: Detectors) -> np.ndarray:
    """Each detector's ROC-AUC and average precision."""
    with warnings.catch_warnings():
        # The peers warn about copies and constant columns.
        warnings.simplefilter("ignore")
        scores = [detector(table) for detector in detectors.values()]
    return np.array(
        [(roc_auc_score(labels, s), average_precision_score(labels, s)) for s in scores]
    )


def read(folder: Path) -> Iterator[Labelled]:
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as file:
            yield path.stem, file["X"].astype(float), file["y"].ravel()


def found(method: str, table: np.ndarray, kinds: np.ndarray, wrong: np.ndarray) -> list[float]:
    """Average precision, the shares of errors and of other rows flagged, and how many flagged
    errors have a reason that names the wrong column first, of how many.
    """
    run, errors = outsift.detect(table, method=method, quiet=True), kinds >= 0
    flagged, listed = np.asarray(run.outlier), run.outliers()
    named = [
        columns[0]["column"] == str(wrong[at]) if len(columns) else False
        for at, columns in zip(listed["outsift_row"], listed["outsift_columns"], strict=True)
        if wrong[at] >= 0
    ]
    precision = average_precision_score(errors, np.asarray(run.score))
    return [precision, flagged[errors].mean(), flagged[~errors].mean(), sum(named), len(named)]


def wrong_values(folder: Path, methods: list[str], peers: Detectors, seed: int) -> None:
    clean = (planted.ordinary_rows(table, labels) for _, table, labels in read(folder))
    tables = [planted.plant(rows, seed) for rows in clean if rows is not None]
    names = "Average precision", "Errors flagged", "Other rows flagged", "Wrong column named first"
    heading(f"Planted errors: mean of {len(tables)} tables", "Detector", *names)
    for method in methods:
        precision, recall, others, right, named = np.mean([found(method, *t) for t in tables], 0)
        shares = f"{recall:.0%}", f"{others:.2%}", f"{right / named:.0%}"
        row(f"`{method}`", f"{precision:.3f}", *shares)
    for name, peer in peers.items():
        pairs = [qualities(table, kinds >= 0, {name: peer})[0] for table, kinds, _ in tables]
        row(name, f"{np.mean(pairs, axis=0)[1]:.3f}", "", "", "")


def labelled(folder: Path, detectors: Detectors) -> None:
    results = [qualities(table, labels, detectors) for _, table, labels in read(folder)]
    title = f"Labelled outliers: mean of {len(results)} tables"
    heading(title, "Detector", "ROC-AUC", "Average precision")
    for name, (auc, precision) in zip(detectors, np.mean(results, axis=0), strict=True):
        row(name, f"{auc:.3f}", f"{precision:.3f}")


def compare(title: str, tables: Iterable[Labelled], detectors: Detectors) -> None:
    """One line for each name among the tables, then the mean of the lines."""
    heading(f"{title}: ROC-AUC / average precision", "Table", "Shape", *detectors)
    results = []
    for name, same in groupby(tables, key=itemgetter(0)):
        versions = [version[1:] for version in same]
        pairs = np.mean([qualities(*version, detectors) for version in versions], axis=0)
        shape = "{:,} x {:,}".format(*versions[0][0].shape)
        row(name, shape, *(f"{auc:.2f} / {precision:.2f}" for auc, precision in pairs))
        results.append(pairs)
    row("**Mean**", "", *(f"{auc:.3f} / {ap:.3f}" for auc, ap in np.mean(results, axis=0)))


def thinned() -> list[Labelled]:
    """Each class of scikit-learn's tables in turn, thinned to 3% of the rows, is the outliers."""
    tables, random = [], np.random.default_rng(0)
    for name in ("digits", "wine", "breast_cancer", "iris"):
        table, classes = getattr(datasets, f"load_{name}")(return_X_y=True)
        for rare in np.unique(classes):
            usual = np.flatnonzero(classes != rare)
            few = random.permutation(np.flatnonzero(classes == rare))[: len(usual) * 3 // 97]
            rows = np.sort(np.concatenate([usual, few]))
            tables.append((name, table[rows], classes[rows] == rare))
    return tables


def noise() -> list[Labelled]:
    tables = []
    for share, columns in product((0.001, 0.01), (2, 3, 8)):
        table, labels = synthetic.table("12 clusters", 100_000, columns, "noise", share)
        tables.append((f"{share:.1%} noise, {columns} columns", table, labels))
    return tables


def rates(methods: list[str], rows: int, columns: int, shape: str, seed: int) -> list[list[float]]:
    """Of each method: clean rows flagged, recall and precision on noise, and recall on a clump."""
    shares: list[list[float]] = [[] for _ in methods]
    for extra in ("", "noise", "clump"):
        table, truth = synthetic.table(shape, rows, columns, extra, seed=seed)
        for own, method in zip(shares, methods, strict=True):
            flagged = np.asarray(outsift.detect(table, method=method, quiet=True).outlier)
            own.append(flagged[truth].mean() if extra else flagged.mean())
            if extra == "noise":
                own.append(flagged[truth].sum() / max(flagged.sum(), 1))
    return shares


def cutoff(methods: list[str], sizes: list[int], widths: list[int], seeds: int) -> None:
    names = "Method", "Rows", "Clean rows flagged", "Noise recall", "Noise precision"
    cases = list(product(widths, synthetic.SHAPES, range(seeds)))
    heading(f"Cut-offs: worst (mean) of {len(cases)} tables", *names, "Clump recall")
    results = {rows: np.array([rates(methods, rows, *case) for case in cases]) for rows in sizes}
    for (place, method), rows in product(enumerate(methods), sizes):
        clean, *others = results[rows][:, place].T
        shares = (f"{values.min():.2f} ({values.mean():.2f})" for values in others)
        row(f"`{method}`", f"{rows:,}", f"{clean.max():.2%} ({clean.mean():.2%})", *shares)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Measure ranking and cut-offs.")
    parser.add_argument("data_folder", type=Path, nargs="?", help="for the real tables")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--seed", type=int, default=0, help="of the planted errors")
    cut = parser.add_argument_group("the cut-off table")
    cut.add_argument("--rows", nargs="+", type=int, default=[10_000, 100_000])
    cut.add_argument("--columns", nargs="+", type=int, default=[2, 3, 10])
    cut.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    real = set(args.tables) - {"thinned", "noise", "cutoff"}
    if real and not (args.data_folder and (args.data_folder / "adbench").is_dir()):
        parser.error(f"a data folder that holds adbench/ is needed for: {', '.join(sorted(real))}")
    return args


def main() -> None:
    args = arguments()
    folder, peers = args.data_folder, {} if args.no_peers else PLANTED_PEERS
    chosen = {name: f for name, f in DETECTORS.items() if peers or name.strip("`") in args.methods}
    if "planted" in args.tables:
        wrong_values(folder / "macrodata", args.methods, peers, args.seed)
    if "labelled" in args.tables:
        both = ("`multiscale`", "Isolation forest")
        labelled(folder / "macrodata", {name: chosen[name] for name in both if name in chosen})
    if "ranking" in args.tables:
        for name in ("adbench", "odds"):
            compare(name, read(folder / name), chosen)
    if "thinned" in args.tables:
        compare("scikit-learn's tables", thinned(), chosen)
    if "noise" in args.tables:
        compare("Noise among 12 clusters", noise(), chosen)
    if "cutoff" in args.tables:
        cutoff(args.methods, args.rows, args.columns, args.seeds)
    if "papers" in args.tables:
        print()
        papers.main(folder)


if __name__ == "__main__":
    main()

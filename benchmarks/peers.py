"""The same job done by other libraries, on every core: python peers.py NAME INPUT OUTPUT.npy"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

K = 10


def read(path: str) -> np.ndarray:
    if path.endswith(".csv"):
        import pandas as pd

        return np.ascontiguousarray(pd.read_csv(path, engine="pyarrow"), np.float32)
    import pyarrow.parquet as pq

    table = pq.read_table(path)
    if table.column_names == ["embedding"]:
        return table["embedding"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    return np.column_stack([column.to_numpy() for column in table.columns])


def fitting_sample(values: np.ndarray) -> np.ndarray:
    return values[np.random.default_rng(0).integers(len(values), size=min(len(values), 100_000))]


def coniferest(values: np.ndarray) -> np.ndarray:
    from coniferest.isoforest import IsolationForest

    forest = IsolationForest(n_trees=100, n_jobs=os.cpu_count(), random_seed=0)
    return forest.fit(fitting_sample(values)).score_samples(values)


def sklearn(values: np.ndarray) -> np.ndarray:
    from sklearn.ensemble import IsolationForest

    forest = IsolationForest(random_state=0).fit(fitting_sample(values))
    # Scoring pieces that fit the cache on threads is the fastest way to use it.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        pieces = np.array_split(values, len(values) // 65536 + 1)
        return np.concatenate(list(pool.map(forest.score_samples, pieces)))


def sklearn_knn(values: np.ndarray) -> np.ndarray:
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=K).fit(values).kneighbors()[0].mean(axis=1)


def quitefastmst(values: np.ndarray) -> np.ndarray:
    from quitefastmst import knn_euclid

    return knn_euclid(values, K)[0].mean(axis=1)


def pykdtree(values: np.ndarray) -> np.ndarray:
    from pykdtree.kdtree import KDTree

    return KDTree(values).query(values, k=K + 1)[0][:, 1:].mean(axis=1)


def faiss(values: np.ndarray) -> np.ndarray:
    from faiss import IndexFlatL2

    index = IndexFlatL2(values.shape[1])
    index.add(values)
    return np.sqrt(index.search(values, K + 1)[0][:, 1:].clip(0)).mean(axis=1)


if __name__ == "__main__":
    name, source, target = sys.argv[1:]
    np.save(target, globals()[name](read(source)))

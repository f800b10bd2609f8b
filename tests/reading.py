"""A small table, and short ways to read a source."""

import pickle

import numpy as np
import pyarrow as pa

from outsift.storage.options import ReadOptions
from outsift.storage.readers import open_source

X = np.random.default_rng(0).normal(size=(1000, 3))
TABLE = pa.table({str(j): X[:, j] for j in range(3)})


def opened(*inputs, **options):
    return open_source([str(path) for path in inputs], ReadOptions(**options))


def numbers(source, rows=1 << 20):
    parts = pickle.loads(pickle.dumps(source.parts(rows)))
    return np.concatenate([batch for part in parts for batch in part.numbers(1 << 16)])


def records(source, rows=1 << 20):
    return pa.concat_tables(t for part in source.parts(rows) for t in part.records(1 << 16))

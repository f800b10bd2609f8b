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


def check_reads_agree(source, rows=1 << 20):
    """Every way to read a part gives the same rows. Returns all the records."""
    for part in source.parts(rows):
        table = pa.concat_tables(part.records(1 << 16))
        table.validate(full=True)
        assert table.schema == source.schema
        np.testing.assert_equal(part.numbers_of(table), np.concatenate(list(part.numbers(50))))
        positions = np.arange(len(table))[::-7][::-1]
        taken = pa.concat_tables(part.take(positions))
        assert repr(cells(taken)) == repr(cells(table.take(positions)))
        last = source.names[-1:]
        keys = pa.concat_tables(part.keys(last, 50))
        assert repr(cells(keys)) == repr(cells(table.select(last)))
    return records(source, rows)


def cells(table):
    """Python values, with times as text, since Python cannot hold them all."""
    return [
        (column.cast(pa.string()) if pa.types.is_temporal(column.type) else column).to_pylist()
        for column in table.columns
    ]

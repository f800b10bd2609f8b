"""Types for the columns of CSV records, on their way into a file that has one schema."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa

from outsift.storage.readers.csv.values import SCORED_KEY, converted, holds_numbers, narrowest_type

_WIDENING = [pa.int64(), pa.float64(), pa.string()]  # Each type can hold the one before it.
_HELD_BYTES = 1 << 25


def with_numbers(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The tables, with each column of CSV text as numbers if that loses nothing in any of them.

    The last row can still keep a column as text, so the tables wait in a temporary file.
    Scored columns are never integers. Records of other formats pass straight through.
    """
    tables = iter(tables)
    first = next(tables)
    fields = list(filter(holds_numbers, first.schema))
    if not fields:
        yield from chain([first], tables)
        return
    kinds = {f.name: pa.float64() if SCORED_KEY in f.metadata else pa.int64() for f in fields}
    with tempfile.SpooledTemporaryFile(_HELD_BYTES) as file:
        with pa.ipc.new_stream(file, first.schema) as waiting:
            for table in chain([first], tables):
                waiting.write_table(table)
                for field in fields:
                    needed = narrowest_type(table[field.name], field)
                    kinds[field.name] = max(kinds[field.name], needed, key=_WIDENING.index)
        file.seek(0)
        yield converted(first[:0], kinds)
        for batch in pa.ipc.open_stream(file):
            yield converted(pa.Table.from_batches([batch]), kinds)

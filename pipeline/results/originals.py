"""The original columns of flagged rows, as the run stored them, and names to add beside them."""

from collections.abc import Iterable
from itertools import count

import numpy as np
import pyarrow as pa

from outsift.run import Run
from outsift.storage.readers.convert import to_arrow
from outsift.storage.run.records import unpack


def added_names(names: Iterable[str], taken: Iterable[str]) -> list[str]:
    """Names for the added columns. All get _2, _3... if the input has one of them already."""
    added, taken = [f"outsift_{name}" for name in names], set(taken)
    suffixes = (f"_{n}" if n > 1 else "" for n in count(1))
    suffix = next(s for s in suffixes if taken.isdisjoint(name + s for name in added))
    return [name + suffix for name in added]


def stored_values(run: Run, page: str) -> tuple[np.ndarray, pa.Table]:
    """One page of flagged rows: their sorted numbers and their original columns."""
    rows, arrow = (run.result / "values" / page).load("rows", "arrow").values()
    return rows, unpack(arrow)


def stored_records(run: Run, rows: np.ndarray) -> pa.Table:
    names, firsts = zip(*run.summary["value_pages"], strict=True)
    if not len(rows):
        return stored_values(run, names[0])[1].slice(0, 0)
    order = np.argsort(rows)
    pages, starts = np.unique(np.searchsorted(firsts, rows[order], "right") - 1, return_index=True)
    tables = []
    for page, wanted in zip(pages, np.split(rows[order], starts[1:]), strict=True):
        held, table = stored_values(run, names[page])
        tables.append(table.take(to_arrow(np.searchsorted(held, wanted))))
    return pa.concat_tables(tables).take(to_arrow(np.argsort(order)))

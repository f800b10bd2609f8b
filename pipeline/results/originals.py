"""The original columns of the rows that a run stored, and names to add beside them."""

from collections.abc import Collection, Iterable
from itertools import count

import numpy as np
import pyarrow as pa

from outsift.results import cells
from outsift.storage.readers.convert import to_arrow
from outsift.storage.run.group import Group, read_each
from outsift.storage.run.records import unpack
from outsift.stored import StoredRun


def added_names(names: Iterable[str], taken: Iterable[str]) -> list[str]:
    """Names for the added columns. All get _2, _3... if the input has one of them already."""
    added, taken = [f"outsift_{name}" for name in names], set(taken)
    suffixes = (f"_{n}" if n > 1 else "" for n in count(1))
    suffix = next(s for s in suffixes if taken.isdisjoint(name + s for name in added))
    return [name + suffix for name in added]


def stored_values(run: StoredRun, page: str) -> tuple[np.ndarray, pa.Table]:
    """One batch of flagged rows: their sorted numbers and their original columns."""
    return _batch(run.result / "values" / page)


def stored_records(
    run: StoredRun, rows: np.ndarray, only: Collection[str] | None = None
) -> pa.Table:
    """The original columns of these flagged rows, in their order, or `only` those named."""
    return records(run.result / "values", run.manifest.value_pages, rows, only)


def stray_words(run: StoredRun, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The word in each of these cells, which hold no finite number; "" for an infinity."""
    words, names = np.full(len(rows), "", object), run.manifest.read_columns
    types = {
        column: cells.scored_type(schema(run), names[column]) for column in set(columns.tolist())
    }
    if textual := [column for column, kind in types.items() if not pa.types.is_floating(kind)]:
        table = stored_records(run, rows, {names[column] for column in textual})
        for column in textual:
            own = np.flatnonzero(columns == column)
            words[own] = cells.stray_words(table[names[column]].take(to_arrow(own)))
    return words


def schema(run: StoredRun) -> pa.Schema:
    """The types that say what the scored numbers mean."""
    if "schema" not in run.memo:
        # Format 1 counted times in units of their own, so there they are shown as numbers.
        none = np.zeros(0, np.int64)
        run.memo["schema"] = pa.schema([]) if run.old else stored_records(run, none).schema
    return run.memo["schema"]


def example_records(run: StoredRun, rows: np.ndarray) -> pa.Table:
    """As `stored_records`, of rows that were kept as examples."""
    return records(run.result / "examples", run.manifest.example_pages, rows)


def examples(result: Group, index: list[list], most_batches: int) -> tuple[np.ndarray, pa.Table]:
    """The numbers and the original columns of the examples in a spread of their batches."""
    step = -(-len(index) // most_batches)
    found = read_each(_batch, [result / "examples" / name for name, _ in index[::step]])
    return np.concatenate([rows for rows, _ in found]), pa.concat_tables(t for _, t in found)


def _batch(group: Group) -> tuple[np.ndarray, pa.Table]:
    rows, arrow = group.load("rows", "arrow").values()
    return rows, unpack(arrow)


def records(
    group: Group, index: list[list], rows: np.ndarray, only: Collection[str] | None = None
) -> pa.Table:
    """`index` has the name and the first row of each of the group's batches."""
    names, firsts = zip(*index, strict=True)
    if not len(rows):
        return _batch(group / names[0])[1].slice(0, 0)
    order = np.argsort(rows, kind="stable")
    homes, starts = np.unique(np.searchsorted(firsts, rows[order], "right") - 1, return_index=True)
    tables = []
    for home, wanted in zip(homes, np.split(rows[order], starts[1:]), strict=True):
        held, table = _batch(group / names[home])
        if only is not None:
            table = table.select([name for name in table.column_names if name in only])
        tables.append(table.take(to_arrow(np.searchsorted(held, wanted))))
    return pa.concat_tables(tables).take(to_arrow(np.argsort(order, kind="stable")))

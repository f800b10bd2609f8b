"""Flagged rows with their reasons and their original values."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from outsift.results.flagged import Arrays
from outsift.results.originals import added_names, stored_records
from outsift.results.reasons import Reasons
from outsift.storage.readers import typed
from outsift.stored import StoredRun

if TYPE_CHECKING:
    import pandas as pd


class Outliers:
    """The rows in `evidence`, in its order. In the reasons, column names are cut to `width`."""

    def __init__(self, run: StoredRun, evidence: Arrays, width: int = 0) -> None:
        self.id: str | None = run.manifest.settings["id"]
        self.evidence, self.reasons = evidence, Reasons(run, evidence, width)
        self.written = stored_records(run, evidence["rows"])  # CSV numbers are still text.

    @cached_property
    def records(self) -> pa.Table:
        return _typed(self.written, self.id)

    @cached_property
    def neighbours(self) -> list[list[int]]:
        """A row with a faulty cell has none."""
        rows = self.evidence["neighbours"].tolist()
        return [[n for n in row if n >= 0] if row[-1] < 0 else row for row in rows]

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        original = pd.DataFrame(
            {name: _series(self.records[name]) for name in self.records.column_names}
        )
        added = {
            "row": self.evidence["rows"],
            "score": self.evidence["score"],
            "reason": pd.Series(self.reasons.sentences, dtype=str),
            "finding": pd.Series(self.reasons.findings, dtype=str),
            "kind": pd.Series(self.reasons.kinds, dtype=str),
            "columns": pd.Series(self.reasons.columns, dtype=object),
            "neighbours": pd.Series(self.neighbours, dtype=object),
        }
        names = added_names(added, self.records.column_names)
        front = pd.DataFrame(dict(zip(names, added.values(), strict=True)))
        if self.id:
            front.insert(1, self.id, original.pop(self.id))
        return pd.concat([front, original], axis=1)

    def entries(self) -> list[dict[str, Any]]:
        """A dict of Python values for each row."""
        cells = {name: _python(self.records[name]) for name in self.records.column_names}
        return [
            {
                "row": int(self.evidence["rows"][n]),
                **({"id": cells[self.id][n]} if self.id else {}),
                "score": float(self.evidence["score"][n]),
                "reason": self.reasons.sentences[n],
                "finding": self.reasons.findings[n],
                "kind": self.reasons.kinds[n],
                "columns": self.reasons.columns[n],
                "neighbours": self.neighbours[n],
                "values": {name: column[n] for name, column in cells.items()},
            }
            for n in range(len(self.records))
        ]


def _typed(records: pa.Table, id: str | None) -> pa.Table:
    """CSV text as numbers, except for ids that would then be spelled differently."""
    table = typed(records)
    if id and table[id].type != records[id].type:
        respelled = not table[id].cast(records[id].type).equals(records[id])
        if respelled:
            return table.set_column(table.column_names.index(id), id, records[id])
    return table


def _series(column: pa.ChunkedArray) -> "pd.Series":
    import pandas as pd

    # pandas would make floats of integers with gaps, and so round those above 2**53.
    exact = column.null_count and pa.types.is_integer(column.type)
    try:
        return column.to_pandas(types_mapper=pd.ArrowDtype if exact else None)
    except ValueError:
        return pd.Series(_python(column))


def _python(column: pa.ChunkedArray) -> list[Any]:
    try:
        return list(column.to_pylist())
    except (OverflowError, ValueError):  # A date or time that Python cannot hold.
        return list(column.cast(pa.string()).to_pylist())

"""Flagged rows with their reasons and their original values."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from outsift.results import flagged, wording
from outsift.results.originals import added_names, stored_records
from outsift.run import Run
from outsift.storage.readers import typed

if TYPE_CHECKING:
    import pandas as pd


class Outliers:
    """The `limit` highest flagged rows, highest first."""

    def __init__(self, run: Run, limit: int | None) -> None:
        self.id: str | None = run.summary["settings"]["id"]
        self.evidence = flagged.highest(run, limit)
        self.kinds = ["group" if kind == 1 else "isolated" for kind in self.evidence["kind"]]
        self.records = _typed(stored_records(run, self.evidence["rows"]), self.id)
        self.columns = _named(self.evidence, run.summary["read_columns"])

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        original = pd.DataFrame(
            {name: _series(self.records[name]) for name in self.records.column_names}
        )
        added = {
            "row": self.evidence["rows"],
            "score": self.evidence["score"],
            "reason": pd.Series(map(wording.reason, self.kinds, self.columns), dtype=str),
            "kind": pd.Series(self.kinds, dtype=str),
            "columns": pd.Series(self.columns, dtype=object),
            "neighbours": pd.Series(self.evidence["neighbours"].tolist(), dtype=object),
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
                "reason": wording.reason(self.kinds[n], self.columns[n]),
                "kind": self.kinds[n],
                "columns": self.columns[n],
                "neighbours": self.evidence["neighbours"][n].tolist(),
                "values": {name: column[n] for name, column in cells.items()},
            }
            for n in range(len(self.records))
        ]


def _named(evidence: flagged.Arrays, names: list[str]) -> list[list[dict[str, Any]]]:
    values = np.take_along_axis(evidence["numbers"], evidence["columns"], axis=1)
    reasons = evidence["columns"], values, evidence["usual"]
    return [
        [
            {"column": names[column], "value": value, "usual": usual}
            for column, value, usual in zip(*row, strict=True)
            if column >= 0
        ]
        for row in zip(*(array.tolist() for array in reasons), strict=True)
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

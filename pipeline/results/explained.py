"""The reasons and findings of a stretch of rows, for exports and `attach`."""

import numpy as np
import pyarrow as pa

from outsift.results import clumps, flagged, strays
from outsift.results.reasons import Reasons
from outsift.storage.readers.convert import texts, to_arrow
from outsift.storage.run.group import read_each
from outsift.stored import StoredRun


def explained(run: StoredRun, start: int, stop: int) -> pa.Table:
    """The "row", "reason" and "finding" of the flagged rows from `start` to `stop`, in order."""
    parts = []
    for batch, (first, last) in zip(flagged.batches(run), _spans(run), strict=True):
        if first < stop and last >= start:
            evidence = batch.load("rows", "kind", "segment", "numbers", "columns", "usual")
            rows = evidence["rows"]
            parts.append(flagged.take(evidence, (rows >= start) & (rows < stop)))
    if not parts:
        return pa.table(
            {"row": to_arrow(np.zeros(0, np.int64)), "reason": texts([]), "finding": texts([])}
        )
    evidence = flagged.joined(parts)
    reasons = Reasons(run, flagged.take(evidence, np.argsort(evidence["rows"], kind="stable")))
    rows = to_arrow(reasons.evidence["rows"].astype(np.int64))
    return pa.table(
        {"row": rows, "reason": texts(reasons.sentences), "finding": texts(reasons.findings)}
    )


def _spans(run: StoredRun) -> list[tuple[int, int]]:
    """The first and last row of each batch of evidence."""
    if "spans" not in run.memo:
        # So that a run that is sent to tasks takes these along too.
        clumps.clumps(run)
        strays.named(run)
        run.memo["spans"] = read_each(
            lambda batch: (int((rows := batch.array("rows")).min()), int(rows.max())),
            flagged.batches(run),
        )
    return list(run.memo["spans"])

"""Keep: store what a finished run must be able to show, without its input or intermediates."""

from bisect import bisect_left
from functools import partial

import numpy as np
import pyarrow as pa

from outsift.engine.runner import Stage, StageRunner
from outsift.engine.task import Result, Task
from outsift.stages.calibrate import Model
from outsift.stages.fit import Fitted
from outsift.stages.layout import Layout
from outsift.stages.read import Input, Stretch
from outsift.stages.reduce import Reduced
from outsift.stages.scan import Table
from outsift.storage.readers.batches import BATCH_BYTES
from outsift.storage.readers.convert import to_arrow
from outsift.storage.run.group import Group, read_each
from outsift.storage.run.records import pack
from outsift.storage.run.results import RESULT, result_chunk
from outsift.workers.prepare.sampling import shown_size, spaced

_EXAMPLE_VALUES = 40_000  # of rows that are kept whole, to show what the unscored columns hold


def shown_rows(table: Table) -> np.ndarray:
    """The sampled rows that stand for the table in pictures and comparisons."""
    return spaced(table.sampled, table.rows)[
        spaced(shown_size(table.layout.columns), table.sampled)
    ]


def values(
    runner: StageRunner,
    source: Input,
    reduced: list[Reduced],
    written: Stage,
    examples: np.ndarray,
    result: Group,
) -> dict[str, list[list]]:
    """Copy the original values of the flagged rows, and of the `examples`.

    Returns the name and first row of each batch in the groups "values" and "examples".
    """
    flagged = np.cumsum([0, *(chunk["rows_out"] for chunk in written.results)])
    layout, arguments, starts = source.layout, {}, [some.block.start for some in reduced]
    for n, stretch in enumerate(source.stretches):
        start, stop = source.starts[n : n + 2]
        own = examples[slice(*np.searchsorted(examples, [start, stop]))]
        any_flagged = flagged[-(-stop // layout.chunk_rows)] > flagged[start // layout.chunk_rows]
        # The first part is read in any case, to know the columns' types.
        if n == 0 or any_flagged or len(own):
            blocks = reduced[bisect_left(starts, start) : bisect_left(starts, stop)]
            arguments[n] = (layout, stretch, blocks, start, stop, own, result)
    done = runner.stage("values", _values, arguments).results
    return {name: [batch for r in done for batch in r[name]] for name in ("values", "examples")}


def example_rows(shown: np.ndarray, columns: int) -> np.ndarray:
    return shown[spaced(min(max(_EXAMPLE_VALUES // columns, 500), 4000), len(shown))]


def model(
    runner: StageRunner, fitted: Fitted, learnt: Model | None, written: Stage, result: Group
) -> Result:
    """Store the encoder, the method's outputs and the shown rows. Returns facts for the summary."""
    return runner.single("keep", _keep, fitted, learnt, written.outputs(), result)[1]


def _values(
    task: Task,
    layout: Layout,
    stretch: Stretch,
    blocks: list[Reduced],
    start: int,
    stop: int,
    examples: np.ndarray,
    result: Group,
) -> Result:
    chunks = range(start // layout.chunk_rows, -(-stop // layout.chunk_rows))
    flags = partial(result_chunk, result, "outlier", compressed=True)
    found = [np.flatnonzero(flags(chunk)) + chunk * layout.chunk_rows for chunk in chunks]
    flagged = np.concatenate([np.zeros(0, np.int64), *found])
    flagged = flagged[(flagged >= start) & (flagged < stop)]
    rows = np.sort(
        np.concatenate([flagged, examples[~np.isin(examples, flagged, assume_unique=True)]])
    )
    stored: dict[str, list] = {"values": [], "examples": []}
    rebuilt = [] if len(examples) else _rebuilt(stretch, blocks, rows)
    for table in rebuilt or stretch.part.take(rows - start):
        held, rows = rows[: len(table)], rows[len(table) :]
        for name, wanted in (("values", flagged), ("examples", examples)):
            chosen = np.isin(held, wanted, assume_unique=True)
            # An empty batch is kept only where nothing else would show the columns' types.
            if chosen.any() or (
                name == "values" and not (task.number or len(flagged) or stored[name])
            ):
                batch = f"{task.number}-{len(stored[name])}"
                arrow = pack(
                    table if chosen.all() else table.take(to_arrow(np.flatnonzero(chosen)))
                )
                task.save(result / name / batch, {"rows": held[chosen], "arrow": arrow})
                stored[name].append([batch, int(held[chosen][0]) if chosen.any() else start])
    return {**stored, "rows_in": stop - start, "rows_out": len(flagged)}


def _rebuilt(stretch: Stretch, blocks: list[Reduced], rows: np.ndarray) -> list[pa.Table]:
    """Flagged rows' records from their stored numbers, which saves decoding the input again.

    There are none if the numbers do not tell all, or if they would be too many to hold at once.
    """
    part = stretch.part
    if not (blocks and part.only_numbers and 0 < 8 * len(part.columns) * len(rows) <= BATCH_BYTES):
        return []
    parts = np.split(rows, rows.searchsorted([some.block.start for some in blocks[1:]]))
    pairs = zip(blocks, parts, strict=True)
    numbers = [some.suspects()(some.block.places(own)) for some, own in pairs if len(own)]
    records = part.records_of(np.concatenate(numbers))
    return [] if records is None else [records]


def _keep(
    task: Task, fitted: Fitted, learnt: Model | None, written: list[Group], result: Group
) -> Result:
    encoder, method = fitted.encoding.encoder(), learnt.method() if learnt else None
    outputs = {name: np.asarray(a) for name, a in method.outputs().items()} if method else {}
    if "centres" in outputs:
        outputs["centres"] = encoder.decode(outputs["centres"])
    columns, rows = fitted.sample.load("columns", "rows").values()
    places, chunks = spaced(shown_size(len(columns)), len(rows)), read_each(Group.load, written)
    sample = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in RESULT}
    sample.update(rows=rows[places], numbers=columns[:, places].T)
    for name, arrays in {"encoder": encoder.state, "sample": sample, "method": outputs}.items():
        task.save(result / name, arrays)
    for group in (result / "flagged", result / "values", result / "examples", result):
        group.commit()
    return {"method": method.facts() if method else {}, "used": encoder.used.tolist()}

"""Segment: judge each of a bucket's small segments on its own, in memory.

For a table of any size, also count the values that its model has no means to judge.
"""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.shuffle import ShuffleInput, ShufflePlan, joined
from outsift.engine.task import Result, Task
from outsift.stages import explain
from outsift.stages.fit import Encoding
from outsift.stages.layout import Layout
from outsift.stages.read import Block
from outsift.stages.rim import Reference
from outsift.stages.scan import Table
from outsift.storage.readers.columns import sparse_reason
from outsift.storage.run.group import Group
from outsift.workers import verdicts
from outsift.workers.filters.planning import Quota
from outsift.workers.options import MethodOptions
from outsift.workers.prepare.encoder import Encoder
from outsift.workers.prepare.faults import ENOUGH
from outsift.workers.whole import Judged, TooFewRowsError, Whole

_NAMED = 5  # of the segments that are not scored, a row of this many is kept to name them
# A segment with fewer values is nearly all Python's work. Threads that fight for the GIL over that
# are slower than one.
_FEW_VALUES, _TAKING_TURNS = 2000, threading.Lock()

Unjudged = tuple[int, int, int]  # a column, its values that were not judged, and their segments
Blind = list[tuple[int, float | None]]  # columns, each with the one value that it is known to hold


@dataclass(frozen=True)
class Segmented:
    scores: list[ShuffleInput]  # for each chunk of the result
    verdicts: list[Group]
    segments: int
    unscored: int  # segments that are too small, or that the finished run has not seen
    examples: list[int]  # a row of some of those
    highest: float  # of the thresholds, in the units of the scores
    unjudged: list[Unjudged]


def run(
    runner: StageRunner,
    table: Table,
    buckets: list[Group],
    options: MethodOptions,
    quota: Quota,
    reference: list[Group] | None = None,
) -> Segmented:
    """With a finished run's buckets as the `reference`, the rows are new ones."""
    plan, shared = table.layout.to_chunks(len(buckets)), (table.layout, table.vectors)
    pairs = zip_longest(buckets, reference or ())
    stage = runner.stage(
        "segment", _segment, [(*shared, *pair, options, quota, plan) for pair in pairs]
    )
    examples = sorted(row for result in stage.results for row in result["examples"])[:_NAMED]
    highest = max(float(result["highest"]) for result in stage.results)
    counts = stage.total("segments"), stage.total("unscored")
    scores = runner.deliver("segment", stage, plan)
    passed_over = [entry for result in stage.results for entry in result["unjudged"]]
    return Segmented(scores, stage.listed("batches"), *counts, examples, highest, passed_over)


def unjudged(runner: StageRunner, table: Table, reference: Reference) -> list[Unjudged]:
    """Of a table that went through the stages, and was held against `reference`."""
    found = runner.single("coverage", _find_blind, reference.model.encoding, reference.sample)[1]
    if not (blind := found["blind"]):
        return []
    stage = runner.stage("unjudged", _count_block, [(block, blind) for block in table.blocks])
    totals = np.sum([result["counts"] for result in stage.results], axis=0).tolist()
    return [(j, count, 1) for (j, _), count in zip(blind, totals, strict=True) if count]


def _find_blind(task: Task, encoding: Encoding, sample: Group) -> Result:
    return {"blind": _blind(encoding.encoder(), sample.array("columns").T)}


def _count_block(task: Task, block: Block, blind: Blind) -> Result:
    return {"counts": _count(block.numbers(), blind)}


def _blind(encoder: Encoder, numbers: np.ndarray) -> Blind:
    """The columns in which an error can pass, given the (n, d) rows that `encoder` was fitted on.

    They are nearly empty, or hold one value and have no check for exceptions. That value comes
    with the column, since a cell that equals it needs no judging.
    """
    checked = {*encoder.used.tolist(), *encoder.state.get("constant_columns", ())}
    finite = np.isfinite(numbers)
    filled = np.count_nonzero(finite, axis=0).tolist()
    most, blind = max(filled), Blind()
    for j, count in enumerate(filled):
        if not count or (count < ENOUGH and sparse_reason(count, most)):
            blind.append((j, None))
        elif j not in checked:
            blind.append((j, float(numbers[finite[:, j].argmax(), j])))
    return blind


def _count(numbers: np.ndarray, blind: Blind) -> list[int]:
    """An infinity does not count, since it flags its row in any column."""
    columns = (
        (numbers[:, j], np.float64(np.nan if usual is None else usual)) for j, usual in blind
    )
    return [int(np.sum(np.isfinite(values) & (values != usual))) for values, usual in columns]


def _segments(bucket: Group) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each segment's key, row numbers and (n, d) numbers."""
    keys, rows, columns = bucket.load("keys", "rows", "columns").values()
    ends = np.flatnonzero(np.diff(keys, prepend=~keys[:1], append=~keys[-1:]))
    for start, stop in pairwise(ends.tolist()):
        yield int(keys[start]), rows[start:stop], np.asfortranarray(columns[:, start:stop].T)


@dataclass
class _Output:
    """Collects many small segments' results, to store them together."""

    task: Task
    layout: Layout
    batches: list[int] = field(default_factory=list)
    scores: list[dict[str, np.ndarray]] = field(default_factory=list)
    judged: list[verdicts.Verdicts] = field(default_factory=list)
    evidence: list[dict[str, np.ndarray]] = field(default_factory=list)
    held: int = 0
    unjudged: Counter[int] = field(default_factory=Counter)  # values, by column
    unjudged_in: Counter[int] = field(default_factory=Counter)  # the segments that hold those

    def note_unjudged(self, numbers: np.ndarray, blind: Blind) -> None:
        for (j, _), count in zip(blind, _count(numbers, blind), strict=True):
            self.unjudged[j] += count
            self.unjudged_in[j] += count > 0

    def add(self, judged: verdicts.Verdicts, evidence: dict[str, np.ndarray]) -> None:
        self.judged.append(judged)
        self.evidence.append(evidence)
        self.held += sum(array.nbytes + 200 for array in (*judged, *evidence.values()))
        if self.held > self.layout.batch_bytes:
            self.store()

    def store(self) -> None:
        if self.judged:
            self.batches.append(len(self.batches) + 1)
            explain.save(
                self.task, self.batches[-1], verdicts.joined(self.judged), joined(self.evidence)
            )
        self.judged, self.evidence, self.held = [], [], 0


def _segment(
    task: Task,
    layout: Layout,
    vectors: Sequence[Sequence[int]],
    bucket: Group,
    reference: Group | None,
    options: MethodOptions,
    quota: Quota,
    plan: ShufflePlan,
) -> Result:
    known = {key: rest for key, *rest in _segments(reference)} if reference else {}
    output, unscored, thresholds = _Output(task, layout), [], []
    for key, rows, numbers in _segments(bucket):
        own = known.get(key, (rows[:0], numbers[:0])) if reference else None
        try:
            with _TAKING_TURNS if numbers.size < _FEW_VALUES else nullcontext():
                thresholds.append(_judge(output, key, rows, numbers, own, options, quota, vectors))
        except TooFewRowsError:
            unscored.append(int(rows[0]))
    output.store()
    writer = task.writer(plan)
    if output.scores:
        scores = joined(output.scores)
        writer.send(scores["rows"] // layout.chunk_rows, **scores)
    return {
        "batches": output.batches,
        "examples": sorted(unscored)[:_NAMED],
        "segments": len(thresholds) + len(unscored),
        "unscored": len(unscored),
        "unjudged": [(j, n, output.unjudged_in[j]) for j, n in output.unjudged.items() if n],
        "highest": repr(float(max(thresholds, default=-np.inf))),
    }


def _judge(
    output: _Output,
    key: int,
    rows: np.ndarray,
    numbers: np.ndarray,
    reference: Sequence[np.ndarray] | None,
    options: MethodOptions,
    quota: Quota,
    vectors: Sequence[Sequence[int]],
) -> float:
    """Judge a segment against itself, or against a finished run's rows and numbers of it.

    Returns its threshold, in the units of the scores.
    """
    own_rows, own = reference or (rows, numbers)
    whole = Whole(own, options, quota.demand(len(own)), vectors)
    output.note_unjudged(numbers, _blind(whole.encoder, own))
    # A segment that was small in the finished run can have any number of new rows.
    step = output.layout.batch_rows(whole.method.k, False) if reference else len(rows)
    for some in (slice(start, start + step) for start in range(0, len(rows), step)):
        judged = whole.judge_new(numbers[some]) if reference else whole.judge()
        _record(output, key, whole, judged, rows[some], numbers[some], own_rows, options)
    return whole.threshold / whole.divisor


def _record(
    output: _Output,
    key: int,
    whole: Whole,
    judged: Judged,
    rows: np.ndarray,
    numbers: np.ndarray,
    own_rows: np.ndarray,
    options: MethodOptions,
) -> None:
    """Note a segment's results under the input's row numbers; its neighbours are `own_rows`."""
    scored, found = ~np.isnan(judged.score), judged.verdicts
    output.scores.append({"rows": rows[scored], "score": judged.score[scored] / whole.divisor})
    if not len(found.rows):
        return
    # A tiny segment has a smaller k than the others.
    neighbours = np.full((len(found.rows), options.neighbours), -1)
    neighbours[:, : whole.method.k] = np.where(
        found.neighbours < 0, -1, own_rows.astype(np.int64)[found.neighbours]
    )
    suspects = verdicts.suspects(found, options.ranked).rows
    found = found._replace(
        rows=rows[found.rows].astype(np.int64),
        score=found.score / whole.divisor,
        neighbours=neighbours,
    )
    chosen = verdicts.suspects(found, options.ranked)
    about = (judged.encoder, judged.ordinary, key, options.point_cloud)
    output.add(found, verdicts.evidence(chosen, numbers[suspects], *about))

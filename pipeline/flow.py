"""The stages in order. Read this first, then `judging`: they follow a row from input to score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from outsift import frozen, judging, segments
from outsift.engine.runner import StageRunner
from outsift.frozen import Frozen
from outsift.judging import Judged
from outsift.manifest import Counts, DomCounts, Outcome, SegmentCounts
from outsift.results import cells, drift, originals
from outsift.segments import Fleet, Segments
from outsift.stages import fit, flag, keep, read, scan, segment, write
from outsift.stages.fit import Encoding
from outsift.stages.read import Input
from outsift.stages.scan import Table
from outsift.storage.errors import InputError
from outsift.storage.options import ReadOptions, pasteable
from outsift.storage.readers import Source
from outsift.storage.run.group import Group
from outsift.stored import StoredRun
from outsift.workers.filters.planning import Demand
from outsift.workers.options import MethodOptions
from outsift.workers.prepare.sampling import sample_size, shown_size
from outsift.workers.thresholds.top_n import TopN


@dataclass(frozen=True)
class Work:
    """What a flow is to read, and where it stages the result."""

    source: Source
    reading: str  # names the input and the options that it is read with
    read: ReadOptions
    chunk_rows: int
    cache: Group | None
    result: Group


def detect(runner: StageRunner, work: Work, options: MethodOptions) -> Outcome:
    source, table = _scan(runner, work, partial(sample_size, options=options))
    table = scan.resampled(runner, table, options)
    _require_mostly_complete(table, options, work)
    wanted = _wanted(table, options)
    judged: Judged | Segments
    if work.read.by:
        judged = segments.judge(runner, source, table, work.read.by, options, wanted)
    else:
        judged = judging.judge(runner, table, options, Demand(wanted))
    top = flag.highest(runner, judged.verdicts, wanted) if wanted else None
    outcome = _finish(runner, work, source, table, judged, options, top)
    if outcome.counts.flagged < (wanted or 0):
        outcome.notes.append(f"Only {outcome.counts.flagged:,} rows could be flagged.")
    outcome.frozen = frozen.freeze(
        runner, judged.fleet if isinstance(judged, Segments) else judged.reference
    )
    return outcome


def score_new(runner: StageRunner, work: Work, old: Frozen) -> Outcome:
    """Score new rows against the table and the model of a finished run."""
    source, table = _scan(runner, work, lambda rows, width: shown_size(width))
    reference, cutoff = old.thaw(runner)
    judged: Judged | Segments
    if isinstance(reference, Fleet):
        judged = segments.judge_new(runner, source, table, work.read.by or (), reference)
    else:
        judged = judging.judge_new(runner, table, reference)
    top = TopN.at(cutoff) if old.options.ranked else None
    finished = StoredRun(old.url)
    outcome = _finish(runner, work, source, table, judged, old.options, top, finished)
    outcome.cutoff, outcome.reference = cutoff, old.url
    outcome.notes += old.notes
    outcome.drift = drift.measure(finished, work.result, outcome)
    return outcome


def _scan(
    runner: StageRunner, work: Work, sampled: Callable[[int, int], int]
) -> tuple[Input, Table]:
    source = read.run(runner, work.source, work.reading, work.chunk_rows, work.cache)
    if not source.layout.rows:
        raise InputError("The input has no rows.")
    table = scan.run(
        runner,
        source.layout,
        source.blocks,
        sampled(source.layout.rows, source.layout.columns),
        work.source.vectors,
    )
    return source, table


def _scorable(table: Table, options: MethodOptions) -> int:
    return table.rows - (table.incomplete if options.scale == "none" else table.empty)


def _require_mostly_complete(table: Table, options: MethodOptions, work: Work) -> None:
    """Unscaled, a row with a gap is not scored. A table is not judged by a small part of it."""
    complete, gaps = table.rows - table.incomplete, table.gaps
    if options.scale != "none" or table.incomplete - table.empty <= table.rows * (
        0.9 if work.read.columns else 0.5
    ):
        return
    worst = [
        j for j in sorted(gaps, key=lambda j: -gaps[j])[:5] if 2 * gaps[j] >= max(gaps.values())
    ]
    names = [work.source.columns[j] for j in worst]
    counts = ", ".join(f"{name!r} in {gaps[j]:,}" for name, j in zip(names, worst, strict=True))
    raise InputError(
        f"Only {complete:,} of {table.rows:,} rows are complete, and --scale none skips the rest. "
        f"Missing: {counts}. Use --scale auto, or {pasteable('--exclude', *names)}"
    )


def _wanted(table: Table, options: MethodOptions) -> int | None:
    rows = _scorable(table, options)
    if (options.top or 0) > rows:
        raise InputError(f"--top {options.top} is more than the {rows:,} rows that can be scored.")
    return max(1, round(options.share * rows)) if options.share else options.top


def _finish(
    runner: StageRunner,
    work: Work,
    source: Input,
    table: Table,
    judged: Judged | Segments,
    options: MethodOptions,
    top: TopN | None,
    reference: StoredRun | None = None,
) -> Outcome:
    """Flag, write the result arrays, and keep what explains them. New rows have a `reference`."""
    layout, result, names = table.layout, work.result, work.source.columns
    flags, shown = flag.run(runner, layout, judged.verdicts, top, result), keep.shown_rows(table)
    if isinstance(judged, Segments):
        fitted, model, blocks = _pooled(runner, table, options, reference), None, []
        unjudged = judged.unjudged
        scores, unscored = judged.scores, sorted(judged.small.examples + judged.unscored)[:5]
    else:
        fitted, model, blocks = judged.fitted, judged.reference.model, judged.reduced
        scores, unscored = [judged.scores], []
        at_risk = not reference.old if reference else table.gaps  # Format 1 kept too little.
        unjudged = segment.unjudged(runner, table, judged.reference) if at_risk else []
    written = write.run(runner, layout, model, blocks, [*scores, flags.verdicts], shown, result)
    examples = (
        keep.example_rows(shown, len(work.source.names)) if work.source.ignored else shown[:0]
    )
    batches = keep.values(
        runner, source, blocks, written, np.union1d(examples, np.array(unscored, int)), result
    )
    facts = keep.model(runner, fitted, model, written, result)
    columns = [names[j] for j in facts["used"]]
    outcome = Outcome(
        columns=columns,
        constant=sorted(set(names) - set(columns), key=names.index),
        counts=Counts(
            rows=table.rows,
            skipped=written.total("skipped"),
            incomplete=table.incomplete,
            cleared=written.total("cleared"),
            candidates=flags.candidates,
            flagged=flags.count,
        ),
        missing={names[j]: count for j, count in table.gaps.items()},
        unjudged=_by_name(unjudged, names, isinstance(judged, Segments)),
        cutoff=flags.cutoff,
        k=model.options.neighbours if model else options.neighbours,
        method=facts["method"],
        notes=list(facts["method"].get("warnings", [])),
        chunk_rows=layout.chunk_rows,
        tiles=judged.reference.index.size
        if isinstance(judged, Judged)
        else len(judged.fleet.buckets),
        file_rows=source.file_rows,
        flagged_pages=flags.batches,
        value_pages=batches["values"],
        example_pages=batches["examples"],
    )
    if model and (grid := model.dom):
        outcome.dom = DomCounts(P=grid.bins, T=grid.bins, kept_share=grid.kept / grid.rows)
    if isinstance(judged, Segments):
        count = judged.small.segments + len(judged.large) + len(judged.unscored)
        outcome.segments = SegmentCounts(
            count, judged.small.unscored + len(judged.unscored), unscored
        )
    _require_scored(work, outcome, _scorable(table, options))
    return outcome


def _pooled(
    runner: StageRunner, table: Table, options: MethodOptions, reference: StoredRun | None
) -> fit.Fitted:
    """One encoder for all segments. It only names the constant columns, and draws pictures."""
    if reference is None:
        return fit.run(runner, table, str(options.scale))
    return fit.for_new_rows(runner, table, Encoding(reference.result / "encoder", "float64"))


def _by_name(
    unjudged: list[segment.Unjudged], names: Sequence[str], segmented: bool
) -> dict[str, dict[str, int]]:
    totals: dict[str, dict[str, int]] = {}
    for j, rows, count in sorted(unjudged):
        total = totals.setdefault(names[j], {"rows": 0, "segments": 0})
        total["rows"] += rows
        total["segments"] += count * segmented
    return totals


def _require_scored(work: Work, outcome: Outcome, scorable: int) -> None:
    """ "No outliers" must never be said of a table that was not looked at."""
    counts, segments = outcome.counts, outcome.segments
    if counts.skipped < counts.rows:
        return
    if segments and segments.examples and scorable:
        example = np.array(segments.examples[:1])
        record = originals.records(work.result / "examples", outcome.example_pages, example)
        raise InputError(
            f"None of the {counts.rows:,} rows could be scored: each of their {segments.count:,} "
            "segments has too few rows to compare them with, or none in the finished run. "
            f"One is {cells.labels(record, work.read.by or ())[0]}."
        )
    worst = sorted(outcome.missing.items(), key=lambda item: -item[1])[:8]
    gaps = ", ".join(f"{name!r} in {count:,}" for name, count in worst)
    raise InputError(f"None of the {counts.rows:,} rows could be scored. Missing: {gaps}.")

"""The stages in order. Read this first: it follows a row from the input to its score."""

import itertools
from dataclasses import replace
from typing import Any

from outsift import budget, manifest
from outsift.engine.runner import StageRunner
from outsift.engine.shuffle import ShuffleInput
from outsift.settings import Settings
from outsift.stages import (
    calibrate,
    dom,
    expand,
    filter,
    flag,
    keep,
    partition,
    plan,
    probe,
    read,
    scan,
    score,
    search,
    write,
)
from outsift.stages import index as grid
from outsift.storage.errors import InputError
from outsift.storage.readers import Source
from outsift.storage.run.group import Group
from outsift.workers.options import MethodOptions
from outsift.workers.thresholds.top_n import Threshold

Attributes = dict[str, Any]


def detect(
    runner: StageRunner, source: Source, chunk_rows: int, result: Group, settings: Settings
) -> Attributes:
    """Find the outliers, stage the result in `result`, and return the run's attributes."""
    scanned = scan.run(runner, read.run(runner, source, chunk_rows))
    scan.require_mostly_complete(scanned, chosen=settings.columns is not None)
    require_rows(scanned.complete, settings)
    layout = plan.run(runner, scanned, scaled=settings.scale == "robust")

    dropping = _as_published(runner, scanned, layout, settings) if settings.paper else None
    index = grid.run(runner, layout, partition.run(runner, scanned, layout, dropping))
    probes = probe.run(runner, index, settings.k)

    runner.depend_on(result.name)
    skipping = (
        dom.run(runner, scanned, layout) if settings.filter == "dom" and not dropping else None
    )
    options, wanted = MethodOptions(**settings.part(MethodOptions)), _wanted(scanned, settings)
    for attempt in itertools.count():
        model = calibrate.run(runner, index, probes, options, wanted, attempt)
        pages, filtered = filter.run(runner, index, model, settings.filter == "adaptive", skipping)
        chains, candidates = expand.run(runner, index, model, pages, new=False)
        if candidates >= (wanted or 0) or model.level == -float("inf"):
            break

    model = score.fit(runner, layout, model, chains, candidates)
    scored = score.judge(runner, layout, model, chains)
    threshold = flag.highest(runner, scored, min(wanted, candidates)) if wanted else None
    flags = flag.run(runner, layout, model, chains, scored, threshold, result)
    attributes = _finish(runner, scanned, layout, model, filtered, flags, result, candidates, False)
    if published := dropping or skipping:
        share = published.kept / scanned.complete
        attributes["dom"] = {"P": published.bins, "T": published.bins, "kept_share": share}
    if flags.count < (wanted or 0):
        attributes["notes"].append(f"DOM's grid kept only {flags.count:,} rows to flag.")
    return {**attributes, "frozen": manifest.describe(index, model, dropping)}


def score_new(
    runner: StageRunner, source: Source, chunk_rows: int, result: Group, old: manifest.Run
) -> Attributes:
    """Score new rows against the table and the model of a finished run."""
    runner.depend_on(result.name)
    scanned = scan.run(runner, read.run(runner, source, chunk_rows))
    if not scanned.input.rows:
        raise InputError("The input has no rows.")
    layout = plan.for_new_rows(old.index.plan, scanned)
    index, model = replace(old.index, plan=layout), old.model

    routed = partition.run(runner, scanned, layout, old.dropping)
    pages, searched = search.run(runner, index, model, routed)
    chains, candidates = expand.run(runner, index, model, pages, new=True)

    scored = score.judge(runner, layout, model, chains)
    threshold = Threshold.at(old.cutoff) if model.options.ranked else None
    flags = flag.run(runner, layout, model, chains, scored, threshold, result)
    attributes = _finish(runner, scanned, layout, model, searched, flags, result, candidates, True)
    return {**attributes, "cutoff": old.cutoff, "reference": old.url}


def require_rows(rows: int, settings: Settings) -> None:
    if rows <= settings.k:
        remedy = " Lower -k, or give more rows." if rows > 1 else ""
        raise InputError(
            f"Too few rows: the input has {rows:,} complete {'row' if rows == 1 else 'rows'}, and "
            f"k = {settings.k} neighbours need at least {settings.k + 1}.{remedy}"
        )
    for name in ("top", "clusters"):
        if (count := getattr(settings, name) or 0) > rows:
            raise InputError(f"--{name} {count} is more than the {rows:,} complete rows.")


def _wanted(scanned: scan.Scan, settings: Settings) -> int | None:
    return max(1, round(settings.share * scanned.complete)) if settings.share else settings.top


def _as_published(
    runner: StageRunner, scanned: scan.Scan, layout: plan.Plan, settings: Settings
) -> dom.Dom | None:
    """The papers' scorers see only the rows that DOM's grid keeps, and all of those at once."""
    dropping = dom.run(runner, scanned, layout) if settings.filter == "dom" else None
    kept = dropping.kept if dropping else scanned.complete
    if kept <= settings.k:
        raise InputError(
            f"DOM's grid keeps {kept} rows, too few for k = {settings.k}. Try --filter none."
        )
    needed = budget.memory_for_paper(kept, layout.used, settings.method)
    remedy = f"--paper fits the method on all {kept:,} kept rows at once; the default does not."
    budget.require_memory(needed, runner.executor.resources, remedy)
    return dropping


def _finish(
    runner: StageRunner,
    scanned: scan.Scan,
    layout: plan.Plan,
    model: calibrate.Model,
    estimates: list[ShuffleInput],
    flags: flag.Flags,
    result: Group,
    candidates: int,
    new: bool,
) -> Attributes:
    table = scanned.input
    written = write.run(runner, scanned, layout, model, estimates, flags, result, new)
    value_pages = keep.values(runner, table, layout, written, result)
    facts = keep.model(runner, layout, model, result)
    columns = [table.columns[j] for j in facts["used"]]
    return {
        "columns": columns,
        "constant": sorted(set(table.columns) - set(columns), key=table.columns.index),
        "counts": {
            "rows": table.rows,
            "skipped": table.rows - scanned.complete,
            "cleared": written.total("cleared"),
            "candidates": candidates,
            "flagged": flags.count,
        },
        "missing": scanned.missing,
        "cutoff": flags.cutoff,
        "method": facts["method"],
        "notes": list(facts["method"].get("warnings", [])),
        "chunk_rows": layout.chunk_rows,
        "tiles": layout.tile_count,
        "flagged_pages": flags.pages,
        "value_pages": value_pages,
    }

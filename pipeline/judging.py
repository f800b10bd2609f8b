"""One table's rows, from its sample to the verdicts on its candidates.

This is the heart of `outsift.flow`, which runs it on the whole input or on each large segment.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from outsift import budget
from outsift.engine.runner import StageRunner
from outsift.engine.shuffle import ShuffleInput
from outsift.stages import calibrate, dom, expand, explain, filter, fit, index, probe, reduce, score
from outsift.stages.calibrate import Model
from outsift.stages.fit import Fitted
from outsift.stages.halo import Asking
from outsift.stages.probe import Probed
from outsift.stages.reduce import Reduced
from outsift.stages.rim import Reference
from outsift.stages.scan import Table
from outsift.storage.errors import InputError
from outsift.storage.run.group import Group
from outsift.workers import methods
from outsift.workers.filters.planning import Demand
from outsift.workers.options import MethodOptions


class TooFewRowsError(InputError):
    pass


@dataclass(frozen=True)
class Judged:
    fitted: Fitted
    reference: Reference  # what the rows were held against
    reduced: list[Reduced]  # the rows' own blocks
    scores: list[ShuffleInput]  # exact ones of rows that are no candidates, for each chunk
    verdicts: list[Group]


def judge(
    runner: StageRunner,
    table: Table,
    options: MethodOptions,
    demand: Demand,
    segment: int | None = None,
    encoder: Group | None = None,
) -> Judged:
    """A `segment`'s scores are divided by its threshold. A given `encoder` is not fitted again."""
    fitted = fit.run(runner, table, str(options.scale), encoder)
    if fitted.searched < options.fewest_rows():
        raise TooFewRowsError(_too_few(fitted.searched, options))
    options = options.for_rows(fitted.searched)
    grid = dom.run(runner, table, fitted.encoding) if options.filter == "dom" else None
    if options.paper:
        _require_room(runner, table, options, grid)
    asked = Probed(fitted, table.rows, grid if options.paper else None)
    probed = probe.run(runner, asked, table.layout.columns, options.neighbours, str(options.filter))
    for attempt in itertools.count():
        reference = _reference(
            runner, table, probed, options, demand._replace(attempt=attempt), grid
        )
        if segment is None:
            reference = replace(reference, model=replace(reference.model, divisor=1.0))
        asking = _asking(table, reference.model, new=False)
        filtered = filter.run(runner, asking, reference)
        chains = expand.run(runner, asking, reference, filtered.batches)
        model = score.fit(runner, reference.model, chains)
        chains = expand.further(runner, asking, replace(reference, model=model), chains)
        scored = score.run(runner, table, model, chains)
        if scored.candidates >= (demand.wanted or 0) or model.levels.threshold == -np.inf:
            break
    blocks = reference.reduced
    verdicts = explain.run(runner, table.layout, model, blocks, scored.verdicts, segment or 0)
    return Judged(fitted, replace(reference, model=model), blocks, filtered.scores, verdicts)


def judge_new(
    runner: StageRunner, table: Table, old: Reference, segment: int | None = None
) -> Judged:
    """New rows, against the rows and the model of a finished run."""
    fitted = fit.for_new_rows(runner, table, old.model.encoding)
    model = replace(old.model, encoding=fitted.encoding)
    blocks, inputs = reduce.run(runner, table, model, old.index.size, new=True)
    asking = _asking(table, model, new=True)
    filtered = filter.run_on_new_rows(runner, asking, old, inputs)
    chains = expand.run(runner, asking, old, filtered.batches)
    scored = score.run(runner, table, model, expand.further(runner, asking, old, chains))
    verdicts = explain.run(runner, table.layout, model, blocks, scored.verdicts, segment or 0)
    return Judged(fitted, old, blocks, filtered.scores, verdicts)


def _reference(
    runner: StageRunner,
    table: Table,
    probed: Probed,
    options: MethodOptions,
    demand: Demand,
    grid: dom.Dom | None,
) -> Reference:
    """Calibrate the model, clear what its cover proves, and index the rest."""
    asked = (probed, options, demand, table.layout.chunk_rows)
    model, tiles = calibrate.run(runner, *asked, moments=None)
    model = replace(model, dom=grid)
    blocks, inputs = reduce.run(runner, table, model, tiles)
    indexed = index.run(runner, "index", model.encoding, model.group / "tiles", inputs)
    reference = Reference(table.layout, model, indexed, blocks, probed.fitted.sample)
    if methods.create(options).needs_moments:
        moments = filter.measure(runner, _asking(table, model, new=False), reference)
        # Its cover clears nothing, so the tiles and the rows' marks are as they were.
        model = replace(calibrate.run(runner, *asked, moments=moments)[0], dom=grid)
    return replace(reference, model=model)


def _asking(table: Table, model: Model, new: bool) -> Asking:
    method = methods.create(model.options)
    return Asking(table.layout, model.encoding, method.k, method.expands, new)


def _too_few(rows: int, options: MethodOptions) -> str:
    found = (
        f"Too few rows: the input has {rows:,} {'row' if rows == 1 else 'rows'} that can be scored"
    )
    if options.k and 1 < rows <= options.k:
        return f"{found}, and k = {options.k} neighbours need {options.k + 1}. Lower -k."
    return f"{found}, and these options need at least {options.fewest_rows()}."


def _require_room(
    runner: StageRunner, table: Table, options: MethodOptions, grid: dom.Dom | None
) -> None:
    """The papers' methods see only the rows that DOM's grid keeps, and all of those at once."""
    kept = grid.kept if grid else table.rows
    if kept <= options.neighbours:
        raise TooFewRowsError(
            f"DOM's grid keeps {kept} rows, too few for k = {options.k}. Try --filter none."
        )
    needed = budget.memory_for_paper(kept, table.layout.columns, methods.create(options).fit_bytes)
    remedy = f"--paper fits the method on all {kept:,} kept rows at once; the default does not."
    budget.require_memory(needed, runner.executor.resources, remedy)

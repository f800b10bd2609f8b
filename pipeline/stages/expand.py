"""Expand: search the candidates' neighbours too, where the method needs their neighbours."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.task import Result, Task
from outsift.stages import rim
from outsift.stages.batches import NOWHERE, BatchWriter, load, open_by_task
from outsift.stages.calibrate import Model
from outsift.stages.halo import Asking
from outsift.stages.rim import Reference
from outsift.storage.run.group import Group
from outsift.workers import methods
from outsift.workers.methods.base import Searched
from outsift.workers.neighbours.search import nearest
from outsift.workers.neighbours.table import Found, join
from outsift.workers.prepare.encoder import Encoder


@dataclass(frozen=True)
class Chain:
    """A batch of possible candidates, then a batch for each hop taken from them."""

    batches: tuple[Group, ...]
    new: bool

    def candidates(self, model: Model) -> Found:
        found = load(self.batches[0])
        raw = model.method().weigh(found.searched(model.encoder()))
        return found.take(raw > model.levels.threshold)

    def around(self, encoder: Encoder, candidates: Found) -> Searched:
        """The table's rows whose neighbours are known, in row order."""
        return self.known(candidates, with_points=False).searched(encoder)

    def known(self, candidates: Found, with_points: bool) -> Found:
        own = candidates.take(np.arange(0)) if self.new else candidates
        tables = [own, *map(load, self.batches[1:])]
        if not with_points:
            tables = [table._replace(nearby=np.zeros((len(table.rows), 0))) for table in tables]
        known = join(tables)
        return known.take(np.argsort(known.rows))


def run(
    runner: StageRunner, asking: Asking, reference: Reference, batches: list[Group]
) -> list[Chain]:
    """To the candidates' own neighbours, which is as far as fitting the method looks."""
    chains = [Chain((batch,), asking.new) for batch in batches]
    return _grow(runner, asking, reference, chains, _first_hop, int(asking.with_points))


def further(
    runner: StageRunner, asking: Asking, reference: Reference, chains: list[Chain]
) -> list[Chain]:
    """As far as the fitted method still wants to look."""
    hops = asking.k if methods.create(reference.model.options).expands_further else 0
    return _grow(runner, asking, reference, chains, _further_hop, hops)


def _grow(
    runner: StageRunner,
    asking: Asking,
    reference: Reference,
    chains: list[Chain],
    hop: Callable[..., Result],
    most: int,
) -> list[Chain]:
    chains, growing = list(chains), list(range(len(chains)))
    # The neighbours are the table's own rows, even where the candidates are new ones.
    own = replace(asking, new=False)
    for _ in range(most):
        stage = runner.stage("expand", hop, [(asking, reference.model, chains[n]) for n in growing])
        added = {n: some for n, some in zip(growing, open_by_task(stage), strict=True) if some}
        if not (growing := list(added)):
            break
        completed = rim.complete(runner, "expand", own, reference, list(added.values()))
        for n, batch in zip(growing, completed, strict=True):
            chains[n] = Chain((*chains[n].batches, batch), asking.new)
    return chains


def _first_hop(task: Task, asking: Asking, model: Model, chain: Chain) -> Result:
    candidates = chain.candidates(model)
    wanted = model.method().expand(candidates.searched(model.encoder(), chain.new))
    return _ask(task, asking, model, candidates, wanted, chain.new)


def _further_hop(task: Task, asking: Asking, model: Model, chain: Chain) -> Result:
    encoder, candidates = model.encoder(), chain.candidates(model)
    known = chain.known(candidates, with_points=True)
    searched = candidates.searched(encoder, chain.new), known.searched(encoder)
    return _ask(task, asking, model, known, model.method().expand_further(*searched), False)


def _ask(
    task: Task, asking: Asking, model: Model, found: Found, wanted: np.ndarray, new: bool
) -> Result:
    """Store, unsearched, the `wanted` neighbours of some rows that are not among those."""
    rows, places = np.unique(found.neighbours[wanted], return_index=True)
    fresh = ~np.isin(rows, found.rows[:0] if new else found.rows)
    points = found.nearby[wanted][places[fresh]]
    if new:
        radii = _radii_among_probes(model.encoder(), model.group.array("probes"), points, asking.k)
    else:  # The row that led here and its other neighbours are k rows within this distance.
        distances = np.sqrt(found.squared)
        radii = (distances + distances[:, -1:])[wanted][places[fresh]]
    batches = BatchWriter(task, asking.layout.batch_bytes, NOWHERE)
    batches.add(Found.unsearched(rows[fresh], points, radii, asking.k), np.zeros(len(points), bool))
    return {**batches.close(), "rows_in": len(found.rows)}


def _radii_among_probes(
    encoder: Encoder, probes: np.ndarray, points: np.ndarray, k: int
) -> np.ndarray:
    positions = encoder.positions(points)
    # One of the probes may be the row itself, and centring has rounded them all.
    radii = nearest(encoder.positions(probes), k + 1, positions)[0][:, -1]
    return radii + 1e-12 * np.abs(positions).sum(axis=1)

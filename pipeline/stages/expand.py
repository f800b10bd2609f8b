"""Expand: search the candidates' neighbours too, where the method needs their neighbours."""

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
        own = candidates.take(np.arange(0)) if self.new else candidates
        tables = [own, *map(load, self.batches[1:])]
        known = join([table._replace(nearby=np.zeros((len(table.rows), 0))) for table in tables])
        return known.take(np.argsort(known.rows)).searched(encoder)


def run(
    runner: StageRunner, asking: Asking, reference: Reference, batches: list[Group]
) -> list[Chain]:
    chains = [Chain((batch,), asking.new) for batch in batches]
    growing = list(range(len(chains))) if asking.with_points else []
    # The neighbours are the table's own rows, even where the candidates are new ones.
    own = replace(asking, new=False)
    for _ in range(asking.k):
        stage = runner.stage(
            "expand", _expand, [(asking, reference.model, chains[n]) for n in growing]
        )
        added = {n: some for n, some in zip(growing, open_by_task(stage), strict=True) if some}
        if not (growing := list(added)):
            break
        completed = rim.complete(runner, "expand", own, reference, list(added.values()))
        for n, batch in zip(growing, completed, strict=True):
            chains[n] = Chain((*chains[n].batches, batch), asking.new)
    return chains


def _expand(task: Task, asking: Asking, model: Model, chain: Chain) -> Result:
    encoder, candidates, first = model.encoder(), chain.candidates(model), len(chain.batches) == 1
    last = candidates if first else load(chain.batches[-1])
    wanted = model.method().expand(
        last.searched(encoder, chain.new and first), model.levels.threshold
    )
    rows, places = np.unique(last.neighbours[wanted], return_index=True)
    fresh = ~np.isin(rows, chain.around(encoder, candidates).rows)
    points = last.nearby[wanted][places[fresh]]
    if chain.new and first:
        radii = _radii_among_probes(encoder, model.group.array("probes"), points, asking.k)
    else:  # The row that led here and its other neighbours are k rows within this distance.
        distances = np.sqrt(last.squared)
        radii = (distances + distances[:, -1:])[wanted][places[fresh]]
    batches = BatchWriter(task, asking.layout.batch_bytes, NOWHERE)
    batches.add(Found.unsearched(rows[fresh], points, radii, asking.k), np.zeros(len(points), bool))
    return {**batches.close(), "rows_in": len(last.rows)}


def _radii_among_probes(
    encoder: Encoder, probes: np.ndarray, points: np.ndarray, k: int
) -> np.ndarray:
    positions = encoder.positions(points)
    # One of the probes may be the row itself, and centring has rounded them all.
    radii = nearest(encoder.positions(probes), k + 1, positions)[0][:, -1]
    return radii + 1e-12 * np.abs(positions).sum(axis=1)

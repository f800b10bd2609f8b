"""Follow: count the candidates, and search the neighbours whose own neighbours the method needs."""

from dataclasses import dataclass

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.task import Result, Task
from outsift.stages import halo
from outsift.stages.batches import NOWHERE, BatchWriter, drafts_by_task, load
from outsift.stages.calibrate import Model
from outsift.stages.index import Index
from outsift.storage.run.group import Group
from outsift.workers.methods.base import Method, Searched
from outsift.workers.neighbours.search import nearest
from outsift.workers.neighbours.table import Found, join
from outsift.workers.prepare.encoder import Encoder


@dataclass(frozen=True)
class Chain:
    """A page of possible candidates, then a page for each hop taken from them."""

    pages: tuple[Group, ...]
    new: bool

    def split(self, space: Encoder, method: Method, level: float) -> tuple[Found, np.ndarray]:
        """The first page, and which of its rows are candidates."""
        found = load(self.pages[0])
        return found, method.weigh(found.searched(space)) > level

    def around(self, space: Encoder, candidates: Found) -> Searched:
        """The table's rows whose neighbours are known, in row order."""
        own = candidates.take(np.arange(0)) if self.new else candidates
        tables = [own, *map(load, self.pages[1:])]
        known = join([table._replace(nearby=np.zeros((len(table.rows), 0))) for table in tables])
        return known.take(np.argsort(known.rows)).searched(space)


def run(
    runner: StageRunner, index: Index, model: Model, pages: list[Group], new: bool
) -> tuple[list[Chain], int]:
    """The chains, and the number of candidates."""
    chains = [Chain((page,), new) for page in pages]
    counted = runner.stage("count", _count, [(index, model, chain) for chain in chains])
    growing = [n for n, result in enumerate(counted.results) if result["follows"]]
    for _ in range(model.options.k):
        if not growing:
            break
        stage = runner.stage("follow", _follow, [(index, model, chains[n]) for n in growing])
        added = {n: some for n, some in zip(growing, drafts_by_task(stage), strict=True) if some}
        growing = list(added)
        gathered = halo.run(runner, "follow", index, list(added.values()), model.options.k)
        for n, page in zip(growing, gathered, strict=True):
            chains[n] = Chain((*chains[n].pages, page), new)
    return chains, counted.total("rows_out")


def _count(task: Task, index: Index, model: Model, chain: Chain) -> Result:
    space, method = index.plan.space(), model.method()
    found, candidate = chain.split(space, method, model.level)
    follows = method.follows and bool(
        method.follow(found.take(candidate).searched(space, chain.new), model.level).any()
    )
    return {"rows_in": len(candidate), "rows_out": int(candidate.sum()), "follows": follows}


def _follow(task: Task, index: Index, model: Model, chain: Chain) -> Result:
    space, method, first = index.plan.space(), model.method(), len(chain.pages) == 1
    found, candidate = chain.split(space, method, model.level)
    candidates = found.take(candidate)
    last = candidates if first else load(chain.pages[-1])
    wanted = method.follow(last.searched(space, chain.new and first), model.level)
    rows, places = np.unique(last.neighbours[wanted], return_index=True)
    fresh = ~np.isin(rows, chain.around(space, candidates).rows)
    places, pager = places[fresh], BatchWriter(task, index.plan.page_bytes)
    points, k = last.nearby[wanted][places], model.options.k
    if chain.new and first:
        radii = _radii_from_sample(
            space.scaled(model.sample.array("points")), space.scaled(points), k
        )
    else:  # The row that led here and its other neighbours are k rows within this distance.
        distances = np.sqrt(last.squared)
        radii = (distances + distances[:, -1:])[wanted][places]
    pager.add(NOWHERE, Found.unsearched(rows[fresh], points, radii, k))
    return {**pager.close(), "rows_in": len(last.rows)}


def _radii_from_sample(sample: np.ndarray, points: np.ndarray, k: int) -> np.ndarray:
    # One of the sampled rows may be the row itself, and centring has rounded them all.
    return nearest(sample, k + 1, points)[0][:, -1] + 1e-12 * np.abs(points).sum(axis=1)

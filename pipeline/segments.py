"""`--by`: each segment is judged against itself, as if it were the only table.

Scores are divided by their segment's threshold. Only a very large segment goes through the filter.
Whether any other is judged in memory depends on the layout, so all its rows get exact scores.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from outsift import judging
from outsift.engine.runner import StageRunner
from outsift.engine.shuffle import ShuffleInput
from outsift.judging import Judged, TooFewRowsError
from outsift.stages import divide, flag, scan, segment, write
from outsift.stages.divide import Divided, Routing
from outsift.stages.read import Block, Input
from outsift.stages.rim import Reference
from outsift.stages.scan import Table
from outsift.stages.segment import Segmented, Unjudged
from outsift.storage.run.group import Group
from outsift.workers.filters.planning import Quota
from outsift.workers.options import MethodOptions
from outsift.workers.prepare.sampling import sample_size


@dataclass(frozen=True)
class Fleet:
    """What a run with segments keeps, so that new rows can be scored against it."""

    routing: Routing
    buckets: list[Group]  # A small segment's model is quicker to fit again than to store.
    large: dict[int, Reference]
    options: MethodOptions
    quota: Quota


@dataclass(frozen=True)
class Segments:
    fleet: Fleet
    small: Segmented
    large: list[Judged]
    estimates: list[list[ShuffleInput]]  # of each large segment, for each chunk of the result
    unscored: list[int]  # the first rows of large segments
    unjudged: list[Unjudged]  # of all segments

    @property
    def scores(self) -> list[list[ShuffleInput]]:
        """The exact ones come last, and replace the estimates."""
        return [*self.estimates, self.small.scores, *(judged.scores for judged in self.large)]

    @property
    def verdicts(self) -> list[Group]:
        return self.small.verdicts + [batch for judged in self.large for batch in judged.verdicts]

    @property
    def highest_threshold(self) -> float:
        models = (judged.reference.model for judged in self.large)
        return max([self.small.highest, *(m.levels.threshold / m.divisor for m in models)])


def judge(
    runner: StageRunner,
    source: Input,
    table: Table,
    by: Sequence[str],
    options: MethodOptions,
    wanted: int | None,
) -> Segments:
    # DOM's grid gives its dropped rows no score, so it is only applied to segments in memory.
    given = Routing(4 * table.layout.chunks, []) if options.filter == "dom" else None
    divided = divide.run(runner, source, table, by, options.neighbours, given)
    quota = Quota(wanted / table.rows if wanted else None)
    judged = _judge(runner, table, divided, options, quota)
    if wanted:
        # Each segment offered its share of candidates, but one may hold more of the highest rows.
        lowest = flag.lowest(runner, judged.verdicts, wanted) * (1 - 1e-9)
        if lowest < judged.highest_threshold:
            judged = _judge(runner, table, divided, options, quota._replace(highest=lowest))
    return judged


def judge_new(
    runner: StageRunner, source: Input, table: Table, by: Sequence[str], old: Fleet
) -> Segments:
    divided = divide.run(runner, source, table, by, old.options.neighbours, old.routing)
    small = segment.run(runner, table, divided.buckets, old.options, old.quota, old.buckets)
    large, unscored, unjudged = [], [], list(small.unjudged)
    for key, blocks in divided.large.items():
        if key in old.large:
            own = _table(runner, table, blocks, old.options)
            large.append(judging.judge_new(runner, own, old.large[key], key))
            unjudged += segment.unjudged(runner, own, old.large[key])
        else:
            unscored.append(blocks[0].first)
    return Segments(old, small, large, _estimates(runner, table, large), unscored, unjudged)


def _judge(
    runner: StageRunner, table: Table, divided: Divided, options: MethodOptions, quota: Quota
) -> Segments:
    unfiltered = replace(options, filter="none") if options.filter == "adaptive" else options
    small = segment.run(runner, table, divided.buckets, unfiltered, quota)
    large: dict[int, Judged] = {}
    unjudged = list(small.unjudged)
    for key, blocks in divided.large.items():
        own = _table(runner, table, blocks, options)
        chosen = options if own.rows > divide.FILTERED_ROWS else unfiltered
        with contextlib.suppress(TooFewRowsError):
            large[key] = judging.judge(runner, own, chosen, quota.demand(own.rows), key)
            unjudged += segment.unjudged(runner, own, large[key].reference) if own.gaps else []
    references = {key: judged.reference for key, judged in large.items()}
    fleet = Fleet(divided.routing, divided.buckets, references, unfiltered, quota)
    unscored = [blocks[0].first for key, blocks in divided.large.items() if key not in large]
    judged = list(large.values())
    return Segments(fleet, small, judged, _estimates(runner, table, judged), unscored, unjudged)


def _estimates(runner: StageRunner, table: Table, large: list[Judged]) -> list[list[ShuffleInput]]:
    covered = (judged for judged in large if judged.reference.model.covered)
    return [write.estimates(runner, table.layout, j.reference.model, j.reduced) for j in covered]


def _table(runner: StageRunner, whole: Table, blocks: list[Block], options: MethodOptions) -> Table:
    sampled = sample_size(sum(block.size for block in blocks), whole.layout.columns, options)
    table = scan.run(runner, whole.layout, blocks, sampled, whole.vectors)
    return scan.resampled(runner, table, options)

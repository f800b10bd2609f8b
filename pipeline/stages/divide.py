"""Divide: for `--by`, bring each segment's rows together.

Small segments go whole to a bucket, by their key. A large one's rows are stored as blocks, which
make it a table of its own. Both give the same result, so a rough count decides which is which.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.shuffle import ShuffleInput, ShufflePlan, joined
from outsift.engine.task import Result, Task
from outsift.stages.layout import Layout
from outsift.stages.read import Block, Input, Stretch
from outsift.stages.scan import Table
from outsift.storage.readers.convert import to_arrow, to_numpy
from outsift.storage.readers.keys import hashed
from outsift.storage.run.group import Group
from outsift.workers.kernels.sort import group
from outsift.workers.prepare.sampling import spaced

_SAMPLED = 32  # keys, for each stretch of rows as long as the largest small segment
_ALWAYS_SMALL = 30_000  # rows, if a block holds as many; the stages would take longer to start
# Past the second number of rows a segment goes through the filter. That is so far past the first
# that a rough count does not call it small.
_NEVER_SMALL, FILTERED_ROWS = 100_000, 250_000


@dataclass(frozen=True)
class Routing:
    buckets: int
    large: Sequence[int]  # keys


@dataclass(frozen=True)
class Divided:
    routing: Routing
    buckets: list[Group]  # "keys", "rows" and "columns", in order of key and then row
    large: dict[int, list[Block]]  # by key


def run(
    runner: StageRunner,
    source: Input,
    table: Table,
    by: Sequence[str],
    k: int,
    routing: Routing | None = None,
) -> Divided:
    """New rows follow the finished run's `routing`."""
    layout = table.layout
    small = min(2 * layout.buffer // (40 * k + 32 * layout.columns), _NEVER_SMALL)
    small = max(small, min(layout.chunk_rows, _ALWAYS_SMALL))
    sampled = min(_SAMPLED * layout.rows // small + 1, layout.rows)
    keys, samples = _keys(runner, source, by, sampled)
    weight = layout.rows / sampled  # rows that a sampled key stands for
    counts = Counter(key for sample in samples for key in sample)
    if routing is None:
        large = sorted(key for key, count in counts.items() if count * weight > small)
        rest = layout.rows - weight * sum(counts[key] for key in large)
        routing = Routing(int(4 * max(rest, 0) / layout.chunk_rows) + 1, large)
    receivers, targets = _receivers(routing, samples, layout.chunk_rows / weight)
    plan = layout.shuffle(len(keys), len(receivers))
    sending = zip(table.blocks, keys, targets, strict=True)
    sent = runner.stage("divide", _divide, [(layout, *s, routing, plan) for s in sending])
    inputs = runner.deliver("divide", sent, plan)
    busy = {
        n: (layout, rows) for n, rows in enumerate(inputs) if rows.fragments or n < routing.buckets
    }
    gathered = runner.stage("gather", _gather, busy)
    blocks: dict[int, list[Block]] = {}
    for n, output, result in zip(
        gathered.numbers, gathered.outputs(), gathered.results, strict=True
    ):
        if n >= routing.buckets:
            own = blocks.setdefault(receivers[n], [])
            start = own[-1].start + own[-1].size if own else 0
            own.append(Block((output,), start, result["rows_out"], result["first"]))
    return Divided(routing, gathered.outputs()[: routing.buckets], blocks)


def _keys(
    runner: StageRunner, source: Input, by: Sequence[str], sampled: int
) -> tuple[list[Group], list[list[int]]]:
    """For each block, its rows' stored keys, and a sample of them."""
    blocks, arguments = iter(source.blocks), []
    for stretch, start, stop in zip(
        source.stretches, source.starts, source.starts[1:], strict=False
    ):
        own: list[tuple[int, int]] = []
        while start < stop:
            own.append((start, next(blocks).size))
            start += own[-1][1]
        arguments += [(stretch, by, own, sampled, source.layout.rows)] if own else []
    stage = runner.stage("keys", _hash, arguments)
    return stage.listed("blocks"), [sample for r in stage.results for sample in r["samples"]]


def _receivers(
    routing: Routing, samples: list[list[int]], capacity: float
) -> tuple[list[int], list[list[int]]]:
    """Each receiver's key, and for each block the receivers of the large segments.

    A large segment has a receiver for each run of blocks that holds `capacity` of its sampled keys.
    """
    receivers = [0] * routing.buckets + list(routing.large)
    current, held, targets = list(range(routing.buckets, len(receivers))), Counter[int](), []
    for sample in map(Counter, samples):
        for place, key in enumerate(routing.large):
            if held[key] and held[key] + sample[key] > capacity:
                current[place], held[key] = len(receivers), 0
                receivers.append(key)
            held[key] += sample[key]
        targets.append(list(current))
    return receivers, targets


def _hash(
    task: Task,
    stretch: Stretch,
    by: Sequence[str],
    blocks: list[tuple[int, int]],
    sampled: int,
    total: int,
) -> Result:
    samples: list[list[int]] = []
    tables = stretch.part.keys(by, blocks[0][1])
    for (start, size), keys in zip(blocks, map(hashed, tables), strict=True):
        task.save(task.group / len(samples), {"keys": keys})
        samples.append(keys[spaced(sampled, total, start, start + size) - start].tolist())
    return {"blocks": list(range(len(blocks))), "samples": samples}


def _divide(
    task: Task,
    layout: Layout,
    block: Block,
    stored: Group,
    targets: list[int],
    routing: Routing,
    plan: ShufflePlan,
) -> Result:
    keys = stored.array("keys")
    receivers = keys.view(np.uint64) % np.uint64(routing.buckets)
    if targets:
        large = np.array(routing.large)
        places = np.minimum(np.searchsorted(large, keys), len(large) - 1)
        receivers = np.where(large[places] == keys, np.array(targets, np.uint64)[places], receivers)
    rows: np.ndarray = block.rows(np.arange(block.size)).astype(layout.row_type)
    task.writer(plan).send(
        receivers.astype(np.uint32), keys=keys, rows=rows, numbers=block.numbers()
    )
    task.consume(stored)
    return {"rows_in": block.size, "rows_out": block.size}


def _by_key(keys: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The places in a stable order of their keys. Those repeat, so counting beats sorting."""
    coded = to_arrow(keys).dictionary_encode()
    ranks = np.argsort(np.argsort(to_numpy(coded.dictionary))).astype(np.uint32)
    return group(ranks.take(to_numpy(coded.indices)), len(ranks), [places])[1][0]


def _gather(task: Task, layout: Layout, incoming: ShuffleInput) -> Result:
    none = {"keys": np.zeros(0, np.int64), "rows": np.zeros(0, layout.row_type)}
    got = joined(
        [{**none, "numbers": np.zeros((0, layout.columns), np.float32)}, *task.read(incoming)]
    )
    keys, rows = got["keys"], got["rows"]
    order = np.argsort(rows, kind="stable")
    order = _by_key(keys.take(order), order)
    columns = np.ascontiguousarray(got["numbers"].take(order, axis=0).T)
    counts = {
        "first": int(rows.min(initial=layout.rows)),
        "rows_in": len(rows),
        "rows_out": len(rows),
    }
    return {"keys": keys.take(order), "rows": rows.take(order), "columns": columns, **counts}

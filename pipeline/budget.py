"""How a table is cut up to fit in memory, and what the run will need."""

import math
from dataclasses import dataclass

from dask.utils import format_bytes

from outsift.engine.options import Resources
from outsift.storage import fs
from outsift.storage.errors import InputError
from outsift.storage.readers import Source
from outsift.storage.run.store import Store
from outsift.workers import methods
from outsift.workers.filters.planning import EXACT_ROWS
from outsift.workers.options import MethodOptions
from outsift.workers.prepare.sampling import sample_size

_INTERPRETER = 300e6  # Python with NumPy, Numba, Arrow and Dask loaded
_COPIES = 6  # of a block or tile, at a task's peak
_SAMPLED_VALUE = 24  # bytes, in all the forms that the sample takes while a method learns
_USABLE = 0.8  # a Dask worker pauses at this share of its limit
_LARGEST, _SMALLEST = 2**26, 2**21  # bytes of a block or tile
_FEWEST_ROWS = 50_000  # smaller tiles cost more in borders than they gain in parallel work


@dataclass(frozen=True)
class Budget:
    rows: int
    counted: bool  # or estimated from the files' size
    columns: int
    chunk_rows: int
    tiles: int
    memory_bytes: int  # for each worker
    scratch_bytes: int  # at the peak, with the result

    def __str__(self) -> str:
        return (
            f"rows     {'' if self.counted else 'about '}{self.rows:,} x {self.columns:,} columns\n"
            f"tiles    about {self.tiles:,} of {self.chunk_rows:,} rows\n"
            f"memory   up to {format_bytes(self.memory_bytes)} for each worker\n"
            f"scratch  up to {format_bytes(self.scratch_bytes)}"
        )


def row_bytes(columns: int) -> int:
    """A row's size in a block or tile, at most."""
    return 8 * max(columns, 3) + 8


def memory_needed(
    chunk_rows: int, rows: int, columns: int, options: MethodOptions, resources: Resources
) -> int:
    task = _COPIES * min(chunk_rows, max(rows, 1)) * row_bytes(columns)
    sampled = sample_size(rows, columns, options) * columns
    sample = sampled * _SAMPLED_VALUE * (2 if options.needs_dense_sample else 1)
    return math.ceil((_INTERPRETER + max(task * resources.threads_per_worker, sample)) / _USABLE)


def memory_for_paper(kept: int, columns: int, method_bytes: int) -> int:
    return math.ceil((_INTERPRETER + kept * (48 * columns + method_bytes)) / _USABLE)


def choose_chunk_rows(rows: int, columns: int, resources: Resources) -> int:
    """The largest tiles that fit, but enough of them to keep every thread busy."""
    room = (resources.memory * _USABLE - _INTERPRETER) / resources.threads_per_worker / _COPIES
    fitting = int(min(max(room, _SMALLEST), _LARGEST)) // row_bytes(columns)
    # With a whole number of rounds, no thread waits while another does a last task.
    rounds = max(-(-rows // (fitting * resources.threads)), 2)
    return min(fitting, max(-(-rows // (rounds * resources.threads)), _FEWEST_ROWS))


def scratch_needed(source: Source, options: MethodOptions, segmented: bool) -> int:
    """The stored numbers and marks, the result, the tiles, and the candidates' neighbours.

    How many rows the cover will clear is not known yet, so there is room for all in the tiles.
    """
    rows, k, width = source.estimated_rows, options.neighbours, len(source.columns)
    types = {field.name: field.type for field in source.schema}
    point = width * (4 if all(types.get(name) == "float32" for name in source.columns) else 8)
    tile_row = 1.2 * point + (5 if rows < 2**32 else 9)
    moved = tile_row + (point + 12) * segmented + 12 * (options.filter != "adaptive" or segmented)
    share = 1.0 if options.paper else options.share or (options.top or 0) / max(rows, 1)
    searched = min(rows * (1.2 * share + 0.005) + 2 * EXACT_ROWS, rows)
    neighbours = 32 * k + 3 * point + 100
    if methods.create(options).expands:
        neighbours += k * point
        searched = min(searched + 0.005 * rows * k, rows)
    return math.ceil(rows * (point + 14 + moved) + searched * neighbours + source.cache_bytes)


def require_disk(needed: int, store: Store) -> None:
    free = fs.free_bytes(store.url)
    # What an earlier attempt stored counts towards the need, but takes a while to add up.
    if free is not None and free < needed and free + fs.used_bytes(store.url) < needed:
        raise InputError(
            f"This run needs {format_bytes(needed)} of scratch space, and the disk of "
            f"{store.url} has {format_bytes(free)} free."
        )


def require_memory(needed: int, resources: Resources, remedy: str) -> None:
    if needed > resources.memory:
        raise InputError(
            f"This run needs {math.ceil(needed / 1e6):,}MB for each worker, and the limit is "
            f"{resources.memory // 10**6:,}MB. {remedy}"
        )

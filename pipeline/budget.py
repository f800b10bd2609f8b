"""How a table is cut up to fit in memory, and what the run will need."""

import math
from dataclasses import dataclass

from dask.utils import format_bytes

from outsift.engine.options import Resources
from outsift.settings import Settings
from outsift.storage import fs
from outsift.storage.errors import InputError
from outsift.storage.readers import Source
from outsift.storage.run.store import Store

_INTERPRETER = 300e6  # Python with NumPy, Numba, Arrow and Dask loaded
_COPIES = 6  # of a block or tile, at a task's peak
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


def sample_size(columns: int) -> int:
    """Rows whose exact neighbours describe the table, at most."""
    return min(10_000, 4_000_000 // columns)


def probe_count(rows: int, columns: int) -> int:
    """In many columns a search comes close to reading every row, so fewer are made."""
    affordable = max(10**11 // (rows * columns), 2500) if columns > 16 else rows
    return min(sample_size(columns), affordable)


def memory_needed(chunk_rows: int, columns: int, resources: Resources) -> int:
    task = _COPIES * max(chunk_rows * row_bytes(columns), sample_size(columns) * 8 * columns)
    return math.ceil((_INTERPRETER + task * resources.threads_per_worker) / _USABLE)


def memory_for_paper(kept: int, columns: int, method: str) -> int:
    """The published residual neighbours holds up to 64 neighbours of each row, several times."""
    row = 48 * columns + (3000 if method == "residual" else 400)
    return math.ceil((_INTERPRETER + kept * row) / _USABLE)


def choose_chunk_rows(rows: int, columns: int, resources: Resources) -> int:
    """The largest tiles that fit, but enough of them to keep every thread busy."""
    room = (resources.memory * _USABLE - _INTERPRETER) / resources.threads_per_worker / _COPIES
    fitting = int(min(max(room, _SMALLEST), _LARGEST)) // row_bytes(columns)
    return min(fitting, max(-(-rows // (2 * resources.threads)), _FEWEST_ROWS))


def scratch_needed(source: Source, settings: Settings) -> int:
    """Tiles with their boxes, scores on their way, the result, and the candidates' neighbours."""
    rows, k = source.estimated_rows, settings.k
    narrow = all(source.schema.field(name).type == "float32" for name in source.columns)
    point = len(source.columns) * (4 if narrow else 8)
    tile_row = point * (1.2 if source.counted else 2.2) + (5 if rows < 2**32 else 9)
    share = 1.0 if settings.paper else settings.share or (settings.top or 0) / max(rows, 1)
    candidates = rows * min(1.2 * share + 0.005, 1)
    return math.ceil(rows * (tile_row + 12) + candidates * (16 * k + (k + 4) * point + 50))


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

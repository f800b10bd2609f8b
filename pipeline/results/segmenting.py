"""Whether a table is several tables in one, so that `--by` would suit it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from outsift.results import originals
from outsift.storage.readers.convert import one_chunk, to_numpy
from outsift.stored import StoredRun

_MOST = 0.5  # of the variation
_FEWEST_ROWS = 20  # that a segment must have, on average, to be worth judging alone
_MOST_COLUMNS, _MOST_BATCHES = 32, 256  # that are looked at


class Suggestion(NamedTuple):
    column: str
    share: float  # of the scored columns' variation, on average


def suggestion(run: StoredRun) -> Suggestion | None:
    """The unscored column of few values that explains the most variation, if that is most of it."""
    manifest = run.manifest
    if (
        manifest.segments
        or manifest.reference
        or manifest.point_cloud
        or not manifest.example_pages
    ):
        return None
    rows, records = originals.examples(run.result, manifest.example_pages, _MOST_BATCHES)
    # Each value must also be seen a few times among the examples.
    most = min(manifest.counts.rows // _FEWEST_ROWS, len(rows) // 3)
    names = [
        n for n in manifest.ignored if n in records.column_names and n != manifest.settings["id"]
    ]
    keys = {name: _codes(records[name]) for name in names[: 4 * _MOST_COLUMNS]}
    keys = {name: key for name, key in keys.items() if 0 < key.max() < most}
    if not keys:
        return None
    sampled, numbers = (run.result / "sample").load("rows", "numbers").values()
    used = (run.result / "encoder").array("used")
    used = used[:: -(-len(used) // _MOST_COLUMNS)]
    columns = [ranks(column) for column in numbers[sampled.searchsorted(rows)].T[used]]
    shares = {name: np.mean([_explained(c, key) for c in columns]) for name, key in keys.items()}
    best = max(shares, key=lambda name: shares[name])
    return Suggestion(best, float(shares[best])) if shares[best] > _MOST else None


def _codes(column: pa.ChunkedArray) -> np.ndarray:
    """A number from 0 for each distinct value; all 0 for a type that `--by` cannot take."""
    cells = one_chunk(column)
    try:
        cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
        return to_numpy(cells.dictionary_encode("encode").indices)
    except pa.ArrowNotImplementedError:
        return np.zeros(len(cells), np.int32)


def ranks(values: np.ndarray) -> np.ndarray:
    """Ranks from 0 to 1, which outliers and skew cannot sway; NaN for a gap."""
    ordered = np.sort(values)
    places = ordered.searchsorted(values) + ordered.searchsorted(values, "right")
    return np.where(np.isfinite(values), places / (2 * len(values)), np.nan)


def _explained(values: np.ndarray, key: np.ndarray) -> float:
    """The share of the variance that lies between the keys, less what chance would put there."""
    present = ~np.isnan(values)
    values, key = values[present], key[present]
    sizes = np.bincount(key)
    if (spare := len(values) - np.count_nonzero(sizes)) < 2 or not np.ptp(values):
        return 0.0
    within = np.square(values - (np.bincount(key, values) / np.maximum(sizes, 1))[key]).sum()
    return float(1 - within / spare / values.var(ddof=1))

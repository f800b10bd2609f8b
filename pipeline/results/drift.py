"""How a batch of new rows differs, as a whole, from the reference table.

A column can be wrong in every row, say in kilometres for miles, while few rows stand out.
"""

import math

import numpy as np
import pyarrow as pa

from outsift.manifest import Drift, Outcome
from outsift.results import cells, originals
from outsift.results.wording import NAME_WIDTH, column, listed, number, percent
from outsift.storage.options import pasteable
from outsift.storage.readers.convert import to_arrow
from outsift.storage.readers.keys import hashed
from outsift.storage.run.group import Group, read_each
from outsift.storage.run.records import unpack
from outsift.stored import StoredRun

_CHANCE = 1e-4  # that a batch drawn like the reference table sets off one of the tests
_MANY = 0.1  # of the rows; a change in fewer is not one of the batch as a whole
_LEVELS = np.arange(1, 20) / 20  # of the quantiles that are compared; outliers do not reach them
_MEDIAN = len(_LEVELS) // 2
# To count, the quantiles must move by this share of the reference's spread, and this many times
# as far as they do between the reference's own stretches.
_SPREADS, _SWINGS = 0.5, 3
_FEWEST_STRETCHES, _SHORTEST_STRETCH = 6, 100
# The least common factor that counts, well short of the 1.6 from miles to kilometres.
_FACTOR = 1.3
_FEWEST_IN_SEGMENT = 30
_MORE_GAPS = 0.01  # the least rise, in the share of rows, that counts
_MOST_BATCHES = 256
_MOST_LISTED = 5

# The reference's numbers and the batch's: under "" as a whole, and then by the name of a segment.
Pairs = dict[str, list[np.ndarray]]


def measure(reference: StoredRun, result: Group, outcome: Outcome) -> Drift:
    """Of the new rows whose `outcome` is staged in `result`."""
    names, known = reference.manifest.read_columns, reference.manifest
    surprise = math.log(2 * len(names) / _CHANCE)
    pairs = _comparable(reference, result, outcome)
    schema = unpack((result / "values" / outcome.value_pages[0][0]).array("arrow")).schema
    share = outcome.counts.rows / known.counts.rows
    shifts = [
        _first_shift(name, cells.scored_type(schema, name), pairs, j, share, surprise)
        for j, name in enumerate(names)
        if not (reference.old and name in known.constant)  # Format 1 kept no such values.
    ]
    gaps = []
    for name, count in outcome.missing.items():
        old, new = (known.missing.get(name, 0), known.counts.rows), (count, outcome.counts.rows)
        if _has_risen(old, new, _MORE_GAPS, surprise):
            gaps.append({"column": name, "reference": old[0] / old[1], "new": new[0] / new[1]})
    return Drift(
        shifted=sorted(filter(None, shifts), key=lambda shift: -shift["distance"]),
        gaps=sorted(gaps, key=lambda gap: gap["reference"] - gap["new"]),
        cause=_cause(reference, result, outcome, surprise),
    )


def sentences(drift: Drift) -> list[str]:
    lines = [_shift_sentence(shift) for shift in drift.shifted[:_MOST_LISTED]]
    if rest := drift.shifted[_MOST_LISTED:]:
        lines.append(f"Also shifted: {listed([_name(shift) for shift in rest])}.")
    gaps = [
        f"{_name(gap)} {percent(gap['new'])} (reference: {percent(gap['reference'])})"
        for gap in drift.gaps
    ]
    lines += [f"More values are missing: {listed(gaps, _MOST_LISTED)}."] if gaps else []
    if cause := drift.cause:
        lines.append(f"{_name(cause)} explains {cause['share']:.0%} of the flags.")
        if any(s["column"] == cause["column"] and s["outside"] > 0.5 for s in drift.shifted):
            lines[-1] += " If it is meant to move on, repeat the reference run and add "
            lines[-1] += pasteable("--exclude", cause["column"])
    return lines


def _name(entry: dict) -> str:
    return column(entry["column"], NAME_WIDTH)


def _shift_sentence(shift: dict) -> str:
    where = f" in {shift['segment']}" if "segment" in shift else ""
    text = f"{_name(shift)} has shifted{where}: {shift['change']}"
    if shift["outside"] >= _MANY:
        text += f"; {shift['outside']:.0%} of its values lie outside the reference's range"
    return text + "."


def _comparable(reference: StoredRun, result: Group, outcome: Outcome) -> Pairs:
    """Sampled numbers of the reference table and of the batch, in row order.

    A batch from some of the segments is held against those segments, in like proportions.
    """
    runs = (reference.result, reference.manifest.example_pages), (result, outcome.example_pages)
    samples = [(group / "sample").load("rows", "numbers") for group, _ in runs]
    if not (by := reference.manifest.settings.get("by")):
        return {"": [sample["numbers"] for sample in samples]}
    keys, numbers = [], []
    for (group, index), sample in zip(runs, samples, strict=True):
        rows, records = originals.examples(group, index, _MOST_BATCHES)
        records = records.select(by).filter(to_arrow(np.isin(rows, sample["rows"])))
        keys.append(hashed(records))
        numbers.append(sample["numbers"][np.isin(sample["rows"], rows)])
    pairs = {"": [some[chosen] for some, chosen in zip(numbers, _matched(*keys), strict=True)]}
    for key, first, count in zip(*np.unique(keys[1], True, return_counts=True), strict=True):
        if count >= _FEWEST_IN_SEGMENT:
            (label,) = cells.labels(records.slice(first, 1), by)
            pairs[label] = [some[own == key] for some, own in zip(numbers, keys, strict=True)]
    return pairs


def _matched(old: np.ndarray, new: np.ndarray) -> list[np.ndarray]:
    """Masks that pick equally many rows of each key from both."""
    names, codes = np.unique(np.concatenate([old, new]), return_inverse=True)
    sides = np.split(codes, [len(old)])
    counts = [np.bincount(side, minlength=len(names)) for side in sides]
    masks = []
    for side, count in zip(sides, counts, strict=True):
        order, turn = np.argsort(side, kind="stable"), np.empty(len(side), np.int64)
        turn[order] = np.arange(len(side)) - (np.cumsum(count) - count)[side[order]]
        wanted, own = np.minimum(*counts)[side], count[side]
        masks.append((turn + 1) * wanted // own > turn * wanted // own)  # evenly spaced
    return masks


def _first_shift(
    name: str, kind: pa.DataType, pairs: Pairs, j: int, share: float, surprise: float
) -> dict | None:
    """Of column `j` in the whole batch, or else in the first segment that has another unit.

    `share` is the size of the batch, against that of the reference table.
    """
    for segment, pair in pairs.items():
        before, after = (some[np.isfinite(some[:, j]), j].astype(np.float64) for some in pair)
        if not (len(before) and len(after)):
            continue
        if not segment:
            if any(test(before, after, share, surprise) for test in (_is_far, _is_multiplied)):
                return _shift(name, kind, before, after)
        elif _is_multiplied(before, after, share, surprise + math.log(len(pairs))):
            return _shift(name, kind, before, after) | {"segment": segment}
    return None


def _is_far(before: np.ndarray, after: np.ndarray, share: float, surprise: float) -> bool:
    """Whether the values have moved far for their spread, or out of their range."""
    old, new = np.sort(before), np.sort(after)
    if _distance(old, new) <= max(math.sqrt(surprise / 2 * (1 / len(old) + 1 / len(new))), _MANY):
        return False
    usual, found = _quantiles(old), _quantiles(new)
    # Ordinary days swing, but seldom by one factor throughout, as another unit does.
    swing = 0.0 if _is_scaled(usual, found) else _swing(before, share)
    least = max(_SPREADS * _moved(usual, usual[_MEDIAN]), _SWINGS * swing)
    return _moved(usual, found) > least or _outside(old, new) > 0.5


def _is_multiplied(before: np.ndarray, after: np.ndarray, share: float, surprise: float) -> bool:
    """Whether amounts have changed by one factor, which may be little for their spread."""
    if any(_quantiles(values)[0] < 0 or values.max() <= 0 for values in (before, after)):
        return False
    old, new = (np.log(values[values > 0]) for values in (before, after))
    steps = _quantiles(new) - _quantiles(old)
    step = np.median(steps)
    least = max(math.log(_FACTOR), 2 * _moved(steps, step), _SWINGS * _level_swing(old, share))
    return bool(abs(step) > least) and _rank_chance(np.sort(old), new) < 2 * math.exp(-surprise)


def _rank_chance(old: np.ndarray, new: np.ndarray) -> float:
    """Of so high or low a mean rank among the sorted `old` values, by Mann and Whitney's test.

    It sees a common step in far fewer rows than Kolmogorov and Smirnov's does.
    """
    rank = np.mean([old.searchsorted(new, side) for side in ("left", "right")]) / len(old)
    return math.erfc(abs(rank - 0.5) / math.sqrt((1 / len(old) + 1 / len(new)) / 6))


def _outside(old: np.ndarray, new: np.ndarray) -> float:
    return float(np.mean((new < old[0]) | (new > old[-1])))


def _shift(name: str, kind: pa.DataType, before: np.ndarray, after: np.ndarray) -> dict:
    old, new = np.sort(before), np.sort(after)
    return {
        "column": name,
        "distance": _distance(old, new),
        "reference_median": float(old[len(old) // 2]),
        "median": float(new[len(new) // 2]),
        "outside": _outside(old, new),
        "change": _change(kind, _quantiles(old), _quantiles(new)),
    }


def _quantiles(values: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    return np.sort(values)[..., (_LEVELS * values.shape[-1]).astype(int)]


def _moved(before: np.ndarray, after: np.ndarray) -> float:
    """How far quantiles lie from others on average, in the column's own units."""
    return float(np.abs(after - before).mean())


def _is_scaled(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether multiplying the quantiles explains their move far better than adding to them."""
    if min(before[0], after[0]) <= 0:
        return False
    factor, step = np.median(after / before), np.median(after - before)
    return 2 * _moved(before * factor, after) < _moved(before + step, after)


def _swing(values: np.ndarray, share: float) -> float:
    """How far the quantiles move from one batch-sized stretch of the reference table to the next.

    Delays differ from one ordinary day to another, and distances do not.
    """
    if len(values) < _FEWEST_STRETCHES:
        return 0.0
    stretches = _quantiles(_stretches(values, share))
    return _moved(stretches[:-1], stretches[1:])


def _level_swing(values: np.ndarray, share: float) -> float:
    """The standard deviation of a stretch's mean, less the part that is due to chance."""
    if len(values) < 2 * _FEWEST_STRETCHES:
        return 0.0
    stretches = _stretches(values, share)
    chance = stretches.var(axis=1, ddof=1).mean() / stretches.shape[1]
    return math.sqrt(max(np.mean(np.diff(stretches.mean(axis=1)) ** 2) / 2 - chance, 0))


def _stretches(values: np.ndarray, share: float) -> np.ndarray:
    size = min(max(round(share * len(values)), _SHORTEST_STRETCH), len(values) // _FEWEST_STRETCHES)
    return values[: len(values) // size * size].reshape(-1, size)


def _distance(old: np.ndarray, new: np.ndarray) -> float:
    """Kolmogorov and Smirnov's, between sorted values."""
    gaps = (
        old.searchsorted(new, side) / len(old) - new.searchsorted(new, side) / len(new)
        for side in ("left", "right")
    )
    return float(max(np.abs(gap).max() for gap in gaps))


def _change(kind: pa.DataType, before: np.ndarray, after: np.ndarray) -> str:
    """From the quantiles: in terms of the median, unless it is the spread that has changed."""
    now, then = cells.contrasted(kind, after[[_MEDIAN, 0, -1]], before[[_MEDIAN, 0, -1]])
    if 2 * abs(after[_MEDIAN] - before[_MEDIAN]) <= _moved(before, after):
        found = f"are {now[1]}" if after[0] == after[-1] else f"lie from {now[1]} to {now[2]}"
        usual = then[1] if before[0] == before[-1] else f"{then[1]} to {then[2]}"
        return f"most values {found}, against {usual} in the reference"
    text = f"its median is {now[0]}, against {then[0]} in the reference"
    if _is_scaled(before, after) and not cells.is_time(kind):
        text += f" ({number(after[_MEDIAN] / before[_MEDIAN], 3)} times)"
    return text


def _cause(reference: StoredRun, result: Group, outcome: Outcome, surprise: float) -> dict | None:
    """The column that most reasons name first, if more rows are flagged than in the reference."""
    old, new = (
        (counts.flagged, counts.rows) for counts in (reference.manifest.counts, outcome.counts)
    )
    names = reference.manifest.read_columns
    if not _has_risen(old, new, 0, surprise):
        return None
    counts = read_each(
        lambda batch: np.bincount(batch.array("columns")[:, 0] + 1, minlength=len(names) + 1)[1:],
        [result / "flagged" / batch for batch in outcome.flagged_pages],
    )
    shares = np.sum(counts, axis=0) / new[0]
    worst = int(shares.argmax())
    return {"column": names[worst], "share": float(shares[worst])} if shares[worst] > 0.5 else None


def _has_risen(old: tuple[int, int], new: tuple[int, int], least: float, surprise: float) -> bool:
    """Whether a count in so many rows is a clearly higher share than before, and not by chance."""
    # A table that had none may yet have had a few. In a large batch, a slight rise is no news.
    before, after = (old[0] + 1) / (old[1] + 2), new[0] / new[1]
    if after < before + max(least, min(before, _MANY)):
        return False
    rest = (1 - after) * math.log((1 - after) / (1 - before)) if after < 1 else 0
    return new[1] * (after * math.log(after / before) + rest) > surprise  # Chernoff's bound

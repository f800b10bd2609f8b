"""The distribution of the scores, with the cut-off."""

from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from outsift.results import flagged
from outsift.results.report import canvas
from outsift.results.report.canvas import Picture
from outsift.results.wording import number
from outsift.stored import StoredRun
from outsift.workers.prepare.kinds import Kind

MOST_CHUNKS = 32
MOST_SCORES = 1_000_000
BINS = 90
# The axis ends within this factor of the cut-off, so that one wild row cannot flatten it.
REACH = 1000.0
Sort = tuple[str, str, np.ndarray, float]  # label, colour, sampled scores, and rows in all


def picture(run: StoredRun) -> Picture:
    counts, ordinary = run.manifest.counts, _unflagged(run)
    scores, kind = flagged.spread(run, MOST_SCORES, "score", "kind").values()
    # A faulty cell earns its row a fixed score, which measures nothing.
    outliers = scores[kind < Kind.PLACEHOLDER]
    sorts = [
        ("not flagged", canvas.ORDINARY, ordinary, counts.rows - counts.skipped - counts.flagged),
        (
            "flagged",
            canvas.ISOLATED,
            outliers,
            counts.flagged * len(outliers) / max(len(scores), 1),
        ),
    ]
    sorts = [sort for sort in sorts if len(sort[2])]
    # A method with outputs of its own decides by those, and may lift the scores of the rows that it
    # flags. On one axis the lift would look like a gap in the data.
    apart = len(sorts) == 2 and bool(run.details) and outliers.min() > 1.1 * ordinary.max()
    figure, panels = canvas.panels(1 + apart, 3.0)
    cutoff = run.manifest.cutoff if len(outliers) and not apart else None
    marked = "lowest flagged" + " in the reference" * bool(run.manifest.reference)
    for panel, own in zip(panels, [sorts[:1], sorts[1:]] if apart else [sorts], strict=True):
        _histogram(panel, own, cutoff, marked, counts.rows)
    caption = "Both axes are logarithmic, and the end bars include any scores beyond them."
    if apart:
        caption += " This method lifts the scores that it flags, so each side has its own axis."
    if not (ordinary.all() and outliers.all()):
        caption += " Rows that score 0 are not drawn."
    if len(outliers) < len(scores):
        caption += " Rows with a faulty cell are flagged without a distance, and are not drawn."
    if counts.cleared:
        caption += " The score of a row that the filter cleared is an estimate."
    if len(ordinary) + len(scores) < counts.rows - counts.skipped:
        caption += " Heights are scaled up from a sample."
    return Picture("Scores and the cut-off", canvas.data_url(figure), caption)


def _histogram(panel: Any, sorts: list[Sort], cutoff: float | None, marked: str, rows: int) -> None:
    edges = _edges(np.concatenate([np.zeros(0), *(values for _, _, values, _ in sorts)]), cutoff)
    for label, colour, values, total in sorts:
        heights = np.histogram(np.clip(values[values > 0], edges[0], edges[-1]), edges)[0]
        panel.stairs(heights * total / len(values), edges, fill=True, color=colour, label=label)
    if cutoff:
        canvas.mark_limit(panel, cutoff, f"{marked} {number(cutoff)}")
    panel.set(xscale="log", xlabel="score", ylabel="rows", ylim=(0.5, 2 * rows))
    panel.set_yscale("log")
    panel.xaxis.set_major_locator(
        LogLocator(subs=(1, 2, 5) if edges[-1] < 1e3 * edges[0] else (1,))
    )
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
        axis.set_minor_formatter(NullFormatter())


def _unflagged(run: StoredRun) -> np.ndarray:
    rows, size = run.summary["counts"]["rows"], run.summary["chunk_rows"]
    chunks = np.unique(np.linspace(0, (rows - 1) // size, MOST_CHUNKS).round().astype(int))
    if rows <= MOST_SCORES:
        chunks = np.arange(-(-rows // size))
    step, found = -(-min(rows, len(chunks) * size) // MOST_SCORES), []
    for chunk in chunks.tolist():
        score, outlier = (run.chunk(name, chunk)[::step] for name in ("score", "outlier"))
        found.append(score[~outlier & ~np.isnan(score)])
    return np.concatenate(found)


def _edges(scores: np.ndarray, cutoff: float | None) -> np.ndarray:
    """Logarithmic bins, one of which starts at the cut-off."""
    positive = scores[scores > 0] if (scores > 0).any() else np.ones(1)
    pivot = cutoff or np.median(positive)
    low = min(np.quantile(positive, 0.0005), pivot / 2)
    high = np.clip(positive.max(), 1.5 * pivot, REACH * pivot)
    below, above = np.log([low / pivot, high / pivot])
    # A cut-off that is itself wild must not push the ordinary rows off the axis.
    below = max(below, np.log(np.median(positive) / pivot / REACH)) if below < -1 else below
    below = min(below, -np.log(2))
    width = (above - below) / BINS
    return pivot * np.exp(width * np.arange(np.floor(below / width), np.ceil(above / width) + 1))

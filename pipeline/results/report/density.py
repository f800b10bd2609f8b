"""The ordinary rows' density, with the outliers on it."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure

from outsift.results import flagged
from outsift.results.report import canvas
from outsift.results.report.canvas import Picture
from outsift.results.wording import column, counted
from outsift.run import Run

# An axis reaches at most this many times the ordinary rows' range beyond them.
ROOM = 4.0
_SHADES = LinearSegmentedColormap.from_list("density", ["#c9dbe9", canvas.ORDINARY, "#1d4566"])
Limits = tuple[float, float]


def picture(run: Run, drawn: flagged.Arrays, ranked: np.ndarray) -> Picture:
    """`drawn` are flagged rows; `ranked` are the columns, most often responsible first."""
    figure = draw(run, drawn, ranked)
    whose = "the reference table's" if "reference" in run.summary else "the"
    caption = f"Blue is the density of a sample of {whose} ordinary rows."
    count, total = len(drawn["points"]), run.summary["counts"]["flagged"]
    if count < total:
        caption += f" An even choice of {count:,} of the {counted(total, 'outlier')} is drawn."
    if count and len(ranked) > 2:
        caption += " An outlier that looks ordinary in one view stands out in other columns."
    if count and len(ranked) > 3:
        caption += " These three columns are the most often responsible."
    title = "Where the outliers lie" if count else "Where the rows lie"
    return Picture(title, canvas.data_url(figure), caption)


def draw(run: Run, drawn: flagged.Arrays, ranked: np.ndarray) -> Figure:
    columns = np.sort(ranked[:3])
    names = [column(run.summary["columns"][j], canvas.LABEL_WIDTH) for j in columns]
    ordinary = flagged.ordinary_points(run)[:, columns].T.astype(np.float64)
    outliers = drawn["points"][:, columns].T.astype(np.float64)
    limits = [_limits(*values) for values in zip(ordinary, outliers, strict=True)]
    pairs = list(combinations(range(len(columns)), 2))
    figure, panels = canvas.panels(len(pairs) or 1, 4.8 if len(pairs) == 1 else 3.6)
    if not pairs:
        heights = panels[0].hist(ordinary[0], np.linspace(*limits[0], 121), color=canvas.ORDINARY)
        top = heights[0].max()
        rug = np.stack([outliers[0], np.full(outliers.shape[1], 0.04 * top)])
        _mark(panels[0], rug, drawn["grouped"], [limits[0], (0, 1.05 * top)])
        panels[0].set(xlabel=names[0], ylabel="sampled rows")
    for axes, (x, y) in zip(panels, pairs, strict=False):
        _shade(
            axes,
            ordinary[[x, y]],
            [limits[x], limits[y]],
            (140, 70) if len(pairs) == 1 else (64, 64),
        )
        _mark(axes, outliers[[x, y]], drawn["grouped"], [limits[x], limits[y]])
        if (centres := run.details.get("centres")) is not None:
            axes.plot(*centres[:, columns[[x, y]]].T, "+", color=canvas.INK, ms=8, label="centre")
        axes.set(xlabel=names[x], ylabel=names[y])
    return figure


def kinds(grouped: np.ndarray) -> Iterator[tuple[str, str, np.ndarray]]:
    """The label, colour and mask of each kind of outlier that is present."""
    both = ("isolated", canvas.ISOLATED, ~grouped), ("in a group", canvas.GROUP, grouped)
    return (kind for kind in both if kind[2].any())


def _limits(ordinary: np.ndarray, outliers: np.ndarray) -> Limits:
    low, high = np.quantile(ordinary, [0.001, 0.999], method="nearest")
    room = ROOM * (high - low) or np.inf
    values = np.concatenate([ordinary, outliers])
    values = values[(values >= low - room) & (values <= high + room)]
    low, high = values.min(), values.max()
    margin = max(0.05 * (high - low), 1e-12 * abs(high)) if high > low else max(abs(high), 1) / 2
    return low - margin, high + margin


def _shade(axes: Any, points: np.ndarray, limits: list[Limits], bins: tuple[int, int]) -> None:
    counts = np.histogram2d(points[0], points[1], bins, limits)[0].T
    axes.imshow(
        np.ma.masked_equal(counts, 0),
        _SHADES,
        LogNorm(1, max(counts.max(), 2)),
        aspect="auto",
        interpolation="nearest",
        origin="lower",
        extent=np.ravel(limits),
    )


def _mark(axes: Any, points: np.ndarray, grouped: np.ndarray, limits: list[Limits]) -> None:
    low, high = np.transpose(limits)
    placed = np.clip(points.T, low, high)
    off = (placed != points.T).any(axis=1)
    size = 20 if len(placed) < 300 else 8
    for label, colour, which in kinds(grouped):
        style = {"edgecolors": "white", "linewidths": 0.3, "rasterized": len(placed) > 300}
        axes.scatter(*placed[which & ~off].T, size, colour, label=label, **style)
    if off.any():
        style = {"clip_on": False, "rasterized": off.sum() > 300, "linewidths": 1.2}
        axes.scatter(
            *placed[off].T, 24, canvas.ISOLATED, marker="x", label="off the scale", **style
        )
    axes.set(xlim=limits[0], ylim=limits[1])
    axes.locator_params(nbins=5)

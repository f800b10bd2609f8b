"""The ordinary rows' density, with the outliers on it."""

from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, LogNorm

from outsift.results.flagged import Arrays
from outsift.results.report import canvas
from outsift.results.report.axes import Axis
from outsift.results.report.canvas import Picture
from outsift.results.wording import counted
from outsift.stored import StoredRun

_SHADES = LinearSegmentedColormap.from_list("density", ["#c9dbe9", canvas.ORDINARY, "#1d4566"])


def picture(run: StoredRun, drawn: Arrays, ranked: np.ndarray) -> Picture:
    """`drawn` are flagged rows; `ranked` are the scored columns, most often responsible first."""
    ordinary, places = _ordinary(run), np.sort(ranked[:3])
    columns = [Axis(run, place, ordinary, drawn["numbers"]) for place in places]
    pairs = list(combinations(range(len(columns)), 2))
    figure, panels = canvas.panels(len(pairs) or 1, 4.8 if len(pairs) == 1 else 3.6)
    if not pairs:
        _histogram(panels[0], columns[0], drawn["kind"])
    for panel, pair in zip(panels, pairs, strict=False):
        x, y = (columns[n] for n in pair)
        _view(panel, x, y, drawn["kind"], (140, 70) if len(pairs) == 1 else (64, 64))
        if (centres := run.details.get("centres")) is not None:
            placed = (columns[n].placed(centres[:, places[n]]) for n in pair)
            panel.plot(*placed, "+", color=canvas.INK, ms=8, label="centre")
    count, caption = len(drawn["kind"]), _caption(run, drawn)
    if any(axis.warped for axis in columns):
        caption += " A warped axis is spaced as the score sees it."
    if count and len(ranked) > 2:
        caption += " An outlier that looks ordinary in one view stands out in other columns."
    if count and len(ranked) > 3:
        caption += " These three columns are the most often responsible."
    if run.manifest.segments:
        caption += " All segments are drawn together, though each was judged alone."
    title = "Where the outliers lie" if count else "Where the rows lie"
    return Picture(title, canvas.data_url(figure), caption)


def survey(run: StoredRun, drawn: Arrays) -> Picture:
    """A point cloud from above and from the side, each with one scale for both its axes."""
    ordinary = _ordinary(run)
    x, y, z = (Axis(run, place, ordinary, drawn["numbers"]) for place in range(3))
    along, across = sorted((x, y), key=lambda axis: -np.ptp(axis.limits))
    shapes = [np.ptp(up.limits) / np.ptp(along.limits) for up in (across, z)]
    heights = np.clip(shapes, 0.12, 0.6)
    figure, panels = canvas.stacked(heights)
    for panel, up, title in zip(panels, (across, z), ("From above", "From the side"), strict=True):
        panel.scatter(along.ordinary, up.ordinary, 2, canvas.ORDINARY, lw=0, rasterized=True)
        _mark(panel, along, up.outliers, up.limits, drawn["kind"])
        up.mark(panel.yaxis)
        panel.ticklabel_format(style="plain", useOffset=False)
        panel.yaxis.get_major_locator().set_params(nbins="auto")
        panel.set_title(title, loc="left")
        panel.set_aspect("equal")
    return Picture(
        "Where the noise lies",
        canvas.data_url(figure),
        _caption(run, drawn) + " Both views are to scale.",
    )


def _ordinary(run: StoredRun) -> np.ndarray:
    numbers, outlier = (run.result / "sample").load("numbers", "outlier").values()
    return numbers[~outlier]


def _caption(run: StoredRun, drawn: Arrays) -> str:
    whose = "the reference table's" if run.old and run.manifest.reference else "the"
    noun = "points" if run.manifest.point_cloud else "rows"
    caption = f"Blue is a sample of {whose} {noun} that were not flagged."
    if (count := len(drawn["kind"])) < (total := run.manifest.counts.flagged):
        caption += f" {count:,} of the {counted(total, 'outlier')} are drawn."
    return caption


def _histogram(panel: Any, x: Axis, kinds: np.ndarray) -> None:
    heights = panel.hist(x.ordinary, np.linspace(*x.limits, 121), color=canvas.ORDINARY)[0]
    top = max(heights.max(), 1)
    _mark(panel, x, np.full(len(kinds), 0.04 * top), (0, 1.05 * top), kinds)
    panel.set(ylabel="sampled rows")


def _view(panel: Any, x: Axis, y: Axis, kinds: np.ndarray, bins: tuple[int, int]) -> None:
    counts = np.histogram2d(x.ordinary, y.ordinary, bins, [x.limits, y.limits])[0].T
    panel.imshow(
        np.ma.masked_equal(counts, 0),
        _SHADES,
        LogNorm(1, max(counts.max(), 2)),
        aspect="auto",
        interpolation="nearest",
        origin="lower",
        extent=(*x.limits, *y.limits),
    )
    _mark(panel, x, y.outliers, y.limits, kinds)
    y.mark(panel.yaxis)


def _mark(
    panel: Any, x: Axis, heights: np.ndarray, limits: tuple[float, float], kinds: np.ndarray
) -> None:
    """Draw the outliers that have both values; those beyond the limits, at the edge."""
    points = np.column_stack([x.outliers, heights])
    present = ~np.isnan(points).any(axis=1)
    points, kinds = points[present], kinds[present]
    placed = np.clip(points, *np.transpose([x.limits, limits]))
    off, many = (placed != points).any(axis=1), len(placed) > 300
    for label, colour, which in canvas.kinds(kinds):
        style = {"edgecolors": "white", "linewidths": 0.3, "rasterized": many}
        panel.scatter(*placed[which & ~off].T, 8 if many else 20, colour, label=label, **style)
        style = {"clip_on": False, "rasterized": many, "linewidths": 1.2}
        if (which & off).any():
            panel.scatter(*placed[which & off].T, 24, colour, marker="x", **style)
    if off.any():
        panel.scatter([], [], 24, canvas.INK, marker="x", label="off the scale")
    x.mark(panel.xaxis)
    panel.set(xlim=x.limits, ylim=limits)

"""Pictures of a method's outputs. `ranked` are the columns, most often responsible first."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from outsift.results.report import canvas
from outsift.results.report.canvas import Picture
from outsift.results.wording import column, number
from outsift.stored import StoredRun

MOST_POINTS = 20_000
MOST_CENTRES = 20
MOST_COLUMNS = 8


def _odar_space(run: StoredRun, ranked: np.ndarray) -> Picture:
    details = run.details
    step = len(details["rho"]) // MOST_POINTS + 1
    # The density is negative, and falls exponentially with distance.
    sparseness, h = np.log(-details["rho"][::step]), details["h"][::step]
    cut = np.log(-run.summary["method"]["density_cut_off"])
    if len(h):
        typical = np.quantile(sparseness, 0.9, method="lower")
        sparseness = np.minimum(sparseness, max(3 * max(typical, cut), 1))
    figure, (axes,) = canvas.panels(1, 3.4)
    beyond = sparseness > cut
    sides = ("within", canvas.ORDINARY, ~beyond), ("beyond", canvas.ISOLATED, beyond)
    for label, colour, which in sides:
        axes.scatter(sparseness[which], h[which], 12, colour, lw=0, rasterized=True, label=label)
    canvas.mark_limit(axes, cut, "ODAR's cut-off")
    axes.set(xlabel="sparseness: log(-local density)", ylabel="high-order density")
    caption = (
        "The rows that ODAR clustered. Outliers lie to the lower right: they are in a sparse "
        "place, and few other rows have a density like theirs. The sparsest are drawn at the edge."
    )
    return Picture("The ODAR space", canvas.data_url(figure), caption)


def _residual_curve(run: StoredRun, ranked: np.ndarray) -> Picture:
    curve, stop = run.details["curve"], run.summary["method"]["stopping_k"]
    figure, (axes,) = canvas.panels(1, 2.9)
    axes.plot(np.arange(1, len(curve) + 1), curve, "o-", color=canvas.ORDINARY, ms=4, clip_on=False)
    canvas.mark_limit(axes, stop, f"stops at k = {stop}")
    axes.set(xlabel="neighbours, k", ylabel="rows with no mutual neighbour")
    axes.set_ylim(0, max(1.05 * curve.max(initial=0), 1))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    caption = (
        "As k grows, fewer rows lack a mutual neighbour. The method reads the links where the "
        "curve levels off, and flags the rows that they do not tie to the rest."
    )
    return Picture("The residual curve", canvas.data_url(figure), caption)


def _centres(run: StoredRun, ranked: np.ndarray) -> Picture:
    every, columns = run.details["centres"], np.sort(ranked[:MOST_COLUMNS])
    centres = every[np.argsort(every[:, columns[0]])][:MOST_CENTRES, columns]
    span = np.ptp(centres, axis=0)
    shades = (centres - centres.min(axis=0)) / np.where(span > 0, span, 1)
    figure, (axes,) = canvas.panels(1, 0.6 + 0.27 * len(centres))
    axes.pcolormesh(shades, cmap="Blues", vmin=-0.1, vmax=2, edgecolors="white", lw=1)
    for (row, place), value in np.ndenumerate(centres):
        axes.text(place + 0.5, row + 0.5, number(value), ha="center", va="center")
    names = [column(run.summary["columns"][j], 128 // max(len(columns), 4)) for j in columns]
    axes.set_xticks(np.arange(len(columns)) + 0.5, names)
    axes.set_yticks(np.arange(len(centres)) + 0.5, [f"centre {n + 1}" for n in range(len(centres))])
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    axes.invert_yaxis()
    caption = "In the table's units; darker is higher. An outlier is typical of no centre."
    if centres.size < every.size:
        caption += (
            f" Shown: {len(centres)} of {len(every)} centres, "
            f"in {len(columns)} of {every.shape[1]:,} columns."
        )
    return Picture("The UPFC centres", canvas.data_url(figure), caption)


def pictures(run: StoredRun, ranked: np.ndarray) -> list[Picture]:
    """Those for which the run has the outputs."""
    drawers = {"rho": _odar_space, "curve": _residual_curve, "centres": _centres}
    return [drawers[output](run, ranked) for output in run.details if output in drawers]

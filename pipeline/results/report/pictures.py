"""The report's pictures, in order. Each is drawn from a bounded number of rows."""

import numpy as np

from outsift.results import flagged
from outsift.results.report import canvas, density, methods, scores
from outsift.results.report.canvas import Picture
from outsift.results.wording import column
from outsift.run import Run

MOST_DRAWN = 1500
MOST_BARS = 8


def pictures(run: Run) -> list[Picture]:
    drawn = flagged.spread(run, MOST_DRAWN, "numbers", "columns", "kind")
    used, first = flagged.used(run), drawn["columns"][:, 0]
    drawn.update(
        points=np.nan_to_num(drawn["numbers"][:, used]).clip(-1e150, 1e150),
        grouped=drawn["kind"] == 1,
    )
    blamed = np.where(first < 0, -1, np.searchsorted(used, first))
    width = len(run.summary["columns"])
    counts = np.bincount(blamed[blamed >= 0], minlength=width)
    ranked = np.argsort(-counts, kind="stable")
    with canvas.styled():
        found = [density.picture(run, drawn, ranked), scores.picture(run)]
        if width > 1 and counts.any():
            found.append(_causes(run, blamed, drawn["grouped"], ranked[counts[ranked] > 0]))
        own = methods.PICTURES.get(run.summary["settings"]["method"])
        return [*found, own(run, ranked)] if own else found


def _causes(run: Run, blamed: np.ndarray, grouped: np.ndarray, ranked: np.ndarray) -> Picture:
    columns = ranked[:MOST_BARS]
    figure, (axes,) = canvas.panels(1, 0.9 + 0.27 * len(columns))
    places, left = np.arange(len(columns)), np.zeros(len(columns))
    for label, colour, which in density.kinds(grouped):
        shares = 100 * (blamed[which, None] == columns).sum(axis=0) / len(blamed)
        axes.barh(places, shares, 0.65, left, color=colour, label=label)
        left += shares
    axes.set_yticks(
        places, [column(run.summary["columns"][j], canvas.LABEL_WIDTH) for j in columns]
    )
    axes.set(xlabel="% of the flagged rows", xlim=(0, 1.05 * left.max()))
    axes.invert_yaxis()
    caption = "The column in which each flagged row differs most from what is usual near it."
    if len(ranked) > len(columns):
        caption += f" These are the {len(columns)} most frequent of {len(ranked):,}."
    return Picture("Which columns are responsible", canvas.data_url(figure), caption)

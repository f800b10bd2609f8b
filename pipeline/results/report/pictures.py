"""The report's pictures, in order. Each is drawn from a bounded number of rows."""

import numpy as np

from outsift.results import clumps, flagged
from outsift.results.findings import Findings
from outsift.results.flagged import Arrays
from outsift.results.report import canvas, density, methods, scores
from outsift.results.report.canvas import Picture
from outsift.results.wording import column
from outsift.stored import StoredRun
from outsift.workers.prepare.kinds import Kind

MOST_DRAWN = 1500
MOST_BARS = 8


def pictures(run: StoredRun, findings: Findings) -> list[Picture]:
    names = ("rows", "numbers", "columns", "usual", "kind", "segment")
    # An even choice alone would miss a few single errors among many placeholders.
    even, highest = flagged.spread(run, MOST_DRAWN, *names), findings.top_rows()
    for some in (even, highest):
        some["kind"] = clumps.membership(run, some)[1]
    highest = flagged.take(highest, ~np.isin(highest["rows"], even["rows"]))
    drawn = {name: np.concatenate([even[name], highest[name]]) for name in names}
    first, used = even["columns"][:, 0], (run.result / "encoder").array("used")
    counts = np.bincount(first[first >= 0], minlength=len(run.manifest.read_columns))
    # A faulty cell needs no picture to be understood, so the other rows choose the columns.
    searched = first[(first >= 0) & (even["kind"] < Kind.PLACEHOLDER)]
    ranked = np.lexsort((-counts[used], -np.bincount(searched, minlength=len(counts))[used]))
    in_view = np.isin(drawn["columns"][:, 0], used[ranked[:3]])
    drawn = flagged.take(drawn, in_view | (drawn["kind"] < Kind.PLACEHOLDER))
    spatial = run.manifest.point_cloud and len(used) == 3
    with canvas.styled():
        found = [density.survey(run, drawn) if spatial else density.picture(run, drawn, ranked)]
        found += [scores.picture(run)]
        if len(counts) > 1 and counts.any() and not spatial:
            found.append(_causes(run, even, counts))
        return found + methods.pictures(run, ranked)


def _causes(run: StoredRun, even: Arrays, counts: np.ndarray) -> Picture:
    blamed, total = even["columns"][:, 0], np.count_nonzero(counts)
    columns = np.argsort(-counts, kind="stable")[: min(total, MOST_BARS)]
    figure, (axes,) = canvas.panels(1, 0.9 + 0.27 * len(columns))
    places, left = np.arange(len(columns)), np.zeros(len(columns))
    for label, colour, which in canvas.kinds(even["kind"]):
        shares = 100 * (blamed[which, None] == columns).sum(axis=0) / len(blamed)
        axes.barh(places, shares, 0.65, left, color=colour, label=label)
        left += shares
    names = run.manifest.read_columns
    axes.set_yticks(places, [column(names[j], canvas.LABEL_WIDTH) for j in columns])
    axes.set(xlabel="% of the flagged rows", xlim=(0, 1.05 * left.max()))
    axes.invert_yaxis()
    caption = "The column that each flagged row's reason names first."
    if total > len(columns):
        caption += f" These are the {len(columns)} most frequent of {total:,}."
    return Picture("Which columns are responsible", canvas.data_url(figure), caption)

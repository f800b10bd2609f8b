"""The look that the report's pictures share, and how they get into the page."""

import base64
import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from outsift.workers.prepare.kinds import Kind

ORDINARY, ISOLATED, GROUP, FAULT, INK = "#6f9bbd", "#d9541a", "#7b45bd", "#0b8a6b", "#1c2733"
LABEL_WIDTH = 32
_WIDTH_INCHES = 10.0
_STYLE = {
    # The browser sets the text, since it has fonts for every script.
    "svg.fonttype": "none",
    "svg.hashsalt": "outsift",
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.edgecolor": "#b8c2cc",
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 7),
    "xtick.color": "#566575",
    "ytick.color": "#566575",
    "legend.frameon": False,
}


class Picture(NamedTuple):
    title: str
    url: str
    caption: str


@contextlib.contextmanager
def styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(count: int, height: float) -> tuple[Figure, Any]:
    figure = Figure((_WIDTH_INCHES, height), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False)[0]


def stacked(shapes: np.ndarray) -> tuple[Figure, Any]:
    """Panels one above another, each with its height as a share of their width."""
    figure = Figure(
        (_WIDTH_INCHES, (0.9 * _WIDTH_INCHES * shapes + 0.9).sum()), layout="constrained"
    )
    return figure, figure.subplots(len(shapes), height_ratios=shapes.tolist())


def kinds(kind: np.ndarray) -> Iterator[tuple[str, str, np.ndarray]]:
    """The label, colour and mask of each sort of outlier that is present."""
    every = (
        ("faulty cell", FAULT, kind >= Kind.PLACEHOLDER),
        ("in a group", GROUP, kind == Kind.CLUMP),
        ("isolated", ISOLATED, kind == Kind.ISOLATED),
    )
    return (sort for sort in every if sort[2].any())


def mark_limit(axes: Any, value: float, label: str) -> None:
    axes.axvline(value, color=INK, linewidth=1, linestyle="--", label=label)


def data_url(figure: Figure) -> str:
    """The finished figure, with one legend for all its panels."""
    found: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        found.update(zip(labels, handles, strict=True))
    if found:
        place: Any = "outside upper right"
        figure.legend(list(found.values()), list(found), loc=place, ncols=len(found))
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", dpi=170, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()

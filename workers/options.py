"""Options that the methods read. `outsift.settings` explains the metadata."""

from dataclasses import dataclass, field
from typing import Any

# Each is a module in `outsift.workers.methods`.
METHODS = ("multiscale", "knn", "residual", "odar", "upfc")


def _upfc(help: str, **limits: Any) -> dict[str, Any]:
    return {"help": f"upfc: {help}", "method": "upfc", **limits}


@dataclass(frozen=True, kw_only=True)
class MethodOptions:
    method: str = field(
        default="multiscale", metadata={"help": "How rows are scored.", "choices": METHODS}
    )
    top: int | None = field(
        default=None,
        metadata={"help": "Flag this many rows.  [default: the method's own cut-off]", "min": 1},
    )
    share: float | None = field(
        default=None,
        metadata={"help": "Flag this share of the rows, such as 0.01.", "above": 0, "below": 1},
    )
    k: int = field(default=10, metadata={"help": "Neighbours of each row.", "min": 1, "max": 256})
    paper: bool = field(
        default=False,
        metadata={"help": "The method as published: no scaling, DOM's grid, its own cut-off."},
    )
    clusterer: Any = field(
        default="kmeans",
        metadata={
            "help": "odar: how the ODAR space is split.",
            "method": "odar",
            "choices": ("kmeans", "dpc", "delta"),
            "protocol": "fit_predict",
        },
    )
    clusters: int | None = field(
        default=None, metadata=_upfc("clusters.  [default: chosen from the data]", min=1, max=256)
    )
    approach: int = field(
        default=2, metadata=_upfc("test the mean (1) or largest (2) typicality.", min=1, max=2)
    )
    alpha: float | None = field(
        default=None, metadata=_upfc("flag at or below this typicality.", above=0, below=1)
    )
    m: float = field(default=2.0, metadata=_upfc("membership exponent.", above=1))
    eta: float = field(default=2.0, metadata=_upfc("typicality exponent.", above=1))
    a: float = field(default=1.0, metadata=_upfc("weight of membership.", above=0))
    b: float = field(default=1.0, metadata=_upfc("weight of typicality.", above=0))

    @property
    def ranked(self) -> bool:
        """Whether the user, not the method, says how many rows are flagged."""
        return self.top is not None or self.share is not None

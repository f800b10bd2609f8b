"""Options that every method reads. `outsift.settings` explains the metadata."""

from dataclasses import dataclass, field, replace
from typing import Self

# Each is a package in `outsift.workers.methods`. The first is the default.
METHODS = ("multiscale", "knn", "residual", "odar", "upfc")
USUAL_K = 10


@dataclass(frozen=True, kw_only=True)
class MethodOptions:
    """A method with options of its own adds them in a subclass."""

    method: str = field(
        default=METHODS[0], metadata={"help": "How rows are scored.", "choices": METHODS}
    )
    top: int | None = field(
        default=None,
        metadata={"help": "Flag this many rows.  [default: the method's own cut-off]", "min": 1},
    )
    share: float | None = field(
        default=None,
        metadata={"help": "Flag this share of the rows, such as 0.01.", "above": 0, "below": 1},
    )
    k: int | None = field(
        default=None,
        metadata={
            "help": f"Neighbours of each row.  [default: {USUAL_K}, or fewer in a tiny table]",
            "min": 1,
            "max": 256,
        },
    )
    paper: bool = field(
        default=False,
        metadata={"help": "The method as published: no scaling, DOM's grid, its own cut-off."},
    )
    scale: str | None = field(
        default=None,
        metadata={
            "help": "auto warps and decorrelates the columns; robust gives each one unit; none "
            "suits columns that share a unit.  [default: auto, and none for point clouds]",
            "choices": ("auto", "robust", "none"),
        },
    )
    filter: str | None = field(
        default=None,
        metadata={
            "help": "adaptive loses nothing; dom is the published grid, which can; none scores "
            "every row in full.  [default: adaptive]",
            "choices": ("adaptive", "dom", "none"),
        },
    )
    # It has no help, so it is no option: the input decides it.
    point_cloud: bool = False

    @property
    def ranked(self) -> bool:
        """Whether the user, not the method, says how many rows are flagged."""
        return self.top is not None or self.share is not None

    @property
    def cut_offs(self) -> list[str]:
        """The options, among those given, that each state a cut-off."""
        return [name for name in ("top", "share") if getattr(self, name) is not None]

    @property
    def in_own_units(self) -> bool:
        """Whether the columns go unscaled unless `scale` says otherwise."""
        return self.paper or self.point_cloud

    @property
    def module(self) -> str:
        """Of the method's package: the one that binds METHOD."""
        return "method"

    @property
    def needs_dense_sample(self) -> bool:
        """Whether the method is worth a sample of millions of rows."""
        return False

    @property
    def neighbours(self) -> int:
        return self.k or USUAL_K

    def for_input(self, point_cloud: bool) -> Self:
        """With the defaults that depend on other options, or on the input, filled in."""
        known = replace(self, point_cloud=point_cloud)
        scale = self.scale or ("none" if known.in_own_units else "auto")
        return replace(
            known, scale=scale, filter=self.filter or ("dom" if self.paper else "adaptive")
        )

    def for_rows(self, rows: int) -> Self:
        """With k settled for a table of this many rows."""
        return replace(self, k=self.k or (USUAL_K if rows > USUAL_K else max((rows - 1) // 2, 1)))

    def fewest_rows(self) -> int:
        """Of a table that can be judged. Fewer than five rows do not show what is usual."""
        return self.k + 1 if self.k else 5

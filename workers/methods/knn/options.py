"""The options of `knn`: the two cut-offs that point-cloud tools know."""

from dataclasses import dataclass, field

from outsift.workers.options import MethodOptions


@dataclass(frozen=True, kw_only=True)
class KnnOptions(MethodOptions):
    sigma: float | None = field(
        default=None,
        metadata={
            "help": "flag a mean distance this many standard deviations above that of all rows.",
            "min": 0,
        },
    )
    radius: float | None = field(
        default=None,
        metadata={"help": "flag a row whose k-th neighbour is this far or farther.", "above": 0},
    )

    @property
    def cut_offs(self) -> list[str]:
        return super().cut_offs + [n for n in ("sigma", "radius") if getattr(self, n) is not None]

    @property
    def in_own_units(self) -> bool:
        return super().in_own_units or self.sigma is not None or self.radius is not None


OPTIONS = KnnOptions

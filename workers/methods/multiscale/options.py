"""`multiscale` has no options of its own, but another form for a scanned surface."""

from dataclasses import dataclass

from outsift.workers.options import MethodOptions


@dataclass(frozen=True, kw_only=True)
class MultiscaleOptions(MethodOptions):
    @property
    def needs_dense_sample(self) -> bool:
        return self.point_cloud and self.scale == "none"

    @property
    def module(self) -> str:
        return "surface" if self.needs_dense_sample else "method"


OPTIONS = MultiscaleOptions

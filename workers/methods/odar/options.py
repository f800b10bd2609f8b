"""The options of `odar`."""

from dataclasses import dataclass, field
from typing import Any

from outsift.workers.options import MethodOptions


@dataclass(frozen=True, kw_only=True)
class OdarOptions(MethodOptions):
    clusterer: Any = field(
        default="kmeans",
        metadata={
            "help": "how the ODAR space is split.",
            "choices": ("kmeans", "dpc", "delta"),
            "protocol": "fit_predict",
        },
    )


OPTIONS = OdarOptions

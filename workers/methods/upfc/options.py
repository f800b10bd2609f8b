"""The options of `upfc`."""

from dataclasses import dataclass, field
from typing import Any

from outsift.workers.options import MethodOptions


def _option(default: Any, help: str, **limits: float) -> Any:
    return field(default=default, metadata={"help": help, **limits})


@dataclass(frozen=True, kw_only=True)
class UpfcOptions(MethodOptions):
    clusters: int | None = _option(
        None, "clusters.  [default: chosen from the data]", min=1, max=256
    )
    approach: int = _option(2, "test the mean (1) or largest (2) typicality.", min=1, max=2)
    alpha: float | None = _option(None, "flag at or below this typicality.", above=0, below=1)
    m: float = _option(2.0, "membership exponent.", above=1)
    eta: float = _option(2.0, "typicality exponent.", above=1)
    a: float = _option(1.0, "weight of membership.", above=0)
    b: float = _option(1.0, "weight of typicality.", above=0)

    def fewest_rows(self) -> int:
        return max(super().fewest_rows(), self.clusters or 0)


OPTIONS = UpfcOptions

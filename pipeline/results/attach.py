"""A run's results as columns of the caller's own frame."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from outsift.run import Run


def attach(run: "Run", frame: Any) -> Any:
    results = {name: getattr(run, name).compute() for name in ("score", "outlier", "status")}
    return frame.assign(**{f"outsift_{name}": values for name, values in results.items()})

"""What the stage runner needs of the place where tasks run."""

from collections.abc import Callable
from typing import Any, Protocol

from outsift.engine.options import Resources

# A Dask graph of calls that do not depend on each other. They exchange rows through the store.
Graph = dict[tuple[str, int], tuple[Callable[[], Any]]]


class Executor(Protocol):
    resources: Resources

    def check(self, inputs: list[str], stores: list[str]) -> None:
        """Raise InputError unless every worker can run outsift and see these paths.

        The first store is the one to be written.
        """

    def run(self, stage: str, graph: Graph, done: Callable[[Any, Any], None]) -> None:
        """Run every task, and call `done` with each key and result."""

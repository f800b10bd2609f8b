"""A dashboard for long runs that costs nothing unless someone opens it.

Dask's dashboard needs a cluster, and even one inside this process takes a second to start. So a
long run on threads only listens on a port and prints the link. The first visit starts the
cluster, whose dashboard takes over that port, and the tasks that have not begun move there.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from outsift.engine.executor import Executor, Graph
from outsift.engine.options import Resources
from outsift.engine.progress import Progress
from outsift.engine.threads import Threads

# A run is long if its input has this many values, or once it has lasted this many seconds.
LONG_VALUES, LONG_SECONDS = 100_000_000, 10.0
_MOVED = object()  # in place of the result of a task that is left to the cluster


@contextlib.contextmanager
def once_long(values: int, action: Callable[[], None]) -> Iterator[None]:
    """Call `action` as soon as the run within this block is known to be long."""
    if values >= LONG_VALUES:
        action()
        yield
        return
    timer = threading.Timer(LONG_SECONDS, action)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


class MovableThreads(Threads):
    """Runs tasks on threads until the dashboard is opened, and on a cluster from then on."""

    def __init__(
        self,
        resources: Resources,
        start_cluster: Callable[[int], AbstractContextManager[Executor]],
        progress: Progress,
    ) -> None:
        super().__init__(resources)
        self._start_cluster, self._progress = start_cluster, progress
        self._cluster: Executor | None = None
        self._stack, self._lock, self._closed = contextlib.ExitStack(), threading.Lock(), False

    def offer_dashboard(self) -> None:
        from outsift.engine.doorbell import Doorbell

        with contextlib.suppress(OSError):  # A run that may not listen goes on without a link.
            doorbell = Doorbell(self._move)
            self._stack.callback(doorbell.close)
            self._progress.note_once(f"Dashboard: {doorbell.link}")

    def run(self, stage: str, graph: Graph, done: Callable[[Any, Any], None]) -> None:
        left = dict(graph)

        def finished(key: Any, result: Any) -> None:
            if result is not _MOVED:
                del left[key]
                done(key, result)

        if not self._cluster:
            calls = {k: (functools.partial(self._unless_moved, f),) for k, (f,) in graph.items()}
            super().run(stage, calls, finished)  # type: ignore[arg-type]
        if left and self._cluster:
            self._cluster.run(stage, left, done)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._stack.close()

    def _move(self, port: int) -> None:
        with self._lock:
            if not (self._closed or self._cluster):
                self._cluster = self._stack.enter_context(self._start_cluster(port))

    def _unless_moved(self, call: Callable[[], Any]) -> Any:
        return _MOVED if self._cluster else call()

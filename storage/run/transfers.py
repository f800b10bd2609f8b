"""Requests to an object store that run while a task computes, within a bound on memory."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

from outsift.storage import fs

T = TypeVar("T")
IN_FLIGHT_BYTES = 8 << 20


class Transfers(Generic[T]):
    """A queue of calls under way. Results, and errors, are collected in order."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(fs.AT_ONCE, "outsift-transfer")
        self._queue: deque[tuple[Future[T], int]] = deque()
        self._bytes = 0

    def __bool__(self) -> bool:
        return bool(self._queue)

    def has_room(self, size: int) -> bool:
        """Whether a transfer of this many bytes may start. One alone always may."""
        fits = len(self._queue) < fs.AT_ONCE and self._bytes + size <= IN_FLIGHT_BYTES
        return fits or not self._queue

    def start(self, size: int, call: Callable[..., T], *args: Any) -> None:
        self._queue.append((self._pool.submit(call, *args), size))
        self._bytes += size

    def collect(self) -> T:
        """Wait for the oldest."""
        future, size = self._queue.popleft()
        self._bytes -= size
        return future.result()

    def stop(self) -> None:
        """Wait for those under way and drop their results, so that none outlives its task."""
        self._pool.shutdown(cancel_futures=True)
        self._queue.clear()

"""The threads and memory that a run on this machine may use."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from dask.system import CPU_COUNT
from dask.utils import parse_bytes

from outsift.engine.options import Resources, RunOptions
from outsift.engine.surroundings import callers_worker
from outsift.storage.errors import InputError


def expected_resources(settings: RunOptions) -> Resources:
    """What a local run will have, without starting anything."""
    limit = memory_limit(settings)
    if settings.workers:
        return Resources(settings.workers, 1, limit or system_memory() // settings.workers)
    if worker := callers_worker():
        memory = worker.memory_manager.memory_limit or system_memory()
        return Resources(1, 1, limit) if limit else Resources(1, worker.state.nthreads, memory)
    return Resources(CPU_COUNT, 1 if limit else CPU_COUNT, limit or system_memory())


def memory_limit(settings: RunOptions) -> int | None:
    try:
        return None if settings.memory_limit is None else max(parse_bytes(settings.memory_limit), 1)
    except ValueError:
        wrong = settings.memory_limit
        raise InputError(f"--memory-limit must be a size such as 2GB, not {wrong!r}.") from None


def system_memory() -> int:
    """The machine's memory, or less where a batch job or a container is given less."""
    import psutil

    limits = [int(psutil.virtual_memory().total)]
    for path in _memory_limit_files():
        with contextlib.suppress(OSError, ValueError):  # "max" stands for no limit
            limits.append(int(path.read_text()))
    return min(limits)


def _memory_limit_files() -> Iterator[Path]:
    """Those of this process's control groups and their parents, in cgroup versions 1 and 2."""
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for folder in (Path(group), *Path(group).parents):
                yield Path(f"/sys/fs/cgroup/{controllers}{folder}/{name}")

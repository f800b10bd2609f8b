"""Writing a folder's files as tasks, on the executors that `detect` uses."""

import contextlib
import os
from collections.abc import Sequence
from functools import partial
from typing import Any

from outsift.engine.execution import executor_for
from outsift.engine.options import RunOptions
from outsift.engine.progress import Progress
from outsift.exporting.jobs import Job
from outsift.results.columns import ResultColumns
from outsift.storage import fs
from outsift.storage.errors import InputError
from outsift.storage.readers import Source
from outsift.storage.readers.base import group_by_rows
from outsift.storage.writers.table import Written
from outsift.stored import StoredRun

_STAGE = "export"
_SILENT_SECONDS = 2.0


def write_all(
    run: StoredRun, source: Source, jobs: Sequence[Job], rows: Sequence[int], options: RunOptions
) -> Written:
    """Do the jobs, whose input files have these numbers of rows, and return their totals."""
    # A task opens the run itself, since a large run's manifest is too much to send with each.
    task = partial(_write, run.store.url, run.manifest.result, run.memo)
    total, key = Written(), f"{_STAGE}-0{os.urandom(8).hex()}"
    progress = Progress(options.quiet, _SILENT_SECONDS)
    values = sum(rows) * len(source.columns)
    with contextlib.closing(progress), executor_for(options, values, progress) as executor:
        # The check leaves a marker in the run, which may be someone else's and read-only.
        with contextlib.suppress(PermissionError):
            executor.check(source.paths, [run.store.url])
        # Small files share a task, and so the chunk of results that they all need.
        shared = min(run.manifest.chunk_rows, sum(rows) // (4 * executor.resources.threads))
        graph = {
            (key, n): (partial(task, jobs[some]),)
            for n, some in enumerate(group_by_rows(rows, shared))
        }
        finished = []

        def done(key: object, written: Written) -> None:
            total.add(written)
            finished.append(key)
            progress.update(_STAGE, len(finished), len(graph))

        progress.update(_STAGE, 0, len(graph))
        executor.run(_STAGE, graph, done)  # type: ignore[arg-type]
    _require_visible([job.output.path for job in jobs])
    return total


def _write(url: str, result: str, memo: dict[str, Any], jobs: Sequence[Job]) -> Written:
    run, total = StoredRun(url), Written()
    run.memo = dict(memo)
    if run.manifest.result != result:
        raise InputError(f"The run at {run.store.url} was replaced during the export.")
    results = ResultColumns(run)
    for job in jobs:
        total.add(job.write(results))
    return total


def _require_visible(paths: list[str]) -> None:
    for path, there in zip(paths, fs.each(fs.exists, paths), strict=True):
        if not there:
            raise InputError(
                f"A worker wrote {path}, but not where this machine can see it. Export to storage "
                "that all workers share, such as a network disk or s3://."
            )

"""The public functions."""

import os
import shutil
import tempfile
import weakref
from dataclasses import fields, replace
from functools import partial
from typing import Any, Literal, overload

from outsift import flow, manifest
from outsift.budget import Budget
from outsift.driver import Request, launch
from outsift.engine.progress import Progress
from outsift.run import Run
from outsift.settings import SCORE_OPTIONS, Settings
from outsift.storage.errors import InputError
from outsift.storage.run.store import Store
from outsift.workers.options import MethodOptions

Location = str | os.PathLike[str]
_SILENT_SECONDS = 2.0


@overload
def detect(
    data: Any, store: Location | None = None, *, dry_run: Literal[True], **options: Any
) -> Budget: ...
@overload
def detect(data: Any, store: Location | None = None, **options: Any) -> Run: ...
def detect(data: Any, store: Location | None = None, **options: Any) -> Run | Budget:
    """Find the outliers in a table.

    Parameters
    ----------
    data
        Paths, globs, folders or URLs (Parquet, CSV/TSV, Zarr, .npy), or a NumPy, pandas, Arrow
        or Dask table.
    store
        Where the run is kept. A run that was cut short there is resumed. The default is a
        temporary folder that lasts as long as the returned `Run`.
    **options
        Those of `outsift detect --help`, with underscores: `method="odar"`, `top=1000`,
        `columns=["a", "b"]`, `memory_limit="2GB"`. With `dry_run=True` the plan is returned.

    Examples
    --------
    >>> run = outsift.detect("events/*.parquet", store="run.zarr", top=1000)
    >>> run.outliers()
    """
    return execute(detection(data, options), store, _SILENT_SECONDS)


def score(run: Run | Location, data: Any, store: Location | None = None, **options: Any) -> Any:
    """Score new rows against a finished run, whose model stays as it is.

    `data`, `store` and the result are as for `detect`; so are the options that say how to read
    the rows and where to do the work.
    """
    return execute(scoring(run, data, store, options), store, _SILENT_SECONDS)


def open(store: Location) -> Run:
    """Open a finished run."""
    return Run(store)


def detection(data: Any, options: dict[str, Any]) -> Request:
    settings = Settings.of(options)
    check_rows = partial(flow.require_rows, settings=settings)
    return Request(data, settings, partial(flow.detect, settings=settings), check_rows=check_rows)


def scoring(
    run: Run | Location, data: Any, store: Location | None, options: dict[str, Any]
) -> Request:
    old = run if isinstance(run, Run) else open(run)
    for name in options.keys() - {option.name for option in SCORE_OPTIONS}:
        raise InputError(f"score takes no option {name!r}: the finished run's model is frozen.")
    model, summary = manifest.restore(old.store, old.summary), old.summary
    kept = [option.name for option in fields(MethodOptions)] + ["scale", "filter"]
    fixed = {name: summary["settings"][name] for name in kept}
    settings = replace(Settings.of(options), **fixed, columns=tuple(summary["read_columns"]))
    work = partial(flow.score_new, old=model)
    return Request(data, settings, work, identity=summary["result"], reads=(old.store.url,))


def execute(request: Request, location: Location | None, silent_seconds: float) -> Run | Budget:
    temporary = location is None or (request.settings.dry_run and request.in_memory)
    store = Store(tempfile.mkdtemp(prefix="outsift-") if temporary else location)  # type: ignore[arg-type]
    if temporary:
        weakref.finalize(store, shutil.rmtree, store.url, ignore_errors=True)
    plan = launch(request, store, Progress(request.settings.quiet, silent_seconds))
    return plan or Run(store)

"""The public functions."""

import os
import shutil
import tempfile
import textwrap
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import Field, replace
from functools import partial
from typing import Any, Never, TypeVar

from outsift import frozen, migrate
from outsift.driver import Request, launch
from outsift.engine.progress import Progress
from outsift.results.wording import percent
from outsift.run import Run
from outsift.settings import OPTIONS, SCORE_OPTIONS, Settings, help_for, method_options
from outsift.storage.errors import FailedCheckError, InputError
from outsift.storage.run.store import Store

F = TypeVar("F", bound=Callable)
Names = str | Sequence[Any] | None
Location = str | os.PathLike[str]
_SILENT_SECONDS = 2.0


def _documented(options: Iterable[Field]) -> Callable[[F], F]:
    """Add these options' help to a docstring, in place of {options}."""

    def document(function: F) -> F:
        wrap = partial(textwrap.fill, width=96, initial_indent=" " * 8, subsequent_indent=" " * 8)
        lines = (f"    {option.name}\n{wrap(help_for(option))}" for option in options)
        function.__doc__ = (function.__doc__ or "").replace("{options}", "\n".join(lines).lstrip())
        return function

    return document


@_documented(OPTIONS)
def detect(
    data: Any,
    store: Location | None = None,
    *,
    method: str | None = None,
    top: int | None = None,
    share: float | None = None,
    k: int | None = None,
    paper: bool = False,
    scale: str | None = None,
    filter: str | None = None,
    sigma: float | None = None,
    radius: float | None = None,
    clusterer: Any = None,
    clusters: int | None = None,
    approach: int | None = None,
    alpha: float | None = None,
    m: float | None = None,
    eta: float | None = None,
    a: float | None = None,
    b: float | None = None,
    columns: Names = None,
    exclude: Names = None,
    id: str | None = None,
    by: Names = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    missing: Names = None,
    workers: int | None = None,
    memory_limit: str | None = None,
    chunk_rows: int | None = None,
    scheduler: str | None = None,
    scheduler_file: Location | None = None,
    dashboard: bool | None = None,
    performance_report: Location | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
    fail_above: float | None = None,
    **unknown: Never,
) -> Run:
    """Find what is wrong in a table.

    Parameters
    ----------
    data
        Paths, globs, folders or URLs, or a NumPy, pandas, Polars, Arrow, xarray or Dask table.
    store
        Where the run is kept. A run that was cut short there is resumed. The default is a
        temporary folder that lasts as long as the returned `Run`.
    {options}

    Returns
    -------
    The finished `Run`; or with `dry_run=True`, the plan. Past `fail_above`, `FailedCheckError` is
    raised instead, and holds the run.

    Examples
    --------
    >>> run = outsift.detect("events/*.parquet", store="run.zarr")
    >>> run.findings()
    """
    given = {n: v for n, v in locals().items() if n not in ("data", "store", "unknown")}
    return execute(detection(data, {**given, **unknown}), store, _SILENT_SECONDS)


@_documented(SCORE_OPTIONS)
def score(run: Run | Location, data: Any, store: Location | None = None, **options: Any) -> Run:
    """Score new rows against a finished run, whose model stays as it is.

    Parameters
    ----------
    run
        The finished run, or its store.
    data, store
        As for `detect`, and so is the result.
    {options}
    """
    return execute(scoring(run, data, store, options), store, _SILENT_SECONDS)


def open(store: Location) -> Run:
    """Open a finished run."""
    return Run(store)


def detection(data: Any, options: dict[str, Any]) -> Request:
    return Request(data, Settings.of(options))


def scoring(
    run: Run | Location, data: Any, store: Location | None, options: dict[str, Any]
) -> Request:
    old = run if isinstance(run, Run) else open(run)
    for name in options.keys() - {option.name for option in SCORE_OPTIONS}:
        raise InputError(f"score takes no option {name!r}: the finished run's model is frozen.")
    manifest = old.manifest
    if manifest.reference:
        raise InputError(
            f"{old.store.url} holds new rows. Score against {manifest.reference} instead."
        )
    judging = method_options(manifest.settings).for_input(manifest.point_cloud)
    restore = migrate.restore if migrate.is_old(old.summary) else frozen.restore
    fixed: dict[str, Any] = {
        "columns": tuple(manifest.read_columns),
        "raw_zarr": manifest.settings.get("raw_zarr", False),
        "by": tuple(manifest.settings.get("by") or ()) or None,
    }
    # What meant a missing value in the finished run means that in the new rows too.
    options = {**options, "missing": options.get("missing") or manifest.settings.get("missing")}
    settings = replace(Settings.of(options), judging=judging, **fixed)
    return Request(data, settings, restore(old.store, manifest, judging), manifest.result)


def execute(request: Request, location: Location | None, silent_seconds: float) -> Any:
    """The finished `Run`, or a dry run's `Budget`."""
    settings = request.settings
    temporary = location is None or (settings.dry_run and request.in_memory)
    store = Store(tempfile.mkdtemp(prefix="outsift-") if temporary else location)  # type: ignore[arg-type]
    if temporary:
        weakref.finalize(store, shutil.rmtree, store.url, ignore_errors=True)
    if plan := launch(request, store, Progress(settings.quiet, silent_seconds)):
        return plan
    run = Run(store)
    if settings.fail_above is not None:
        _check(run, settings.fail_above)
    return run


def _check(run: Run, limit: float) -> None:
    counts = run.manifest.counts
    if (share := (counts.flagged + counts.skipped) / counts.rows) > limit:
        raise FailedCheckError(
            f"{counts.flagged:,} flagged and {counts.skipped:,} unscored rows are {percent(share)} "
            f"of the {counts.rows:,}, above the {100 * limit:g}% that --fail-above allows.",
            run,
        )

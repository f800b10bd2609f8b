"""What surrounds the stages: check the request, claim the store, run or resume, and publish."""

import contextlib
import errno
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from outsift import __version__, budget, flow
from outsift.budget import Budget
from outsift.engine.execution import computing, executor_for
from outsift.engine.keys import token
from outsift.engine.options import Resources
from outsift.engine.progress import Progress
from outsift.engine.runner import StageRunner
from outsift.frozen import Frozen
from outsift.manifest import Manifest, StageRecord
from outsift.settings import Settings
from outsift.storage import fs
from outsift.storage.errors import DamagedRunError, InputError
from outsift.storage.guard import Guard
from outsift.storage.readers import Source, is_table, open_source, spool
from outsift.storage.readers.arrays import alignment
from outsift.storage.readers.content import checksum
from outsift.storage.readers.listing import fingerprint, list_files, mark, revision
from outsift.storage.readers.naming import relative_names
from outsift.storage.readers.spooled import rewording
from outsift.storage.run.origin import guard_for, has_moved_to, is_replaced
from outsift.storage.run.results import MOST_CHUNK_ROWS
from outsift.storage.run.store import FORMAT, Store
from outsift.workers.options import USUAL_K

Attributes = dict[str, Any]
# Reading a larger result through would not be "at once". Its readers still check every chunk.
_VERIFIED_ROWS = 250_000_000


@dataclass(frozen=True)
class Request:
    data: Any
    settings: Settings
    against: Frozen | None = None  # the finished run, if the rows are new ones
    identity: Any = None  # whatever decides the result besides the input and the settings

    @property
    def reads(self) -> tuple[str, ...]:
        """Other stores that workers must see."""
        return (self.against.url,) if self.against else ()

    @property
    def in_memory(self) -> bool:
        return is_table(self.data)


def launch(request: Request, store: Store, progress: Progress) -> Budget | None:
    """Leave the finished run in `store`. A dry run returns its budget instead."""
    settings, started = request.settings, time.perf_counter()
    fresh = not store.attributes()
    with contextlib.ExitStack() as stack:
        stack.callback(progress.close)
        # Files are checked before the store is touched; a table in memory is first saved in it.
        source = None if request.in_memory else _open(request, _paths(request.data, store))
        guard = guard_for(request.reads, source.paths if source else ())
        mode = guard.store(store.url)
        if not (source and settings.dry_run):
            stack.enter_context(store.claimed(mode))
            stack.enter_context(_tidying(store, fresh))
        with computing(request.data, store.url, settings, progress):
            source = source or _open(request, spool(request.data, store.spool))
        stack.enter_context(rewording(source.paths))
        if not request.against:
            settings = replace(settings, judging=settings.judging.for_input(source.point_cloud))
            request = replace(request, settings=settings)
        version = _revision(source, settings)
        reading = token(FORMAT, __version__, version, settings.reading)
        identity = token(source.fingerprint, settings.recorded(), request.identity)
        if not settings.dry_run and _is_done(store, request, source, version, progress):
            return None

        values = 0 if settings.dry_run else source.estimated_rows * len(source.columns)
        guarded = stack.enter_context(_guarding_report(settings, guard))
        executor = stack.enter_context(executor_for(guarded, values, progress))
        plan = _budget(store, source, reading, settings, executor.resources)
        if settings.dry_run:
            return plan
        executor.check(source.paths, [store.url, *request.reads])
        _remember(store, source, reading, plan, progress)
        content = checksum(source.listed)
        name = token(identity, reading, plan.chunk_rows, store.attributes().get("result"))
        cache = store.decoded(source.fingerprint)
        work = flow.Work(
            source, reading, settings.reading, plan.chunk_rows, cache, store.results / name
        )
        runner = StageRunner(store, executor, progress, __version__)
        manifest = runner.repairing(lambda _: _run(runner, request, work, identity, version))
        if fingerprint(list_files(source.inputs)) != source.fingerprint:
            raise InputError("The input changed during the run. Repeat the command.")
        manifest.checksum = content
        manifest.seconds = round(time.perf_counter() - started, 3)
        store.publish(manifest.attributes())
    return None


def _run(
    runner: StageRunner, request: Request, work: flow.Work, identity: str, version: str
) -> Manifest:
    settings, source = request.settings, work.source
    if request.against:
        outcome = flow.score_new(runner, work, request.against)
    else:
        outcome = flow.detect(runner, work, settings.judging)
    outcome.notes += source.notes
    manifest = Manifest(
        **vars(outcome),
        version=__version__,
        identity=identity,
        result=work.result.name,
        settings={**settings.recorded(), "k": outcome.k},
        inputs=source.inputs,
        files=len(source.paths),
        file_names=relative_names(source.inputs, source.paths),
        fingerprint=source.fingerprint,
        read_columns=source.columns,
        ignored=source.ignored,
        stages=[StageRecord(group=name, **record) for name, record in runner.records.items()],
        threads=runner.executor.resources.threads,
        seconds=0.0,
        compressed=True,
        point_cloud=settings.judging.point_cloud,
        location=runner.store.url,
        revision=version,
        marks=list(map(mark, source.listed)),
        grid=alignment.record_of(source.grids),
        systems=_systems(source),
    )
    if runner.resumed and outcome.counts.rows <= _VERIFIED_ROWS:
        runner.store.verify(manifest.attributes(), staged=True)
    return manifest


def _paths(data: Any, store: Store) -> list[str]:
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if not isinstance(paths, list | tuple) or not paths:
        raise InputError(
            f"Cannot read {'an empty' if paths in ([], ()) else 'a'} {type(data).__name__}. "
            "Give paths, or a NumPy, pandas, Arrow or Dask table."
        )
    names = [os.fspath(path) for path in paths]
    # When `detect dir/* -o dir/run.zarr` is repeated, the shell names the store as well.
    return [name for name in names if fs.normalise(name) != store.url] or names


def _open(request: Request, paths: list[str]) -> Source:
    source = open_source(paths, request.settings.reading)
    if source.systems and request.against and request.against.systems:
        from outsift.storage.readers.las import crs

        notes = crs.require_as_recorded(request.against.systems, source.systems)
        source.notes += [note for note in notes if note not in source.notes]
    return source


def _systems(source: Source) -> Attributes | None:
    if not source.systems:
        return None
    from outsift.storage.readers.las import crs

    return crs.record_of(source.systems)


def _revision(source: Source, settings: Settings) -> str:
    """Stored stages are reused only for the same revision of the input."""
    # Where a replaced file cannot be told from the old one, --overwrite reads it again.
    unknown = os.urandom(16).hex() if settings.overwrite else source.fingerprint
    return revision(source.listed) or unknown


@contextlib.contextmanager
def _guarding_report(settings: Settings, guard: Guard) -> Iterator[Settings]:
    """Settings that have Dask write its report aside, to be put in place if the run finishes."""
    if not settings.performance_report or settings.dry_run:
        yield replace(settings, performance_report=None)
        return
    output = guard.output(settings.performance_report, settings.overwrite)
    if fs.is_local(output.path) and not os.access(os.path.dirname(output.path), os.W_OK):
        raise InputError(f"Cannot write the performance report to {output.path}.")
    with output.staged() as path:
        yield replace(settings, performance_report=path)


@contextlib.contextmanager
def _tidying(store: Store, fresh: bool) -> Iterator[None]:
    """Leave no trace of a refused first run, and say what a full disk means."""
    try:
        yield
    except InputError:
        # A later complaint, such as a read that timed out, must not cost the work done.
        if fresh and not any(name.startswith("index-") for name in store.stages.names()):
            store.discard()
        raise
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        advice = f"The disk of {store.url} is full. Make room, then repeat the command to resume."
        raise OSError(error.errno, advice) from error
    finally:
        store.prune_spool()


def _is_done(
    store: Store, request: Request, source: Source, version: str, progress: Progress
) -> bool:
    old, settings = store.attributes(), request.settings
    if old["state"] != "finished" or (settings.overwrite and old.get("revision") != version):
        return False
    known = (
        old["fingerprint"] if has_moved_to(source.inputs, store.url, old) else source.fingerprint
    )
    same = old["identity"] == token(known, settings.recorded(), request.identity)
    if not same or is_replaced(source.listed, old):
        if settings.overwrite:
            return False
        raise InputError(
            f"{store.url} holds a finished run {_difference(old, settings)}. "
            "Add --overwrite to replace it, or choose another store."
        )
    try:
        if settings.overwrite or old["counts"]["rows"] <= _VERIFIED_ROWS:
            store.verify(old)
    except DamagedRunError as error:
        progress.note(f"{error.key} is missing or damaged; rebuilding the result.")
        return False
    return not settings.overwrite or store.has_intermediates()


def _difference(old: Attributes, settings: Settings) -> str:
    # A k that was not given was recorded as the one that was used.
    now = {**settings.recorded(), "k": settings.judging.k or min(old["settings"]["k"], USUAL_K)}
    changed = [name for name, value in now.items() if old["settings"].get(name, value) != value]
    if changed:
        return f"with other settings ({', '.join(changed)})"
    if old["outsift_format"] != FORMAT:
        return f"of outsift {old['version']}"
    return "of other input, or of input that has changed since"


def _budget(
    store: Store, source: Source, reading: str, settings: Settings, resources: Resources
) -> Budget:
    rows, columns = source.estimated_rows, len(source.columns)
    # Stored stages are of use only with the same layout, whatever the workers are now.
    before = (store.layout.attributes() or {}).get(reading)
    needed = partial(
        budget.memory_needed,
        rows=rows,
        columns=columns,
        options=settings.judging,
        resources=resources,
    )
    if before and needed(before) > resources.memory:
        before = None
    chunk_rows = settings.chunk_rows or before or budget.choose_chunk_rows(rows, columns, resources)
    chunk_rows = min(chunk_rows, MOST_CHUNK_ROWS)
    memory = needed(chunk_rows)
    remedy = "Raise --memory-limit" + (" or lower --chunk-rows." if settings.chunk_rows else ".")
    budget.require_memory(memory, resources, remedy)
    scratch = budget.scratch_needed(source, settings.judging, bool(settings.by))
    budget.require_disk(scratch, store)
    return Budget(
        rows, source.counted, columns, chunk_rows, -(-rows // chunk_rows), memory, scratch
    )


def _remember(store: Store, source: Source, reading: str, plan: Budget, progress: Progress) -> None:
    before = store.layout.attributes() or {}
    if reading not in before:
        store.decoded(source.fingerprint).remove()
    if before and reading not in before:
        progress.note("The input, or how it is read, has changed; starting from the first stage.")
    store.layout.commit({**before, reading: plan.chunk_rows})

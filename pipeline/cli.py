"""The command line. Commands import what they need, so that `--help` is instant."""

import atexit
import dataclasses
import gc
import json
import os
import signal
import sys
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import click

from outsift import __version__
from outsift.exporting.options import ROWS, WORK_OPTIONS
from outsift.settings import OPTIONS, SCORE_OPTIONS, flag, help_for, kind_of
from outsift.storage.errors import DamagedRunError, FailedCheckError, InputError

_ROWS_AFTER_A_RUN = 5
_STORE = click.option("-o", "store", metavar="RUN.zarr", help="Where the run is stored.")
_JSON = click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
_OVERWRITE = click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")


def _with_options(options: Iterable[dataclasses.Field]) -> Callable:
    """Give a command these settings as options."""

    def decorate(command: Callable) -> Callable:
        for option in reversed(list(options)):
            kind, rules, name = kind_of(option), option.metadata, flag(option.name)
            form: dict[str, Any] = {"type": kind}
            if kind is bool:
                form = {"is_flag": True}
                name += f"/--no-{name[2:]}" if option.default is None else ""
            elif "choices" in rules:
                form = {"metavar": "|".join(rules["choices"])}
            elif kind is tuple:
                form = {"metavar": "A,B"}
            help = help_for(option)
            command = click.option(name, option.name, default=None, help=help, **form)(command)
        return command

    return decorate


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
def commands() -> None:
    """Find what is wrong in a table or point cloud of any size."""


@commands.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@_STORE
@_with_options(OPTIONS)
@_JSON
def detect(inputs: tuple[str, ...], store: str | None, as_json: bool, **options: Any) -> None:
    """Find the outliers in files, folders or globs.

    Reads Parquet, CSV, TSV, Arrow, LAS, LAZ, NetCDF, HDF5, Zarr and .npy. Repeat the command to
    resume a run that was cut short.
    """
    from outsift import api

    _execute(api.detection(inputs, options), store, as_json)


@commands.command()
@click.argument("run", metavar="RUN.zarr")
@click.argument("inputs", metavar="NEW...", nargs=-1, required=True)
@_STORE
@_with_options(SCORE_OPTIONS)
@_JSON
def score(
    run: str, inputs: tuple[str, ...], store: str | None, as_json: bool, **options: Any
) -> None:
    """Score new rows against a finished run."""
    from outsift import api

    _execute(api.scoring(run, inputs, store, options), store, as_json)


@commands.command()
@click.argument("run", metavar="RUN.zarr")
@click.option("--top", type=click.IntRange(0), default=10, show_default=True, help="Rows to show.")
@_JSON
def show(run: str, top: int, as_json: bool) -> None:
    """Print a run's findings, its top rows with reasons, and its summary."""
    from outsift.results import terminal
    from outsift.stored import StoredRun

    (terminal.show_json if as_json else terminal.show)(StoredRun(run), top)


@commands.command()
@click.argument("run", metavar="RUN.zarr")
@click.argument("path", metavar="FILE|FOLDER/")
@click.option(
    "--rows",
    type=click.Choice(ROWS),
    default="outliers",
    show_default=True,
    help="inliers is every row not flagged, the skipped ones too.",
)
@click.option(
    "--noise-class",
    type=int,
    metavar="7|18",
    help="LAS, LAZ: the class that flagged points get.  [default: 7]",
)
@_OVERWRITE
@_with_options(WORK_OPTIONS)
def export(run: str, path: str, rows: str, **options: Any) -> None:
    """Write the original rows with their results.

    A file's name sets its format: .parquet, .csv, .tsv, .arrow, .npy, .las, .laz, .nc or .zarr.
    A folder gets one file for each input file, under its name and in its format.
    """
    from outsift.run import Run

    click.echo(Run(run).export(path, rows, **options))


@commands.command()
@click.argument("run", metavar="RUN.zarr")
@click.option("-o", "path", metavar="FILE.html", default="report.html", show_default=True)
@_OVERWRITE
def report(run: str, path: str, overwrite: bool) -> None:
    """Write a run's report as one offline HTML file."""
    from outsift.run import Run

    Run(run).report(path, overwrite=overwrite)
    _say(f"Wrote {path}")


@commands.command()
@click.argument("run", metavar="RUN.zarr")
def clean(run: str) -> None:
    """Drop a run's intermediates and keep its result."""
    from outsift.run import Run

    Run(run).drop_intermediates()
    _say(f"Dropped the intermediates of {run}")


@commands.command()
@_STORE
def demo(store: str | None) -> None:
    """Make a table with planted faults, find them, and show the result."""
    from outsift.demo import demo

    demo(store)


def _execute(request: Any, store: str | None, as_json: bool) -> None:
    from outsift import api
    from outsift.stored import StoredRun

    if store is None and not request.settings.dry_run:
        raise InputError("Say where to store the run, as in: -o run.zarr")
    try:
        outcome = api.execute(request, store, silent_seconds=0)
    except FailedCheckError as error:
        _summarise(error.run, as_json)
        _fail(str(error), 3)
    if isinstance(outcome, StoredRun):
        _summarise(outcome, as_json)
    else:
        click.echo(json.dumps(dataclasses.asdict(outcome)) if as_json else outcome)


def _summarise(run: Any, as_json: bool) -> None:
    from outsift.results import terminal

    if as_json:
        terminal.show_json(run, 0)
    else:
        terminal.show(run, _ROWS_AFTER_A_RUN)
    sys.stdout.flush()  # In a log of both streams, a failed check is then the last line.


class _Stopped(BaseException):
    """Unwinds like KeyboardInterrupt, which click would turn into a bare "Aborted!"."""


def _stop(number: int, frame: Any) -> None:
    # A second signal ends the process at once. Every write is atomic, so that is safe too.
    signal.signal(number, signal.SIG_DFL)
    raise _Stopped(signal.Signals(number).name)


def _fail(message: str, code: int) -> NoReturn:
    _say(f"outsift: {message}", err=True)
    sys.exit(code)


def _say(message: str, err: bool = False) -> None:
    """With control characters spelled out, since a file's name may hold escape codes."""
    from outsift.results.wording import plain

    click.echo("\n".join(map(plain, message.split("\n"))), err=err)


def main() -> None:
    # Tasks already use every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting the libraries' objects, as they load and at exit, is a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    try:
        commands(prog_name="outsift")
    except InputError as error:
        _fail(str(error), 2)
    except (DamagedRunError, OSError) as error:
        _fail(str(error), 1)
    except _Stopped as stopped:
        _fail(f"Stopped by {stopped}. Repeat the command to resume.", 1)

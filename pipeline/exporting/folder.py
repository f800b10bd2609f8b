"""An export to a folder: one file for each input file, under its name and in its format."""

import os
from urllib.parse import unquote

from outsift.exporting.exported import Exported
from outsift.exporting.jobs import (
    ArrowJob,
    CsvJob,
    InputRows,
    Job,
    NpyJob,
    ParquetJob,
    PointsJob,
    Rows,
    StoredRows,
    grid_job,
)
from outsift.exporting.options import ExportOptions
from outsift.exporting.origin import Origin, was_in_memory
from outsift.exporting.point_clouds import Tiles, require_no_class
from outsift.exporting.tasks import write_all
from outsift.results import destination
from outsift.results.explained import explained
from outsift.results.export import FileRows, Stretch
from outsift.storage.output import Output
from outsift.storage.readers import Source, registry
from outsift.storage.writers.npy import Form
from outsift.stored import StoredRun


def export_folder(run: StoredRun, location: str, options: ExportOptions) -> Exported:
    origin = Origin(run)
    source, names, stretches = origin.source, origin.names, origin.each_file()
    if was_in_memory(run):  # The run's copies are named by their content.
        names = [f"part-{n:05}{os.path.splitext(name)[1]}" for n, name in enumerate(names)]
    tiles = Tiles(source.paths, options) if source.format == registry.LAS else None
    if tiles is None:
        require_no_class(options)
    outputs = destination.folder(
        run, location, tiles.output_names(names) if tiles else names, options.overwrite
    )

    def job(n: int) -> Job:
        if tiles:
            return PointsJob(outputs[n], stretches[n], options.rows, tiles.noise_class)
        if source.format in (registry.ZARR, registry.NETCDF):
            zarr_copy = source.format == registry.ZARR
            return grid_job(outputs[n], stretches[n], source.grids[n], options.rows, zarr_copy)
        return _table_job(outputs[n], names[n], stretches[n], source, options.rows)

    jobs, rows = list(map(job, range(len(names)))), [s.stop - s.start for s in stretches]
    if options.rows != "inliers" and isinstance(jobs[0], ParquetJob | CsvJob | ArrowJob | NpyJob):
        explained(run, 0, 0)  # What all reasons share is worked out once, not in every task.
    written = write_all(run, source, jobs, rows, options.work)
    notes = tiles.notes if tiles else ()
    return Exported.of(run, location, written, options, files=len(jobs), notes=notes)


def _table_job(output: Output, name: str, stretch: Stretch, source: Source, choice: str) -> Job:
    rows: Rows = InputRows(stretch, choice == "inliers")
    if choice == "outliers":
        files = FileRows(stretch.names, [stretch.start]) if stretch.names else None
        rows = StoredRows(stretch.start, stretch.stop, files)
    piece = next((part.pieces[0] for part in stretch.parts[0]), None)
    if source.format == registry.CSV:
        return CsvJob(
            output, rows, getattr(piece, "delimiter", None), getattr(piece, "decimal", ".")
        )
    if source.format == registry.NUMPY:
        return NpyJob(output, rows, Form.of(stretch.files[0].path), choice != "inliers")
    keys = {unquote(folder.partition("=")[0]) for folder in name.split("/")[:-1] if "=" in folder}
    without = tuple(keys & _partition_columns(source, piece))
    if source.format == registry.ARROW:
        return ArrowJob(output, rows, stretch.files[0].path, without)
    return ParquetJob(output, rows, without)


def _partition_columns(source: Source, piece: object) -> set[str]:
    """Those whose values stand in the input's folder names, as in year=2026/, not in its files."""
    ignored = {name for name, reason in source.ignored.items() if reason == "partition"}
    return ignored | set(getattr(piece, "partition", ()))

"""An export to one file, whose name sets its format. It is written by the calling process."""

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
from outsift.exporting.origin import Origin, file_rows
from outsift.exporting.point_clouds import Tiles, require_no_class
from outsift.results import destination
from outsift.results.columns import ResultColumns
from outsift.storage.compression import suffixes
from outsift.storage.errors import InputError
from outsift.storage.output import Output
from outsift.storage.readers import registry
from outsift.storage.writers.npy import Form
from outsift.stored import StoredRun


def export_file(run: StoredRun, location: str, options: ExportOptions) -> Exported:
    output = destination.output(run, location, options.overwrite)
    kind = _format_of(output.path)
    notes: tuple[str, ...] = ()
    job: Job
    if kind == registry.LAS:
        job, notes = _points_job(run, output, options)
    else:
        require_no_class(options)
        job = (_grid_job if kind in (registry.ZARR, registry.NETCDF) else _table_job)(
            run, output, kind, options
        )
    written = job.write(ResultColumns(run))
    return Exported.of(run, location, written, options, notes=notes)


def _format_of(path: str) -> registry.Format:
    suffix, codec = suffixes(path)
    kind = registry.ZARR if suffix == ".zarr" else registry.by_suffix(suffix)
    if kind is None or (codec and kind != registry.CSV):
        raise InputError(
            f"Cannot tell which format to write from the name {path}. End it in .parquet, .csv, "
            ".tsv, .arrow, .npy, .las, .laz, .nc or .zarr, or in / for a folder. CSV and TSV may "
            "be followed by .gz, .bz2, .zst, .lz4, .xz or .zip."
        )
    kind.require(path)
    return kind


def _table_job(
    run: StoredRun, output: Output, kind: registry.Format, options: ExportOptions
) -> Job:
    rows: Rows
    if options.rows == "outliers":
        rows = StoredRows(0, run.manifest.counts.rows, file_rows(run))
    else:
        rows = InputRows(Origin(run).whole(), options.rows == "inliers")
    if kind == registry.NUMPY:
        form = Form.of(_one_file_of(run, kind, output).source.paths[0])
        return NpyJob(output, rows, form, options.rows != "inliers")
    if kind == registry.ARROW:
        return ArrowJob(output, rows)
    return CsvJob(output, rows) if kind == registry.CSV else ParquetJob(output, rows)


def _grid_job(run: StoredRun, output: Output, kind: registry.Format, options: ExportOptions) -> Job:
    origin = Origin(run)
    grid, zarr_copy = origin.source.grid(), kind == origin.source.format == registry.ZARR
    return grid_job(output, origin.whole(), grid, options.rows, zarr_copy)


def _one_file_of(run: StoredRun, kind: registry.Format, output: Output) -> Origin:
    """The run's input, for a format that is written as a copy of one input file."""
    origin = Origin(run)
    if origin.source.format != kind:
        raise InputError(
            f"Only {kind.name} input can be exported as {output.path}, and the run's is "
            f"{origin.source.format.name}. End the name in .parquet or .csv."
        )
    if len(origin.names) > 1:
        raise InputError(
            f"The run's input is {len(origin.names):,} files, which are not merged as "
            f"{kind.name}. Export to a folder, by ending the name in /, to get one file for each."
        )
    return origin


def _points_job(
    run: StoredRun, output: Output, options: ExportOptions
) -> tuple[Job, tuple[str, ...]]:
    if output.path.lower().endswith(".copc.laz"):
        raise InputError(
            f"{output.path} would be plain LAZ, and PDAL refuses that under a COPC name. "
            "Take .copc out of the name."
        )
    origin = _one_file_of(run, registry.LAS, output)
    tiles, compressed = Tiles(origin.source.paths, options), suffixes(output.path)[0] == ".laz"
    (stretch,) = origin.each_file()
    return PointsJob(output, stretch, options.rows, tiles.noise_class, compressed), tiles.notes

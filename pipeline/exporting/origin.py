"""A run's input, opened again and matched to the run's rows."""

from dataclasses import replace
from itertools import accumulate

from outsift.results.export import FileRows, Stretch, changed
from outsift.settings import chosen
from outsift.storage.errors import InputError
from outsift.storage.options import ReadOptions
from outsift.storage.readers import Source, registry
from outsift.storage.readers.listing import list_files
from outsift.storage.readers.naming import relative_names
from outsift.storage.readers.spooled import is_spooled
from outsift.storage.run.origin import current_inputs, is_replaced
from outsift.stored import StoredRun


class Origin:
    """Raises InputError unless the input is as it was when the run was made."""

    def __init__(self, run: StoredRun) -> None:
        try:
            inputs = current_inputs(run.store.url, run.summary)
        except InputError as error:
            raise changed(str(error)) from error
        self._run, self._files = run, list_files(inputs)
        if is_replaced(self._files, run.summary):
            raise changed("The run's input has changed since: a file was replaced.")
        settings = run.manifest.settings
        options = replace(chosen(ReadOptions, settings), raw_zarr=settings.get("raw_zarr", False))
        self.source = Source(inputs, self._files, options)
        self.names = relative_names(inputs, self.source.paths)

    def whole(self) -> Stretch:
        # No counts are needed, which saves a pass over CSV files.
        files = self.source.files(self._run.manifest.chunk_rows, [])
        names = self.names if has_several_files(self._run) else None
        parts, rows = [file.parts for file in files], self._run.manifest.counts.rows
        return Stretch(self._files, parts, names, self.source.schema, 0, rows)

    def each_file(self) -> list[Stretch]:
        manifest, source = self._run.manifest, self.source
        counts = None
        if manifest.file_rows is not None:
            counts = list(zip(source.paths, manifest.file_rows, strict=True))
        # Only points are read in a way that adds nothing to the cache.
        cache = self._run.store.decoded(manifest.fingerprint)
        files = source.files(
            manifest.chunk_rows, counts, cache if source.format == registry.LAS else None
        )
        if sum(file.rows for file in files) != manifest.counts.rows:
            raise changed("The run's input has another number of rows than it had.")
        several = has_several_files(self._run)
        return [
            Stretch(
                [listed],
                [file.parts],
                [name] if several else None,
                source.schema,
                file.first_row,
                file.first_row + file.rows,
            )
            for listed, file, name in zip(self._files, files, self.names, strict=True)
        ]


def was_in_memory(run: StoredRun) -> bool:
    """Whether the input's files are the run's own copy of a table."""
    return is_spooled(run.manifest.inputs[0])


def has_several_files(run: StoredRun) -> bool:
    return run.manifest.files > 1 and not was_in_memory(run)


def file_rows(run: StoredRun) -> FileRows | None:
    """Which rows came from which file; None if there is no need or no way to say."""
    if not has_several_files(run):
        return None
    if (rows := run.manifest.file_rows) and (names := run.manifest.file_names):
        return FileRows(names, [0, *accumulate(rows[:-1])])
    try:  # A run of format 1 does not record them.
        origin = Origin(run)
    except InputError:
        return None
    return FileRows(origin.names, [stretch.start for stretch in origin.each_file()])

"""Whether an export goes to one file or to a folder."""

import os

from outsift.exporting.exported import Exported
from outsift.exporting.options import ExportOptions
from outsift.storage import fs
from outsift.stored import StoredRun


def export(run: StoredRun, location: str | os.PathLike[str], options: ExportOptions) -> Exported:
    # Only a folder needs Dask, which is slow to import.
    if _is_folder(location := os.fspath(location)):
        from outsift.exporting.folder import export_folder

        return export_folder(run, location, options)
    from outsift.exporting.file import export_file

    return export_file(run, location, options)


def _is_folder(location: str) -> bool:
    """A name that ends in / or has no suffix, or a folder that exists. Zarr counts as a file."""
    suffix = os.path.splitext(location.rstrip("/"))[1].lower()
    if suffix == ".zarr":
        return False
    path = fs.absolute(location)
    return location.endswith("/") or not suffix or (fs.is_local(path) and os.path.isdir(path))

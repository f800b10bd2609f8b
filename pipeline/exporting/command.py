"""An export from start to finish."""

import os
from typing import TYPE_CHECKING

from outsift.exporting.options import ExportOptions
from outsift.results.export import Exported
from outsift.results.export import export as export_to_file

if TYPE_CHECKING:
    from outsift.run import Run


def export(run: "Run", location: str | os.PathLike[str], options: ExportOptions) -> Exported:
    return export_to_file(run, location, options.rows, options.overwrite)

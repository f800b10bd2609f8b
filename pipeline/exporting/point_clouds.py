"""What is settled before any LAS or LAZ file is written."""

import re
from collections.abc import Sequence

from outsift.exporting.options import ExportOptions
from outsift.storage.errors import InputError
from outsift.storage.fs import each


class Tiles:
    """Raises InputError if one of these files cannot take the class that the options name."""

    def __init__(self, paths: Sequence[str], options: ExportOptions) -> None:
        from outsift.storage.writers import las

        self.noise_class = options.noise_class or las.NOISE

        def is_copc(path: str) -> bool:
            header = las.header_of(path)
            las.require_class(path, header, self.noise_class)
            return header.copc

        self._copc = each(is_copc, paths)
        self.notes: tuple[str, ...] = ()
        if options.rows != "inliers":
            self.notes += (f"Flagged points have class {self.noise_class}.",)
        if any(self._copc):
            self.notes += ("COPC input was written as plain LAZ, without the COPC index.",)

    def output_names(self, names: Sequence[str]) -> list[str]:
        """PDAL takes any file named .copc.laz for COPC, and fails if it is plain LAZ."""
        return [
            re.sub(r"(?i)\.copc(?=\.laz$)", "", name) if copc else name
            for name, copc in zip(names, self._copc, strict=True)
        ]


def require_no_class(options: ExportOptions) -> None:
    if options.noise_class is not None:
        raise InputError("--noise-class applies only when LAS or LAZ files are written.")

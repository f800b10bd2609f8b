"""A finished run."""

import os
from dataclasses import fields
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

from outsift.storage.errors import InputError
from outsift.storage.run.results import RESULT
from outsift.stored import StoredRun, stored_chunk

if TYPE_CHECKING:
    import dask.array
    import pandas as pd

    from outsift.exporting.exported import Exported


class Run(StoredRun):
    """A finished run. `summary` holds its settings, inputs, columns, counts and cut-off."""

    @property
    def score(self) -> "dask.array.Array":
        """Each input row's score: higher is more outlying, NaN if the row was skipped."""
        return self._lazy("score")

    @property
    def outlier(self) -> "dask.array.Array":
        """Whether each input row is flagged. It also picks a pandas frame's rows, by position."""
        from outsift.results.mask import Mask

        return Mask.of(self._lazy("outlier"))

    @property
    def status(self) -> "dask.array.Array":
        """0 scored in full; 1 cleared, so the score is an estimate; 2 skipped."""
        return self._lazy("status")

    def findings(self) -> "pd.DataFrame":
        """One line for each cause that flagged rows share: faults first, then the weightiest.

        The columns are `finding` (the cause in words, as in `outsift_finding`), `count`, `kind`,
        `column` and `segment`; the `row`, `score` and `reason` of its highest row; and as `advice`,
        an option that would read a placeholder or stray word as a missing value.
        """
        import pandas as pd

        from outsift.results.findings import Finding, Findings

        lines = [vars(finding) for finding in Findings(self).listed()]
        frame = pd.DataFrame(lines, columns=[field.name for field in fields(Finding)])
        return frame.astype({"count": "int64", "row": "int64", "score": "float64"})

    def outliers(self, limit: int | None = None) -> "pd.DataFrame":
        """The flagged rows, or the `limit` highest, by falling score and then by row number.

        The columns are `outsift_row` (from 0), the `id` column, `outsift_score`, `outsift_reason`,
        `outsift_finding`, the reason as data, and the original columns. The reason's data is
        `outsift_kind` ("isolated", "group", "placeholder", "exception" or "invalid"),
        `outsift_columns` (dicts of "column", "value" and "usual", the expected value, most
        responsible first) and `outsift_neighbours` (row numbers, nearest first).
        """
        from outsift.results import flagged
        from outsift.results.outliers import Outliers

        if limit is not None and not (isinstance(limit, Integral) and limit >= 0):
            raise InputError(f"limit must be a whole number, at least 0, not {limit!r}.")
        return Outliers(self, flagged.highest(self, limit)).frame()

    def export(
        self,
        path: str | os.PathLike[str],
        rows: str = "outliers",
        *,
        overwrite: bool = False,
        noise_class: int | None = None,
        **options: Any,
    ) -> "Exported":
        """Write original rows, in input order and with their results, to a file or a folder.

        Parameters
        ----------
        path
            A file, whose name sets the format. Or a folder, which gets one file for each input
            file, under its name and in its format.
        rows
            "outliers", "all", or "inliers": every row not flagged, the unscored ones too.
            The last two read the input again, which must not have changed.
        noise_class
            The class that flagged points get in LAS and LAZ files: 7 (the default) or 18.
        **options
            Where a folder's files are written, as for `detect`: `workers`, `scheduler`...
        """
        from outsift.exporting.command import export
        from outsift.exporting.options import ExportOptions

        return export(self, path, ExportOptions.of(rows, overwrite, noise_class, options))

    def attach(self, frame: Any) -> Any:
        """The table that was scored, with the results as `outsift_` columns.

        `frame` is a pandas, Polars, Arrow or Dask frame, and the result is of the same kind. Rows
        are matched by position, whatever the index or partitions. An xarray object gets the
        results on its grid, whose dimensions may be in any order but whose coordinates must be as
        they were scored. The caller's object is not changed.
        """
        from outsift.results.attach import attach

        return attach(self, frame)

    def report(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write one offline HTML file. Only an earlier report is replaced without `overwrite`."""
        from outsift.results.report.page import write

        write(self, path, overwrite)

    def drop_intermediates(self) -> None:
        """Free the stages' space. The result stays, but can no longer score new rows."""
        self.store.drop_intermediates()

    def __repr__(self) -> str:
        from outsift.results.summary import headline

        method = self.summary["settings"]["method"]
        return f"<outsift.Run {self.store.url!r}, {method}: {headline(self)}>"

    def _repr_html_(self) -> str:
        from outsift.results.report.page import card

        return card(self)

    def _lazy(self, name: str) -> "dask.array.Array":
        import dask.array

        whole, rest = divmod(self.summary["counts"]["rows"], self.summary["chunk_rows"])
        sizes = (self.summary["chunk_rows"],) * whole + (rest,) * bool(rest)
        key = f"{name}-{dask.base.tokenize(self._stored.url)}"
        # The tasks hold the store, so that a temporary one lasts as long as the array.
        read = partial(stored_chunk, self.store, self._stored, self.manifest.compressed)
        graph = {(key, n): (partial(read, name, n, size),) for n, size in enumerate(sizes)}
        return dask.array.Array(graph, key, (sizes,), RESULT[name])

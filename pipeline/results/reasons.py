"""Flagged rows in words: each row's reason, and the name of its finding."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from outsift.results import cells, clumps, flagged, originals, strays, wording
from outsift.results.flagged import Arrays
from outsift.results.wording import NAME_WIDTH, plain
from outsift.storage.options import pasteable
from outsift.stored import StoredRun
from outsift.workers.prepare.kinds import Kind

KINDS = ("isolated", "group", "placeholder", "exception", "invalid")  # by `Kind`
_OPENINGS = ("isolated", "in a group", "placeholder", "exception", "not a finite number")
_ENDINGS = (" (expected {})", " (expected {})", "", " (nearly always {})", "")


class Reasons:
    """Of the rows in `evidence`. Each property is a list in their order."""

    def __init__(self, run: StoredRun, evidence: Arrays, width: int = 0) -> None:
        """Column names are cut to `width`."""
        self.run, self.evidence, self._width = run, evidence, width
        self._names, self._values = run.manifest.read_columns, flagged.named_values(evidence)
        spatial = run.manifest.point_cloud
        self._no_column = "far from other points" if spatial else "no single column stands out"
        self._schema = originals.schema(run)
        self._clumps, self._kinds = clumps.membership(run, evidence)

    @cached_property
    def kinds(self) -> list[str]:
        return [KINDS[kind] for kind in self._kinds.tolist()]

    @cached_property
    def segments(self) -> list[str]:
        return self._labels(self.run.manifest.settings.get("by") or ())

    @cached_property
    def sentences(self) -> list[str]:
        kinds, (found, usual) = self._kinds, self._texts
        clauses = np.full(found.shape, "", object)
        for column, where in self._by_column():
            start = f"{self._name(column, self._width)} is "
            parts = found[where].tolist(), kinds[where[0]].tolist(), usual[where].tolist()
            clauses[where] = [
                start + value + _ENDINGS[kind].format(expected)
                for value, kind, expected in zip(*parts, strict=True)
            ]
        return [
            f"{_OPENINGS[kind]}: {'; '.join(filter(None, own)) or self._no_column}{place}"
            for kind, own, place in zip(
                kinds.tolist(), clauses.tolist(), self._places(), strict=True
            )
        ]

    @cached_property
    def columns(self) -> list[list[dict[str, Any]]]:
        """The sentences as data. Dates and stray words are text, and all else numbers."""
        values, usual = self._values.astype(object), self.evidence["usual"].astype(object)
        for column, where in self._by_column():
            if cells.is_time(self._type(column)):
                values[where], usual[where] = (texts[where] for texts in self._texts)
        values = np.where(self._words != "", self._words, values)
        return [
            [
                {"column": self._names[column], "value": value, "usual": expected}
                for column, value, expected in zip(*row, strict=True)
                if column >= 0
            ]
            for row in zip(
                *(a.tolist() for a in (self.evidence["columns"], values, usual)), strict=True
            )
        ]

    @cached_property
    def findings(self) -> list[str]:
        """Rows have the same name here exactly when `Findings` counts them together."""
        kinds, first = self._kinds, self.evidence["columns"][:, 0]
        above = self._values[:, 0] > self.evidence["usual"][:, 0]
        faulty = np.where((kinds >= Kind.PLACEHOLDER) & ~self._pooled, self._texts[0][:, 0], "")
        parts = kinds, first, above, self._clumps, faulty
        causes = list(zip(*(part.tolist() for part in parts), self.segments, strict=True))
        names = {cause: self._finding(*cause) for cause in set(causes)}
        return [names[cause] for cause in causes]

    def advice(self, n: int) -> str:
        """The option that would read the fault in the n-th row as a gap, if one would."""
        column, word = self.evidence["columns"][n, 0], self._words[n, 0]
        if self.evidence["kind"][n] == Kind.PLACEHOLDER and not cells.is_time(self._type(column)):
            word = self._texts[0][n, 0]
        unfit = "," in word or len(word) > NAME_WIDTH or word == self._names[column]
        if not word or unfit or self._pooled[n]:
            return ""
        return pasteable("--missing", *(self.run.manifest.settings.get("missing") or ()), word)

    def _finding(
        self, kind: int, column: int, above: bool, clump: int, text: str, segment: str
    ) -> str:
        if kind == Kind.PLACEHOLDER:
            return f"placeholder {text} in {self._name(column)}"
        if kind == Kind.EXCEPTION:
            return f"exceptions in {self._name(column)}, which is nearly constant"
        if kind == Kind.INVALID and not text:
            return f"other stray words in {self._name(column)}"
        if kind == Kind.INVALID:
            opening = "" if text.endswith("infinity") else "stray word "
            return f"{opening}{text} in {self._name(column)}"
        place = f", for {segment}" if segment else ""
        if clump >= 0:
            own = clumps.clumps(self.run)[clump]
            return f"group around row {own.row}: {self._misfit(own.column, own.above)}{place}"
        return (self._misfit(column, above) if column >= 0 else self._no_column) + place

    def _misfit(self, column: int, above: bool) -> str:
        ways = ("earlier", "later") if cells.is_time(self._type(column)) else ("lower", "higher")
        return f"{self._name(column)} {ways[above]} than expected"

    def _labels(self, names: Sequence[str]) -> list[str]:
        rows = self.evidence["rows"]
        if not names:
            return [""] * len(rows)
        return cells.labels(originals.stored_records(self.run, rows, names), names)

    def _places(self) -> list[str]:
        """Each row's segment, and where a grid's cell or a survey's point lies."""
        axes = [name for name, why in self.run.manifest.ignored.items() if why == "coordinate"]
        axes = self._names[:2] if self.run.manifest.point_cloud else axes
        return [
            f"{f', for {segment}' if segment else ''}{f', at {cell}' if cell else ''}"
            for segment, cell in zip(self.segments, self._labels(axes), strict=True)
        ]

    @cached_property
    def _words(self) -> np.ndarray:
        """The stray word in each named cell, or ""."""
        words = np.full(self._values.shape, "", object)
        invalid = np.isinf(self._values) & (self.evidence["columns"] >= 0)
        columns, rows = (
            self.evidence["columns"][invalid],
            self.evidence["rows"][invalid.nonzero()[0]],
        )
        words[invalid] = originals.stray_words(self.run, rows, columns)
        return words

    @cached_property
    def _pooled(self) -> np.ndarray:
        return strays.pooled(self.run, self.evidence["columns"][:, 0], self._words[:, 0])

    @cached_property
    def _texts(self) -> tuple[np.ndarray, np.ndarray]:
        """Each named cell's value, and the one expected."""
        values, expected = self._values, self.evidence["usual"]
        found, usual = np.full((2, *values.shape), "", object)
        placeholder = self.evidence["kind"][:, None] == Kind.PLACEHOLDER
        for column, where in self._by_column(np.isfinite(values)):
            kind = self._type(column)
            found[where], usual[where] = cells.contrasted(kind, values[where], expected[where])
        for column, where in self._by_column(placeholder):
            if not cells.is_time(self._type(column)):
                distinct, which = np.unique(values[where], return_inverse=True)
                single = pa.types.is_float32(self._type(column))
                found[where] = np.array([wording.exact(v, single) for v in distinct], object)[which]
        found[values == np.inf], found[values == -np.inf] = "infinity", "-infinity"
        stray = self._words != ""
        found[stray] = [f'"{plain(word, NAME_WIDTH)}"' for word in self._words[stray]]
        return found, usual

    def _by_column(self, among: Any = True) -> Iterator[tuple[int, tuple[np.ndarray, np.ndarray]]]:
        """Each column that is named, with the rows and places at which it is."""
        rows, places = np.nonzero((self.evidence["columns"] >= 0) & among)
        columns = self.evidence["columns"][rows, places]
        order = np.argsort(columns, kind="stable")
        distinct, starts = np.unique(columns[order], return_index=True)
        for column, own in zip(distinct.tolist(), np.split(order, starts[1:]), strict=False):
            yield column, (rows[own], places[own])

    def _name(self, column: int, width: int = 0) -> str:
        return wording.column(self._names[column], width or self._width)

    def _type(self, column: int) -> pa.DataType:
        return cells.scored_type(self._schema, self._names[column])

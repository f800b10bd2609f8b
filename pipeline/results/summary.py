"""A finished run in words, for the terminal, the notebook and the report."""

import os
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np

from outsift.manifest import Manifest
from outsift.results import cells, drift, originals, segmenting
from outsift.results.findings import Findings
from outsift.results.wording import NAME_WIDTH, counted, listed, number, percent, plain
from outsift.storage.options import pasteable
from outsift.stored import StoredRun
from outsift.workers.prepare.kinds import Kind

# Columns that say which row it is. Any other that is not scored could hide an error.
_LABELS = ("segment", "coordinate")
_SCALES = {"none": "unscaled", "robust": "robust scaling", "auto": "automatic scaling"}
_KINDS = (
    "isolated",
    "in groups",
    "with a placeholder",
    "with an exception",
    "with no finite number",
)
_MOST_IN_JSON = 100  # findings


def headline(run: StoredRun) -> str:
    """It never speaks for rows or columns that were not scored."""
    manifest, counts = run.manifest, run.manifest.counts
    noun = "new row" if manifest.reference else "point" if manifest.point_cloud else "row"
    unscored = f"; {counts.skipped:,} not scored" if counts.skipped else ""
    if counts.flagged:
        share = percent(counts.flagged / counts.rows)
        outliers, rows = counted(counts.flagged, "outlier"), counted(counts.rows, noun)
        return f"{outliers} in {rows} ({share}){unscored}{_passed_over(manifest)}"
    others = [
        name
        for name, why in manifest.ignored.items()
        if why not in _LABELS and name != manifest.settings["id"]
    ]
    read, rows = len(manifest.read_columns), counted(counts.rows - counts.skipped, noun)
    scope = f", with {read:,} of their {read + len(others):,} columns scored" if others else ""
    unscored = f"; {counted(counts.skipped, f'more {noun}')} not scored" if counts.skipped else ""
    return f"No outliers in {rows}{scope}{unscored}{_passed_over(manifest)}"


def _passed_over(manifest: Manifest) -> str:
    count = sum(entry["rows"] for entry in manifest.unjudged.values())
    where = _names(list(manifest.unjudged), 3)
    return f"; {counted(count, 'value')} in {where} not judged" if count else ""


class Summary:
    def __init__(self, run: StoredRun, top: int = 0) -> None:
        self.run, self.manifest = run, run.manifest
        self.findings = Findings(run, top)

    @cached_property
    def suggested_by(self) -> segmenting.Suggestion | None:
        return segmenting.suggestion(self.run)

    def data(self) -> dict[str, Any]:
        """The run's attributes, with what is worked out from its result."""
        return {
            **self.run.summary,
            "grouped": int(self.findings.kinds[Kind.CLUMP]),
            "finding_count": len(self.findings),
            "findings": [asdict(finding) for finding in self.findings.listed(_MOST_IN_JSON)],
            "suggested_by": self.suggested_by and self.suggested_by.column,
        }

    def warnings(self) -> list[str]:
        """What should be read before the rest."""
        lines = drift.sentences(self.manifest.drift) if self.manifest.drift else []
        if by := self.suggested_by:
            name = plain(by.column, NAME_WIDTH)
            lines.append(
                f"{name} explains {by.share:.0%} of the variation. To judge each of "
                f"its values on its own, add {pasteable('--by', by.column)}"
            )
        return lines

    def facts(self) -> list[tuple[str, str]]:
        """Labelled lines of plain text."""
        manifest, elsewhere = self.manifest, {*_empty(self.manifest), *self.manifest.unjudged}
        lines = [
            ("input", self._input()),
            ("against", plain(short(manifest.reference or ""))),
            ("columns", _names(manifest.columns, 20)),
            ("constant", _names([n for n in manifest.constant if n not in elsewhere])),
            ("left out", _left_out(manifest)),
            ("segments", self._segments()),
            ("gaps", self._gaps()),
            ("not scored", self._unscored()),
            ("not judged", _unjudged(manifest)),
            ("method", _method(manifest)),
            ("DOM grid", _dom(manifest)),
            ("cleared", _cleared(manifest)),
            ("candidates", f"{manifest.counts.candidates:,}"),
            ("flagged", self._flagged()),
            ("cut-off", _cutoff(manifest, bool(self.findings.kinds[: Kind.PLACEHOLDER].any()))),
            ("time", f"{number(manifest.seconds, 3)} s"),
            *(("note", plain(note, 600)) for note in manifest.notes[:20]),
        ]
        return [(label, text) for label, text in lines if text]

    def _input(self) -> str:
        inputs, files = self.manifest.inputs, self.manifest.files
        if inputs[0].startswith(f"{self.run.store.spool}/"):
            return "a table in memory"
        paths = listed([plain(short(path), 200) for path in inputs], 3)
        return paths + (f" ({files:,} files)" if files > 1 else "")

    def _segments(self) -> str:
        segments, by = self.manifest.segments, self.manifest.settings.get("by") or ()
        return f"{segments.count:,}, by {_names(by)}" if segments else ""

    @property
    def _skips_gaps(self) -> bool:
        return self.run.old or self.manifest.settings["scale"] == "none"

    def _gaps(self) -> str:
        counts, segments = self.manifest.counts, self.manifest.segments
        # Unless segments were left out, the unscored rows are those with nothing but gaps.
        empty = 0 if segments and segments.unscored else counts.skipped
        if self._skips_gaps or (count := counts.incomplete - empty) <= 0:
            return ""
        columns = _missing(self.manifest, empty)
        return f"{counted(count, 'row')}, judged on the values present: {columns}"

    def _unscored(self) -> str:
        manifest, segments, causes = self.manifest, self.manifest.segments, []
        if not manifest.counts.skipped:
            return ""
        if segments and segments.unscored:
            why = (
                "unknown to the reference run, or too small" if manifest.reference else "too small"
            )
            records = originals.example_records(self.run, np.array(segments.examples, np.int64))
            names = "; ".join(cells.labels(records, manifest.settings["by"]))
            more = "; ..." * (segments.unscored > len(records))
            causes.append(f"in {counted(segments.unscored, 'segment')} {why} ({names}{more})")
        if self._skips_gaps and manifest.missing:
            causes.append(f"for a missing value in {_missing(manifest)}")
        elif manifest.counts.incomplete or not causes:
            causes.append("with no value to judge")
        return f"{counted(manifest.counts.skipped, 'row')} {', or '.join(causes)}"

    def _flagged(self) -> str:
        counts = zip(self.findings.kinds.tolist(), _KINDS, strict=True)
        kinds = ", ".join(f"{count:,} {kind}" for count, kind in counts if count)
        return f"{self.manifest.counts.flagged:,}: {kinds}" if kinds else "0"


def short(path: str) -> str:
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def _names(names: Any, most: int = 12) -> str:
    return listed([plain(name, NAME_WIDTH) for name in names], most)


def _empty(manifest: Manifest) -> list[str]:
    return [n for n in manifest.constant if manifest.missing.get(n) == manifest.counts.rows]


def _left_out(manifest: Manifest) -> str:
    by_reason: dict[str, list[str]] = {}
    for name, why in {**manifest.ignored, **dict.fromkeys(_empty(manifest), "empty")}.items():
        if why != "segment":
            by_reason.setdefault(why, []).append(name)
    return "; ".join(f"{_names(names)} ({plain(why, 60)})" for why, names in by_reason.items())


def _missing(manifest: Manifest, empty: int = 0) -> str:
    """Each column's gaps, apart from those in `empty` rows that have nothing else."""
    gaps = [(name, count - empty) for name, count in manifest.missing.items() if count > empty]
    worst = sorted(gaps, key=lambda item: -item[1])
    return listed([f"{plain(name, NAME_WIDTH)} ({count:,})" for name, count in worst], 8)


def _unjudged(manifest: Manifest) -> str:
    entries = []
    for name, entry in manifest.unjudged.items():
        where = f" in {counted(entry['segments'], 'segment')}" if entry["segments"] else ""
        entries.append(f"{plain(name, NAME_WIDTH)} ({counted(entry['rows'], 'row')}{where})")
    why = (
        "empty, nearly empty or constant in the reference" if manifest.reference else "nearly empty"
    )
    return f"{listed(entries, 8)}: {why}" if entries else ""


def _method(manifest: Manifest) -> str:
    settings = manifest.settings
    parts = [settings["method"] + " as published" * settings["paper"], f"k = {manifest.k}"]
    parts.append(_SCALES[settings["scale"]])
    for name, value in manifest.method.items():
        if name != "warnings":  # These are among the notes.
            label = name.replace("cut_off", "cut-off").replace("_", " ")
            parts.append(f"{label} = {number(value) if isinstance(value, float) else plain(value)}")
    return ", ".join(parts)


def _dom(manifest: Manifest) -> str:
    dom = manifest.dom
    return (
        f"P = {dom.P:,}, T = {dom.T:,}, kept {percent(dom.kept_share)} of the rows" if dom else ""
    )


def _cleared(manifest: Manifest) -> str:
    counts = manifest.counts
    if not counts.cleared:
        return ""
    how = "proved to score below the cut-off"
    if manifest.settings["filter"] == "dom":
        how = "dropped by DOM's grid, which can lose outliers"
    return f"{counts.cleared:,} ({percent(counts.cleared / counts.rows)}) {how}"


def _cutoff(manifest: Manifest, searched: bool) -> str:
    """`searched` is whether any row was flagged for its distance. A fault's score is fixed."""
    if manifest.cutoff is None:
        return ""
    given = {n: manifest.settings.get(n) for n in ("top", "share", "sigma", "radius")}
    chosen = [f"--{name} {value}" for name, value in given.items() if value]
    text = f"set by {chosen[0] if chosen else 'the method'}"
    if manifest.reference:
        return f"that of the reference run, {text}"
    return text + f"; the lowest flagged score is {number(manifest.cutoff)}" * searched

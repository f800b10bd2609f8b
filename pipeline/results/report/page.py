"""The report, and the card that stands for a run in a notebook."""

import os
from typing import Any

import jinja2

from outsift.results import destination, wording
from outsift.results.outliers import Outliers
from outsift.results.summary import Summary, headline
from outsift.settings import OPTIONS, OWNERS, flag
from outsift.storage.fs import absolute, exists, open_file
from outsift.stored import StoredRun

TOP_ROWS = 50
CARD_ROWS = 5
TOP_FINDINGS = 8
# Of a wide table, the row's own values are shown for this many columns.
VALUES_SHOWN = 40
# How every report starts, which tells it from a file of the user's own.
SIGNATURE = b'<!doctype html>\n<html lang="en">\n<meta name="generator" content="outsift">'


def write(run: StoredRun, location: str | os.PathLike[str], overwrite: bool) -> None:
    from outsift.results.report.pictures import pictures

    path = destination.output(run, location, overwrite or _is_report(absolute(location)))
    summary = Summary(run, TOP_ROWS)
    page = _render(
        "report.html",
        summary,
        funnel=_funnel(run.summary["counts"]),
        pictures=pictures(run, summary.findings),
        settings=_settings(run.summary["settings"]),
    )
    with path.create() as file:
        file.write(page.encode())


def card(run: StoredRun) -> str:
    return _render("card.html", Summary(run, CARD_ROWS))


def _render(template: str, summary: Summary, **content: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(os.path.dirname(__file__)),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = ("plain", "number", "percent", "counted")
    environment.globals.update({name: getattr(wording, name) for name in helpers})
    run, findings = summary.run, summary.findings
    rows = Outliers(run, findings.top_rows(), wording.NAME_WIDTH)
    return environment.get_template(template).render(
        run=run.summary,
        headline=headline(run),
        warnings=summary.warnings(),
        facts=summary.facts(),
        findings=findings.listed(TOP_FINDINGS, wording.NAME_WIDTH),
        finding_count=len(findings),
        entries=rows.entries(),
        values_shown=VALUES_SHOWN,
        **content,
    )


def _is_report(path: str) -> bool:
    if os.path.isdir(path) or not exists(path):
        return False
    with open_file(path) as file:
        return file.read(len(SIGNATURE)) == SIGNATURE


def _funnel(counts: dict[str, int]) -> list[tuple[str, int, str]]:
    scored = counts["rows"] - counts["skipped"]
    return [
        ("Read", counts["rows"], "every row of the input"),
        ("Scored", scored, "had values to judge"),
        ("Scored in full", scored - counts["cleared"], "not cleared by the filter"),
        ("Candidates", counts["candidates"], "judged by the method, or faulty"),
        ("Flagged", counts["flagged"], "the outliers"),
    ]


def _settings(recorded: dict[str, Any]) -> list[tuple[str, str]]:
    """The options that bear on this run, as the command line spells them."""
    shown = []
    for option in OPTIONS:
        value = recorded.get(option.name)
        applies = OWNERS.get(option.name, recorded["method"]) == recorded["method"]
        # Of the options for CSV alone, only this one has a default, which every run records.
        unsaid = option.name == "encoding" and value == option.default
        if applies and value is not None and not unsaid:
            text = wording.listed(value, 30) if isinstance(value, list) else value
            text = ("no", "yes")[value] if isinstance(value, bool) else text
            shown.append((flag(option.name), wording.plain(text, 600)))
    return shown

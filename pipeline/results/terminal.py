"""A run's summary, as the commands print it."""

import json
import math
import re
import shutil
import sys
import textwrap
from collections.abc import Sequence
from typing import Any

from outsift.results import cells, flagged
from outsift.results.outliers import Outliers
from outsift.results.summary import Summary, headline, short
from outsift.results.wording import NAME_WIDTH, counted, number, plain
from outsift.storage.options import pasteable
from outsift.stored import StoredRun

FINDINGS_SHOWN = 6
_NEIGHBOURS_SHOWN = 3
# A suggested option ends its sentence, and a break inside it would spoil it for pasting.
_OPTION = re.compile(r" --[a-z-]+[ =].*$")


def show(run: StoredRun, top: int, advise: bool = True) -> None:
    """Print the findings, `top` high rows and the facts."""
    summary = Summary(run, top)
    width = min(max(shutil.get_terminal_size((120, 0)).columns, 60), 140)
    blocks = [[headline(run)], [_wrapped("! ", line, width) for line in summary.warnings()]]
    if run.manifest.counts.flagged:
        blocks += [_findings(summary, width), _rows(summary, width) if top else []]
    blocks.append(["Run", *(_wrapped(f"  {a:<12}", b, width) for a, b in summary.facts())])
    blocks.append(_next_steps(run, top) if advise else [])
    text, encoding = (
        "\n\n".join(map("\n".join, filter(None, blocks))),
        sys.stdout.encoding or "utf-8",
    )
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def show_json(run: StoredRun, top: int) -> None:
    """Print the summary, with the `top` highest rows whatever their findings."""
    data = Summary(run).data()
    if top:
        data["outliers"] = Outliers(run, flagged.highest(run, top)).entries()
    print(json.dumps(_strict(data)))


def _findings(summary: Summary, width: int) -> list[str]:
    findings, total = summary.findings.listed(FINDINGS_SHOWN, NAME_WIDTH), len(summary.findings)
    counts = _padded([f"{finding.count:,}" for finding in findings])
    lines = ["Findings" if total == len(findings) else f"Findings: {len(findings)} of {total:,}"]
    for finding, count in zip(findings, counts, strict=True):
        start = f"  {count} {'row ' if finding.count == 1 else 'rows'}  "
        indent = " " * (len(start) + 2)
        example = f"row {finding.row}: {finding.reason.partition(': ')[2]}"
        lines += [_wrapped(start, finding.finding, width), _clauses(indent, example, width)]
        if finding.advice:
            lines.append(f"{indent}If it stands for a missing value, add {finding.advice}")
    if rest := total - len(findings):
        rows = summary.manifest.counts.flagged - sum(finding.count for finding in findings)
        lines.append(f"  and {counted(rows, 'row')} in {counted(rest, 'more finding')}")
    return lines


def _rows(summary: Summary, width: int) -> list[str]:
    rows = Outliers(summary.run, summary.findings.top_rows(), NAME_WIDTH)
    columns = [["row", *map(str, rows.evidence["rows"].tolist())]]
    if rows.id:
        ids = cells.written(rows.written[rows.id])
        columns.append([plain(cell, 24) for cell in (rows.id, *ids)])
    columns.append(["score", *(number(score, 3) for score in rows.evidence["score"].tolist())])
    nearest = (" ".join(map(str, some[:_NEIGHBOURS_SHOWN])) for some in rows.neighbours)
    columns.append(["nearest rows", *nearest])
    starts = ["  " + "  ".join(line) + "  " for line in zip(*map(_padded, columns), strict=True)]
    title = "Top rows, from each finding in turn; rows count from 0"
    title += ", and nearest rows are the reference table's" * bool(summary.manifest.reference)
    lines = zip(starts, ["reason", *rows.reasons.sentences], strict=True)
    return [title, *(_clauses(start, sentence, width) for start, sentence in lines)]


def _padded(texts: Sequence[str]) -> list[str]:
    width = max(map(len, texts))
    return [text.rjust(width) for text in texts]


def _wrapped(start: str, text: str, width: int) -> str:
    option = found[0] if (found := _OPTION.search(text)) and " add --" in text else ""
    lines = textwrap.wrap(
        text.removesuffix(option),
        width - len(start),
        break_long_words=False,
        break_on_hyphens=False,
    )
    if option and len(start + lines[-1] + option) > width:
        lines, option = [*lines, option[1:]], ""
    return start + f"\n{' ' * len(start)}".join(lines) + option


def _clauses(start: str, sentence: str, width: int) -> str:
    """A reason on one line if it fits; otherwise one line for each column that it names."""
    if len(start) + len(sentence) <= width:
        return start + sentence
    indent = "\n" + " " * min(len(start) + 2, max(width - 60, 8))
    broken = re.sub(r"(?<=\)[;,]) ", indent, sentence)
    return (
        start.rstrip() + indent + broken
        if start.strip() and len(indent) <= len(start)
        else start + broken
    )


def _next_steps(run: StoredRun, top: int) -> list[str]:
    path, count, steps = short(run.store.url), run.manifest.counts.flagged, []
    store = pasteable("", f"./{path}" if path.startswith("-") else path).lstrip()
    if count > top:
        steps.append((f"show {store} --top {max(2 * top, 30)}", "more rows, and why"))
    if not count:
        steps.append((f"export {store} scores.csv --rows all", "every row with its score"))
    elif run.manifest.point_cloud:
        steps.append(
            (f"export {store} classified/ --rows all", "the points, with noise classified")
        )
    else:
        steps.append((f"export {store} outliers.csv", "every flagged row"))
    steps.append((f"report {store} -o report.html", "a page to share"))
    width = max(len(command) for command, _ in steps)
    return ["Next", *(f"  outsift {command:<{width}}  # {purpose}" for command, purpose in steps)]


def _strict(value: Any) -> Any:
    """As JSON can hold it: null for NaN and infinity, text for dates, decimals and bytes."""
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)

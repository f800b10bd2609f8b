"""A finished run in words, for the terminal, the notebook and the report."""

import json
import math
import os
import shlex
import shutil
import sys
import textwrap
from typing import Any

from outsift.results import flagged
from outsift.results.wording import counted, listed, number, percent, plain, reason
from outsift.run import Run

NAME_WIDTH = 40
_NEIGHBOURS_SHOWN = 3
Summary = dict[str, Any]


def show(run: Run, top: int, as_json: bool, advise: bool = True) -> None:
    """Print the summary and the `top` highest rows. With none, nothing slow is imported."""
    entries = []
    if top and run.summary["counts"]["flagged"]:
        from outsift.results.outliers import Outliers

        entries = Outliers(run, top).entries()
    if as_json:
        whole = {**run.summary, "grouped": flagged.count_grouped(run)}
        print(json.dumps(_strict({**whole, "outliers": entries} if top else whole)))
        return
    width = min(max(shutil.get_terminal_size((120, 0)).columns, 60), 140)
    blocks = [[headline(run)], _aligned(facts(run), width)]
    blocks += [_rows(run, entries, width)] if entries else []
    blocks += [_next_steps(run, bool(top))] if advise else []
    text, encoding = "\n\n".join(map("\n".join, blocks)), sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def headline(run: Run) -> str:
    counts = run.summary["counts"]
    rows = counted(counts["rows"], "new row" if "reference" in run.summary else "row")
    if not counts["flagged"]:
        return f"No outliers in {rows}"
    share = percent(counts["flagged"] / counts["rows"])
    return f"{counted(counts['flagged'], 'outlier')} in {rows} ({share})"


def facts(run: Run) -> list[tuple[str, str]]:
    """Labelled lines of plain text."""
    summary = run.summary
    lines = [
        ("input", _input(run)),
        ("against", plain(summary.get("reference", ""))),
        ("columns", _names(summary["columns"], 20)),
        ("ignored", _ignored(summary)),
        ("method", _method(summary)),
        ("read", counted(summary["counts"]["rows"], "row")),
        ("skipped", _skipped(summary)),
        ("DOM grid", _dom(summary)),
        ("cleared", _cleared(summary)),
        ("candidates", f"{summary['counts']['candidates']:,}"),
        ("flagged", _flagged(run)),
        ("cut-off", _cutoff(summary)),
        ("time", f"{number(summary['seconds'], 3)} s"),
        *(("note", plain(note, 600)) for note in summary["notes"][:20]),
    ]
    return [(label, text) for label, text in lines if text]


def _in_memory(run: Run) -> bool:
    return run.summary["inputs"][0].startswith(f"{run.store.spool}/")


def _names(names: list[str], most: int = 12) -> str:
    return listed([plain(name, NAME_WIDTH) for name in names], most)


def _input(run: Run) -> str:
    if _in_memory(run):
        return "a table in memory"
    paths = listed([plain(_short(path), 200) for path in run.summary["inputs"]], 3)
    return paths + (f" ({run.summary['files']:,} files)" if run.summary["files"] > 1 else "")


def _short(path: str) -> str:
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def _ignored(summary: Summary) -> str:
    by_reason: dict[str, list[str]] = {}
    for name, why in {
        **summary["ignored"],
        **dict.fromkeys(summary["constant"], "constant"),
    }.items():
        by_reason.setdefault(why, []).append(name)
    return "; ".join(f"{_names(names)} ({plain(why, 60)})" for why, names in by_reason.items())


def _method(summary: Summary) -> str:
    settings = summary["settings"]
    parts = [settings["method"] + " as published" * settings["paper"], f"k = {settings['k']}"]
    parts.append("unscaled" if settings["scale"] == "none" else "robust scaling")
    for name, value in summary["method"].items():
        if name != "warnings":  # These are among the notes.
            label = name.replace("cut_off", "cut-off").replace("_", " ")
            parts.append(f"{label} = {number(value) if isinstance(value, float) else plain(value)}")
    return ", ".join(parts)


def _skipped(summary: Summary) -> str:
    if not summary["counts"]["skipped"]:
        return "0"
    worst = sorted(summary["missing"].items(), key=lambda item: -item[1])
    columns = listed([f"{plain(name, NAME_WIDTH)} ({count:,})" for name, count in worst], 8)
    return f"{summary['counts']['skipped']:,} for a missing or infinite value in {columns}"


def _dom(summary: Summary) -> str:
    if not (dom := summary.get("dom")):
        return ""
    return f"P = {dom['P']:,}, T = {dom['T']:,}, kept {percent(dom['kept_share'])} of the rows"


def _cleared(summary: Summary) -> str:
    counts = summary["counts"]
    if not counts["cleared"]:
        return "0"
    lossy = summary["settings"]["filter"] == "dom"
    how = "dropped by DOM's grid, which can lose outliers" if lossy else "proved ordinary"
    return f"{counts['cleared']:,} ({percent(counts['cleared'] / counts['rows'])}) {how}"


def _flagged(run: Run) -> str:
    total, grouped = run.summary["counts"]["flagged"], flagged.count_grouped(run)
    return f"{total:,}: {total - grouped:,} isolated, {grouped:,} in groups" if total else "0"


def _cutoff(summary: Summary) -> str:
    if summary["cutoff"] is None:
        return ""
    chosen = [f"--{n} {summary['settings'][n]}" for n in ("top", "share") if summary["settings"][n]]
    return f"score {number(summary['cutoff'])}, set by {chosen[0] if chosen else 'the method'}"


def _aligned(lines: list[tuple[str, str]], width: int) -> list[str]:
    wrapper = textwrap.TextWrapper(
        width, subsequent_indent=" " * 14, break_long_words=False, break_on_hyphens=False
    )
    return [wrapper.fill(f"  {label:<12}{text}") for label, text in lines]


def _rows(run: Run, entries: list[dict[str, Any]], width: int) -> list[str]:
    columns = [["row", *(str(entry["row"]) for entry in entries)]]
    if id := run.summary["settings"]["id"]:
        columns.append([plain(cell, 24) for cell in (id, *(entry["id"] for entry in entries))])
    columns.append(["score", *(number(entry["score"], 3) for entry in entries)])
    nearest = (" ".join(map(str, entry["neighbours"][:_NEIGHBOURS_SHOWN])) for entry in entries)
    columns.append(["nearest rows", *nearest])
    padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
    reasons = ["reason", *(reason(e["kind"], e["columns"], NAME_WIDTH) for e in entries)]
    starts = ["  " + "  ".join(cells) + "  " for cells in zip(*padded, strict=True)]
    title = f"Highest {len(entries):,} of {run.summary['counts']['flagged']:,}; rows count from 0"
    title += ", and nearest rows are the reference table's" * ("reference" in run.summary)
    return [title, *(_clauses(*line, width) for line in zip(starts, reasons, strict=True))]


def _clauses(start: str, sentence: str, width: int) -> str:
    """A reason on one line if it fits; otherwise one line for each column that it names."""
    if len(start) + len(sentence) <= width:
        return start + sentence
    indent = "\n" + " " * min(len(start) + 2, max(width - 60, 8))
    if len(indent) <= len(start):
        return start.rstrip() + indent + sentence.replace("); ", ");" + indent)
    return start + sentence.replace("); ", ");" + indent)


def _next_steps(run: Run, rows_shown: bool) -> list[str]:
    store, steps = plain(shlex.quote(_short(run.store.url))), []
    if run.summary["counts"]["flagged"]:
        steps += [] if rows_shown else [(f"show {store}", "the top rows, and why")]
        steps.append((f"export {store} outliers.csv", "every flagged row"))
    else:
        steps.append((f"export {store} scores.csv --rows all", "every row with its score"))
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

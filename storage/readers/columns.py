"""Which columns are scored."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from outsift.storage.errors import InputError
from outsift.storage.options import ReadOptions, pasteable

MAX_COLUMNS = 2_000
# Field metadata by which a spooled DataFrame sets a Column's reason.
REASON_KEY = b"outsift.reason"

# Values alone cannot tell a row number from a measurement such as x = 1..100, so names decide.
ROW_NUMBER_NAME = re.compile(r"unnamed: 0(\.\d+)?|index|level_0|row[ _.]?(names?|id|number)?", re.I)
# These are matched against a name in small letters, with one space between its words.
_THING = (
    "account|case|client|customer|device|flight|geo|invoice|item|location|member|object|order|part|"
    "phone|product|record|serial|session|site|station|store|ticket|transaction|user|vendor"
)
_CODE = "(area|bar|geo|post|postal|zip)?code|ean|fips|isbn|phone|plz|sku|ssn|upc|zip"
_ID = rf"id|uid|pk|\w*({_THING}|code)id|({_THING}) ?(key|no|nr|num|number)"
ID_NAME = re.compile(rf"(.* )?({_ID})( \d+)?|id .*")
CODE_NAME = re.compile(rf"(.* )?(?<!\bof )({_CODE})( \d+)?")  # But not "lines of code".

TIMES = "dates or times"
CODES = "codes"
MIXED = "text mixed with numbers"
NEARLY_EMPTY = "nearly empty"
_LAST_RESORT = (CODES, MIXED, NEARLY_EMPTY)  # Scored only in a table that has nothing else.


@dataclass
class Column:
    name: str
    reason: str = ""  # Why it is not scored by default; empty for a plain number.
    scorable: bool = True  # Whether --columns may ask for it all the same.
    problem: str = ""  # The error to raise if it is scored.
    absent_from: str = ""  # A file that lacks it.


def label_reason(name: str, whole_numbers: bool) -> str:
    """Why a numeric column of this name labels rows rather than measures them, if it does."""
    if name.startswith("outsift_"):
        return "added by outsift"
    if not whole_numbers:
        return ""
    if ROW_NUMBER_NAME.fullmatch(name):
        return "row numbers"
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+", name)).lower()
    return "id" if ID_NAME.fullmatch(words) else CODES if CODE_NAME.fullmatch(words) else ""


def sparse_reason(filled: int, rows: int) -> str:
    """Why a column with so many values in so many rows is not scored, if it has too few."""
    return "" if 100 * filled >= rows else NEARLY_EMPTY if filled else "empty"


def typed_column(name: str, kind: pa.DataType) -> Column:
    """Judge a column of a format that stores types."""
    types = pa.types
    if types.is_dictionary(kind):
        return Column(name, "categories", typed_column(name, kind.value_type).scorable)
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        whole = types.is_integer(kind) or (types.is_decimal(kind) and kind.scale <= 0)
        return Column(name, label_reason(name, whole))
    if types.is_boolean(kind):
        return Column(name, "true/false")
    if types.is_temporal(kind):
        return Column(name, TIMES, not types.is_interval(kind))
    if types.is_null(kind):
        return Column(name, "empty", False)
    if types.is_nested(kind):
        return Column(name, "nested", False)
    return Column(name, "text" if "string" in str(kind) else str(kind), False)


def merge_schemas(schemas: Mapping[str, pa.Schema]) -> tuple[pa.Schema, list[Column]]:
    """One schema for files whose columns may differ in order, presence or type."""
    fields: dict[str, dict[str, pa.Field]] = {}
    for path, schema in schemas.items():
        for field in schema:
            if path in fields.setdefault(field.name, {}):
                raise InputError(f"{path} has two columns named {field.name!r}. Rename one.")
            fields[field.name][path] = field
    merged = [_merge_field(found, list(schemas)) for found in fields.values()]
    return pa.schema([field for field, _ in merged]), [column for _, column in merged]


def _merge_field(found: dict[str, pa.Field], paths: list[str]) -> tuple[pa.Field, Column]:
    first = next(iter(found.values()))
    try:
        alone = [pa.schema([field]) for field in found.values()]
        field = pa.unify_schemas(alone, promote_options="permissive").field(0)
        column = typed_column(field.name, field.type)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        field = pa.field(first.name, pa.large_string())
        column = min((typed_column(f.name, f.type) for f in found.values()), key=lambda c: c.reason)
        example = {str(f.type): path for path, f in found.items()}
        kinds = " but ".join(f"{kind} in {path}" for kind, path in example.items())
        column.problem = (
            f"Column {first.name!r} is {kinds}. Give it one type, or leave it out with "
            + pasteable("--exclude", first.name)
        )
    for marks in (f.metadata for f in found.values() if f.metadata):
        if REASON_KEY in marks:
            column.reason = marks[REASON_KEY].decode()
    column.absent_from = next((path for path in paths if path not in found), "")
    return (field.with_nullable(True) if column.absent_from else field), column


def choose(
    columns: Sequence[Column], options: ReadOptions, where: str, csv: bool
) -> tuple[list[str], dict[str, str]]:
    """The names to score, and the reason for leaving out each of the others."""
    by_name = {column.name: column for column in columns}
    options = _with_whole_names(options, by_name)
    _check_names(by_name, options, where)
    scored = scored_names(columns, options)
    left_out = by_name.keys() - scored
    ignored = {c.name: reason_left_out(c, options) for c in columns if c.name in left_out}
    if not scored:
        found = _shorten([f"{name!r} ({reason})" for name, reason in ignored.items()])
        misread = "; for a misread CSV, give --delimiter or --skip-rows" if csv else ""
        raise InputError(
            f"{where} has no numeric column to score. It has: {found or 'no columns'}. "
            f"Choose columns with --columns{misread}."
        )
    if len(scored) > MAX_COLUMNS:
        raise InputError(
            f"{where} has {len(scored):,} columns to score, and the limit is {MAX_COLUMNS:,}. "
            "Choose fewer with --columns or --exclude."
        )
    for name in scored:
        _check_scorable(by_name[name], where)
    for name, flag in _carried(options).items():
        if path := by_name[name].absent_from:
            raise InputError(f"{path} lacks the {flag} column {name!r}.")
    return scored, ignored


def scored_names(columns: Sequence[Column], options: ReadOptions) -> list[str]:
    """Those of --columns, or else the measurements, or else whatever else has numbers."""
    options = _with_whole_names(options, {column.name for column in columns})
    if options.columns:
        return list(options.columns)
    reasons = {column.name: reason_left_out(column, options) for column in columns}
    measurements = [name for name, reason in reasons.items() if not reason]
    return measurements or [n for n, reason in reasons.items() if reason.startswith(_LAST_RESORT)]


def _with_whole_names(options: ReadOptions, known: Collection[str]) -> ReadOptions:
    """The command line splits at every comma, also inside a name such as 'Price, net'."""

    def joined(parts: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if not parts or all(part in known for part in parts):
            return parts
        names, start = [], 0
        while start < len(parts):
            stops = range(min(start + 10, len(parts)), start, -1)
            stop = next((n for n in stops if ",".join(parts[start:n]) in known), start + 1)
            names.append(",".join(parts[start:stop]))
            start = stop
        return tuple(names)

    return replace(options, columns=joined(options.columns), exclude=joined(options.exclude))


def reason_left_out(column: Column, options: ReadOptions) -> str:
    if column.name in (options.by or ()):
        return "segment"
    if column.name == options.id:
        return "id"
    if column.name in (options.exclude or ()):
        return "excluded"
    if options.columns:
        return "" if column.name in options.columns else column.reason or "not chosen"
    return column.reason


def _carried(options: ReadOptions) -> dict[str, str]:
    """The columns that every file must have though they are not scored, each with its option."""
    return ({options.id: "--id"} if options.id else {}) | dict.fromkeys(options.by or (), "--by")


def _check_names(known: Mapping[str, Column], options: ReadOptions, where: str) -> None:
    chosen = options.columns or ()
    left_out = dict.fromkeys(options.exclude or (), "--exclude") | _carried(options)
    for name in [*chosen, *left_out]:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            names = _shorten([repr(name) for name in known])
            raise InputError(f"{where} has no column {name!r}.{hint} Its columns are {names}.")
    for name in chosen:
        if name in left_out:
            raise InputError(f"Column {name!r} is in --columns and also in {left_out[name]}.")
    for flag, given in (("--columns", chosen), ("--by", options.by or ())):
        for name, count in Counter(given).items():
            if count > 1:
                raise InputError(f"Column {name!r} is in {flag} twice.")


def _check_scorable(column: Column, where: str) -> None:
    if column.absent_from:
        raise InputError(
            f"{column.absent_from} lacks the column {column.name!r}, which other files have. "
            f"Leave out that file, or the column with {pasteable('--exclude', column.name)}"
        )
    if column.problem:
        raise InputError(column.problem)
    if not column.scorable:
        raise InputError(
            f"Column {column.name!r} of {where} is not numeric ({column.reason}), "
            "so it cannot be scored."
        )


def _shorten(items: list[str], limit: int = 20) -> str:
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(item[:80] for item in items[:limit]) + more

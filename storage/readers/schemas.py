"""One schema for typed files, settled before any work so that no record fails to fit it later."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from outsift.storage.errors import InputError, reading
from outsift.storage.readers import vectors
from outsift.storage.readers.columns import Column, label_reason, merge_schemas, sparse_reason
from outsift.storage.readers.convert import cast, to_numpy

# Marks a frame's column of numbers that is held as text, since some of its cells are words.
MIXED_KEY = b"outsift.mixed"
ASIDE = b"outsift.original."

Cells = Callable[[str, str], Iterator[pa.ChunkedArray]]  # Of a path and a column, in batches.
Filled = Iterator[list[tuple[str, int]]]  # For each stretch of rows, the values in some columns.


class Layout(NamedTuple):
    schema: pa.Schema
    columns: list[Column]
    lengths: dict[str, int]  # Of the columns that are vectors.


def settle(files: Mapping[str, pa.Schema], cells: Cells) -> Layout:
    """Merge the files' schemas. `cells` is read only where types alone do not decide."""
    alike: dict[str, list[str]] = {}  # Files nearly always share a schema, under its first path.
    first = ""
    for path, schema in files.items():
        first = first if first and schema.equals(files[first]) else path
        alike.setdefault(first, []).append(path)
    plain = {path: plain_schema(files[path], len(files) > 1) for path in alike}
    schema, columns = merge_schemas(plain)
    fields, lengths = [], {}
    for field, column in zip(schema, columns, strict=True):
        own = {path: files[path].field(field.name) for path in _having(files, alike, field.name)}
        paths = (path for first in own for path in alike[first])
        if len({found.type for found in own.values()}) > 1:
            kinds = {path: own[first].type for first in own for path in alike[first]}
            field = field.with_type(_common_type(field, column, kinds, cells))
        if any(MIXED_KEY in (found.metadata or ()) for found in own.values()):
            column.reason, column.scorable, column.problem = "", True, ""
        first_cells = _first_cells(field, paths, cells)
        if vectors.holds_numbers(field.type) and (length := _length(field.type, first_cells)):
            column.reason, column.scorable, lengths[field.name] = vectors.REASON, True, length
        if _is_period(field):
            column.reason, column.scorable = "periods", False
        column.reason = column.reason or _label_reason(field, first_cells)
        fields.append(field)
    leading = next(iter(files.values()))
    index = _pandas_index(leading)
    for column in columns:
        column.reason = "index" if column.name in index else column.reason
    aside = {ASIDE + key: value for key, value in (leading.metadata or {}).items()}
    return Layout(pa.schema(fields, aside if len(alike) == 1 else None), columns, lengths)


def mark_sparse(columns: list[Column], rows: int, filled: Callable[[set[str]], Filled]) -> None:
    """Leave out columns with next to no values. Counting stops once all have enough.

    `filled` is given the set of the names that are still in doubt, which shrinks as it goes.
    """
    counts = {column.name: 0 for column in columns if rows and not column.reason}
    doubtful = set(counts)
    for found in filled(doubtful) if doubtful else ():
        for name, count in found:
            counts[name] += count
        doubtful -= {name for name in doubtful if not sparse_reason(counts[name], rows)}
        if not doubtful:
            return
    for column in columns:
        if column.name in doubtful:
            column.reason = sparse_reason(counts[column.name], rows)


def restore_metadata(schema: pa.Schema) -> pa.Schema:
    """A file's metadata is set aside in records, where pandas would turn columns into an index."""
    metadata = schema.metadata or {}
    return schema.with_metadata({key.removeprefix(ASIDE): v for key, v in metadata.items()})


def _having(files: Mapping[str, pa.Schema], paths: Mapping[str, object], name: str) -> list[str]:
    return [path for path in paths if files[path].get_field_index(name) >= 0]


def _is_period(field: pa.Field) -> bool:
    """pandas' periods look like whole numbers to a process that has not loaded pandas."""
    stored = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    return getattr(field.type, "extension_name", stored) == "pandas.period"


def _pandas_index(schema: pa.Schema) -> list[str]:
    entries = (schema.pandas_metadata or {}).get("index_columns", [])
    return [entry for entry in entries if isinstance(entry, str)]


def plain_schema(schema: pa.Schema, several: bool = False) -> pa.Schema:
    return pa.schema([field.with_type(_plain_type(field.type, several)) for field in schema])


def _plain_type(kind: pa.DataType, several: bool = False) -> pa.DataType:
    """The same values in a layout whose rows Arrow can select, which views and runs are not.

    `several` files may have more categories between them than one file's codes can count.
    """
    types = pa.types

    def plain(field: pa.Field) -> pa.Field:
        return field.with_type(_plain_type(field.type, several))

    if types.is_string_view(kind):
        return pa.large_string()
    if types.is_binary_view(kind):
        return pa.large_binary()
    if types.is_run_end_encoded(kind):
        return _plain_type(kind.value_type, several)
    if types.is_dictionary(kind):
        narrow = several and kind.index_type.bit_width < 32
        codes = pa.int32() if narrow else kind.index_type
        return pa.dictionary(codes, _plain_type(kind.value_type), kind.ordered)
    if types.is_struct(kind):
        return pa.struct(map(plain, kind))
    if types.is_map(kind):
        return pa.map_(plain(kind.key_field), plain(kind.item_field), kind.keys_sorted)
    if types.is_large_list(kind):
        return pa.large_list(plain(kind.value_field))
    if types.is_list(kind) or types.is_fixed_size_list(kind):
        return pa.list_(plain(kind.value_field), getattr(kind, "list_size", -1))
    return kind


def _common_type(
    field: pa.Field, column: Column, kinds: dict[str, pa.DataType], cells: Cells
) -> pa.DataType:
    """The merged type if it holds every file's values unchanged, else text."""
    example = {str(kind): path for path, kind in reversed(kinds.items())}
    differing = " but ".join(f"{kind} in {path}" for kind, path in reversed(example.items()))
    message = f"Column {field.name!r} is {differing}. Give it one type"
    for merged in (field.type, pa.large_string()):
        if all(_fits(path, field.name, kind, merged, cells) for path, kind in kinds.items()):
            return merged
        if not all(map(_is_number, kinds.values())):
            column.problem = f"{message}, or leave it out with --exclude."
    raise InputError(f"{message}.")


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _fits(path: str, name: str, kind: pa.DataType, merged: pa.DataType, cells: Cells) -> bool:
    if _plain_type(kind, True) == merged or pa.types.is_null(kind) or _widens(kind, merged):
        return True
    with reading(path):
        for batch in cells(path, name):
            try:
                cast(batch, merged)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
                return False
    return True


def _widens(kind: pa.DataType, merged: pa.DataType) -> bool:
    """The common cases in which no value needs to be looked at."""
    if pa.types.is_large_string(merged):
        return pa.types.is_string(kind) or _is_number(kind)
    return _is_number(kind) and _is_number(merged) and kind.bit_width < merged.bit_width


def _first_cells(field: pa.Field, paths: Iterable[str], cells: Cells) -> Iterator[pa.ChunkedArray]:
    """The first batch of a column that is not all null, read only if it is asked for."""
    for path in paths:
        with reading(path):
            for batch in cells(path, field.name):
                if batch.null_count < len(batch):
                    yield cast(batch, field.type)
                    return


def _length(kind: pa.DataType, first_cells: Iterator[pa.ChunkedArray]) -> int:
    """A list column's one length, as its type or its first rows show; 0 if it has several."""
    if pa.types.is_fixed_size_list(kind):
        return kind.list_size
    lengths = {length for batch in first_cells for length in vectors.lengths_in(batch)}
    return lengths.pop() if len(lengths) == 1 else 0


def _label_reason(field: pa.Field, first_cells: Iterator[pa.ChunkedArray]) -> str:
    """pandas and xarray turn whole numbers with gaps into floats, ids among them."""
    if not (pa.types.is_floating(field.type) and (reason := label_reason(field.name, True))):
        return ""
    fractions = (np.modf(to_numpy(batch))[0] for batch in first_cells)
    return "" if any(np.nan_to_num(part).any() for part in fractions) else reason

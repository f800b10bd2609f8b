"""List columns of one length, such as embeddings. Each element is a scored column, `name[i]`."""

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import pyarrow as pa

from outsift.storage.errors import InputError
from outsift.storage.options import ReadOptions, pasteable
from outsift.storage.readers.columns import MAX_COLUMNS, Column, choose, reason_left_out
from outsift.storage.readers.convert import one_chunk, to_numpy

REASON = "vector"
_ELEMENT = re.compile(r"(.*)\[[0-9]+\]", re.DOTALL)


def holds_numbers(kind: pa.DataType) -> bool:
    """Whether this is a type of lists of numbers."""
    types = pa.types
    kind = kind.storage_type if isinstance(kind, pa.FixedShapeTensorType) else kind
    if not (types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)):
        return False
    return types.is_integer(kind.value_type) or types.is_floating(kind.value_type)


def lengths_in(lists: pa.Array | pa.ChunkedArray) -> set[int]:
    """The lengths that occur. A null or empty list is a missing vector, and has none."""
    return set(_plain(lists).value_lengths().unique().to_pylist()) - {None, 0}


def to_rows(name: str, lists: pa.Array | pa.ChunkedArray, length: int) -> np.ndarray:
    """(n, length) numbers, with NaN throughout a missing vector."""
    lists = _plain(lists)
    if others := lengths_in(lists) - {length}:
        raise ValueError(
            f"column {name!r} has lists of {length:,} values and of {min(others):,}. "
            "Only lists of one length can be scored."
        )
    present = to_numpy(lists.flatten()).reshape(-1, length)
    if len(present) == len(lists):
        return present
    rows = np.full((len(lists), length), np.nan, np.result_type(np.float32, present.dtype))
    rows[to_numpy(lists.value_lengths()) > 0] = present
    return rows


def _plain(lists: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A tensor column is an extension type, whose storage holds the lists."""
    lists = one_chunk(lists)
    return lists.storage if isinstance(lists, pa.ExtensionArray) else lists


def stored(names: Sequence[str], known: Container[str]) -> list[tuple[str, list[str]]]:
    """Scored names, gathered under the `known` column that holds them: itself, or a vector."""

    def holder(name: str) -> str:
        element = None if name in known else _ELEMENT.fullmatch(name)
        return element[1] if element and element[1] in known else name

    if all(name in known for name in names):
        return [(name, [name]) for name in names]
    return [(column, list(own)) for column, own in groupby(names, holder)]


def choose_with_vectors(
    columns: list[Column], lengths: Mapping[str, int], options: ReadOptions, where: str, csv: bool
) -> tuple[list[str], dict[str, str], list[list[int]]]:
    """`choose`, with each vector spread into its elements, and the places that those take."""
    if options.columns and lengths:
        options = replace(options, columns=_whole(options.columns, columns, lengths, where))
    if all(reason_left_out(column, options) for column in columns):
        columns = [replace(c, reason="") if c.reason == REASON else c for c in columns]
    chosen, ignored = choose(columns, options, where, csv)
    scored: list[str] = []
    places = []
    for name in chosen:
        if len(scored) + lengths.get(name, 1) > MAX_COLUMNS:
            raise InputError(
                f"{where} has {sum(lengths.get(n, 1) for n in chosen):,} values a row to score, "
                f"and the limit is {MAX_COLUMNS:,}. Choose fewer columns, or shorten the vectors."
            )
        if name in lengths:
            places.append(list(range(len(scored), len(scored) + lengths[name])))
        scored += _elements(name, lengths[name]) if name in lengths else [name]
    return scored, ignored, places


def offers(ignored: Mapping[str, str], lengths: Mapping[str, int]) -> list[str]:
    return [
        f"Column {name!r} is a vector of {length:,} numbers, and was not scored. "
        f"To score it, add {pasteable('--columns', name)}"
        for name, length in lengths.items()
        if ignored.get(name) == REASON and length <= MAX_COLUMNS
    ]


def _elements(name: str, length: int) -> list[str]:
    return [f"{name}[{i}]" for i in range(length)]


def _whole(
    names: Sequence[str], columns: list[Column], lengths: Mapping[str, int], where: str
) -> tuple[str, ...]:
    """New rows are opened with a reference run's scored names, which list every element."""
    whole: list[str] = []
    for name, own in stored(names, {column.name for column in columns}):
        spread = name in lengths and name not in own
        if spread and own != _elements(name, lengths[name]):
            raise InputError(
                f"Column {name!r} of {where} is a vector of {lengths[name]:,} numbers, not "
                f"{len(own):,}. A vector is scored whole."
            )
        whole += [name] if spread else own
    return tuple(whole)

"""The values that name a row's segment, as one number."""

import hashlib
import re
from decimal import Decimal

import numpy as np
import pyarrow as pa

from outsift.storage.readers.convert import to_numpy

_ODD = np.uint64(0x9E3779B97F4A7C15)
# How programs write a float. With leading zeros, or as 1E5, it is more likely a code.
_FLOAT = re.compile(r"-?(0|[1-9]\d*)\.0+|-?[1-9](\.\d+)?e\+\d\d")


def hashed(table: pa.Table) -> np.ndarray:
    """An int64 for each row. It goes by the cells' text, so 7 in Parquet is 7 in a CSV file."""
    keys = np.zeros(len(table), np.uint64)
    for column in table.columns:
        coded = _coded(column)
        digests = b"".join(map(_digest, coded.dictionary.cast(pa.large_string()).to_pylist()))
        keys = keys * _ODD + np.frombuffer(digests, np.uint64)[to_numpy(coded.indices)]
    return keys.view(np.int64)


def canonical(text: str) -> str:
    """A whole number as an integer. pandas writes 1 as 1.0 as soon as its column has a gap."""
    if _FLOAT.fullmatch(text) and (value := Decimal(text)) == int(value):
        return str(int(value))
    return text


def _coded(column: pa.ChunkedArray) -> pa.DictionaryArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return column.combine_chunks().dictionary_encode(null_encoding="encode")


def _digest(text: str | None) -> bytes:
    return hashlib.blake2b(canonical(text or "").encode(), digest_size=8).digest()

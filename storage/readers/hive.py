"""Columns whose one value for a file stands in its folders' names, as in year=2024/."""

import re
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

NULL = "__HIVE_DEFAULT_PARTITION__"


def partitions(paths: list[str], stored: list[str]) -> tuple[list[dict], list[pa.Field]]:
    """Each file's values, and the fields that they make. A `stored` column is read as it is."""
    found = [_folder_values(path) for path in paths]
    fields = []
    for key in dict.fromkeys(key for partition in found for key in partition):
        values = [partition.pop(key, None) for partition in found]
        if key in stored:
            continue
        whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", v) for v in values if v is not None)
        fields.append(pa.field(key, pa.int64() if whole else pa.string()))
        for partition, value in zip(found, values, strict=True):
            partition[key] = int(value) if whole and value is not None else value
    return found, fields


def _folder_values(path: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for folder in reversed(path.split("/")[:-1]):
        key, equals, value = folder.partition("=")
        if not equals:
            break
        values = {unquote(key): None if value == NULL else unquote(value), **values}
    return values

"""Streaming tables into one Arrow IPC file, which is also a Feather file."""

from collections.abc import Iterator
from itertools import chain

import pyarrow as pa

from outsift.storage.fs import open_file
from outsift.storage.output import Output
from outsift.storage.readers.schemas import restore_metadata
from outsift.storage.writers.retype import with_numbers

_FILE_MAGIC = b"ARROW1"  # The stream format has none.


def write_arrow(output: Output, tables: Iterator[pa.Table], like: str | None = None) -> int:
    """Write one or more tables of one schema, and return the number of rows.

    `like` is the one Arrow file that all the rows came from, whose form the output keeps.
    """
    stream = _is_stream(like) if like else output.path.lower().endswith(".arrows")
    tables = with_numbers(tables)
    first, rows = next(tables), 0
    # The file format allows one dictionary for a column, and only one input file is sure to have
    # no more.
    fields = first.schema if stream or like else map(_without_dictionary, first.schema)
    schema = restore_metadata(pa.schema(fields, first.schema.metadata))
    new_writer = pa.ipc.new_stream if stream else pa.ipc.new_file
    with output.create() as file, new_writer(file, schema) as writer:
        for table in chain([first], tables):
            if len(table):
                writer.write_table(table.cast(schema) if table.schema != schema else table)
            rows += len(table)
    return rows


def _is_stream(path: str) -> bool:
    with open_file(path, read_ahead=False) as file:
        return file.read(len(_FILE_MAGIC)) != _FILE_MAGIC


def _without_dictionary(field: pa.Field) -> pa.Field:
    kind = field.type
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    elif pa.types.is_struct(kind):
        kind = pa.struct(map(_without_dictionary, kind))
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind):
        new_list = pa.list_ if pa.types.is_list(kind) else pa.large_list
        kind = new_list(_without_dictionary(kind.value_field))
    return field.with_type(kind)

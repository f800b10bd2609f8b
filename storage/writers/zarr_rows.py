"""A copy of a Zarr table without some of its rows. Values are copied as they are stored."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import zarr

from outsift.storage.errors import reading
from outsift.storage.output import Output
from outsift.storage.readers.arrays.zarr import zarr_store

Keep = Callable[[int, int], np.ndarray]  # whether each row from start to stop is kept

_BATCH_BYTES = 1 << 24


def write_kept_rows(output: Output, like: str, rows: int, keep: Keep) -> int:
    """Returns the number kept. In a group, arrays of another length are copied whole."""
    kept = 0
    # Zarr warns of every foreign file in a group, and of types that its specification lacks.
    with output.staged() as path, warnings.catch_warnings(action="ignore"):
        with reading(like):
            root: Any = zarr.open(
                zarr_store(like, read_only=True), mode="r", use_consolidated=False
            )
            members = root.members(max_depth=None) if isinstance(root, zarr.Group) else ()
        for name, node in sorted({"": root, **dict(members)}.items()):
            store = zarr_store(f"{path}/{name}")
            if isinstance(node, zarr.Group):
                form, attributes = node.metadata.zarr_format, dict(node.attrs)
                zarr.create_group(store, zarr_format=form, attributes=attributes)
            else:
                is_column = node.shape[:1] == (rows,)
                copy = _copy(node, store, whole=not is_column)
                kept = _fill(copy, node, keep) if is_column else kept
    return kept


def _copy(array: Any, store: Any, whole: bool) -> Any:
    return zarr.from_array(
        store,
        data=array,
        write_data=whole,
        fill_value=array.metadata.fill_value,
        attributes=dict(array.attrs),
        zarr_format=array.metadata.zarr_format,
    )


def _fill(copy: Any, array: Any, keep: Keep) -> int:
    rows, chunk_rows, written = array.shape[0], array.chunks[0], 0
    step = chunk_rows * max(_BATCH_BYTES * rows // max(array.nbytes * chunk_rows, 1), 1)
    for start in range(0, rows, step):
        values = array[start : start + step]
        values = values[keep(start, start + len(values))]
        copy[written : written + len(values)] = values
        written += len(values)
    copy.resize((written, *array.shape[1:]))
    return written

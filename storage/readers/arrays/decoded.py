"""Variables as xarray decodes them: unpacked, with gaps for fill values, and with times."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from outsift.storage.readers.arrays.variable import Variable

# Neither the NetCDF library nor Python's filter of warnings may be used by two threads at once.
LOCK = threading.RLock()
NAME_ATTRIBUTE = "outsift_name"  # On a variable that could not be stored under its own name.
ORDER_ATTRIBUTE = "outsift_order"  # On a Zarr group, which keeps no order among its arrays.
_STRING_BYTES = 50  # Of a Python string, besides its characters.


@contextmanager
def quietly() -> Iterator[None]:
    """Libraries warn of every oddity in a file that they open, and each task opens it again."""
    with LOCK, warnings.catch_warnings(action="ignore"):
        yield


def decode(opener: Callable[..., Any], source: Any, **options: Any) -> Any:
    """Open lazily with one of xarray's functions. Times that it cannot decode stay numbers."""
    options |= {"cache": False, "create_default_indexes": False, "decode_coords": "all"}
    with quietly():
        try:
            return opener(source, **options)
        except (ValueError, OverflowError):
            return opener(source, decode_times=False, **options)


def variables_of(dataset: Any, prefix: str = "") -> dict[str, Variable]:
    return {
        f"{prefix}{data.attrs.get(NAME_ATTRIBUTE, name)}": _variable(data, name in dataset.coords)
        for name, data in dataset.variables.items()
    }


def _variable(data: Any, coordinate: bool) -> Variable:
    encoding = data.encoding
    chunks = encoding.get("chunks") or encoding.get("chunksizes")
    # h5netcdf makes up such names for a plain HDF5 array's dimensions.
    unnamed = data.ndim and all(str(dim).startswith("phony_dim_") for dim in data.dims)
    dims = None if unnamed else tuple(map(str, data.dims))
    # Text that is stored as characters has one more axis in the file: the cell's length.
    length = encoding.get("original_shape", ())[data.ndim :]
    text = {"text_bytes": length[0] + _STRING_BYTES} if length else {}
    return Variable(data, dims, tuple(chunks[: data.ndim]) if chunks else None, coordinate, **text)

"""NetCDF files, classic or built on HDF5, and other HDF5 files."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import IO, Any

import xarray as xr

from outsift.storage.fs import is_local, open_file
from outsift.storage.readers.arrays.classic import claimed_bytes
from outsift.storage.readers.arrays.decoded import LOCK, decode, variables_of
from outsift.storage.readers.arrays.variable import Variable

_REMOTE_CLASSIC_BYTES = 100_000_000


class NetcdfFile:
    def __init__(self, path: str) -> None:
        self.path = path
        self.notes: list[str] = []
        with open_file(path) as file:
            classic = file.read(3) == b"CDF"
            size = file.seek(0, 2)
            # The NetCDF library would read zeros for whatever is missing.
            if classic and size < claimed_bytes(file):
                raise ValueError("the file is cut short")
            netcdf = classic or _is_netcdf4(file)
        if classic and not is_local(path) and size > _REMOTE_CLASSIC_BYTES:
            raise ValueError("classic NetCDF cannot be read in parts from a URL; download it first")
        # The NetCDF library is the quickest to open a file, but reads only local ones.
        local = netcdf and is_local(path)
        self._engine = "netcdf4" if local else "scipy" if classic else "h5netcdf"

    @contextmanager
    def open(self) -> Iterator[dict[str, Variable]]:
        """The variables of all groups, named as in 'group/variable'."""
        found: dict[str, Variable] = {}
        with ExitStack() as stack:
            source = self.path if is_local(self.path) else stack.enter_context(open_file(self.path))
            for name, dataset in self._groups(source).items():
                stack.callback(_close, dataset)
                found |= variables_of(dataset, f"{name.strip('/')}/".lstrip("/"))
            # xarray's own lock covers reading, but not all of opening and closing.
            yield {name: replace(variable, lock=LOCK) for name, variable in found.items()}

    def _groups(self, source: str | IO[bytes]) -> dict[str, Any]:
        if self._engine == "scipy":
            return {"/": decode(xr.open_dataset, source, engine="scipy")}
        own = {"phony_dims": "sort"} if self._engine == "h5netcdf" else {}
        return decode(xr.open_groups, source, engine=self._engine, **own)


def _close(dataset: Any) -> None:
    with LOCK:
        dataset.close()


def _is_netcdf4(file: IO[bytes]) -> bool:
    import h5py

    with LOCK, h5py.File(file, "r") as root:
        if any("pandas_type" in getattr(root.get(name), "attrs", ()) for name in root):
            raise ValueError("it is a pandas store; load it with pandas.read_hdf, and pass that")
        return "_NCProperties" in root.attrs

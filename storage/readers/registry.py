"""The file formats: how each is recognised, and which modules read and write it.

A format's libraries are imported only when a file of that format is opened.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from outsift.storage.errors import InputError

HEAD_BYTES = 16  # Enough of a file's start to hold any of the signatures below.


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    magic: tuple[bytes, ...] = ()  # A file starts with one of these.
    reader: str = ""  # "module.Class" in storage.readers, called with (files, options).
    extra: str = ""  # The optional dependencies that provide `libraries`.
    libraries: tuple[str, ...] = ()

    def require(self, path: str) -> None:
        """Say how to install this format's libraries, if one is missing."""
        if not all(map(find_spec, self.libraries)):
            raise InputError(
                f"{path} is {self.name}, which needs outsift's {self.extra!r} extra. "
                f'In your clone of outsift, run: pip install ".[{self.extra}]"'
            )

    def load_reader(self, path: str) -> Callable[..., Any]:
        self.require(path)
        module, _, name = self.reader.rpartition(".")
        return getattr(import_module(f"outsift.storage.readers.{module}"), name)


PARQUET = Format("Parquet", (".parquet", ".parq", ".pq"), (b"PAR1",), "parquet.ParquetReader")
CSV = Format("CSV", (".csv", ".tsv", ".tab"), (), "csv.reader.CsvReader")
ARROW = Format(
    "Arrow",
    (".arrow", ".arrows", ".feather", ".ipc"),
    (b"ARROW1", b"\xff\xff\xff\xff"),
    "arrow.ArrowReader",
)
NUMPY = Format("NumPy", (".npy",), (b"\x93NUMPY",), "arrays.reader.ArrayReader")
# A Zarr store is a folder, which is known by the metadata files in it.
ZARR = Format("Zarr", (), (), "arrays.reader.ArrayReader")
NETCDF = Format(
    "NetCDF or HDF5",
    (".nc", ".nc3", ".nc4", ".cdf", ".netcdf", ".h5", ".hdf5", ".he5"),
    (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF\r\n\x1a\n"),
    "arrays.reader.ArrayReader",
    extra="netcdf",
    libraries=("h5netcdf", "h5py", "netCDF4"),
)
LAS = Format(
    "LAS or LAZ",
    (".las", ".laz"),
    (b"LASF",),
    "las.LasReader",
    extra="las",
    libraries=("laspy", "lazrs"),
)
READ = (PARQUET, CSV, ARROW, NUMPY, ZARR, NETCDF, LAS)

# These are recognised only so that the refusal can say what the file is.
NOT_READ = (
    Format("an Excel workbook", (".xlsx", ".xlsm", ".xlsb", ".xls"), (b"\xd0\xcf\x11\xe0",)),
    Format("an OpenDocument spreadsheet", (".ods",)),
    Format("JSON", (".json", ".jsonl", ".ndjson", ".geojson")),
    Format("XML or HTML", (".xml", ".html", ".htm"), (b"<?xml", b"<!DOCTYPE")),
    Format("a NumPy archive of several arrays", (".npz",)),
    Format("a Python pickle", (".pkl", ".pickle"), (b"\x80\x04\x95", b"\x80\x05\x95")),
    Format("an SQLite database", (".sqlite", ".sqlite3", ".gpkg"), (b"SQLite format 3\0",)),
    Format("a DuckDB database", (".duckdb",)),
    Format("an ORC file", (".orc",)),
    Format("an Avro file", (".avro",), (b"Obj\x01",)),
    Format("a MATLAB file", (".mat",), (b"MATLAB 5.0", b"MATLAB 7.3")),
    Format("an R data file", (".rds", ".rdata", ".rda")),
    Format("a Stata, SPSS or SAS file", (".dta", ".sav", ".sas7bdat", ".xpt")),
    Format("a GRIB file", (".grib", ".grib2", ".grb", ".grb2")),
    Format("an HDF4 file", (".hdf4", ".h4"), (b"\x0e\x03\x13\x01",)),
    Format("a FITS file", (".fits",), (b"SIMPLE  =",)),
    Format("a TIFF image", (".tif", ".tiff"), (b"II*\0", b"MM\0*")),
    Format("a PNG or JPEG image", (".png", ".jpg", ".jpeg"), (b"\x89PNG", b"\xff\xd8\xff")),
    Format("a PDF document", (".pdf",), (b"%PDF-",)),
    Format("a shapefile", (".shp", ".dbf")),
    Format("an E57 point cloud", (".e57",), (b"ASTM-E57",)),
    Format("a PLY or PCD point cloud", (".ply", ".pcd"), (b"ply\n", b"ply\r\n", b"# .PCD")),
)


def named(name: str) -> Format:
    return next(kind for kind in READ if kind.name == name)


def by_suffix(suffix: str) -> Format | None:
    """The format that is read from files with this lower-case suffix, such as '.parquet'."""
    return next((kind for kind in READ if suffix in kind.suffixes), None)


def identify(path: str, suffix: str, head: Callable[[], bytes]) -> Format:
    """A file's format: by its suffix, else by its first bytes, else CSV.

    `head` gives the first HEAD_BYTES. It is called only if the suffix does not decide.
    """
    known = (*READ, *NOT_READ)
    found = next((kind for kind in known if suffix in kind.suffixes), None)
    if found is None:
        start = head()
        found = next((kind for kind in known if start.startswith(kind.magic)), CSV)
    if not found.reader:
        raise InputError(
            f"Cannot read {path}: it is {found.name}. Save it in one of the formats that outsift "
            f"reads: {', '.join(kind.name for kind in READ)}."
        )
    return found

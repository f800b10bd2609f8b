"""Names that have moved. Import them from the modules below."""

from outsift.storage.compression import CODECS, decompressed, suffixes
from outsift.storage.errors import reading
from outsift.storage.fs import absolute, exists, filesystem, open_file
from outsift.storage.output import create_file

__all__ = [
    "CODECS",
    "absolute",
    "create_file",
    "decompressed",
    "exists",
    "filesystem",
    "open_file",
    "reading",
    "suffixes",
]

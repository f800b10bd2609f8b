"""Compressed files, known by the ends of their names."""

import os
from typing import IO

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".xz": "xz", ".zip": "zip"}


def suffixes(path: str) -> tuple[str, str | None]:
    """The format suffix and the compression of a file name: ('.csv', 'gzip') for a.csv.gz."""
    stem, suffix = os.path.splitext(path.lower())
    if suffix in CODECS:
        return os.path.splitext(stem)[1], CODECS[suffix]
    return suffix, None


def decompressed(file: IO[bytes], codec: str | None) -> IO[bytes]:
    if codec is None:
        return file
    if codec == "xz":
        import lzma

        return lzma.open(file)
    if codec == "zip":
        import zipfile

        archive = zipfile.ZipFile(file)
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise ValueError(f"the archive holds {len(names)} files, not one; unpack it first")
        return archive.open(names[0])
    import pyarrow as pa

    return pa.CompressedInputStream(file, codec)

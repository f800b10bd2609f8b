"""Input tables, read block by block."""

from outsift.storage.readers.base import Part
from outsift.storage.readers.csv.values import typed
from outsift.storage.readers.memory import is_table, spool
from outsift.storage.readers.source import FileParts, Source, open_source

__all__ = ["FileParts", "Part", "Source", "is_table", "open_source", "spool", "typed"]

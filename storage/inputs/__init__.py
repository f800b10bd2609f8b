"""Input tables, read block by block."""

from outsift.storage.inputs.csv_numbers import typed
from outsift.storage.inputs.memory import is_table, spool
from outsift.storage.inputs.part import Part
from outsift.storage.inputs.source import Source, open_source

__all__ = ["Part", "Source", "is_table", "open_source", "spool", "typed"]

"""LAS, LAZ and COPC point clouds."""

from outsift.storage.readers.las.reader import LasReader

__all__ = ["LasReader"]

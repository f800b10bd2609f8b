"""Exact outlier detection for numeric tables of any size."""

__version__ = "0.1.0"

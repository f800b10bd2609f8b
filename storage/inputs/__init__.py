"""Input tables, read block by block."""

"""The Zarr store of a run."""

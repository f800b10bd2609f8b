"""What runs inside one task: arrays in, arrays out. No Dask, no Zarr, no files."""

"""Input readers, the Zarr run store and exports."""

"""NumPy, Zarr, NetCDF and HDF5 files. Each is a grid, whose cells in C order are the rows."""

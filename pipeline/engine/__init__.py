"""Runs stages as Dask tasks, and knows none of them."""

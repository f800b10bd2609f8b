"""Imported by the fork server, so that each worker starts with outsift and Dask loaded."""

import gc

gc.disable()

import outsift.api  # noqa: E402
import outsift.engine.cluster.remote  # noqa: E402, F401

gc.freeze()  # A collection would touch, and so copy, every page that the workers share.
gc.enable()

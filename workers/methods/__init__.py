"""The scoring methods. Each is a package, listed in `options.METHODS`, with two modules.

`options` binds OPTIONS, and imports nothing slow. `method` binds METHOD, which makes a `Method`.
For a point cloud in its own units, `multiscale` has `surface` in place of `method`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from outsift.workers.options import MethodOptions

if TYPE_CHECKING:
    from outsift.workers.methods.base import Arrays, Method


def options_of(name: str) -> type[MethodOptions]:
    return import_module(f"{__name__}.{name}.options").OPTIONS


def create(options: MethodOptions, state: "Arrays | None" = None) -> "Method":
    """The chosen method: new, or restored from its stored `state`."""
    scanned = options.method == "multiscale" and options.point_cloud and options.scale == "none"
    module = import_module(f"{__name__}.{options.method}.{'surface' if scanned else 'method'}")
    return module.METHOD(options, dict(state or {}))

"""The scoring methods. Each is a package, listed in `options.METHODS`, with two modules.

`options` binds OPTIONS, and imports nothing slow. `method` binds METHOD, which makes a `Method`.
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
    module = import_module(f"{__name__}.{options.method}.{options.module}")
    return module.METHOD(options, dict(state or {}))

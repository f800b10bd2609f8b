"""The scoring methods. To add one, write a module and list it in `options.METHODS`."""

from importlib import import_module

from outsift.workers.methods.base import Arrays, Method
from outsift.workers.options import MethodOptions


def create(options: MethodOptions, state: Arrays | None = None) -> Method:
    """The chosen method: new, or restored from its stored `state`."""
    module = import_module(f"{__name__}.{options.method}.method")
    return module.METHOD(options, dict(state or {}))

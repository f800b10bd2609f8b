"""Exact outlier detection for numeric tables of any size."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from outsift.storage.errors import DamagedRunError, FailedCheckError, InputError

if TYPE_CHECKING:
    from outsift.api import detect, open, score
    from outsift.run import Run

__version__ = "0.2.0"
__all__ = ["DamagedRunError", "FailedCheckError", "InputError", "Run", "detect", "open", "score"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `outsift --help` waits for no numerical library.
    if name not in __all__:
        raise AttributeError(f"module 'outsift' has no attribute {name!r}")
    return getattr(import_module("outsift.run" if name == "Run" else "outsift.api"), name)


def __dir__() -> list[str]:
    return __all__

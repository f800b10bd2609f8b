"""How kernels are compiled: once, cached on disk, and without the GIL."""

import logging
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    try:
        return numba.njit(function, nogil=True, cache=True, error_model="numpy", **options)
    except RuntimeError:  # Numba found no folder that it may write to.
        return numba.njit(function, nogil=True, error_model="numpy", **options)


def inline(function: Callable[..., Any]) -> Any:
    """A helper that is compiled into the kernels that call it."""
    return numba.njit(function, inline="always", error_model="numpy")


class _Announce(event.Listener):
    done = False

    def on_start(self, event: Any) -> None:
        if not self.done and event.data["dispatcher"].py_func.__module__.startswith("outsift"):
            self.done = True
            logging.getLogger("outsift").warning("Compiling kernels; later runs reuse them.")

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Announce())

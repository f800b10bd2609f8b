"""An attribute that is worked out on first use."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class lazy(Generic[T]):
    """In Python 3.11, `functools.cached_property` has one lock for all objects of a class, so
    tasks that each search their own table would take turns.
    """

    def __init__(self, function: Callable[[Any], T]) -> None:
        self._function = function

    def __get__(self, owner: Any, kind: type | None = None) -> T:
        value = owner.__dict__[self._function.__name__] = self._function(owner)
        return value

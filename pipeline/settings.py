"""Every option of `detect`, defined once for the command line and for Python.

A field's metadata holds its "help" and its limits: "choices" (or any object with a "protocol"
method), "min", "max", "above", "below", and the one "method" that reads it.
"""

import operator
import os
import types
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from typing import Any, get_args, get_origin

from outsift.engine.options import RunOptions
from outsift.storage.errors import InputError
from outsift.storage.options import ReadOptions
from outsift.workers.options import MethodOptions

_LIMITS = {
    "min": (operator.ge, "at least"),
    "max": (operator.le, "at most"),
    "above": (operator.gt, "above"),
    "below": (operator.lt, "below"),
}


@dataclass(frozen=True, kw_only=True)
class FilterOptions:
    scale: str | None = field(
        default=None,
        metadata={
            "help": "Column scaling; none suits columns that share a unit.  [default: robust]",
            "choices": ("robust", "none"),
        },
    )
    filter: str | None = field(
        default=None,
        metadata={
            "help": "adaptive loses nothing; dom is the published grid, which can; none scores "
            "every row in full.  [default: adaptive]",
            "choices": ("adaptive", "dom", "none"),
        },
    )


@dataclass(frozen=True, kw_only=True)
class Settings(RunOptions, ReadOptions, FilterOptions, MethodOptions):
    @classmethod
    def of(cls, options: dict[str, Any]) -> "Settings":
        """Checked settings, with the defaults that depend on other options filled in."""
        known = {option.name: option for option in fields(cls)}
        for name in options.keys() - known.keys():
            raise InputError(f"There is no option {name!r}. The options are {', '.join(known)}.")
        given = {n: _checked(known[n], value) for n, value in options.items() if value is not None}
        given.setdefault("scale", "none" if given.get("paper") else "robust")
        given.setdefault("filter", "dom" if given.get("paper") else "adaptive")
        settings = cls(**given)
        for option in known.values():
            owner = option.metadata.get("method", settings.method)
            if owner != settings.method and getattr(settings, option.name) != option.default:
                raise InputError(f"{flag(option.name)} applies only to --method {owner}.")
        for rivals in (("top", "share"), ("workers", "scheduler", "scheduler_file")):
            if len(clash := [flag(name) for name in rivals if name in given]) > 1:
                raise InputError(f"Give only one of {' and '.join(clash)}.")
        return settings

    def part(self, *kinds: type) -> dict[str, Any]:
        """The values of the options that these classes define."""
        return {f.name: getattr(self, f.name) for kind in kinds for f in fields(kind)}

    def recorded(self) -> dict[str, Any]:
        """The options that decide the result, as JSON values."""
        values = self.part(MethodOptions, FilterOptions, ReadOptions)
        if not isinstance(self.clusterer, str):
            from dask.base import tokenize

            values["clusterer"] = f"{type(self.clusterer).__name__}-{tokenize(self.clusterer)[:8]}"
        return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}


# A finished run fixes the method, and which columns it reads.
SCORE_OPTIONS = [
    option
    for option in (*fields(ReadOptions), *fields(RunOptions))
    if option.name not in ("columns", "exclude")
]


def flag(name: str) -> str:
    return "-k" if name == "k" else "--" + name.replace("_", "-")


def kind_of(option: Field) -> Any:
    """The option's type, without None: tuple for a list of names."""
    kind = get_args(option.type)[0] if isinstance(option.type, types.UnionType) else option.type
    return get_origin(kind) or kind


def _checked(option: Field, value: Any) -> Any:
    rules, name = option.metadata, flag(option.name)
    if hasattr(value, rules.get("protocol", "")):
        return value
    value = _converted(kind_of(option), value, name)
    if value not in rules.get("choices", [value]):
        raise InputError(f"{name} must be one of {', '.join(rules['choices'])}, not {value!r}.")
    for rule, (holds, words) in _LIMITS.items():
        if rule in rules and not holds(value, rules[rule]):
            raise InputError(f"{name} must be {words} {rules[rule]:,}, not {value}.")
    return value


def _converted(kind: Any, value: Any, name: str) -> Any:
    if kind is tuple:
        return tuple(value.split(",") if isinstance(value, str) else map(str, value))
    if kind in (int, float):
        if isinstance(value, bool) or not isinstance(value, Integral if kind is int else Real):
            raise InputError(f"{name} must be a {'whole ' * (kind is int)}number, not {value!r}.")
        if abs(value) == float("inf"):
            raise InputError(f"{name} must be finite.")
        return kind(value)
    if kind is str:
        return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    return bool(value) if kind is bool else value

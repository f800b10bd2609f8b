"""Every option of `detect`, defined once for the command line and for Python.

A field's metadata holds its "help" and its limits: "choices" (or any object with a "protocol"
method), "min", "max", "above" and "below". A field without help is no option.
"""

import operator
import os
import types
from collections.abc import Iterable, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from itertools import chain
from numbers import Integral, Real
from typing import Any, TypeVar, get_args, get_origin

from outsift.engine.options import RunOptions
from outsift.storage.errors import InputError
from outsift.storage.options import ReadOptions
from outsift.workers.methods import options_of
from outsift.workers.options import METHODS, MethodOptions

T = TypeVar("T")
_LIMITS = {
    "min": (operator.ge, "at least"),
    "max": (operator.le, "at most"),
    "above": (operator.gt, "above"),
    "below": (operator.lt, "below"),
}


@dataclass(frozen=True, kw_only=True)
class Settings(RunOptions, ReadOptions):
    judging: MethodOptions = field(default_factory=MethodOptions)
    fail_above: float | None = field(
        default=None,
        metadata={
            "help": "Exit with code 3 if a larger share of the rows is flagged or unscored.",
            "min": 0,
            "max": 1,
        },
    )

    @classmethod
    def of(cls, options: dict[str, Any]) -> "Settings":
        """Checked settings, from options by name. None stands for the default."""
        known = {option.name: option for option in OPTIONS}
        for name in options.keys() - known.keys():
            raise InputError(f"There is no option {name!r}. The options are {', '.join(known)}.")
        given = {n: _checked(known[n], value) for n, value in options.items() if value is not None}
        judging = method_options(given)
        for name, value in given.items():
            if OWNERS.get(name, judging.method) != judging.method and value != known[name].default:
                raise InputError(f"{flag(name)} applies only to --method {OWNERS[name]}.")
        places = [name for name in ("workers", "scheduler", "scheduler_file") if name in given]
        for rivals in (judging.cut_offs, places):
            if len(rivals) > 1:
                raise InputError(f"Give only one of {' and '.join(map(flag, rivals))}.")
        return replace(chosen(cls, given), judging=judging)

    @property
    def reading(self) -> ReadOptions:
        return replace(chosen(ReadOptions, vars(self)), raw_zarr=self.raw_zarr)

    def recorded(self) -> dict[str, Any]:
        """The options that decide the result, as JSON values."""
        parts = (self.judging, self.reading)
        given = {f.name: _as_json(getattr(part, f.name)) for part in parts for f in _options(part)}
        return {**given, "raw_zarr": True} if self.raw_zarr else given


def chosen(kind: type[T], values: Mapping[str, Any]) -> T:
    """A set of options, from given or recorded values. One that is absent has its default."""
    found = {f.name: values[f.name] for f in _options(kind) if values.get(f.name) is not None}
    return kind(**{n: tuple(v) if isinstance(v, list) else v for n, v in found.items()})


def method_options(values: Mapping[str, Any]) -> MethodOptions:
    return chosen(options_of(values.get("method") or METHODS[0]), values)


def _options(kind: Any) -> list[Field]:
    return [option for option in fields(kind) if "help" in option.metadata]


def _as_json(value: Any) -> Any:
    if value is None or isinstance(value, str | Real):
        return value
    if isinstance(value, tuple):
        return list(value)
    from dask.base import tokenize

    return f"{type(value).__name__}-{tokenize(value)[:8]}"  # such as a clusterer


_SHARED = _options(MethodOptions)
_OWN = {method: _options(options_of(method))[len(_SHARED) :] for method in METHODS}
# The method of each option that only one reads.
OWNERS = {option.name: method for method, own in _OWN.items() for option in own}
OPTIONS = [*_SHARED, *chain.from_iterable(_OWN.values()), *_options(Settings)]
# A finished run fixes the method, and which columns it reads.
SCORE_OPTIONS = [o for o in _options(Settings) if o.name not in ("columns", "exclude", "by")]


def help_for(option: Field) -> str:
    owner = f"{OWNERS[option.name]}: " if option.name in OWNERS else ""
    return owner + option.metadata["help"] + f"  [default: {option.default}]" * bool(option.default)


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
        values = (
            value if isinstance(value, Iterable) else [value]
        )  # A frame's column may be named 0.
        return tuple(value.split(",") if isinstance(value, str) else map(str, values))
    if kind in (int, float):
        if isinstance(value, bool) or not isinstance(value, Integral if kind is int else Real):
            raise InputError(f"{name} must be a {'whole ' * (kind is int)}number, not {value!r}.")
        if abs(value) == float("inf"):
            raise InputError(f"{name} must be finite.")
        return kind(value)
    if kind is str:
        return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    return bool(value) if kind is bool else value

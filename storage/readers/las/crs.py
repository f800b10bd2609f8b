"""Whether tiles share a coordinate reference system, which each states as GeoTIFF keys or WKT.

One system has many spellings, so only what is alike is compared: EPSG codes where both tiles
have them, and otherwise the numbers that define the system, without its names.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import IO, Any

import numpy as np

from outsift.storage.errors import InputError
from outsift.storage.readers.las.header import Header

_OWNER, _WKT, _KEYS, _KEY_NUMBERS = "LASF_Projection", 2112, 34735, 34736
_MODEL, _GEOGRAPHIC, _PROJECTED, _UNIT, _VERTICAL, _VERTICAL_UNIT = (
    1024, 2048, 3072, 3076, 4096, 4099,
)  # fmt: skip
_GEOGRAPHIC_MODEL, _USER_DEFINED = 2, 32767
_TOKEN = re.compile(r'"[^"]*"|[\[\]()]|[^\s,"\[\]()]+')
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_ANGULAR_WORDS = ("GEOGCS", "GEOGCRS", "GEOGRAPHICCRS")
_FLAT_WORDS = ("PROJCS", "PROJCRS", "PROJECTEDCRS", "GEOCCS", "GEODCRS", "LOCAL_CS", "ENGCRS")
_VERTICAL_WORDS = ("VERT_CS", "VERTCS", "VERTCRS", "VERTICALCRS")
_ID_WORDS = ("AUTHORITY", "ID")


@dataclass(frozen=True)
class System:
    """What a tile says of its system. Whatever it does not say is empty."""

    horizontal: str = ""  # such as "EPSG:2154"
    vertical: str = ""
    unit: str = ""
    vertical_unit: str = ""
    wkt_numbers: tuple[str, ...] = ()
    key_numbers: tuple[str, ...] = ()
    geographic: bool = False

    @property
    def stated(self) -> bool:
        return bool(self.horizontal or self.wkt_numbers or self.key_numbers)


@dataclass
class _Node:
    """A WKT element, such as UNIT["metre",1]."""

    word: str
    values: list[str]
    children: list["_Node"]

    def walk(self) -> Iterator["_Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def find(self, words: tuple[str, ...]) -> "_Node":
        return next((node for node in self.walk() if node.word in words), _Node("", [], []))

    def code(self) -> str:
        ids = (":".join(c.values[:2]) for c in self.children if c.word in _ID_WORDS)
        return next(ids, "").replace('"', "").upper()

    def numbers(self) -> tuple[str, ...]:
        """Those of the ellipsoid, the projection and the units."""
        defining = re.compile("SPHEROID|ELLIPSOID|PARAMETER|.*UNIT")
        values = (v for node in self.walk() if defining.fullmatch(node.word) for v in node.values)
        return _rounded([float(value) for value in values if _NUMBER.fullmatch(value)])


def read_system(file: IO[bytes], header: Header) -> System:
    wkt = _parse(header.payload(file, _OWNER, _WKT).decode("utf-8", "replace"))
    flat, vertical = wkt.find(_FLAT_WORDS + _ANGULAR_WORDS), wkt.find(_VERTICAL_WORDS)
    keys = _keys(header.payload(file, _OWNER, _KEYS))
    numbers = header.payload(file, _OWNER, _KEY_NUMBERS)
    projected = _PROJECTED in keys or keys.get(_MODEL, _GEOGRAPHIC_MODEL) != _GEOGRAPHIC_MODEL
    return System(
        flat.code() or _epsg(keys, _PROJECTED if projected else _GEOGRAPHIC),
        vertical.code() or _epsg(keys, _VERTICAL),
        _epsg(keys, _UNIT),
        _epsg(keys, _VERTICAL_UNIT),
        flat.numbers(),
        _rounded(np.frombuffer(numbers, "<f8", len(numbers) // 8).tolist()),
        flat.word in _ANGULAR_WORDS if flat.word else _GEOGRAPHIC in keys and not projected,
    )


def require_one_system(systems: Mapping[str, System]) -> list[str]:
    """Refuse paths whose systems differ. Returns a note if some could not be compared."""
    notes = []
    for (one, path), (other, other_path) in combinations(_examples(systems).items(), 2):
        # Only the first of these that both tiles have: equal codes outweigh unequal spellings.
        horizontal = _shared(one, other, "horizontal", "wkt_numbers", "key_numbers")[:1]
        for a, b in horizontal + _shared(one, other, "vertical", "unit", "vertical_unit"):
            if a != b:
                which = f" ({a} and {b})" if isinstance(a, str) else ""
                raise InputError(
                    f"{path} and {other_path} are in different reference systems{which}. "
                    "Reproject them into one, or run outsift on each system's tiles."
                )
        if not horizontal and (one.stated or other.stated):
            notes.append(
                f"The reference systems of {path} and {other_path} cannot be compared, and are "
                "taken to be the same."
            )
    return notes[:1]


def record_of(systems: Mapping[str, System]) -> dict[str, Any]:
    """As JSON: each different system, under the first path that has it."""
    return {path: asdict(system) for system, path in _examples(systems).items()}


def require_as_recorded(record: Mapping[str, Any], systems: Mapping[str, System]) -> list[str]:
    """`require_one_system` of new tiles together with those of a finished run."""
    known = {f"{path} (of the finished run)": _restored(values) for path, values in record.items()}
    return require_one_system({**known, **systems})


def _restored(values: Mapping[str, Any]) -> System:
    fields: dict[str, Any] = {n: tuple(v) if isinstance(v, list) else v for n, v in values.items()}
    return System(**fields)


def _examples(systems: Mapping[str, System]) -> dict[System, str]:
    examples: dict[System, str] = {}
    for path, system in systems.items():
        examples.setdefault(system, path)
    return examples


def _shared(one: System, other: System, *names: str) -> list[tuple[object, object]]:
    pairs = ((getattr(one, name), getattr(other, name)) for name in names)
    return [(a, b) for a, b in pairs if a and b]


def _parse(wkt: str) -> _Node:
    """The text's elements under one root. Text that is no WKT gives none that matter."""
    open_nodes = [_Node("", [], [])]
    for token in _TOKEN.findall(wkt):
        node = open_nodes[-1]
        if token in ("[", "(") and node.values:
            node.children.append(_Node(node.values.pop().upper(), [], []))
            open_nodes.append(node.children[-1])
        elif token in ("]", ")") and len(open_nodes) > 1:
            open_nodes.pop()
        else:
            node.values.append(token)
    return open_nodes[0]


def _keys(directory: bytes) -> dict[int, int]:
    """The GeoTIFF keys whose value is a code. Each entry is (key, where, count, value)."""
    entries = np.frombuffer(directory, ("<u2", 4), len(directory) // 8)[1:]
    return {key: value for key, where, _, value in entries.tolist() if where == 0}


def _epsg(keys: dict[int, int], key: int) -> str:
    return f"EPSG:{keys[key]}" if 0 < keys.get(key, 0) < _USER_DEFINED else ""


def _rounded(numbers: list[float]) -> tuple[str, ...]:
    """Writers differ in the numbers' order and last digits, and in which 0 and 1 they list."""
    return tuple(sorted({f"{number:.9g}" for number in numbers} - {"0", "1"}))

"""The manifest: a finished run's attributes. These classes are the run format; docs/format.md says
what each field holds. A field that is added must have a default, so that stored runs still open.
"""

from dataclasses import asdict, dataclass, field, fields
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass
class Counts:
    rows: int
    skipped: int  # not scored
    cleared: int
    candidates: int
    flagged: int
    incomplete: int = 0  # with a gap, whether scored or not


@dataclass
class DomCounts:
    P: int
    T: int
    kept_share: float


@dataclass
class SegmentCounts:
    count: int
    unscored: int  # too small, or unknown to the finished run
    examples: list[int]  # a row of some of those; their values are among the examples


@dataclass
class Drift:
    """How new rows differ from the reference table; docs/results.md lists the entries' keys."""

    shifted: list[dict[str, Any]]
    gaps: list[dict[str, Any]]
    cause: dict[str, Any] | None


@dataclass
class StageRecord:
    stage: str
    group: str
    tasks: int
    reused: int
    seconds: float
    task_seconds: float
    rows_in: int
    rows_out: int
    bytes: int


@dataclass(kw_only=True)
class Outcome:
    """What the stages found."""

    columns: list[str]
    constant: list[str]
    counts: Counts
    missing: dict[str, int]
    cutoff: float | None
    k: int
    method: dict[str, Any]
    notes: list[str]
    chunk_rows: int
    tiles: int
    flagged_pages: list[int]
    value_pages: list[list]  # the name and first row of each
    example_pages: list[list] = field(default_factory=list)
    # For each column with values that could not be judged: in how many "rows" and "segments".
    unjudged: dict[str, dict[str, int]] = field(default_factory=dict)
    file_rows: list[int] | None = None
    dom: DomCounts | None = None
    segments: SegmentCounts | None = None
    frozen: Any = None  # where the model is; a run of new rows has a `reference` instead
    reference: str | None = None
    drift: Drift | None = None


@dataclass(kw_only=True)
class Manifest(Outcome):
    """The outcome, with what was asked and how the run went."""

    version: str
    identity: str
    result: str
    settings: dict[str, Any]
    inputs: list[str]
    files: int
    fingerprint: str
    read_columns: list[str]
    ignored: dict[str, str]
    stages: list[StageRecord]
    threads: int
    seconds: float
    compressed: bool = False  # the three result arrays
    point_cloud: bool = False
    file_names: list[str] | None = None
    location: str | None = None
    revision: str | None = None
    checksum: str | None = None
    marks: list[str] | None = None  # of each input file
    grid: dict[str, Any] | None = None
    systems: dict[str, Any] | None = None

    def attributes(self) -> dict[str, Any]:
        """As JSON. What does not apply to the run is left out, except the cut-off."""
        return {n: value for n, value in asdict(self).items() if value is not None or n == "cutoff"}

    @classmethod
    def of(cls, attributes: dict[str, Any]) -> "Manifest":
        parts = {"counts": Counts, "dom": DomCounts, "segments": SegmentCounts, "drift": Drift}
        typed: dict[str, Any] = {
            n: _known(kind, attributes[n]) for n, kind in parts.items() if n in attributes
        }
        stages = [_known(StageRecord, record) for record in attributes["stages"]]
        return _known(cls, {**attributes, **typed, "stages": stages})


def _known(kind: type[T], values: dict[str, Any]) -> T:
    names = [f.name for f in fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: values[name] for name in names if name in values})

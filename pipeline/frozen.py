"""What a finished run keeps so that new rows can be scored against it.

It is part of the run format, so every field is named here, whatever the stages call it. Groups
are named from `stages/`, so that the store can be moved.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from outsift.engine.runner import StageRunner
from outsift.engine.task import Result, Task
from outsift.manifest import Manifest
from outsift.segments import Fleet
from outsift.stages.calibrate import Model
from outsift.stages.divide import Routing
from outsift.stages.dom import Dom
from outsift.stages.fit import Encoding
from outsift.stages.index import Index
from outsift.stages.layout import Layout
from outsift.stages.read import Block
from outsift.stages.reduce import Reduced
from outsift.stages.rim import Reference
from outsift.storage.errors import InputError
from outsift.storage.run.group import Group
from outsift.storage.run.store import Store
from outsift.workers.filters.planning import Levels, Quota
from outsift.workers.options import MethodOptions

Json = dict[str, Any]


@dataclass(frozen=True)
class Frozen:
    url: str
    options: MethodOptions
    # Gives the reference rows with their model, and the lowest score that `--top` flagged.
    thaw: Callable[[StageRunner], tuple[Reference | Fleet, float | None]]
    notes: list[str] = field(default_factory=list)
    systems: Json | None = None  # the reference systems of LAS or LAZ input


def freeze(runner: StageRunner, kept: Reference | Fleet) -> str:
    """Store its description, and return the name of the stage that holds it."""
    described = _fleet(kept) if isinstance(kept, Fleet) else _reference(kept)
    return _name(runner.single("freeze", _freeze, described)[0])


def restore(store: Store, manifest: Manifest, options: MethodOptions) -> Frozen:
    record = (store.stages / str(manifest.frozen)).attributes()
    if record is None:
        raise dropped(store)
    described = record["result"]
    load = _load_fleet if "buckets" in described else _load_reference
    kept = load(store.stages, described, options)
    return Frozen(
        store.url, options, lambda runner: (kept, manifest.cutoff), systems=manifest.systems
    )


def dropped(store: Store) -> InputError:
    return InputError(
        f"The intermediates of {store.url} were dropped, and scoring new rows needs them. "
        "Repeat its detect command with --overwrite to rebuild them."
    )


def _freeze(task: Task, described: Json) -> Result:
    return dict(described)


def _name(group: Group) -> str:
    return group.url.rpartition("/stages/")[2]


def _reference(reference: Reference) -> Json:
    model, layout, dom = reference.model, reference.layout, reference.model.dom
    return {
        "layout": [layout.rows, layout.chunk_rows, layout.columns],
        "k": model.options.k,
        "encoder": _name(model.encoding.group),
        "point_type": model.encoding.dtype,
        "calibration": _name(model.group),
        "state": _name(model.state),
        "levels": list(map(repr, model.levels)),  # JSON has no infinity.
        "cover": [model.covered, model.clears],
        "divisor": model.divisor,
        "dom": dom and [_name(dom.group), dom.bins, dom.rows, dom.kept],
        "index": [
            _name(reference.index.borders),
            _name(reference.index.group),
            reference.index.size,
        ],
        "sample": _name(reference.sample),
        "blocks": [_block(reduced) for reduced in reference.reduced if model.clears],
    }


def _block(reduced: Reduced) -> list:
    block = reduced.block
    assert isinstance(block.origin, tuple)
    place = [block.start, block.size, block.scattered_from]
    return [list(map(_name, block.origin)), place, _name(reduced.notes)]


def _load_reference(stages: Group, kept: Json, options: MethodOptions) -> Reference:
    model = Model(
        options=replace(options, k=kept["k"]),
        encoding=Encoding(stages / kept["encoder"], kept["point_type"]),
        group=stages / kept["calibration"],
        state=stages / kept["state"],
        levels=Levels(*map(float, kept["levels"])),
        covered=kept["cover"][0],
        clears=kept["cover"][1],
        dom=kept["dom"] and Dom(stages / kept["dom"][0], *kept["dom"][1:]),
        divisor=kept["divisor"],
    )
    borders, tiles, size = kept["index"]
    blocks = [
        Reduced(Block(tuple(stages / band for band in bands), *place), stages / notes, 0)
        for bands, place, notes in kept["blocks"]
    ]
    index = Index(stages / borders, stages / tiles, size)
    return Reference(Layout(*kept["layout"]), model, index, blocks, stages / kept["sample"])


def _fleet(fleet: Fleet) -> Json:
    return {
        "buckets": list(map(_name, fleet.buckets)),
        "large_keys": list(fleet.routing.large),
        "large": [[key, _reference(reference)] for key, reference in fleet.large.items()],
        "filter": fleet.options.filter,
        "k": fleet.options.k,
        "quota": [fleet.quota.share, repr(fleet.quota.highest)],
    }


def _load_fleet(stages: Group, kept: Json, options: MethodOptions) -> Fleet:
    options = replace(options, filter=kept["filter"], k=kept["k"])
    return Fleet(
        routing=Routing(len(kept["buckets"]), kept["large_keys"]),
        buckets=[stages / name for name in kept["buckets"]],
        large={key: _load_reference(stages, some, options) for key, some in kept["large"]},
        options=options,
        quota=Quota(kept["quota"][0], float(kept["quota"][1])),
    )

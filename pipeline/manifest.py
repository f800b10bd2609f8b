"""What a finished run keeps so that new rows can be scored against it."""

from dataclasses import dataclass, fields
from typing import Any

from outsift.stages.calibrate import Model
from outsift.stages.dom import Dom
from outsift.stages.index import Index
from outsift.stages.plan import Plan
from outsift.storage.errors import InputError
from outsift.storage.run.group import Group
from outsift.storage.run.store import Store
from outsift.workers.options import MethodOptions


@dataclass(frozen=True)
class Run:
    url: str
    index: Index
    model: Model
    dropping: Dom | None
    cutoff: float | None


def describe(index: Index, model: Model, dropping: Dom | None) -> dict[str, Any]:
    """As JSON, with groups named relative to the store so that it can be moved."""

    def name(group: Group) -> str:
        return group.url.rpartition("/stages/")[2]

    return {
        "plan": {**vars(index.plan), "group": name(index.plan.group)},
        "index": {"group": name(index.group), "rows": index.rows},
        "model": {"state": name(model.state), "sample": name(model.sample)},
        "level": repr(model.level),
        "dom": dropping and {**vars(dropping), "group": name(dropping.group)},
    }


def restore(store: Store, attributes: dict[str, Any]) -> Run:
    if "frozen" not in attributes:
        raise InputError(
            f"{store.url} holds new rows. Score against {attributes['reference']} instead."
        )

    def located(record: dict[str, Any]) -> dict[str, Any]:
        groups = ("group", "state", "sample")
        return {n: store.stages / value if n in groups else value for n, value in record.items()}

    kept = attributes["frozen"]
    index = Index(Plan(**located(kept["plan"])), **located(kept["index"]))
    options = MethodOptions(
        **{f.name: attributes["settings"][f.name] for f in fields(MethodOptions)}
    )
    model = Model(options, level=float(kept["level"]), **located(kept["model"]))
    if any(group.attributes() is None for group in (index.group, index.plan.group, model.state)):
        raise InputError(
            f"The intermediates of {store.url} were dropped, and scoring new rows needs them. "
            "Repeat its detect command with --overwrite to rebuild them."
        )
    dropping = kept["dom"] and Dom(**located(kept["dom"]))
    return Run(store.url, index, model, dropping, attributes["cutoff"])

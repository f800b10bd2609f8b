"""All that knows run format 1, which outsift 0.1.0 wrote. Such a store is read, never rewritten.

Its score, outlier and status arrays differ only in not being compressed. The attributes are
translated on opening, and the group under `results/` in a temporary folder.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from outsift.manifest import Manifest
from outsift.storage.compression import suffixes
from outsift.storage.readers import registry
from outsift.storage.run.group import Group
from outsift.storage.run.results import RESULT, result_chunk
from outsift.storage.run.store import Store
from outsift.workers.options import MethodOptions

if TYPE_CHECKING:
    from outsift.engine.runner import StageRunner
    from outsift.engine.shuffle import ShuffleInput, ShufflePlan
    from outsift.engine.task import Result, Task
    from outsift.frozen import Frozen
    from outsift.stages.layout import Layout
    from outsift.stages.rim import Reference
    from outsift.workers.prepare.encoder import Encoder

# Methods whose stored model today's code cannot use.
_CHANGED = ("multiscale",)


def is_old(attributes: dict[str, Any]) -> bool:
    return bool(attributes["outsift_format"] == 1)


def manifest(attributes: dict[str, Any]) -> Manifest:
    counts = {**attributes["counts"], "incomplete": attributes["counts"]["skipped"]}
    settings = {**attributes["settings"], **_reading(attributes)}
    return Manifest.of({**attributes, "counts": counts, "k": settings["k"], "settings": settings})


def _reading(attributes: dict[str, Any]) -> dict[str, Any]:
    """Options with which today's readers take the input as it was taken then."""
    # The input's format was not recorded, and a Zarr store can have any name.
    others = (registry.by_suffix(suffixes(path)[0]) for path in attributes["inputs"])
    options = {"columns": attributes["read_columns"], "raw_zarr": not all(others)}
    # A first row of years is judged by another rule now. Only a note tells what it was taken for.
    for note in attributes["notes"] if attributes["files"] == 1 else ():
        if note.endswith(("(--header).", "(--no-header).")):
            options["header"] = note.endswith("(--no-header).")
    return options


def result(store: Store, run: Manifest, target: Group) -> None:
    """Write today's form of the run's result group to `target`."""
    from outsift.workers import verdicts
    from outsift.workers.prepare.kinds import Kind

    old = store.results / run.result
    encoder, sample = _encoder(old / "space"), (old / "sample").load()
    shown = _shown(store, run, sample)
    numbers = _numbers(sample["points"], encoder.used, len(run.read_columns))
    usual = ~shown["outlier"] & (sample["evidence"] <= np.quantile(sample["evidence"], 0.99))
    ordinary = numbers[usual] if usual.any() else numbers
    for page in run.flagged_pages:
        kept = (old / "flagged" / page).load()
        kind = np.where(kept["grouped"], Kind.CLUMP, Kind.ISOLATED).astype(np.uint8)
        yes, neighbours = np.ones(len(kind), bool), kept["neighbours"].astype(np.int64)
        flagged = verdicts.Verdicts(kept["rows"], kept["score"], yes, yes, kind, neighbours)
        values = _numbers(kept["points"], encoder.used, len(run.read_columns))
        (target / "flagged" / page).save(verdicts.evidence(flagged, values, encoder, ordinary, 0))
    for page, _ in run.value_pages:
        (target / "values" / page).save((old / "values" / page).load())
    (target / "encoder").save(encoder.state)
    (target / "sample").save({**shown, "rows": sample["rows"], "numbers": numbers})
    (target / "method").save((old / "method").load())
    target.commit()


def restore(store: Store, run: Manifest, options: MethodOptions) -> "Frozen":
    """The model, for new rows. What has to be rebuilt goes into the store of those."""
    from outsift import frozen

    kept = run.frozen
    needed = (kept["index"]["group"], kept["plan"]["group"], kept["model"]["state"])
    if any((store.stages / name).attributes() is None for name in needed):
        raise frozen.dropped(store)
    _require_no_times(store, run)
    if options.method not in _CHANGED:
        return frozen.Frozen(
            store.url, options, lambda runner: (_as_stored(runner, store, run, options), run.cutoff)
        )
    note = (
        f"outsift {run.version} made the reference run, and {options.method} has changed since. "
        "Its model was fitted again from the rows that the run holds; its own result is untouched."
    )
    return frozen.Frozen(store.url, options, lambda r: _refitted(r, store, run, options), [note])


def _require_no_times(store: Store, run: Manifest) -> None:
    """Format 1 counted a time in its column's own unit, and new rows count it in seconds."""
    import pyarrow as pa

    from outsift.storage.errors import InputError
    from outsift.storage.run.records import unpack

    schema = unpack(
        (store.results / run.result / "values" / run.value_pages[0][0]).array("arrow")
    ).schema
    for name in run.columns:
        kind = schema.field(name).type
        if pa.types.is_temporal(kind) and getattr(kind, "unit", None) != "s":
            raise InputError(
                f"outsift {run.version} scored {name!r} in another unit. Run detect again."
            )


def _encoder(space: Group, narrow: bool = False) -> "Encoder":
    from outsift.workers.prepare.encoder import Encoder

    stored = space.load()
    return Encoder.linear(stored["used"], stored["centre"], stored["weights"], narrow)


def _numbers(points: np.ndarray, used: np.ndarray, width: int) -> np.ndarray:
    """Format 1 kept no values of constant columns, which play no part."""
    numbers = np.zeros((len(points), width), points.dtype)
    numbers[:, used] = points
    return numbers


def _shown(store: Store, run: Manifest, sample: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The results of the sampled rows. In a run of new rows, those were the reference run's."""
    shown = {name: np.zeros(len(sample["rows"]), dtype) for name, dtype in RESULT.items()}
    shown["score"] = sample["score"].copy()
    chunks, places = np.divmod(sample["rows"], run.chunk_rows)
    for chunk in [] if run.reference else np.unique(chunks).tolist():
        here = chunks == chunk
        shown["outlier"][here] = result_chunk(store.root, "outlier", chunk, run.compressed)[
            places[here]
        ]
    return shown


def _as_stored(
    runner: "StageRunner", store: Store, run: Manifest, options: MethodOptions
) -> "Reference":
    """The stored tiles and model. There is no cover, so every new row is searched in full."""
    from outsift.stages.calibrate import Model
    from outsift.stages.dom import Dom
    from outsift.stages.fit import Encoding
    from outsift.stages.index import Index
    from outsift.stages.layout import Layout
    from outsift.stages.rim import Reference
    from outsift.workers.filters.planning import Levels

    kept, plan = run.frozen, run.frozen["plan"]
    group = _translated(runner, store, run)
    encoding, levels = (
        Encoding(group / "encoder", plan["dtype"]),
        Levels(float(kept["level"]), -np.inf),
    )
    dom = kept["dom"] and Dom(
        store.stages / kept["dom"]["group"],
        kept["dom"]["bins"],
        kept["index"]["rows"],
        kept["dom"]["kept"],
    )
    model = Model(options, encoding, group, group / "state", levels, False, False, dom)
    index = Index(group / "tiles", store.stages / kept["index"]["group"], plan["tile_count"])
    return Reference(
        Layout(plan["rows"], plan["chunk_rows"], plan["used"]), model, index, [], group
    )


def _refitted(
    runner: "StageRunner", store: Store, run: Manifest, options: MethodOptions
) -> tuple["Reference", float | None]:
    """Today's model of the rows in the stored tiles, under the stored scaling."""
    from outsift import judging
    from outsift.stages import flag, scan
    from outsift.stages.layout import Layout
    from outsift.stages.read import Block
    from outsift.workers.filters.planning import Demand
    from outsift.workers.prepare.sampling import sample_size

    plan, group = run.frozen["plan"], _translated(runner, store, run)
    tiles = store.stages / run.frozen["index"]["group"]
    layout = Layout(plan["rows"], plan["chunk_rows"], len(run.read_columns))
    shuffle = layout.to_chunks(plan["tile_count"])
    arguments = [(tiles / n, layout, shuffle) for n in range(plan["tile_count"])]
    inputs = runner.deliver("migrate", runner.stage("migrate-send", _send, arguments), shuffle)
    chunks = [(rows, group / "encoder", layout) for rows in inputs if rows.fragments]
    stage, blocks, start = runner.stage("migrate-gather", _gather, chunks), [], 0
    for output, done in zip(stage.outputs(), stage.results, strict=True):
        blocks.append(Block((output,), start, done["rows_out"], done["first"]))
        start += done["rows_out"]
    options = replace(
        options, paper=False, filter="none" if options.filter == "none" else "adaptive"
    )
    table = scan.run(runner, layout, blocks, sample_size(start, layout.columns, options), [])
    wanted = run.counts.flagged if options.ranked else None
    judged = judging.judge(runner, table, options, Demand(wanted), encoder=group / "encoder")
    return judged.reference, flag.lowest(runner, judged.verdicts, wanted) if wanted else None


def _translated(runner: "StageRunner", store: Store, run: Manifest) -> Group:
    kept = run.frozen
    groups = (kept["plan"]["group"], kept["model"]["state"], kept["model"]["sample"])
    narrow = kept["plan"]["dtype"] == "float32"
    asked = (
        *(store.stages / name for name in groups),
        kept["level"],
        narrow,
        len(run.read_columns),
    )
    return runner.single("migrate", _translate, *asked)[0]


def _translate(
    task: "Task", plan: Group, state: Group, sample: Group, level: str, narrow: bool, width: int
) -> "Result":
    encoder, points = _encoder(plan / "space", narrow), sample.array("points")
    task.save(task.group / "encoder", encoder.state)
    task.save(task.group / "tiles", (plan / "tiles").load())
    task.save(task.group / "state", {"fence": np.array(float(level)), **state.load()})
    ordinary, evidence = _numbers(points, encoder.used, width), sample.array("evidence")
    return {"probes": points, "ordinary": ordinary[evidence <= np.quantile(evidence, 0.99)]}


def _send(task: "Task", tile: Group, layout: "Layout", plan: "ShufflePlan") -> "Result":
    columns, rows = tile.load("columns", "rows").values()
    task.writer(plan).send(rows // layout.chunk_rows, rows=rows, points=columns.T[: len(rows)])
    return {"rows_out": len(rows)}


def _gather(task: "Task", incoming: "ShuffleInput", encoder: Group, layout: "Layout") -> "Result":
    """A block of the stored rows, back in input order."""
    from outsift.engine.shuffle import joined

    rows, points = joined(list(task.read(incoming))).values()
    order = np.argsort(rows)
    columns = _numbers(points[order], encoder.array("used"), layout.columns).T
    return {
        "columns": columns,
        "rows": rows[order],
        "first": int(rows.min()),
        "rows_out": len(rows),
    }

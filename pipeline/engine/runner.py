"""Runs stages one after another, and of each only the tasks that are not yet done."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from outsift.engine.execution import Executor
from outsift.engine.keys import token
from outsift.engine.progress import Progress
from outsift.engine.shuffle import ShuffleInput, ShufflePlan
from outsift.engine.task import Result, Task
from outsift.storage.errors import DamagedRunError
from outsift.storage.run.group import Group, read_each
from outsift.storage.run.store import Store

T = TypeVar("T")
_REPAIRS = 24  # one damaged chunk can take every stage before it to rebuild
_RESULT_STAGES = ("flag", "write", "values", "model")


@dataclass(frozen=True)
class Stage:
    group: Group
    numbers: list[int]  # of its tasks
    results: list[Result]

    def total(self, name: str) -> int:
        return sum(result.get(name, 0) for result in self.results)

    def listed(self, name: str) -> list[Group]:
        """The groups that the tasks stored inside their own, and named in their result."""
        tasks = zip(self.outputs(), self.results, strict=True)
        return [output / inner for output, result in tasks for inner in result[name]]

    def outputs(self) -> list[Group]:
        return [self.group / number for number in self.numbers]


class StageRunner:
    def __init__(self, store: Store, executor: Executor, progress: Progress, release: str) -> None:
        self.store, self.executor, self.progress = store, executor, progress
        self.records: dict[str, Result] = {}  # for each stage that the result rests on
        self.resumed = False
        self._release = release  # whose code does the work

    def stage(
        self,
        name: str,
        work: Callable[..., Result],
        arguments: Sequence[tuple] | Mapping[int, tuple],
    ) -> Stage:
        """Call `work(task, *args)` for each entry of `arguments`, unless a past run did.

        The stage's key is made from those arguments, which are all that a task knows. Earlier
        stages' outputs appear in them under their own keys, so stale work is never picked up.
        """
        numbered = arguments if isinstance(arguments, Mapping) else dict(enumerate(arguments))
        group = self.store.stages / f"{name}-{token(self._release, work.__name__, numbered)}"
        if not numbered:
            return Stage(group, [], [])
        started, record = time.perf_counter(), group.attributes()
        if record:
            stage, reused = Stage(group, list(numbered), record["results"]), len(numbered)
        else:
            begun = group.names()
            stored = zip(
                begun, read_each(Group.attributes, [group / n for n in begun]), strict=True
            )
            results = {int(n): found["result"] for n, found in stored if found}
            reused = len(results)
            calls = {
                n: partial(Task(group / n, n).perform, work, *args)
                for n, args in numbered.items()
                if n not in results
            }
            results.update(self.compute(name, calls, reused))
            stage = Stage(group, list(numbered), [results[number] for number in numbered])
            group.commit({"results": stage.results})
        self.resumed |= reused > 0
        self.records[group.name] = {
            "stage": name,
            "tasks": len(numbered),
            "reused": reused,
            "seconds": round(time.perf_counter() - started, 3),
            "task_seconds": round(stage.total("seconds"), 3),
            **{count: stage.total(count) for count in ("rows_in", "rows_out", "bytes")},
        }
        return stage

    def single(self, name: str, work: Callable[..., Result], *args: Any) -> tuple[Group, Result]:
        """A stage of one task: its output and its result."""
        stage = self.stage(name, work, [args])
        return stage.group / 0, stage.results[0]

    def compute(
        self, name: str, calls: Mapping[int, Callable[[], T]], done: int = 0
    ) -> dict[int, T]:
        """The results of these calls, which run as one graph."""
        # A scheduler hands back the old result for a key that it knows. The dashboard names the
        # bar by what comes before the first word with a digit.
        prefix, results = f"{name}-0{os.urandom(8).hex()}", {}

        def finished(key: tuple[str, int], result: T) -> None:
            results[key[1]] = result
            self.progress.update(name, done + len(results), done + len(calls))

        if calls:
            self.progress.update(name, done, done + len(calls))
            self.executor.run(name, {(prefix, n): (call,) for n, call in calls.items()}, finished)
        return results

    def deliver(self, name: str, senders: Stage, route: ShufflePlan) -> list[ShuffleInput]:
        """Carry a stage's fragments to their receivers. Returns an input for each."""
        inputs = _sort_fragments(senders, route, 0)
        for hop in range(1, route.hops):
            relays = {place: (inputs[place], route, hop) for place in sorted(inputs)}
            inputs = _sort_fragments(self.stage(f"{name}-relay", _relay, relays), route, hop)
        return [inputs.get(n, ShuffleInput(senders.group, [])) for n in range(route.receivers)]

    def repairing(self, flow: Callable[["StageRunner"], T]) -> T:
        """Run `flow`, and rebuild any stage whose stored output turns out to be damaged."""
        for _ in range(_REPAIRS):
            try:
                self.records = {}
                return flow(self)
            except DamagedRunError as error:
                damage = error
                if not error.key.startswith(self.store.url + "/"):
                    raise DamagedRunError(
                        f"{error.key} is missing or damaged. To rebuild it, `outsift clean` that "
                        "run and repeat its command with --overwrite."
                    ) from error
                self.progress.note(f"{error.key} is missing or damaged; rebuilding it.")
                self._forget(*error.key.removeprefix(self.store.url + "/").split("/")[:2])
        raise damage

    def _forget(self, folder: str, name: str) -> None:
        owners = [name] if folder == "stages" else self.store.stages.names()
        for owner in owners:
            if folder == "stages" or owner.split("-")[0] in _RESULT_STAGES:
                (self.store.stages / owner).remove()


def _sort_fragments(senders: Stage, route: ShufflePlan, hop: int) -> dict[int, ShuffleInput]:
    inputs: dict[int, ShuffleInput] = {}
    for sender, result in zip(senders.numbers, senders.results, strict=True):
        for slot, count, rows in result["fragments"]:
            incoming = inputs.setdefault(
                route.next_place(hop, sender, slot), ShuffleInput(senders.group, [])
            )
            incoming.fragments.append((sender, slot, count, rows))
    return inputs


def _relay(task: Task, incoming: ShuffleInput, route: ShufflePlan, hop: int) -> Result:
    writer, rows = task.writer(route, hop), 0
    for fragment in task.read(incoming, route.buffer // 4):
        receivers = fragment.pop("receiver")
        writer.send(receivers, **fragment)
        rows += len(receivers)
    return {"rows_in": rows, "rows_out": rows}

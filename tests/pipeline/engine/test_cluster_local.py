"""The cluster that --workers starts."""

import json
import os
import re
import signal
import socket
import sys
import tempfile
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import clusters
import dask.config
import numpy as np
import psutil
import pytest
from clusters import Process, detect, is_gone, results, wait_for

import outsift
from outsift.engine.execution import executor_for
from outsift.engine.progress import Progress
from outsift.settings import Settings


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return clusters.Table(tmp_path_factory.mktemp("input"))


@pytest.mark.slow
def test_a_run_stays_on_loopback_and_outlives_its_workers(table, tmp_path):
    store = tmp_path / "run.zarr"
    with ExitStack() as stack:
        with suppress(OSError):  # Dask's usual port; it is just as busy if another has it.
            stack.enter_context(socket.create_server(("127.0.0.1", 8787)))
        run = stack.enter_context(detect(table.path, store, tmp_path, "--workers", 2, "--json"))
        with run.held_in(3, store):
            family, workers = run.family(), run.workers()
            clusters.assert_loopback_only(family, at_least=6)
            for worker in workers:
                worker.kill()
        run.ends_with(0)
    table.assert_result(store)
    assert len(workers) == 2 and json.loads(run.out)["counts"]["flagged"] == 50
    assert all(re.match(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d \w", s) for s in run.err.splitlines())
    wait_for(lambda: all(map(is_gone, family)))
    assert not os.listdir(tmp_path / "tmp")


@pytest.mark.slow
def test_a_stopped_or_killed_client_leaves_nothing_and_resumes(table, tmp_path):
    store = tmp_path / "run.zarr"
    for stage, stop, code in ((1, signal.SIGTERM, 1), (5, signal.SIGKILL, -9)):
        with detect(table.path, store, tmp_path, "--workers", 2) as run:
            with run.held_in(stage, store):
                family = run.family()
                run.send_signal(stop)
            run.ends_with(code)
        wait_for(lambda: all(map(is_gone, family)))  # noqa: B023
        assert not os.listdir(tmp_path / "tmp")
        assert stop != signal.SIGTERM or run.err.endswith("Repeat the command to resume.\n")
    finished = len(clusters.finished_tasks(store))
    resumed = outsift.detect(table.path, store, quiet=True, **clusters.OPTIONS)
    assert sum(stage["reused"] for stage in resumed.summary["stages"]) == finished >= 5
    table.assert_result(store)


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_keeps_its_environment(table, tmp_path):
    (tmp_path / "script.py").write_text(
        "import os, sys, psutil, outsift.api\n"
        "before = dict(os.environ), list(sys.path)\n"
        f"outsift.detect({str(table.path)!r}, workers=2, quiet=True)\n"
        "assert before == (dict(os.environ), sys.path) and not psutil.Process().children()\n"
        "print('once')\n"
    )
    with Process([sys.executable, "script.py"], tmp_path) as script:
        assert (script.ends_with(0).out, script.err) == ("once\n", "")


def test_no_one_else_gets_in_and_the_faults_of_workers_are_explained(tmp_path, monkeypatch):
    """One cluster serves for all three, since it is slow to start."""

    def swell():
        held = np.ones(700_000_000, np.uint8)
        signal.pause()
        return held

    def kill_host():
        psutil.Process().parent().parent().kill()
        signal.pause()

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    settings = Settings(workers=1, memory_limit="600MB")
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        executor_for(settings, 0, Progress(quiet=True)) as cluster,
    ):
        clusters.assert_only_the_key_admits(cluster.client, servers=3)
        family = psutil.Process().children(recursive=True)
        scratch = Path(*cluster.client.run(dask.config.get, "temporary-directory").values())
        assert scratch.stat().st_mode & 0o077 == 0
        exposed = [word for p in family for word in (*p.cmdline(), *p.environ().values())]
        assert cluster.client.security.tls_client_key.split()[3] not in "".join(exposed)

        with pytest.raises(ChildProcessError, match=r"stage grid .* lack of memory"):
            results(cluster, swell, stage="grid")
        family = psutil.Process().children(recursive=True)
        with pytest.raises(ConnectionError, match="Lost the scheduler"):
            results(cluster, kill_host)
    wait_for(lambda: all(map(is_gone, family)))
    assert not scratch.exists()


def test_workers_that_cannot_start_are_explained():
    with (
        dask.config.set({"distributed.worker.preload": ["raise ValueError('no licence')"]}),
        pytest.raises(ChildProcessError, match="failed to start"),
        executor_for(Settings(workers=1), 0, Progress(quiet=True)),
    ):
        pass


@pytest.mark.slow
def test_a_stage_reaches_sixteen_workers_at_once(tmp_path):
    def meet(folder):
        (folder / str(os.getpid())).touch()
        return wait_for(lambda: len(os.listdir(folder)) == 16)

    with executor_for(Settings(workers=16), 0, Progress(quiet=True)) as cluster:
        for count in (16, 50):  # Dask assigns few tasks straight away, and queues many.
            (folder := tmp_path / str(count)).mkdir()
            assert results(cluster, *[partial(meet, folder)] * count) == [True] * count


def test_the_performance_report_names_the_stages(table, tmp_path):
    report, store = tmp_path / "report.html", tmp_path / "run.zarr"
    with pytest.raises(outsift.InputError, match="Cannot write the performance report"):
        outsift.detect(table.path, store, performance_report=tmp_path / "no" / "report.html")
    (notes := tmp_path / "notes.txt").write_text("mine")
    for path, overwrite in ((notes, False), (table.path, True)):
        before = path.read_bytes()
        with pytest.raises(outsift.InputError, match=path.name):
            outsift.detect(table.path, store, performance_report=path, overwrite=overwrite)
        assert path.read_bytes() == before and not store.exists()
    run = outsift.detect(table.path, store, performance_report=report, **clusters.OPTIONS)
    page, stages = report.read_text(), [s["stage"] for s in run.summary["stages"] if s["tasks"]]
    assert len(stages) > 5 and all(f"{stage}-0" in page for stage in stages)
    table.assert_result(store)


def test_a_dry_run_starts_nothing(table, capsys):
    plan = outsift.detect(table.path, workers=3, dry_run=True, memory_limit="1GB")
    assert plan.rows == 12_000 and "Dashboard" not in capsys.readouterr().err

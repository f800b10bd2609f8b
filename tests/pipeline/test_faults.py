"""Real processes, stopped in every way; the same command must then finish the run."""

import os
import signal
import subprocess
import time

import numpy as np
import pytest
from oracle import COMMAND, arrays, awkward, command

import outsift

STAGES = "read scan probe calibrate reduce index filter halo-answer expand score explain flag write"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A command, less its store, and the result that it gives when left alone."""
    table = tmp_path_factory.mktemp("input") / "table.csv.gz"
    np.savetxt(table, awkward("heavy tails", 60_000), "%.6f", ",", header="a,b", comments="")
    run = outsift.detect(table, method="residual", chunk_rows=2500, quiet=True)
    return ["detect", table, "--method", "residual", "--chunk-rows", "2500", "-o"], arrays(run)


def start_and_reach(words, store, stage):
    """Start the command, and return once it has begun to store this stage."""
    process = subprocess.Popen([*COMMAND, *words, store], stderr=subprocess.PIPE, text=True)
    while not list(store.glob(f"stages/{stage}-{'?' * 12}/*")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.001)
    return process


def finished_tasks(store):
    records = store.glob("stages/*-*/*/zarr.json")
    return {path: path.stat().st_mtime_ns for path in records}


def assert_finishes(job, store):
    assert command(*job[0], store).returncode == 0
    np.testing.assert_array_equal(arrays(outsift.open(store)), job[1])


@pytest.mark.slow
def test_sigkill_in_each_stage(job, tmp_path):
    store, done = tmp_path / "run.zarr", {}
    for stage in STAGES.split():
        with start_and_reach(job[0], store, stage) as process:
            process.kill()
        with pytest.raises(outsift.InputError, match="unfinished"):
            outsift.open(store)
        done = finished_tasks(store) | done
    assert_finishes(job, store)
    after = finished_tasks(store)
    kept = done.keys() & after.keys()  # a batch is deleted once it has been merged
    assert len(kept) > 150 and all(done[path] == after[path] for path in kept)


def test_a_kill_while_publishing(job, tmp_path):
    store = tmp_path / "run.zarr"
    assert_finishes(job, store)
    run = outsift.open(store)
    run.store.root.commit({"outsift_format": 2, "state": "publishing", "next": run.summary})
    staged = store / "results" / run.summary["result"] / "status"
    (store / "status").rename(staged)
    with pytest.raises(outsift.InputError, match="unfinished"):
        outsift.open(store)
    assert_finishes(job, store)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_run_cleanly(job, tmp_path, number):
    with start_and_reach(job[0], tmp_path / "run.zarr", "index") as process:
        process.send_signal(number)
        errors = process.stderr.read()
    assert process.returncode == 1 and "resume" in errors and "Traceback" not in errors
    assert_finishes(job, tmp_path / "run.zarr")


def test_a_lost_fragment_is_written_again(job, tmp_path):
    store = tmp_path / "run.zarr"
    with start_and_reach(job[0], store, "score") as process:
        process.kill()
    next(store.glob("stages/filter-*/*/fragments/c.*")).unlink()
    assert_finishes(job, store)


@pytest.mark.slow
def test_a_store_in_use_is_refused_until_its_process_dies(job, tmp_path):
    store = tmp_path / "run.zarr"
    with start_and_reach(job[0], store, "scan") as process:
        process.send_signal(signal.SIGSTOP)
        second = command(*job[0], store)
        process.kill()
    assert second.returncode == 2 and "in use" in second.stderr
    assert_finishes(job, store)


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", tmp_path]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    yield tmp_path
    subprocess.run(["umount", tmp_path], check=True)


@pytest.mark.slow
def test_a_full_disk(job, small_disk):
    store, filler = small_disk / "run.zarr", small_disk / "filler"
    with start_and_reach(job[0], store, "index") as process:
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(41 * 2**20))
        process.send_signal(signal.SIGCONT)
        errors = process.stderr.read()
    assert process.returncode == 1 and "is full" in errors and "Traceback" not in errors
    os.truncate(filler, filler.stat().st_size - 2**20)
    refused = command(*job[0], small_disk / "other.zarr")
    assert refused.returncode == 2 and "of scratch space" in refused.stderr
    filler.unlink()
    assert_finishes(job, store)

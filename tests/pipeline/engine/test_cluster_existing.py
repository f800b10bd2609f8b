"""Runs on `dask scheduler` and `dask worker` processes."""

import gc
import logging
import os
import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import clusters
import dask.array
import dask.config
import distributed
import numpy as np
import pyarrow as pa
import pytest
import threadpoolctl
from clusters import OPTIONS, Cluster, detect, results

import outsift
from outsift.engine.cluster.access import Access
from outsift.engine.cluster.client import Client as OwnClient
from outsift.engine.execution import executor_for
from outsift.engine.progress import Progress
from outsift.settings import Settings

# Each process has its own working directory, so this path names another folder in each.
PRIVATE = "/proc/self/cwd"
needs_private = pytest.mark.skipif(not os.path.exists(PRIVATE), reason="needs Linux's /proc")
OTHER_VERSION = ("--preload", "import outsift; outsift.__version__ = '0.0.1'")
IMPATIENT = {"distributed.comm.timeouts.connect": "200ms"}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return clusters.Table(tmp_path_factory.mktemp("input"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_worker(OMP_NUM_THREADS="4", OPENBLAS_NUM_THREADS="4")
        yield cluster
        assert "Traceback" not in cluster.workers[0].err


@pytest.fixture
def executor(cluster):
    with executor_for(Settings(scheduler=cluster.address), 0, Progress(quiet=False)) as executor:
        yield executor


def test_two_jobs_share_a_scheduler(cluster, table, tmp_path):
    ways = {"a": {"scheduler": cluster.address}, "b": {"scheduler_file": cluster.file}}
    with ThreadPoolExecutor() as pool:
        jobs = [
            pool.submit(outsift.detect, table.path, tmp_path / name, **way, **OPTIONS)
            for name, way in ways.items()
        ]
    for job in jobs:
        table.assert_result(job.result().store.url)


def test_the_callers_client_computes_a_dask_table_and_stays_open(cluster, table, tmp_path):
    def on_a_worker(block):
        return distributed.get_worker() and block

    lazy = dask.array.from_array(table.values, 4000).map_blocks(on_a_worker, meta=table.values)
    with distributed.Client(cluster.address) as client:
        run = outsift.detect(lazy, tmp_path / "run.zarr", **OPTIONS)
        assert distributed.get_client() is client and client.submit(abs, -1).result() == 1
        spans, bars = client.run_on_scheduler(
            lambda dask_scheduler: (
                list(dask_scheduler.extensions["spans"].spans_search_by_name),
                list(dask_scheduler.task_prefixes),
            )
        )
    table.assert_result(run.store.url)
    for stage in (stage["stage"] for stage in run.summary["stages"] if stage["tasks"]):
        assert ("outsift", stage) in spans and stage in bars


@pytest.mark.parametrize("spread", [False, True])
def test_detect_finishes_inside_tasks_that_fill_every_thread(cluster, table, tmp_path, spread):
    options = {**OPTIONS, "scheduler": cluster.address} if spread else OPTIONS
    path, meeting = table.path, tmp_path / "meeting"
    meeting.mkdir()

    def job(store):
        (meeting / store.name).touch()
        while len(os.listdir(meeting)) < 2:
            time.sleep(0.01)
        return outsift.detect(path, store, quiet=True, **options).summary["threads"]

    stores = [tmp_path / "a", tmp_path / "b"]
    with distributed.Client(cluster.address) as client:
        threads = [future.result(120) for future in client.map(job, stores)]
    assert threads == [2 if spread else 1] * 2
    for store in stores:
        table.assert_result(store)


@pytest.mark.parametrize(
    ("options", "values", "shown"),
    [({}, 0, False), ({}, 10**10, True), ({"dashboard": True, "quiet": True}, 0, True)],
)
def test_the_link_is_given_to_a_long_run_or_on_request(cluster, capsys, options, values, shown):
    settings = Settings(scheduler=cluster.address, **options)
    with executor_for(settings, values, Progress(settings.quiet)) as executor:
        assert (executor.client.dashboard_link in capsys.readouterr().err) == shown


@needs_private
def test_workers_must_see_the_same_input_and_store(cluster, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = partial(outsift.detect, scheduler=cluster.address)
    for folder, rows in ((tmp_path, 100), (cluster.workers[0].folder, 200)):
        np.save(folder / "rows.npy", table.values[:rows])
    with pytest.raises(outsift.InputError, match=r"Worker tcp.* cannot see the input"):
        run(f"{PRIVATE}/rows.npy", tmp_path / "run.zarr")

    outsift.detect("rows.npy", cluster.workers[0].folder / "run.zarr")
    with pytest.raises(outsift.InputError, match="cannot see the store"):
        run(table.path, f"{PRIVATE}/run.zarr")
    assert not (tmp_path / "run.zarr").exists()

    outsift.detect("rows.npy", "run.zarr", top=3)
    with pytest.raises(outsift.InputError, match="cannot see the run"):
        outsift.score(f"{PRIVATE}/run.zarr", table.path, "new.zarr", scheduler=cluster.address)

    monkeypatch.setattr(tempfile, "tempdir", PRIVATE)
    for data in (table.values, dask.array.from_array(table.values)):
        with pytest.raises(outsift.InputError, match=r"Give a store \(-o, or store=\)"):
            run(data)


def test_a_worker_looks_at_few_of_many_inputs(tmp_path):
    paths = [f"{tmp_path}/{number}.csv" for number in range(5000)]
    sampled = [path for path, _ in Access.of(paths, [str(tmp_path)]).inputs]
    assert len(sampled) <= 9 and (sampled[0], sampled[-1]) == (paths[0], paths[-1])


@pytest.mark.parametrize(
    "error",
    [outsift.InputError("bad"), outsift.DamagedRunError("lost", "key"), OSError(28, "full")],
)
def test_errors_arrive_as_themselves(executor, error):
    def fail():
        raise error

    with pytest.raises(type(error)) as caught:
        results(executor, fail)
    assert caught.value.args == error.args


def test_a_failed_stage_leaves_no_task_running(executor, tmp_path):
    def fail():
        while not os.listdir(tmp_path):
            time.sleep(0.01)
        raise outsift.InputError("bad")

    def slow(number):
        (tmp_path / f"started-{number}").touch()
        time.sleep(0.3)
        (tmp_path / f"ended-{number}").touch()

    with pytest.raises(outsift.InputError):
        results(executor, *[call for n in range(200) for call in (fail, partial(slow, n))])
    stopped = set(os.listdir(tmp_path))
    results(executor, int, int, int, int)
    assert set(os.listdir(tmp_path)) == stopped and len(stopped) < 400
    assert len(list(tmp_path.glob("started-*"))) == len(list(tmp_path.glob("ended-*")))


def test_libraries_get_one_thread_for_as_long_as_a_task_runs(executor):
    def threads():
        import pykdtree.kdtree  # noqa: F401

        return {pa.cpu_count(), *(p["num_threads"] for p in threadpoolctl.threadpool_info())}

    before = executor.client.submit(threads, pure=False).result()
    assert results(executor, threads, threads, threads) == [{1}] * 3
    assert executor.client.submit(threads, pure=False).result() == before != {1}
    threads()
    with executor_for(Settings(), 0, Progress(quiet=True)) as in_process:
        assert results(in_process, threads, threads) == [{1}] * 2


def test_a_workers_notice_reaches_the_client_once(executor, capsys):
    results(executor, *[lambda: logging.getLogger("outsift").warning("Compiling")] * 3)
    results(executor, int)
    assert re.fullmatch(r"\S+T\S+ Compiling\n", capsys.readouterr().err)


@pytest.mark.slow
def test_workers_come_and_go(table, tmp_path):
    store = tmp_path / "run.zarr"
    with Cluster(tmp_path, bare=True) as cluster:
        job = partial(detect, table.path, store, tmp_path, DASK_SCHEDULER_ADDRESS=cluster.address)
        with job() as run:
            run.until(lambda: "has no workers; waiting" in run.err)
            worker = cluster.add_worker()
            with run.held_in(1, store):
                worker.kill()
            run.until(lambda: "No workers are left" in run.err)
            worker = cluster.add_worker(*OTHER_VERSION)
            assert "A worker has outsift 0.0.1" in run.ends_with(1).err
        assert clusters.has_reached(1, store)

        refused = partial(outsift.detect, table.path, tmp_path / "x", scheduler=cluster.address)
        with pytest.raises(outsift.InputError, match=r"Worker tcp.* has outsift 0.0.1"):
            refused()
        with pytest.raises(outsift.InputError, match="The scheduler cannot run outsift"):
            outsift.detect(dask.array.ones((99, 2)), tmp_path / "x", scheduler=cluster.address)
        with executor_for(Settings(scheduler=cluster.address), 0, Progress(quiet=True)) as late:
            worker.kill()
            worker = cluster.add_worker(**clusters.without("outsift", tmp_path))
            with pytest.raises(ChildProcessError, match="A worker cannot run outsift"):
                results(late, int)
        with pytest.raises(outsift.InputError, match="No module named 'outsift'"):
            refused()
        worker.kill()

        worker = cluster.add_worker()
        with job() as run:
            with run.held_in(4, store):
                run.terminate()
            assert "Stopped by SIGTERM" in run.ends_with(1).err
        with job() as run:
            with run.held_in(7, store):
                cluster.add_worker()
                worker.kill()
            run.ends_with(0)
    table.assert_result(store)


def test_tls_from_dasks_configuration_and_a_lost_scheduler(table, tmp_path):
    key, cert, store = tmp_path / "key.pem", tmp_path / "cert.pem", tmp_path / "run.zarr"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test".split()  # noqa: SIM905
    subprocess.run([*request, "-keyout", key, "-out", cert], check=True, capture_output=True)
    roles = {r: {"key": str(key), "cert": str(cert)} for r in ("scheduler", "worker", "client")}
    comm = {"require-encryption": True, "default-scheme": "tls"}
    comm["tls"] = {"ca-file": str(cert), **roles}
    (config := tmp_path / "dask.yaml").write_text(str({"distributed": {"comm": comm}}))

    with Cluster(tmp_path, DASK_CONFIG=str(config)) as cluster:
        assert cluster.address.startswith("tls://")
        with dask.config.set(IMPATIENT), pytest.raises(outsift.InputError, match="TLS settings"):
            outsift.detect(table.path, store, scheduler=cluster.address)
        cluster.add_worker()
        environment = {"DASK_CONFIG": str(config), "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "3"}
        words = ("--scheduler-file", cluster.file)
        with detect(table.path, store, tmp_path, *words, **environment) as run:
            with run.held_in(1, store):
                cluster.scheduler.kill()
            assert "Lost the scheduler" in run.ends_with(1).err


def test_a_scheduler_that_is_not_there(table, tmp_path):
    address = f"tcp://127.0.0.1:{clusters.free_port()}"
    for config, options, message in (
        ({"scheduler-address": address}, {}, f"Cannot connect to the scheduler at {address}"),
        ({}, {"scheduler": "nonsense://127.0.0.1"}, "Cannot connect"),
        ({}, {"scheduler_file": tmp_path / "none.json"}, "Cannot read the scheduler file"),
    ):
        with dask.config.set(IMPATIENT | config), pytest.raises(outsift.InputError, match=message):
            outsift.detect(table.path, tmp_path / "run.zarr", **options)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("scheme", ["tcp", "nonsense"])
def test_a_failed_connection_leaves_no_client_open(table, tmp_path, scheme):
    address = f"{scheme}://127.0.0.1:{clusters.free_port()}"
    gc.collect()
    gc.disable()
    try:
        before = open_clients()
        with dask.config.set(IMPATIENT), pytest.raises(outsift.InputError, match="Cannot connect"):
            outsift.detect(table.path, tmp_path / "run.zarr", scheduler=address)
        assert open_clients() <= before
    finally:
        gc.enable()


def open_clients():
    clients = (c for c in gc.get_objects() if issubclass(type(c), distributed.Client))
    return {c.id for c in clients if c.status not in ("closed", "newly-created")}


def test_a_fault_in_closing_does_not_hide_the_runs_own(tmp_path):
    class Unclosable(OwnClient):
        def close(self):
            super().close()
            raise ValueError("cannot reconnect")

    with (
        Cluster(tmp_path) as cluster,
        pytest.raises(ConnectionError, match="the cause"),
        Unclosable(cluster.address, set_as_default=False) as client,
    ):
        raise ConnectionError("the cause")
    client.close = lambda: None  # for the garbage collector

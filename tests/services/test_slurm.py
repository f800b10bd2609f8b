"""The recipes in deploy/slurm, on a one-node Slurm of their own."""

import contextlib
import getpass
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import clusters
import psutil
import pytest
from clusters import Process, free_port, has_reached, wait_for

import outsift

pytestmark = pytest.mark.services
RECIPES = Path(__file__).parents[2] / "deploy" / "slurm"
CONFIG = """
ClusterName=test
SlurmctldHost={host}({address})
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName={host} NodeAddr={address} CPUs=2 RealMemory=8000
PartitionName=test Nodes={host} Default=YES
"""


class Slurm:
    def __init__(self, folder):
        self.folder, self.host = folder, socket.gethostname().partition(".")[0]
        self.address = socket.gethostbyname(socket.gethostname())
        path = f"{clusters.BIN}:{os.environ['PATH']}:/usr/sbin"
        self.environment = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": path}

    def __call__(self, *words, folder=None):
        environment = {**os.environ, **self.environment}
        words = list(map(str, words))
        return subprocess.check_output(words, env=environment, cwd=folder, text=True).strip()

    def start(self, *words):
        return Process(words, self.folder / words[0], **self.environment)

    def processes(self):
        """The daemons and all that jobs have started, which need not be their children."""
        ours = self.environment["SLURM_CONF"]
        found = psutil.process_iter(["environ"])
        return [p for p in found if (p.info["environ"] or {}).get("SLURM_CONF") == ours]

    def await_empty_queue(self):
        wait_for(lambda: not self("squeue", "--noheader"), 300)


@pytest.fixture(scope="module")
def slurm():
    # Slurm binds to the address of the host name, and has no other way to avoid all interfaces.
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("the host name must resolve to loopback, or Slurm would listen beyond it")
    with contextlib.ExitStack() as stack:
        # munged wants every folder above its socket open to all, which pytest's are not.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        folder.chmod(0o755)
        slurm, ports = Slurm(folder), [free_port(), free_port()]
        (folder / "slurm.conf").write_text(
            CONFIG.format(**vars(slurm), ports=ports, user=getpass.getuser())
        )
        slurm("mungekey", "--create", f"--keyfile={folder}/munge.key")
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        munged = slurm.start("munged", "--foreground", f"--socket={folder}/munge.socket", *files)
        stack.enter_context(munged).until((folder / "munge.socket").exists)
        for name, port in zip(("slurmctld", "slurmd"), ports, strict=True):
            daemon = stack.enter_context(slurm.start(name, "-D"))
            daemon.until(lambda port=port: clusters.is_listening(port, slurm.address))
        daemon.until(lambda: slurm("sinfo", "--noheader", "--format=%t") == "idle")
        yield slurm
        slurm("scancel", "--partition=test")
        slurm.await_empty_queue()


def assert_resumed(table, store):
    table.assert_result(store)
    assert any(stage["reused"] for stage in outsift.open(store).summary["stages"])


def test_a_cancelled_batch_job_resumes(slurm, table, tmp_path):
    store, log = tmp_path / "run.zarr", tmp_path / "log"
    size = ["--ntasks=2", "--cpus-per-task=1", f"--output={log}"]
    command = ["detect", table.path, "-o", store, "--top", 50, "--chunk-rows", 2000]
    submit = ["sbatch", "--parsable", *size, RECIPES / "outsift.sbatch", *command]

    job = slurm(*submit, folder=tmp_path)
    wait_for(lambda: has_reached(1, store) or not slurm("squeue", "--noheader"))
    assert has_reached(1, store), log.read_text()
    freeze_workers(slurm)
    clusters.assert_loopback_only(slurm.processes(), at_least=8)
    slurm("scancel", job)
    slurm.await_empty_queue()
    assert "Repeat the command to resume" in log.read_text()
    with pytest.raises(outsift.InputError, match="unfinished"):
        outsift.open(store)

    slurm("sbatch", "--wait", "--export=ALL,INTERFACE=lo", *submit[1:], folder=tmp_path)
    assert_resumed(table, store)
    assert "Dashboard: http://127.0.0.1:" in log.read_text()
    assert "Traceback" not in log.read_text() and not list(tmp_path.glob(".outsift-*"))
    [dask_log] = tmp_path.glob(f"outsift-{job}-dask.log")
    assert "tls://" in dask_log.read_text() and "tcp://" not in dask_log.read_text()


def freeze_workers(slurm):
    """So that the run cannot finish meanwhile. Slurm wakes what it cancels."""
    for process in slurm.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            if "--multiprocessing-fork" in process.cmdline():
                process.suspend()


def test_jobqueue_survives_a_cancelled_worker_and_resumes(slurm, table, tmp_path):
    store = tmp_path / "run.zarr"
    size = ["--jobs", 2, "--cores", 1, "--memory", "2GB"]
    words = [sys.executable, RECIPES / "jobqueue.py", table.path, store, *size, *clusters.WORDS]

    with Process(words, tmp_path, **slurm.environment) as run:
        with run.held_in(1, store):
            clusters.assert_loopback_only(slurm.processes(), at_least=6)
            run.terminate()
        assert run.wait(120) and "has no workers; waiting" in run.err
    slurm.await_empty_queue()

    with Process([*words, "--interface", "lo"], tmp_path, **slurm.environment) as run:
        with run.held_in(4, store):
            slurm("scancel", slurm("squeue", "--noheader", "--format=%i").split()[0])
        assert run.wait(300) == 0, run.err
    assert "Dashboard: http://127.0.0.1:" in run.err
    assert_resumed(table, store)
    slurm.await_empty_queue()

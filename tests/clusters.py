"""Real schedulers, workers and clients, each a process with its own working directory."""

import asyncio
import contextlib
import ipaddress
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import distributed
import numpy as np
import psutil

import outsift

BIN = Path(sys.executable).parent
DASK = [sys.executable, "-P", "-m", "dask"]
OPTIONS = {"top": 50, "chunk_rows": 2000}
WORDS = ["--top", "50", "--chunk-rows", "2000"]
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


class Table:
    """An input file, and the result that a run without a cluster gives."""

    def __init__(self, folder):
        self.values = np.random.default_rng(0).standard_t(3, (12_000, 3))
        self.path = folder / "table.npy"
        np.save(self.path, self.values)
        self.expected = outsift.detect(self.path, quiet=True, **OPTIONS).score.compute()

    def assert_result(self, store):
        run = outsift.open(store)
        np.testing.assert_array_equal(run.score.compute(scheduler="sync"), self.expected)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port, address="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


def listeners(processes):
    """The (address, port) of each socket that these processes listen on."""
    found = set()
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            found |= {c.laddr for c in process.net_connections() if c.status == "LISTEN"}
    return found


def assert_loopback_only(processes, at_least):
    found = listeners(processes)
    assert len(found) >= at_least
    assert all(ipaddress.ip_address(address).is_loopback for address, _ in found), found


def assert_only_the_key_admits(client, servers):
    """The scheduler, workers and nannies of this client's cluster answer no one else."""

    async def answers(address, security, seconds=0.5):
        arguments = security.get_connection_args("client")
        try:
            async with distributed.rpc(
                address, connection_args=arguments, timeout=seconds
            ) as server:
                return bool(await server.identity())
        except OSError:
            return False

    workers = client.scheduler_info(n_workers=-1)["workers"]
    nannies = [worker["nanny"] for worker in workers.values() if worker["nanny"]]
    addresses = [client.scheduler.address, *workers, *nannies]
    # The stranger trusts the cluster, so that it is the cluster that refuses.
    stranger = distributed.Security.temporary()
    stranger.tls_ca_file = client.security.tls_ca_file
    plain = distributed.Security(require_encryption=False)

    async def knock():
        return await asyncio.gather(
            *(answers(address, stranger) for address in addresses),
            *(answers(address.replace("tls:", "tcp:"), plain) for address in addresses),
        )

    assert len(addresses) == servers and not any(client.sync(knock))
    assert all(client.sync(answers, address, client.security, 60) for address in addresses)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Process(subprocess.Popen):
    """Its output goes to files. Leaving a `with` block kills it and its children."""

    def __init__(self, words, folder, **environment):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        scratch = folder / "tmp"
        scratch.mkdir(exist_ok=True)
        environment = {**os.environ, "TMPDIR": str(scratch), **environment}
        with open(folder / "out", "w") as out, open(folder / "err", "w") as err:
            super().__init__(
                list(map(str, words)), cwd=folder, env=environment, stdout=out, stderr=err
            )

    def __exit__(self, *_):
        if self.poll() is None:
            for process in self.family():
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        self.wait()

    @property
    def out(self):
        return (self.folder / "out").read_text()

    @property
    def err(self):
        return (self.folder / "err").read_text()

    def workers(self):
        """Those of a run with --workers: children of the fork server, whose parent is the host."""
        return [p for p in self.family() if [a.pid for a in p.parents()[2:3]] == [self.pid]]

    def family(self):
        return [psutil.Process(self.pid), *psutil.Process(self.pid).children(recursive=True)]

    def until(self, condition):
        """Wait for this, which must come before the process ends."""
        wait_for(lambda: condition() or self.poll() is not None)
        assert condition(), self.err

    @contextlib.contextmanager
    def held_in(self, stage, store):
        """Freeze a run once it has reached the stage of this number."""
        self.until(lambda: has_reached(stage, store))
        self.send_signal(signal.SIGSTOP)
        yield
        self.send_signal(signal.SIGCONT)

    def ends_with(self, code):
        assert self.wait(180) == code, self.err
        assert "Traceback" not in self.err
        return self


def finished_tasks(store):
    return [record.parent for record in store.glob("stages/*/*/zarr.json")]


def has_reached(stage, store):
    """Whether this many stages have a finished task. Counting spares the tests their names."""
    return len({task.parent for task in finished_tasks(store)}) >= stage


def results(executor, *calls, stage="test"):
    """The results of these calls, in the order in which they arrive."""
    found, batch = [], f"{stage}-0{os.urandom(4).hex()}"
    graph = {(batch, number): (call,) for number, call in enumerate(calls)}
    executor.run(stage, graph, lambda key, result: found.append(result))
    return found


def fetch(link):
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(link).read()


def detect(source, store, folder, *words, **environment):
    command = [BIN / "outsift", "detect", source, "-o", store, *WORDS, *words]
    return Process(command, folder, **environment)


class Cluster(contextlib.ExitStack):
    """`dask scheduler`, and the `dask worker`s that are added to it."""

    def __init__(self, folder, bare=False, **environment):
        """A bare scheduler lacks outsift."""
        super().__init__()
        self.bare = bare
        self.folder, self.environment, self.workers = folder, environment, []
        self.file = folder / "scheduler.json"

    def __enter__(self):
        words = [*DASK, "scheduler", "--port", 0, "--scheduler-file", self.file, *LOOPBACK]
        environment = {**self.environment, **(without("outsift", self.folder) if self.bare else {})}
        self.scheduler = self.enter_context(Process(words, self.folder / "s", **environment))
        self.scheduler.until(lambda: self.file.exists() and self.file.read_text().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]
        return self

    def add_worker(self, *words, **environment):
        command = [*DASK, "worker", self.address, "--no-nanny", "--nthreads", 2, *LOOPBACK]
        folder = self.folder / f"worker{len(self.workers)}"
        worker = Process([*command, *words], folder, **self.environment, **environment)
        self.workers.append(self.enter_context(worker))
        worker.until(lambda: "Registered to" in worker.err)
        return worker


def without(package, folder):
    """An environment in which importing this package fails as if it were not installed."""
    shadow = folder / f"without-{package}"
    shadow.mkdir(parents=True, exist_ok=True)
    error = f"No module named {package!r}"
    (shadow / f"{package}.py").write_text(f"raise ModuleNotFoundError({error!r})")
    return {"PYTHONPATH": str(shadow)}

"""The process that starts a local cluster's workers and replaces those that die.

It stands in for Dask's nannies, which import everything again in each worker, run the caller's
script again, and change the caller's environment. This one imports once and forks.
"""

import asyncio
import contextlib
import gc
import importlib
import multiprocessing
import os
import select
import sys
import threading
from multiprocessing.process import BaseProcess
from typing import Any, NoReturn

import distributed
import psutil

from outsift.engine.cluster.server import on_loopback, passing_scratch
from outsift.engine.cluster.silence import silenced

_FULL = 0.95  # share of its memory limit at which a worker is killed, as Dask's nanny does
_INTERVAL = 0.1
_CANNOT_START = 78  # a worker's exit code; its replacement would fare no better


def supervise(address: str, count: int, memory: int) -> NoReturn:
    """Keep `count` workers running until stdin closes."""
    _preload()
    # Only on Linux do the system's libraries survive a fork.
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    workers: list[BaseProcess] = []
    try:
        while not select.select([sys.stdin], [], [], _INTERVAL * (len(workers) == count))[0]:
            codes = {worker: worker.exitcode for worker in workers}
            if _CANNOT_START in codes.values():
                break
            workers = [worker for worker in workers if codes[worker] is None]
            if len(workers) < count:
                workers.append(context.Process(target=_work, args=(address, memory)))
                workers[-1].start()
            for worker in workers:
                _kill_if_full(worker, memory)
    finally:
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.join()
    os._exit(0)  # The client waits for this, and Python would take its time.


def _preload() -> None:
    for module in ("outsift.flow", "outsift.engine.cluster.remote", "pyarrow.parquet"):
        importlib.import_module(module)
    # What Numba does before it loads its first kernel.
    importlib.import_module("numba.core.registry").cpu_target.target_context.refresh()
    gc.freeze()  # A collection would touch, and so copy, every page that the workers share.


def _kill_if_full(worker: BaseProcess, memory: int) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        if psutil.Process(worker.pid).memory_info().rss > _FULL * memory:
            worker.kill()


def _work(address: str, memory: int) -> None:
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    with silenced():
        asyncio.run(_serve(address, memory))


def _end_with_supervisor() -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(0)


async def _serve(address: str, memory: int) -> None:
    try:
        with passing_scratch():
            worker = distributed.Worker(address, nthreads=1, memory_limit=memory, **on_loopback())
        await worker
    except Exception as error:
        print(f"A worker could not start: {error!r}", file=sys.stderr, flush=True)
        os._exit(_CANNOT_START)
    await worker.finished()

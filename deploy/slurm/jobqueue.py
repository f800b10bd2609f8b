"""Run outsift from a login node, on workers that Slurm starts as jobs of their own.

    python jobqueue.py /shared/events /shared/run.zarr --jobs 8 --queue normal --top 1000

Needs the `jobqueue` extra. Start it in a folder that all nodes share, and again to resume.

The scheduler, which runs in this process, and the workers listen on the cluster's network and
accept only this run's TLS certificate. The dashboard has no login, so it stays on loopback.
"""

import argparse
import os
import signal
import socket

import dask.config
from dask_jobqueue import SLURMCluster
from distributed import Client

import outsift


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("input")
    parser.add_argument("store")
    parser.add_argument("--top", type=int)
    parser.add_argument("--chunk-rows", type=int)
    parser.add_argument("--jobs", type=int, default=8)
    parser.add_argument("--cores", type=int, default=4, help="for each job")
    parser.add_argument("--memory", default="8GB", help="for each job")
    parser.add_argument("--walltime", default="2:00:00")
    parser.add_argument("--queue")
    parser.add_argument("--interface", help="such as ib0; by default that of the host name")
    return parser.parse_args()


def main() -> None:
    given = arguments()
    host = {} if given.interface else {"host": socket.gethostname()}
    own_host = [] if given.interface else ["--host", "$(hostname)"]
    # Unwind as on Ctrl-C, which cancels the workers' jobs.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cluster = SLURMCluster(
        n_workers=given.jobs,
        cores=given.cores,
        processes=1,
        memory=given.memory,
        walltime=given.walltime,
        queue=given.queue,
        interface=given.interface,
        security=True,
        shared_temp_directory=os.getcwd(),  # for the workers' key, which only you can read
        scheduler_options={"dashboard_address": "127.0.0.1:0", **host},
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0", *own_host],
    )
    dask.config.set({"distributed.dashboard.link": "http://127.0.0.1:{port}/status"})
    with cluster, Client(cluster):
        run = outsift.detect(
            given.input, given.store, top=given.top, chunk_rows=given.chunk_rows, dashboard=True
        )
    print(run.summary["counts"])


if __name__ == "__main__":
    main()

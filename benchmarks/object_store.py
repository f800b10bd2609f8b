"""A run whose input and store are on a local S3 server that holds back every request.

python benchmarks/object_store.py [--rows N] [--chunk-rows N] [--delay MS] [--python PATH...]

Needs the `services` extra. `--python` names the interpreters of installations to compare.
"""

import argparse
import contextlib
import logging
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import tables
from measure import header, measure, row
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server


class SlowS3:
    """moto's S3 behind a delay. It notes when each request began and ended."""

    def __init__(self, delay: float) -> None:
        self.delay, self.requests = delay, []
        self._s3 = DomainDispatcherApplication(create_backend_app)

    def __call__(self, environ: dict, start_response: object) -> object:
        started = time.perf_counter()
        time.sleep(self.delay)
        response = self._s3(environ, start_response)
        self.requests.append((started, time.perf_counter()))
        return response

    def overlap(self) -> float:
        """The mean number of requests under way, over the time that any was."""
        busy = reached = 0.0
        for start, end in sorted(self.requests):
            busy += max(end - max(start, reached), 0)
            reached = max(reached, end)
        return sum(end - start for start, end in self.requests) / busy


@contextlib.contextmanager
def serving(s3: SlowS3) -> Iterator[None]:
    """Serve on loopback, with an environment that leads there and nowhere else."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, s3, threaded=True)
    url = f"http://127.0.0.1:{server.server_port}"
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=url,
        FSSPEC_S3_ENDPOINT_URL=url,
        AWS_ACCESS_KEY_ID="dummy",
        AWS_SECRET_ACCESS_KEY="dummy",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        NO_PROXY="127.0.0.1",
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()


def main() -> None:
    parser = argparse.ArgumentParser(description="Time a run on an S3 server with latency.")
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--chunk-rows", type=int, default=125_000)
    parser.add_argument("--delay", type=float, default=20, help="milliseconds for each request")
    parser.add_argument("--python", nargs="+", default=[sys.executable])
    options = parser.parse_args()
    s3 = SlowS3(options.delay / 1000)
    with tempfile.TemporaryDirectory() as name, serving(s3):
        import s3fs

        folder, client = Path(name), s3fs.S3FileSystem(endpoint_url=os.environ["AWS_ENDPOINT_URL"])
        table = tables.make(folder, options.rows, 3, "mixture")
        client.mkdir("bench")
        client.put_file(str(table), "bench/table.parquet")
        header("Installation", "Local disk, s", "S3, s", "Requests", "Under way at once", "GB")
        for number, python in enumerate(options.python):
            detect = [python, "-m", "outsift", "detect", "--chunk-rows", options.chunk_rows]
            # The first run also compiles whatever kernels are not cached.
            for store in (f"warm{number}.zarr", f"local{number}.zarr"):
                local = measure([*detect, table, "-o", folder / store], folder)
            s3.requests.clear()
            places = ["s3://bench/table.parquet", "-o", f"s3://bench/run{number}.zarr"]
            remote = measure([*detect, *places], folder)
            seconds = (f"{run.seconds:.1f}" for run in (local, remote))
            row(python, *seconds, len(s3.requests), f"{s3.overlap():.1f}", f"{remote.memory:.2f}")


if __name__ == "__main__":
    main()

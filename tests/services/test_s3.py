"""Input and stores on s3://, against moto's server on loopback."""

import contextlib
import json
import os

import clusters
import numpy as np
import pandas as pd
import pytest
from clusters import BIN, Process, wait_for

from outsift.storage.fs import absolute
from outsift.storage.readers.listing import list_files

pytestmark = pytest.mark.services
KEY, SECRET = "dummy-key-7f3a", "dummy-secret-91bc"
INPUT = "s3://bucket/input"


@contextlib.contextmanager
def server(folder, **settings):
    """Yields an environment that leads to this server and nowhere else."""
    port = clusters.free_port()
    serve = [BIN / "python", "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    with Process(serve, folder, **settings) as moto:
        moto.until(lambda: clusters.is_listening(port))
        yield {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "FSSPEC_S3_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
        }


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, server(tmp_path_factory.mktemp("s3")) as settings:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(name, value)
        yield settings


@pytest.fixture(scope="module")
def s3(environment, table):
    import s3fs

    s3 = s3fs.S3FileSystem(endpoint_url=environment["AWS_ENDPOINT_URL"], use_listings_cache=False)
    s3.mkdir("bucket")
    for number, rows in enumerate(np.split(table.values, 3)):
        s3.pipe(f"{INPUT}/{number}.parquet", pd.DataFrame(rows, columns=[*"abc"]).to_parquet())
    return s3


def command(folder, *words, code=0, **environment):
    with Process([BIN / "outsift", *words], folder, **environment) as process:
        process.ends_with(code)
    assert not any(secret in process.out + process.err for secret in (KEY, SECRET))
    return process


def test_a_runs_whole_life(s3, table, tmp_path):
    store = "s3://bucket/run.zarr"
    detect = ["detect", INPUT, "-o", store, "--chunk-rows", 4000, "--json"]
    with Process([BIN / "outsift", *detect, "--top", 50], tmp_path) as run:
        wait_for(lambda: s3.glob(f"{store}/stages/index-*/*/zarr.json") or run.poll())
    assert "unfinished" in command(tmp_path, "show", store, code=2).err

    speed = ["--workers", 2, "--performance-report", "dask.html"]
    command(tmp_path, *detect, "--top", 50, *speed)
    assert reused(s3, store) > 6
    command(tmp_path, "show", store)
    command(tmp_path, "report", store, "-o", "report.html")
    command(tmp_path, "export", store, "s3://bucket/outliers.parquet")
    flagged = pd.read_parquet(s3.open("bucket/outliers.parquet"))
    assert set(flagged.outsift_row) == set(np.argsort(table.expected)[-50:])
    np.testing.assert_array_equal(flagged.outsift_score, table.expected[flagged.outsift_row])

    with clusters.Cluster(tmp_path / "cluster") as cluster:
        worker = cluster.add_worker()
        new = [f"{INPUT}/0.parquet", "-o", "s3://bucket/new.zarr", "--scheduler", cluster.address]
        command(tmp_path, "score", store, *new)
    assert attributes(s3, "bucket/new.zarr")["counts"]["rows"] == 4000

    assert "--overwrite" in command(tmp_path, *detect, "--top", 20, code=2).err
    command(tmp_path, *detect, "--top", 20, "--overwrite")
    assert attributes(s3, store)["counts"]["flagged"] == 20
    kept = [s["stage"] for s in attributes(s3, store)["stages"] if s["reused"] == s["tasks"]]
    assert kept == ["scan", "fit", "probe"]  # All later stages depend on the threshold.

    pages = [(tmp_path / name).read_bytes() for name in ("report.html", "dask.html")]
    for content in (*s3.cat(s3.find("bucket")).values(), *pages, worker.err.encode()):
        assert KEY.encode() not in content and SECRET.encode() not in content
    command(tmp_path, "clean", store)
    assert not s3.glob(f"{store}/stages/index-*")


def attributes(s3, store):
    return json.loads(s3.cat(f"{store}/zarr.json"))["attributes"]


def reused(s3, store):
    return sum(stage["reused"] for stage in attributes(s3, store)["stages"])


def test_a_prefix_that_is_not_a_run_is_left_alone(s3, table, tmp_path):
    refusal = command(tmp_path, "detect", table.path, "-o", INPUT, "--overwrite", code=2)
    assert "is not an outsift run" in refusal.err and len(s3.find(INPUT)) == 3


@pytest.mark.parametrize("role", ["input", "store"])
def test_what_is_missing_is_named(s3, table, tmp_path, role):
    def refusal(bucket="bucket", **environment):
        url = f"s3://{bucket}/{role}"
        source, store = (url, "run.zarr") if role == "input" else (table.path, url)
        message = command(tmp_path, "detect", source, "-o", store, code=2, **environment).err
        assert url in message and len(message.splitlines()) == 1
        return message

    assert "s3fs" in refusal(**clusters.without("s3fs", tmp_path))
    assert ("no such" if role == "input" else "bucket does not exist") in refusal("absent")
    assert "credentials" in refusal(AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")
    with server(tmp_path / "strict", INITIAL_NO_AUTH_ACTION_COUNT="0") as strict:
        assert any(word in refusal(**strict) for word in ("Access Key", "Forbidden"))


def test_names_are_literal(s3, table, tmp_path):
    command(tmp_path, "detect", table.path, "-o", "s3://bucket/names/run1.zarr")
    s3.pipe_file("bucket/names/out2.csv", b"mine")
    before = s3.cat(s3.find("bucket/names"))
    store, out = "s3://bucket/names/run[1].zarr", "s3://bucket/names/out[2024].csv"
    command(tmp_path, "detect", table.path, "-o", store)
    command(tmp_path, "detect", table.path, "-o", store, "--top", 3, "--overwrite")
    command(tmp_path, "clean", store)
    command(tmp_path, "export", store, out)
    assert len(s3.cat_file(out).splitlines()) == 4
    assert s3.cat([name for name in s3.find("bucket/names") if "[" not in name]) == before
    assert not [name for name in s3.find(f"{store}/stages") if "-" in name]


def test_folder_markers_and_question_marks(s3, tmp_path):
    files = [f"s3://bucket/marked/day={day}/part.parquet" for day in (1, 2)]
    for path in files:
        s3.cp_file(f"{INPUT}/0.parquet", path)
    for key in ("marked/", "marked/day=1/", "marked/day=2", "marked/day=2_$folder$", "empty/"):
        s3.call_s3("put_object", Bucket="bucket", Key=key, Body=b"")
    for pattern in ("", "/", "/*", "/**", "/day=?", "/da?=*/p???.parquet"):
        found = list_files([absolute(f"s3://bucket/marked{pattern}")])
        assert [file.path for file in found] == files
    command(tmp_path, "detect", "s3://bucket/marked/day=?", "-o", "s3://bucket/empty")
    for place, cause in (
        (files[0].replace("s3:", "s3a:"), "input"),
        ("s3://bucket/empty/a.csv", "run"),
    ):
        refusal = command(tmp_path, "export", "s3://bucket/empty", place, "--overwrite", code=2)
        assert cause in refusal.err

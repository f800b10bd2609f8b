"""Which files a name, a folder or a glob means."""

import contextlib
import http.server
import os
import threading

import fsspec
import pytest

from outsift.storage import fs
from outsift.storage.errors import InputError
from outsift.storage.readers.listing import fingerprint, fingerprint_as, list_files, revision
from outsift.storage.run.group import Group


@pytest.fixture(params=["local", "remote"])
def root(request, tmp_path):
    if request.param == "local":
        yield str(tmp_path)
        return
    yield f"memory://{tmp_path}"
    fsspec.filesystem("memory").rm(str(tmp_path), recursive=True)


def put(root, *names):
    for name in names:
        fs.write(f"{root}/{name}", [b"1,2\n"])


def listed(root, *patterns):
    files = list_files([fs.absolute(f"{root}/{pattern}") for pattern in patterns])
    return [file.path.removeprefix(f"{root}/") for file in files]


def test_names_that_exist_are_literal_and_the_rest_is_a_glob(root):
    put(root, "b[1]/x.csv", "b[1]/in/y[2].csv", "b1/z.csv", "b1/in/y2.csv", "b2/z.csv")
    assert listed(root, "b[1]/*.csv") == ["b[1]/x.csv"]
    assert listed(root, "b[1]/in/y[2].csv") == listed(root, "b[1]/in/*") == ["b[1]/in/y[2].csv"]
    assert listed(root, "b[1]") == listed(root, "b[1]/**/*.csv")
    assert listed(root, "b[12]/z.csv") == listed(root, "b?/?.csv") == ["b1/z.csv", "b2/z.csv"]


def test_a_glob_is_relative_to_a_working_folder_with_brackets(tmp_path, monkeypatch):
    put(tmp_path, "batch[1]/a.csv", "batch1/b.csv")
    monkeypatch.chdir(tmp_path / "batch[1]")
    assert [f.path for f in list_files([fs.absolute("*.csv")])] == [f"{tmp_path}/batch[1]/a.csv"]


@pytest.mark.parametrize("pattern", ["t", "t/*", "t/**", "t/**/*", "t/**/*.parquet", "?/*/*"])
def test_hidden_folders_markers_and_runs_are_skipped(root, pattern):
    wanted = ["t/_day=1/a.parquet", "t/day=2/b.parquet"]
    put(root, *wanted, "t/_SUCCESS", "t/_committed_7", "t/day=2/.b.parquet.crc")
    put(root, "t/_temporary/0/a.parquet", "t/_temporary/a.parquet", "t/.staging/a.parquet")
    put(root, "t/run.zarr/stages/input/a.parquet")
    Group(f"{root}/t/run.zarr").commit({"outsift_format": 1})
    assert listed(root, pattern) == wanted


def test_what_is_hidden_can_be_asked_for(root):
    put(root, "_raw/a.csv", "_old.csv")
    assert listed(root, "_raw") == listed(root, "_*/*.csv") == ["_raw/a.csv"]
    assert listed(root, "*.csv") == ["_old.csv"]


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_a_versioned_table_is_refused_however_it_is_reached(root, log, kind):
    files = ["lake/t/data/d=1/a.parquet", "lake/t/data/d=1/b.parquet"]
    put(root, *files, f"lake/t/{log}")
    patterns = ["lake", "lake/t", "lake/t/*", "lake/t/data/d=1", "**/*.parquet", "lake/t/data/*/a*"]
    for inputs in [*([pattern] for pattern in patterns), files]:
        with pytest.raises(InputError, match=f"lake/t is an? {kind} table"):
            listed(root, *inputs)
    assert listed(root, files[0]) == files[:1]


def test_a_folder_that_is_merely_called_metadata_is_read(root):
    put(root, "t/a.parquet", "t/metadata/notes.json")
    assert listed(root, "t") == ["t/a.parquet"]


def test_a_folder_of_zarr_stores_is_those_stores(root):
    for name in ("a", "b", "run"):
        Group(f"{root}/t/{name}.zarr").commit({"outsift_format": 1} if name == "run" else {})
    assert listed(root, "t") == listed(root, "t/*.zarr") == ["t/a.zarr", "t/b.zarr"]


def test_a_link_does_not_double_a_folders_rows(tmp_path):
    put(tmp_path, "t/2024/a.csv", "elsewhere/b.csv")
    for name, target in {"latest": "2024", "up": "..", "more": "../elsewhere"}.items():
        (tmp_path / "t" / name).symlink_to(target)
    assert listed(tmp_path, "t") == ["t/2024/a.csv", "t/more/b.csv"]


def test_a_compressed_binary_file_is_to_be_unpacked(root):
    put(root, "a.parquet.gz")
    with pytest.raises(InputError, match="Unpack it first"):
        listed(root, "a.parquet.gz")


@pytest.mark.parametrize("name", ["a.csv", "*.csv", "z.zarr"])
def test_a_move_keeps_the_fingerprint_and_the_revision(tmp_path, name):
    put(tmp_path, "old/a.csv", "old/z.zarr/zarr.json")
    then, now = [f"{tmp_path}/old/{name}"], [f"{tmp_path}/new/{name}"]
    before = list_files(then)
    os.rename(tmp_path / "old", tmp_path / "new")
    assert fingerprint_as(now, then) == fingerprint(before) != fingerprint(list_files(now))
    assert revision(list_files(now)) == revision(before)


@pytest.mark.parametrize(
    "url", ["abfs://container@account.dfs.core.windows.net/run", "s3://b/day?/hour=1/part-?.csv"]
)
def test_these_urls_hold_no_credentials(url):
    assert fs.absolute(url) == url


@contextlib.contextmanager
def web_file(headers):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b"1,2\n" * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/a.csv"
        finally:
            server.shutdown()


def test_a_web_file_needs_a_length_and_is_known_by_its_date():
    pytest.importorskip("aiohttp")
    headers = {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
    with web_file(headers) as url:
        with pytest.raises(InputError, match=r"size of .*a\.csv.*Download"):
            list_files([url])
        headers["Content-Length"] = "4"
        before = list_files([url])
        assert fingerprint(list_files([url])) == fingerprint(before) and revision(before) is None
        headers["Last-Modified"] = "Tue, 02 Jan 2024 00:00:00 GMT"
        assert fingerprint(list_files([url])) != fingerprint(before)

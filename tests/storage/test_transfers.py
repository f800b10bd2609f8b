"""On an object store a task's requests overlap, within a bound on memory."""

import threading

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from outsift.storage.errors import DamagedRunError
from outsift.storage.run import transfers
from outsift.storage.run.fragments import FragmentWriter, fragment_url, read_fragments
from outsift.storage.run.group import Group


class Watched(MemoryFileSystem):
    """Calls `hook` before each chunk is read or written."""

    protocol = "watched"
    hook = None

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("watched://"))

    def cat_file(self, path, **options):
        self._watch(path)
        return super().cat_file(path, **options)

    def pipe_file(self, path, value, **options):
        self._watch(path)
        return super().pipe_file(path, value, **options)

    def _watch(self, path):
        if Watched.hook and not path.endswith("zarr.json"):
            Watched.hook(path)


@pytest.fixture
def group(tmp_path):
    fsspec.register_implementation("watched", Watched, clobber=True)
    yield Group(f"watched://{tmp_path}")
    Watched.hook = None


def send(group, count):
    writer = FragmentWriter(group)
    for number in range(count):
        writer.write(0, number, {"x": np.full(100, number)})
    writer.close(1, count)
    return [fragment_url(group, 0, number) for number in range(count)]


def test_requests_are_under_way_together(group):
    meeting = threading.Barrier(4, timeout=30)  # Requests made one after another never pass it.
    Watched.hook = lambda path: meeting.wait()
    arrays = {name: np.arange(3) + number for number, name in enumerate("abcd")}
    group.save(arrays)
    np.testing.assert_equal(group.load(), arrays)
    Watched.hook = lambda path: path.endswith("c.0.0") or meeting.wait()
    fragments = read_fragments(send(group, 9), [100] * 9)
    assert [fragment["x"][0] for fragment in fragments] == list(range(9))


def test_reading_ahead_is_bounded_by_bytes(group, monkeypatch):
    urls, asked = send(group, 12), []
    monkeypatch.setattr(transfers, "IN_FLIGHT_BYTES", 3 * 800)
    Watched.hook = asked.append
    for number, _ in enumerate(read_fragments(urls, [100] * 12), 1):
        assert len(asked) <= number + 3
    assert len(asked) == 12


def test_a_failure_in_the_background_is_raised(group):
    urls = send(group, 3)
    with pytest.raises(DamagedRunError, match=r"c\.0\.7"):
        list(read_fragments([*urls, fragment_url(group, 0, 7)], [100] * 4))
    Watched.hook = lambda path: 1 / 0
    with pytest.raises(OSError, match="division"):
        send(group, 3)

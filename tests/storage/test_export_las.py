"""The LAS writer on any choice of flagged points, against laspy's own decoding."""

import numpy as np
import pytest
from point_clouds import assert_only_classes_differ, cloud, records, write_laz
from reading import opened

from outsift.storage import fs
from outsift.storage.output import Output
from outsift.storage.writers.las import write_las

FLAGS = {
    "none": [],
    "first of a chunk": [500],
    "last of all": [1200],
    "scattered": range(3, 1201, 7),
    "all": range(1201),
}


def copy(path, target, outlier, rows="all"):
    pieces = [piece for part in opened(path).parts(len(outlier)) for piece in part.pieces]
    flags = np.split(outlier, np.cumsum([piece.rows for piece in pieces[:-1]], dtype=int))
    return write_las(Output(str(target)), str(path), zip(pieces, flags, strict=True), rows, 7)


@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize(("point_format", "seed"), [(3, 0), (6, 0), (6, 1), (8, 1), (10, 0)])
def test_only_classes_change(tmp_path, point_format, seed, flags):
    las = cloud(1201, point_format, seed)
    las.number_of_returns = np.random.default_rng(seed).integers(1, 4, 1201)
    las.classification[500:1000] = 2  # A field that does not vary has no layer.
    write_laz(las, tmp_path / "a.laz", 500)
    outlier = np.isin(np.arange(1201), FLAGS[flags])
    assert copy(tmp_path / "a.laz", tmp_path / "b.laz", outlier) == 1201
    assert_only_classes_differ(tmp_path / "a.laz", tmp_path / "b.laz", outlier)


@pytest.mark.parametrize("point_format", [1, 6])
def test_a_file_without_noise_is_copied_exactly_even_to_an_object_store(tmp_path, point_format):
    cloud(1201, point_format).write(tmp_path / "a.laz")
    copy(tmp_path / "a.laz", f"memory:///{tmp_path.name}/b.laz", np.zeros(1201, bool))
    assert (
        fs.read(f"memory:///{tmp_path.name}/b.laz").tobytes() == (tmp_path / "a.laz").read_bytes()
    )


@pytest.mark.parametrize("flags", FLAGS)
def test_chunks_of_varying_size_become_even_ones(tmp_path, flags):
    write_laz(cloud(1201, 7, 1), tmp_path / "a.laz", [3, 700])
    outlier = np.isin(np.arange(1201), FLAGS[flags])
    copy(tmp_path / "a.laz", tmp_path / "b.laz", outlier, "inliers")
    np.testing.assert_array_equal(
        records(tmp_path / "b.laz"), records(tmp_path / "a.laz")[~outlier]
    )


def test_every_real_file_byte_for_byte(shared, tmp_path):
    paths = sorted(shared.glob("lidar/*.la[sz]"))
    assert paths
    for path in paths:
        outlier = np.arange(opened(path).estimated_rows) % 97 == 0
        copy(path, tmp_path / path.name, outlier)
        assert_only_classes_differ(path, tmp_path / path.name, outlier)

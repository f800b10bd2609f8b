"""PDAL reads the exports, and its two noise filters flag the same points as outsift's options."""

import json
import shutil
import subprocess
from pathlib import Path

import laspy
import numpy as np
import pyarrow as pa
import pytest
from point_clouds import assert_only_classes_differ, cloud

import outsift

PDAL = shutil.which("pdal", path=Path(__file__).parents[2] / ".venv/share/pdal/bin")
MISSING = "no PDAL: tests/services/install.sh needs micromamba or conda to install it"
pytestmark = [pytest.mark.services, pytest.mark.skipif(not PDAL, reason=MISSING)]
RULES = {
    "sigma": ({"k": 8, "sigma": 2}, {"method": "statistical", "mean_k": 8, "multiplier": 2}),
    "radius": ({"k": 2, "radius": 1}, {"method": "radius", "min_k": 2, "radius": 1}),
}


def through_pdal(paths, folder, *filters):
    """x, y, z and the class of each point that comes out of this pipeline; None if PDAL fails."""
    out = folder / "pdal.csv"
    writer = {"type": "writers.text", "filename": str(out), "keep_unspecified": False}
    writer |= {"order": "X:9,Y:9,Z:9,Classification:0", "write_header": False}
    stages = json.dumps([*map(str, paths), *filters, writer])
    done = subprocess.run([PDAL, "pipeline", "--stdin"], input=stages, text=True)
    if done.returncode:
        return None
    return np.loadtxt(out, delimiter=",", ndmin=2) if out.stat().st_size else np.zeros((0, 4))


def assert_pdal_reads(path, folder):
    las, read = laspy.read(path), through_pdal([path], folder)
    assert read is not None, path.name
    np.testing.assert_allclose(read, np.c_[las.xyz, las.classification], rtol=0, atol=1e-6)


def test_pdal_reads_the_export_of_every_real_file(shared, tmp_path):
    compared = 0
    for path in sorted(shared.glob("lidar/*.la[sz]")):
        run = outsift.detect(path, top=25, method="knn")
        name = path.name.replace(".copc", "")
        for rows in ("all", "inliers"):
            run.export(tmp_path / rows, rows)
        assert_only_classes_differ(path, tmp_path / "all" / name, np.asarray(run.outlier))
        # PDAL does not read the point formats that have waveforms.
        if laspy.read(path).point_format.has_waveform_packet:
            assert through_pdal([path], tmp_path) is None
            continue
        for rows in ("all", "inliers"):
            assert_pdal_reads(tmp_path / rows / name, tmp_path)
        compared += 1
    assert compared >= 10


@pytest.mark.parametrize("point_format", [1, 7])
def test_pdal_reads_a_compressed_copy_and_a_file_without_points(tmp_path, point_format):
    cloud(120_000, point_format).write(tmp_path / "in.las")
    outsift.detect(tmp_path / "in.las", top=5).export(tmp_path / "some.laz", "inliers")
    assert_pdal_reads(tmp_path / "some.laz", tmp_path)
    run = outsift.detect(tmp_path / "some.laz", method="knn", radius=1000)
    assert run.export(tmp_path / "none.laz", "outliers").rows == 0
    assert_pdal_reads(tmp_path / "none.laz", tmp_path)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("name", ["autzen_trim.laz", "append-bug.laz", "vegetation_1_3.las"])
def test_the_same_flags_on_real_tiles_and_on_their_table(shared, tmp_path, name, rule):
    path, (ours, theirs) = shared / "lidar" / name, RULES[rule]
    expected = flagged_by_pdal([path], tmp_path, theirs)
    np.testing.assert_array_equal(outsift.detect(path, method="knn", **ours).outlier, expected)
    table = pa.table(dict(zip("xyz", laspy.read(path).xyz.T, strict=True)))
    run = outsift.detect(table, method="knn", scale="none", **ours)
    np.testing.assert_array_equal(run.outlier, expected)


@pytest.mark.parametrize("rule", RULES)
def test_the_same_flags_across_the_edges_of_tiles(tmp_path, rule):
    paths = [tmp_path / f"{n}.laz" for n in range(3)]
    for n, path in enumerate(paths):
        las = cloud(2000 * (n + 1) ** 2, seed=n, east=50 * n)
        las.points = las.points[5:]  # Without the far points, the cut-off falls among the others.
        las.write(path)
    ours, theirs = RULES[rule]
    expected = flagged_by_pdal(paths, tmp_path, theirs)
    assert 15 < expected.sum() < len(expected) / 4
    run = outsift.detect(paths, method="knn", chunk_rows=4096, **ours)
    np.testing.assert_array_equal(run.outlier, expected)


def flagged_by_pdal(paths, folder, options):
    unclassed = {"type": "filters.assign", "value": "Classification = 1"}
    filters = {"type": "filters.merge"}, unclassed, {"type": "filters.outlier", **options}
    return through_pdal(paths, folder, *filters)[:, 3] == 7

"""LAS and LAZ in, and the same files out with their noise classed or dropped."""

import laspy
import numpy as np
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from point_clouds import assert_only_classes_differ, cloud, parts, records, write_laz

import outsift
from outsift.cli import commands

TILES = {"a.las": 1, "b.laz": 3, "c.laz": 6, "d.las": 7, "empty.laz": 6, "north/e.laz": 8}


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    folder = tmp_path_factory.mktemp("survey")
    (folder / "tiles/north").mkdir(parents=True)
    for n, (name, point_format) in enumerate(TILES.items()):
        las = cloud(0 if name == "empty.laz" else 3000, point_format, n, east=50 * n)
        las.withheld[:1] = 1
        las.write(folder / "tiles" / name)
        if name in ("b.laz", "c.laz"):
            write_laz(las, folder / "tiles" / name, 700)
    run = outsift.detect(folder / "tiles", folder / "run", top=20, scale="none", chunk_rows=4096)
    flags = np.split(np.asarray(run.outlier), [3000, 6000, 9000, 12000, 12000])
    return run, folder / "tiles", dict(zip(TILES, flags, strict=True))


def test_only_the_class_of_the_noise_changes(survey, tmp_path):
    run, tiles, flags = survey
    done = run.export(tmp_path / "clean", "all")
    assert (done.rows, done.files, done.skipped) == (15_000, 6, 5)
    for name, outlier in flags.items():
        # The first point is as far out as the next four, but withheld.
        assert np.flatnonzero(outlier).tolist() == [1, 2, 3, 4] * (name != "empty.laz")
        assert_only_classes_differ(tiles / name, tmp_path / "clean" / name, outlier)


@pytest.mark.parametrize("rows", ["inliers", "outliers"])
def test_the_header_describes_the_points_that_are_left(survey, tmp_path, rows):
    run, tiles, flags = survey
    run.export(tmp_path, rows)
    for name, outlier in flags.items():
        expected, las = laspy.read(tiles / name), laspy.read(tmp_path / name)
        expected.classification[outlier] = 7
        expected.points = expected.points[outlier == (rows == "outliers")]
        expected.update_header()
        assert las.points.array.tobytes() == expected.points.array.tobytes()
        for field in ("point_count", "mins", "maxs", "number_of_points_by_return"):
            np.testing.assert_equal(getattr(las.header, field), getattr(expected.header, field))
        for kind in ("vlrs", "evlrs"):
            assert parts(tmp_path / name)[kind] == parts(tiles / name)[kind]


def test_class_18_is_refused_for_a_format_that_lacks_it(survey, tmp_path):
    with pytest.raises(outsift.InputError, match=r"a\.las has point format 1"):
        survey[0].export(tmp_path / "clean", "all", noise_class=18)
    assert not (tmp_path / "clean").exists()


def test_points_as_a_table(survey, tmp_path):
    run, _, flags = survey
    run.export(tmp_path / "noise.parquet")
    table = pq.read_table(tmp_path / "noise.parquet")
    assert table["outsift_file"].to_pylist() == [n for n in TILES for _ in range(flags[n].sum())]
    assert min(table["z"].to_pylist()) > 150 and "intensity" in table.column_names
    with pytest.raises(outsift.InputError, match="6 files"):
        run.export(tmp_path / "merged.laz")
    with pytest.raises(outsift.InputError, match="only when LAS or LAZ"):
        run.export(tmp_path / "noise.csv", noise_class=7)


@pytest.mark.parametrize("suffix", ["las", "laz"])
def test_one_tile_to_one_file_in_either_form(tmp_path, suffix):
    cloud().write(tmp_path / f"in.{suffix}")
    outsift.detect(tmp_path / f"in.{suffix}", tmp_path / "run", top=5).drop_intermediates()
    expected = records(tmp_path / f"in.{suffix}")
    expected[:5, 16] = 18
    for out in (tmp_path / "out.las", tmp_path / "out.laz"):
        words = ["export", f"{tmp_path}/run", str(out), "--rows", "all", "--noise-class", "18"]
        assert "class 18" in CliRunner().invoke(commands, words).stdout
        np.testing.assert_array_equal(records(out), expected)
        assert (parts(out)["laszip"] is None) == (out.suffix == ".las")
        assert parts(out)["evlrs"] == parts(tmp_path / f"in.{suffix}")["evlrs"]
    assert not list(tmp_path.glob("run/stages/decoded*"))


def test_copc_becomes_plain_laz_and_is_named_so(shared, tmp_path):
    run = outsift.detect(shared / "lidar/simple.copc.laz", top=25)
    assert "without the COPC index" in str(run.export(tmp_path, "all"))
    copy, outlier = tmp_path / "simple.laz", np.asarray(run.outlier)
    assert_only_classes_differ(shared / "lidar/simple.copc.laz", copy, outlier)


def test_plain_laz_is_not_written_under_a_copc_name(tmp_path):
    cloud().write(tmp_path / "in.las")
    with pytest.raises(outsift.InputError, match=r"Take \.copc out of the name"):
        outsift.detect(tmp_path / "in.las", top=5).export(tmp_path / "out.copc.laz", "all")


def test_new_tiles_must_be_in_the_reference_system_of_the_run(tmp_path):
    system = 'PROJCS["UTM",PARAMETER["meridian",{}]]'.format
    for name, wkt in {"old": system(9), "same": system(9), "other": system(15), "no": None}.items():
        cloud(wkt=wkt).write(tmp_path / f"{name}.las")
    run = outsift.detect(tmp_path / "old.las", top=5)
    (tmp_path / "old.las").unlink()
    assert "reference system" not in str(outsift.score(run, tmp_path / "same.las").summary["notes"])
    assert "cannot be compared" in str(outsift.score(run, tmp_path / "no.las").summary["notes"])
    with pytest.raises(outsift.InputError, match=r"old\.las.*other\.las are in different"):
        outsift.score(run, tmp_path / "other.las")

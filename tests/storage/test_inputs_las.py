"""Reading LAS, LAZ and COPC, against laspy."""

import struct

import laspy
import numpy as np
import pyarrow as pa
import pytest
from point_clouds import cloud, write_laz
from reading import numbers, opened, records

from outsift.storage.errors import InputError
from outsift.storage.readers.las import laz, reader
from outsift.storage.run.group import Group

UTM = 'PROJCS["UTM {0}",GEOGCS["WGS 84",AUTHORITY["EPSG","4326"]],PARAMETER["meridian",{0}]{1}]'
HEIGHT = 'COMPD_CS["both",{},VERT_CS["height",AUTHORITY["EPSG","{}"]]]'
CODE = ',AUTHORITY["EPSG","{}"]'


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(reader, "_PIECE_BYTES", 30_000)


def written(las, path, chunks=500):
    write_laz(las, path, chunks) if path.suffix == ".laz" else las.write(path)
    return path


@pytest.mark.parametrize("point_format", [0, 3, 6, 8])
@pytest.mark.parametrize(
    ("name", "chunks"), [("a.las", 0), ("a.laz", 700), ("a.laz", [1, 900, 40, 1200])]
)
def test_one_file_is_cut_into_parts_with_every_field(tmp_path, point_format, name, chunks):
    las = cloud(point_format=point_format)
    source = opened(written(las, tmp_path / name, chunks))
    assert source.point_cloud and source.columns == ["x", "y", "z"] and len(source.parts(600)) > 2
    np.testing.assert_array_equal(numbers(source, 600), las.xyz)
    table = records(source, 600)
    for field in ["x", "y", "z", *list(las.point_format.dimension_names)[3:]]:
        assert table[field].to_pylist() == np.asarray(las[field]).tolist()
    positions, (part,) = np.array([0, 699, 700, 2999]), source.parts(3000)
    assert pa.concat_tables(part.take(positions)).equals(table.take(positions))
    keys = pa.concat_tables(part.keys(["user_data", "classification"], 1000))
    assert keys.equals(table.select(["user_data", "classification"]))


def test_real_files(shared):
    for path in sorted(shared.glob("lidar/*.la[sz]")):
        source = opened(path)
        np.testing.assert_array_equal(numbers(source, 20_000), laspy.read(path).xyz, path.name)
        assert source.point_cloud and not source.notes


def test_tiles_keep_their_own_scales_and_fields(tmp_path):
    tiles = [cloud(point_format=1), cloud(0), cloud(east=50.123, scales=(0.1, 0.25, 1e-4))]
    for name, las in zip(["a.las", "b.laz", "c.laz"], tiles, strict=True):
        las.write(tmp_path / name)
    source = opened(tmp_path)
    np.testing.assert_array_equal(numbers(source), np.vstack([las.xyz for las in tiles]))
    assert records(source)["scanner_channel"].null_count == 3000


@pytest.mark.parametrize("point_format", [1, 6])
def test_withheld_points_have_no_numbers_but_keep_their_records(tmp_path, point_format):
    las = cloud(point_format=point_format)
    las.withheld[[3, 2000]] = 1
    source = opened(written(las, tmp_path / "a.laz"))
    expected = np.where(np.c_[las.withheld], np.nan, las.xyz)
    np.testing.assert_array_equal(numbers(source), expected)
    np.testing.assert_array_equal(source.parts(3000)[0].numbers_of(records(source)), expected)
    np.testing.assert_array_equal(records(source)["z"], las.z)


def test_other_fields_are_scored_on_request_as_a_table(tmp_path):
    las = cloud()
    source = opened(written(las, tmp_path / "a.las"), columns=("z", "intensity"))
    assert not source.point_cloud
    np.testing.assert_array_equal(numbers(source), np.c_[las.z, las.intensity])


def test_extra_fields_as_other_writers_describe_them(tmp_path):
    las = cloud()
    las.add_extra_dim(laspy.ExtraBytesParams("tilt", "i2", "in DEG", scales=[0.5], offsets=[1]))
    las.tilt = np.arange(3000) / 2
    data = written(las, tmp_path / "a.las").read_bytes()
    (tmp_path / "a.las").write_bytes(
        data.replace(b"DEG", b"\xb0\0\0", 1).replace(b"echo", b"z\0\0\0")
    )
    table = records(opened(tmp_path / "a.las"))
    assert table["tilt"].to_pylist() == list(np.arange(3000) / 2)
    assert table["z_"].to_pylist() == las.echo.tolist()
    (tmp_path / "a.las").write_bytes(data.replace(b"LASF_Spec", b"some\xe9body"))
    assert len(records(opened(tmp_path / "a.las"))["extra_bytes"][0]) == 8


def test_degrees_are_not_taken_for_lengths(tmp_path):
    las = cloud(wkt='GEOGCS["WGS 84",AUTHORITY["EPSG","4326"]]')
    las.header.offsets = las.points.offsets = np.zeros(3)
    source = opened(written(las, tmp_path / "a.las"))
    assert not source.point_cloud and "degrees" in source.notes[0]


def test_chunks_are_decoded_once_and_again_only_if_the_cache_is_damaged(tmp_path, monkeypatch):
    las, decoded, decode = cloud(), [], laz.decode
    monkeypatch.setattr(laz, "decode", lambda *args: decoded.append(1) or decode(*args))
    (part,) = opened(written(las, tmp_path / "a.laz")).parts(3000, Group(f"{tmp_path}/cache"))
    for _ in range(2):
        np.testing.assert_array_equal(next(part.numbers(3000)), las.xyz)
        list(part.take(np.arange(0, 3000, 100)))
    assert len(decoded) == len(part.pieces) > 1
    next(tmp_path.glob("cache/*/points/c*")).write_bytes(b"damaged")
    np.testing.assert_array_equal(next(part.numbers(3000)), las.xyz)
    assert len(decoded) == len(part.pieces) + 1


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (UTM.format(9, CODE.format(32632)), UTM.format(15, CODE.format(32633)), False),
        (UTM.format(9, ""), UTM.format(15, CODE.format(32633)), False),
        (UTM.format(9, ""), UTM.format("9.00", CODE.format(32632)), True),
        (UTM.format(9, CODE.format(32632)), 'PROJCRS["a [b]",\n ID["EPSG",32632]]', True),
        (HEIGHT.format(UTM.format(9, ""), 5703), HEIGHT.format(UTM.format(9, ""), 6360), False),
        (HEIGHT.format(UTM.format(9, ""), 5703), UTM.format(9, ""), True),
        (UTM.format(9, CODE.format(32632)), 32632, True),
        (UTM.format(9, CODE.format(32632)), 32633, False),
        (32632, 32633, False),
    ],
)
def test_tiles_must_share_a_reference_system(tmp_path, one, other, same):
    for name, system in {"a.las": one, "b.las": one, "c.las": other}.items():
        las = cloud(10, wkt=system if isinstance(system, str) else None)
        if isinstance(system, int):
            keys = struct.pack("<8H", 1, 1, 0, 1, 3072, 0, 1, system)
            las.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", keys))
        las.write(tmp_path / name)
    if same:
        assert opened(tmp_path).notes == []
    else:
        with pytest.raises(InputError, match=r"a\.las and .*c\.las are in different reference"):
            opened(tmp_path)


def test_a_tile_without_a_system_is_mentioned(tmp_path):
    cloud(10, wkt=UTM.format(9, "")).write(tmp_path / "a.las")
    cloud(10).write(tmp_path / "b.las")
    assert "cannot be compared" in opened(tmp_path).notes[0]


@pytest.mark.parametrize("point_format", [1, 6])
@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_a_truncated_file_is_named_on_opening(tmp_path, name, point_format):
    data = written(cloud(point_format=point_format), tmp_path / name).read_bytes()
    for size in (0, 3, 20, 200, 400, len(data) // 2, len(data) - 9):
        (tmp_path / name).write_bytes(data[:size])
        with pytest.raises(InputError, match=rf"{name}.*(truncated|not a LAS|empty)"):
            opened(tmp_path / name)


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
@pytest.mark.parametrize(
    ("place", "value", "fault"),
    [
        (247, struct.pack("<Q", 2**60), "claims 1,152,921,504,606,846,976 points"),
        (247, struct.pack("<Q", 3001), "claims 3,001 points"),
        (96, b"\xff" * 4, "should start"),
        (100, b"\xff" * 4, "do not fit"),
        (243, b"\xff" * 4, "do not fit"),
        (105, b"\0\0", "corrupt"),
        (131, bytes(8), "scales"),
    ],
)
def test_a_header_that_cannot_be_true_is_refused_on_opening(tmp_path, name, place, value, fault):
    data = written(cloud(), tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(data[:place] + value + data[place + len(value) :])
    with pytest.raises(InputError, match=f"{name}.*{fault}"):
        opened(tmp_path / name)


def test_points_beyond_the_headers_count_are_mentioned(tmp_path):
    data = written(cloud(point_format=1), tmp_path / "a.las").read_bytes()
    (tmp_path / "a.las").write_bytes(data[:107] + struct.pack("<I", 1000) + data[111:])
    assert "2,000 more points" in opened(tmp_path / "a.las").notes[0]


def test_a_table_that_claims_billions_of_chunks(tmp_path):
    data = bytearray(written(cloud(), tmp_path / "a.laz").read_bytes())
    (table,) = struct.unpack_from("<Q", data, struct.unpack_from("<I", data, 96)[0])
    data[table + 4 : table + 8] = b"\xff" * 4
    (tmp_path / "a.laz").write_bytes(data)
    with pytest.raises(InputError, match="claims 4,294,967,295 chunks"):
        opened(tmp_path / "a.laz")


@pytest.mark.parametrize("point_format", [1, 6])
def test_damaged_coordinates_do_not_pass_for_points(tmp_path, point_format):
    data = written(cloud(point_format=point_format), tmp_path / "a.laz", 3000).read_bytes()
    start = struct.unpack_from("<I", data, 96)[0]
    for place in range(start + 40, start + 4000, 170):
        (tmp_path / "a.laz").write_bytes(data[:place] + b"\x55" * 40 + data[place + 40 :])
        with pytest.raises(InputError, match=r"a\.laz.*corrupt"):
            numbers(opened(tmp_path / "a.laz"))


@pytest.mark.parametrize("point_format", [1, 6])
def test_wrong_bounds_in_the_header_are_no_damage(tmp_path, point_format):
    las = cloud(point_format=point_format)
    data = written(las, tmp_path / "a.laz").read_bytes()
    (tmp_path / "a.laz").write_bytes(data[:179] + bytes(48) + data[227:])
    np.testing.assert_array_equal(numbers(opened(tmp_path / "a.laz")), las.xyz)

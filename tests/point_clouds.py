"""Small LAS files, and a parser of their parts that shares no code with outsift's."""

import io
import struct

import laspy
import lazrs
import numpy as np
from laspy.vlrs.vlrlist import VLRList

OFFSETS = [500_000, 6_000_000, 100]


def cloud(points=3000, point_format=6, seed=0, east=0.0, scales=(0.01, 0.001, 0.02), wkt=None):
    """Flat ground with its first five points far above it, and random values in other fields."""
    random = np.random.default_rng(seed)
    header = laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = scales, np.add(OFFSETS, [east, 0, 0])
    header.add_extra_dim(laspy.ExtraBytesParams("echo", "3u2"))
    header.vlrs.append(laspy.VLR("own", 1, "kept", b"as it is"))
    if wkt:
        header.vlrs.append(laspy.VLR("LASF_Projection", 2112, "", wkt.encode() + b"\0"))
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(points, header=header))
    for name in ("intensity", "user_data", "point_source_id"):
        las[name] = random.integers(0, 200, points)
    for name, top in {"classification": 6, "synthetic": 2, "key_point": 2}.items():
        las[name] = random.integers(0, top, points)
    las.number_of_returns, las.return_number = np.full(points, 3), random.integers(1, 4, points)
    if point_format >= 6:
        las.scanner_channel = random.integers(0, 4, points) * (seed % 2)
    las.echo = random.integers(0, 9, (points, 3))
    xyz = random.uniform(0, [50, 50, 0.5], (points, 3))
    xyz[:5, 2] += [40, 60, 80, 100, 120][:points]
    las.xyz = xyz + header.offsets
    if header.version.minor == 4:
        las.evlrs = VLRList([laspy.VLR("own", 2, "kept too", b"after the points")])
    return las


def write_laz(las, path, chunks):
    """With chunks of one size, or of a list of sizes as in COPC."""
    las.write(path)
    data = path.read_bytes()
    start, varying = struct.unpack_from("<I", data, 96)[0], isinstance(chunks, list)
    laszip = bytearray(parts(path)["laszip"])
    struct.pack_into("<I", laszip, 12, 2**32 - 1 if varying else chunks)
    file = io.BytesIO()
    file.write(data[:start].replace(parts(path)["laszip"], laszip))
    compressor = lazrs.LasZipCompressor(file, lazrs.LazVlr(bytes(laszip)))
    if varying:
        pieces = np.split(las.points.array, np.cumsum(chunks))
        compressor.compress_chunks([piece.tobytes() for piece in pieces])
    else:
        compressor.compress_many(las.points.array.tobytes())
    compressor.done()
    if las.evlrs:
        end = file.seek(0, 2)
        file.write(data[struct.unpack_from("<Q", data, 235)[0] :])
        file.seek(235)
        file.write(struct.pack("<Q", end))
    path.write_bytes(file.getvalue())


def parts(path):
    """The header, the VLRs and the EVLRs as bytes. Those of COPC and of LASzip are set apart."""
    data = path.read_bytes()
    size, _, count = struct.unpack_from("<HII", data, 94)
    found = {"header": data[:size], "vlrs": [], "evlrs": [], "copc": [], "laszip": None}
    start, extended = struct.unpack_from("<QI", data, 235) if data[25] >= 4 else (0, 0)
    for kind, at, count, length in [("vlrs", size, count, "H"), ("evlrs", start, extended, "Q")]:  # noqa: B020
        opening = 52 + struct.calcsize(length)
        for _ in range(count):
            record = data[at : at + opening + struct.unpack_from(f"<{length}", data, at + 20)[0]]
            at += len(record)
            if record[2:16] == b"laszip encoded":
                found["laszip"] = record[opening:]
            else:
                found["copc" if record[2:7] == b"copc\0" else kind].append(record)
    waveforms = struct.unpack_from("<Q", data, 227)[0] if data[25] >= 3 else 0
    return {**found, "waveforms": data[waveforms:] if waveforms else b""}


def assert_only_classes_differ(before, after, outlier, noise_class=7):
    old, new = parts(before), parts(after)
    for name in ("vlrs", "evlrs", "waveforms"):
        assert new[name] == old[name]
    assert not new["copc"]
    # Where things lie may change; with COPC's records go their counts.
    places = [slice(227, 243), *[slice(96, 104), slice(243, 247)] * bool(old["copc"])]
    headers = [np.frombuffer(found["header"], np.uint8).copy() for found in (old, new)]
    for header in headers:
        for place in places:
            header[place] = 0
    np.testing.assert_array_equal(*headers)
    assert old["copc"] or new["laszip"] == old["laszip"]

    expected = records(before)
    if old["header"][104] & 63 < 6:
        expected[outlier, 15] = expected[outlier, 15] & 0b11100000 | noise_class
    else:
        expected[outlier, 16] = noise_class
    np.testing.assert_array_equal(records(after), expected)


def records(path):
    """(points, bytes), as laspy reads them from start to end."""
    array = laspy.read(path).points.array
    return array.view(np.uint8).reshape(len(array), array.itemsize).copy()

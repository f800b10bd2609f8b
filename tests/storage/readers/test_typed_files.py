"""Parquet and Arrow files: their types, and files that differ."""

import datetime
import shlex

import numpy as np
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
from reading import TABLE, X, check_reads_agree, numbers, opened

from outsift.storage.errors import InputError
from outsift.storage.readers import registry, row_groups
from outsift.storage.readers.batches import BATCH_BYTES

FAR, NEAR = datetime.datetime(9999, 12, 31), datetime.datetime(2020, 1, 2)


@pytest.fixture(params=["parquet", "arrow"])
def save(request, tmp_path):
    def save(name, columns, rows=300):
        path, table = tmp_path / f"{name}.{request.param}", pa.table(columns)
        if request.param == "parquet":
            pq.write_table(table, path, row_group_size=rows)
        else:
            feather.write_feather(table, path, chunksize=rows)
        return path

    return save


@pytest.mark.parametrize("form", ["uncompressed", "lz4", "zstd", "stream"])
def test_arrow_files_and_streams(tmp_path, form):
    path = tmp_path / "data"
    if form == "stream":
        with pa.ipc.new_stream(path, TABLE.schema) as stream:
            stream.write_table(TABLE, 130)
    else:
        feather.write_feather(TABLE, path, form, chunksize=130)
    source = opened(path)
    assert (source.estimated_rows, len(source.parts(300))) == (1000, 1 if form == "stream" else 4)
    assert check_reads_agree(source, 300) == TABLE
    np.testing.assert_equal(numbers(opened(path, columns=("2", "0"))), X[:, [2, 0]])
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"Cannot read .*data"):
        opened(path)


@pytest.mark.parametrize(
    "times",
    [pa.array([NEAR, None, FAR]), pa.array([1_600_000_000_123_456_789, None, 5], "timestamp[ns]")],
)
def test_int96_times_come_back_unchanged(tmp_path, times):
    table, path = pa.table({"x": [1, 2, 3], "t": times}), tmp_path / "t.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert check_reads_agree(opened(path)) == table


def test_views_can_be_selected(save):
    text = pa.array(["a", None, "more than twelve bytes"], pa.string_view())
    table = pa.table(
        {
            "x": [1, 2, 3],
            "text": text,
            "bytes": text.cast(pa.binary_view()),
            "list": pa.ListArray.from_arrays([0, 1, 1, 3], text),
            "struct": pa.StructArray.from_arrays([text], ["a"]),
        }
    )
    assert check_reads_agree(opened(save("t", table))).to_pylist() == table.to_pylist()


def test_layouts_that_only_arrow_files_have(tmp_path):
    table = pa.table(
        {
            "x": [1, 2, 3],
            "runs": pa.RunEndEncodedArray.from_arrays([2, 3], [1.5, 2.5]),
            "codes": pa.DictionaryArray.from_arrays(
                [1, 0, 1], pa.array(["a", "b"], pa.string_view())
            ),
        }
    )
    feather.write_feather(table, tmp_path / "t.arrow")
    source = opened(tmp_path)
    assert source.columns == ["x", "runs"]
    assert check_reads_agree(source).to_pylist() == table.to_pylist()


def codes(prefix):
    return pa.DictionaryArray.from_arrays(
        pa.array([99], "int8"), [f"{prefix}{n}" for n in range(100)]
    )


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ([7], ["a"], ["7", "a"]),
        ([2**60 + 1], [0.5], [str(2**60 + 1), "0.5"]),
        ([-1], pa.array([2**64 - 1], "uint64"), ["-1", str(2**64 - 1)]),
        ([None], [True], [None, True]),
        (pa.array([NEAR], "timestamp[ns]"), [NEAR], [NEAR, NEAR]),
        (pa.array([NEAR], "timestamp[ns]"), [FAR], [f"{NEAR}.000000000", f"{FAR}.000000"]),
        (codes("a"), codes("b"), ["a99", "b99"]),
        (codes("a"), ["b"], ["a99", "b"]),
        ([{"a": 1}], ["b"], None),
        ([[1]], [2], None),
        ([b"\xff"], [2], None),
    ],
)
def test_files_that_differ_in_a_carried_type_work_or_are_refused_at_once(
    save, one, other, expected
):
    paths = save("a", {"x": [1.0], "y": one}), save("b", {"x": [2.0], "y": other})
    if expected is None:
        with pytest.raises(InputError, match=r"'y' is .* in .*a\..* but .* in .*b\."):
            opened(*paths, exclude=("y",))
    else:
        assert check_reads_agree(opened(*paths, exclude=("y",)))["y"].to_pylist() == expected


def test_scored_columns_of_differing_types_mean_the_same(save):
    paths = (
        save("a", {"t": pa.array([NEAR], "timestamp[ms]"), "n": [2**60 + 1]}),
        save("b", {"t": pa.array([NEAR], "timestamp[us]"), "n": [0.1]}),
    )
    source = opened(*paths, columns=("t", "n"))
    check_reads_agree(source)
    seconds = NEAR.replace(tzinfo=datetime.UTC).timestamp()
    assert numbers(source).tolist() == [[seconds, 2.0**60], [seconds, 0.1]]


@pytest.mark.parametrize("kind", ["timestamp", "duration"])
def test_times_are_scored_in_seconds_whatever_their_unit(save, kind):
    ticks = pa.array([1_600_000_000_123, None, -1500], f"{kind}[ms]")
    for unit in ("ms", "us", "ns"):
        source = opened(save(unit, {"t": ticks.cast(f"{kind}[{unit}]")}), columns=("t",))
        np.testing.assert_equal(numbers(source).ravel(), [1_600_000_000.123, np.nan, -1.5])


def test_empty_columns_and_ids_with_gaps_are_carried(save):
    gaps = pa.nulls(1000, pa.float64())
    late = pa.array([None] * 900 + [0.5] * 100)
    ids = pa.array([None, *range(999)], pa.float64())
    path = save("t", {"x": X[:, 0], "gust": gaps, "late": late, "id": ids})
    assert opened(path).ignored == {"gust": "empty", "id": "id"}
    other = save("u", {"x": X[:, 0], "gust": X[:, 1], "late": late, "id": ids})
    assert opened(path, other).columns == ["x", "gust", "late"]


def test_numbers_named_as_missing(save):
    path = save("t", {"x": pa.array([1, -999.9], "float32"), "n": [-1, 2**40]})
    source = opened(path, missing=("-999.9", "-1", "none"))
    np.testing.assert_equal(numbers(source), [[1, np.nan], [np.nan, 2**40]])
    assert check_reads_agree(source)["n"].to_pylist() == [-1, 2**40]


@pytest.mark.parametrize("kind", [pa.list_(pa.float64(), 3), pa.large_list(pa.float64())], ids=str)
def test_a_vector_is_scored_when_named_or_alone(save, kind):
    lists = pa.array([*X[:-1].tolist(), None], kind)
    expected = np.vstack([X[:-1], [np.nan] * 3])
    alone = opened(save("alone", {"id": range(1000), "my vector": lists}))
    assert (alone.columns[2], alone.vectors, alone.notes) == ("my vector[2]", [[0, 1, 2]], [])
    np.testing.assert_equal(numbers(alone, 300), expected)
    check_reads_agree(alone, 300)
    assert [part.columns for part in alone.parts(300)[0].split_columns()] == [(*alone.columns,)]

    path = save("both", {"x": X[:, 0], "my vector": lists})
    offered = opened(path)
    assert (offered.columns, offered.ignored) == (["x"], {"my vector": "vector"})
    assert shlex.split(offered.notes[0].partition("add ")[2]) == ["--columns", "my vector"]
    named = opened(path, columns=("x", "my vector"))
    assert named.vectors == [[1, 2, 3]]
    np.testing.assert_equal(numbers(named)[:, 1:], expected)
    assert opened(path, columns=tuple(named.columns)).vectors == named.vectors
    with pytest.raises(InputError, match="vector of 3 numbers, not 2"):
        opened(path, columns=tuple(named.columns[:3]))


def test_a_tensor_column_is_a_vector(save):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(X)
    source = opened(save("tensors", {"v": tensors}))
    assert source.vectors == [[0, 1, 2]]
    np.testing.assert_equal(numbers(source, 300), X)
    assert check_reads_agree(source, 300)["v"].combine_chunks().equals(tensors)


def test_lists_of_several_lengths_are_no_vector(save):
    assert opened(save("a", {"x": [1, 2], "v": [[1], [1, 2]]})).ignored == {"v": "nested"}
    late = opened(save("b", {"v": [[1, 2]] * 400 + [[1, 2, 3], [4]]}))
    with pytest.raises(InputError, match=r"b\..*'v' has lists of 2 values and of 1"):
        numbers(late)
    with pytest.raises(InputError, match="limit is 2,000"):
        opened(save("c", {"v": [[1] * 2001]}))


@pytest.mark.parametrize("distinct", [3, 6000])
def test_long_text_is_read_in_batches_of_bounded_size(save, distinct):
    text = pa.array([f"{n % distinct:010000}" for n in range(6000)])
    (part,) = opened(save("t", {"x": range(6000), "text": text}, rows=6000)).parts(6000)
    for tables in (part.records(6000), part.take(np.arange(6000))):
        sizes = [(len(table), table.nbytes) for table in tables]
        assert sum(rows for rows, _ in sizes) == 6000
        assert max(size for _, size in sizes) < 1.1 * BATCH_BYTES


def test_a_row_group_too_wide_to_open_at_once_gives_the_same_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(row_groups, "_OPEN_COLUMNS_BYTES", 1000)
    table = pa.table({f"x{j}": X[:300, j % 3] + j for j in range(70)})
    table = table.append_column("pair", pa.array([{"a": n, "b": str(n)} for n in range(300)]))
    pq.write_table(table, tmp_path / "t.parquet")
    (part,) = opened(tmp_path).parts(300)
    assert pa.concat_tables(part.records(70)) == check_reads_agree(opened(tmp_path)) == table


def test_each_file_knows_its_rows(save, tmp_path):
    for name, rows in (("a", 700), ("b", 0), ("c", 300)):
        save(name, TABLE.slice(0, rows))
        TABLE.slice(0, rows).to_pandas().to_csv(tmp_path / f"{name}.csv", index=False)
    for source in (opened(tmp_path / "*.csv"), opened(tmp_path / "?.[ap]*")):
        counts = []
        for part in source.parts(400):
            list(part.numbers(400, counts))
        for files in (source.files(400), source.files(400, counts)):
            assert [(f.first_row, f.rows) for f in files] == [(0, 700), (700, 0), (700, 300)]
            assert [sum(len(t) for p in f.parts for t in p.records(99)) for f in files] == [
                700,
                0,
                300,
            ]


@pytest.mark.parametrize(
    ("name", "start", "kind"),
    [
        ("t.xlsx", b"PK", "Excel"),
        ("t.dat", b"SQLite format 3\0", "SQLite"),
        ("t", b"%PDF-1", "PDF"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, start, kind):
    (tmp_path / name).write_bytes(start + bytes(100))
    with pytest.raises(InputError, match=f"it is an? {kind}"):
        opened(tmp_path / name)


def test_a_missing_extra_gives_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "find_spec", lambda name: None)
    (tmp_path / "t").write_bytes(b"CDF\x01" + bytes(28))
    with pytest.raises(InputError, match=r'is NetCDF.*pip install "\.\[netcdf\]"'):
        opened(tmp_path / "t")

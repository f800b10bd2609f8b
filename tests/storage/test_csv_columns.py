"""Which columns are scored, and the numbers that their cells give."""

import subprocess

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import numbers, opened, records

from outsift.storage.errors import InputError
from outsift.storage.options import pasteable
from outsift.storage.readers.csv.values import FORM_KEY, Spelling
from outsift.storage.writers.retype import with_numbers


@pytest.fixture
def save(tmp_path):
    def write(columns, delimiter=","):
        pd.DataFrame(columns).to_csv(tmp_path / "t.csv", sep=delimiter, index=False)
        return tmp_path / "t.csv"

    return write


@pytest.mark.parametrize("word", ["oops", "<0.5", "12 kg", "1.2.3"])
@pytest.mark.parametrize("row", [0, 17, 99_999])
def test_a_stray_word_is_infinite_and_stays_in_the_record(tmp_path, word, row):
    lines = ["1000.5,2000.25\n"] * 100_000
    lines[row] = f"1000.5,{word}\n"
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(lines))
    source = opened(tmp_path / "t.csv")
    values = numbers(source)
    assert np.argwhere(~np.isfinite(values)).tolist() == [[row, 1]] and values[row, 1] == np.inf
    (part,) = source.parts(1 << 20)
    (record,) = part.take(np.array([row]))
    assert record["y"].to_pylist() == [word]
    assert part.numbers_of(record).tolist() == [[1000.5, np.inf]]


def test_a_repeated_header_is_a_row_of_stray_words(tmp_path):
    (tmp_path / "t.csv").write_text(("x,y\n" + "1,2\n" * 20) * 2)
    assert numbers(opened(tmp_path / "t.csv"))[19:22].tolist() == [[1, 2], [np.inf] * 2, [1, 2]]


def test_a_cell_that_reads_only_one_way_needs_no_decimal_mark(tmp_path):
    (tmp_path / "t.csv").write_text("x;y\n" + "1000;2000\n" * 150_000 + "1,5;2.25\n")
    assert numbers(opened(tmp_path / "t.csv"))[-1].tolist() == [1.5, 2.25]


def test_columns_that_measure_nothing_are_listed(save):
    n = np.arange(400)
    columns = {
        "x": n / 4,
        "counter": [2**64 - 1 if i == 7 else i for i in range(400)],
        "gust": np.where(n % 20, np.nan, n),
        "sold": [f"{i * 17:,}" for i in n],
        "ticket": [f"PC {i}" if i % 4 == 0 else str(i) for i in n],
        "blank": "",
        "rare": np.where(n == 5, 1.5, np.nan),
        "Postal Code": np.where(n % 5, np.nan, n),
        "padded": [f"{i + 980:04}" for i in n],
        "paid": n % 2 == 0,
        "day": pd.date_range("2024", periods=400),
    }
    source = opened(save(columns))
    assert source.columns == ["x", "counter", "gust", "sold"]
    assert source.ignored == {
        "ticket": "text mixed with numbers",
        "blank": "empty",
        "rare": "nearly empty",
        "Postal Code": "codes",
        "padded": "codes",
        "paid": "true/false",
        "day": "dates or times",
    }
    assert numbers(source)[[7, 399]][:, [1, 3]].tolist() == [[2.0**64, 119], [399, 6783]]
    chosen = opened(save(columns), columns=("ticket", "padded", "paid"))
    assert numbers(chosen)[:2].tolist() == [[np.inf, 980, 1], [1, 981, 0]]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_whole_numbers_named_like_ids_or_codes_are_carried(tmp_path, suffix):
    labels = ["DOLocationID", "site_code", "zipcode", "ZIP", "userId", "vendorid", "Invoice No."]
    measures = ["paid", "humid", "lines_of_code", "number_of_orders", "GRID", "width", "no"]
    frame = pd.DataFrame(dict.fromkeys(labels + measures, range(5)) | {"pipe_id": np.arange(5) / 4})
    path = tmp_path / f"t.{suffix}"
    getattr(frame, f"to_{suffix}")(path, index=False)
    source = opened(path)
    assert (source.columns, list(source.ignored)) == ([*measures, "pipe_id"], labels)
    assert opened(path, columns=("zipcode",)).columns == ["zipcode"]


def test_codes_are_scored_in_a_table_with_no_other_numbers(save):
    assert opened(save({"state_code": [1, 2, 4], "name": list("abc")})).columns == ["state_code"]
    with pytest.raises(InputError, match="no numeric column"):
        opened(save({"id": [1, 2, 4], "name": list("abc")}))


def test_missing_numbers_match_as_numbers(save):
    for cells in (["-999.0", "-999", "1"], ["-9.99e2", " -999", "$1"]):
        source = opened(save({"x": cells}), missing=("-999",))
        np.testing.assert_equal(numbers(source)[:, 0], [np.nan, np.nan, 1])
        np.testing.assert_equal(source.parts(9)[0].numbers_of(records(source)), numbers(source))


@pytest.mark.parametrize(
    ("pattern", "kind"),
    [
        *((day, "date32") for day in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y")),
        *((time, "timestamp[us]") for time in ("%Y-%m-%dT%H:%M:%S", "%m/%d/%Y %I:%M %p")),
        ("%Y-%m-%d %H:%M:%S.%f+00:00", "timestamp[us]"),
        ("%H:%M:%S", "time64[us]"),
    ],
)
def test_dates_and_times_are_scored_as_in_parquet(save, tmp_path, pattern, kind):
    times = pd.Series(pd.date_range("1969-12-01", periods=50, freq="4001min", unit="us"))
    times[3] = pd.NaT
    pq.write_table(pa.table({"t": pa.array(times).cast(kind)}), tmp_path / "t.parquet")
    expected = numbers(opened(tmp_path / "t.parquet", columns=("t",)))
    cells = [*times.dt.strftime(pattern), "soon"]
    source = opened(save({"t": cells, "x": 1.5}), columns=("t",))
    np.testing.assert_equal(numbers(source), [*expected, [np.inf]])
    form = source.schema.field("t").metadata[FORM_KEY].decode()
    np.testing.assert_equal(Spelling(form).read(records(source)["t"]), numbers(source)[:, 0])


def test_dates_whose_order_is_unclear_are_refused_only_if_scored(save):
    path = save({"t": ["01/02/2024", "03/04/2024", "05/06/2024"], "x": 1.5})
    assert opened(path).ignored == {"t": "dates or times"}
    with pytest.raises(InputError, match="order of day, month and year is unclear"):
        opened(path, columns=("t",))


def test_keys_are_the_cells_as_written(save):
    source = opened(save({"shop": ["07", "b", "07"], "x": [1, 2, 3]}), by=("shop",))
    assert source.ignored == {"shop": "segment"}
    keys = source.parts(9)[0].keys(["shop"], 2)
    assert [table.to_pydict() for table in keys] == [{"shop": ["07", "b"]}, {"shop": ["07"]}]


def test_numbers_stay_numbers_on_export_and_a_late_cell_loses_nothing(tmp_path):
    names = "x,n,half,word,padded,long,gap"
    lines = "1,2,3,4,5,6,7\n" * 100_000 + "1,2,3.5,four,005,9007199254740993,NA\n"
    (tmp_path / "t.csv").write_text(f"{names}\n{lines}")
    (part,) = opened(tmp_path / "t.csv", columns=("x",)).parts(1 << 20)
    table = pa.concat_tables(with_numbers(part.records(30_000)))
    first, last = (list(row.values()) for row in table.take([0, 100_000]).to_pylist())
    assert repr(first) == repr([1.0, 2, 3.0, "4", "5", "6", 7])
    assert repr(last) == repr([1.0, 2, 3.5, "four", "005", "9007199254740993", None])


@pytest.mark.parametrize("name", ["Postal Code", "it's $HOME", "-x", "a, b", "\x1b[31m\\é'\u202e"])
def test_advice_can_be_pasted(save, name):
    advice = pasteable("--exclude", name)
    assert advice.isprintable()
    words = subprocess.check_output(["bash", "-c", f"printf %s= {advice}"], text=True)
    assert words == f"--exclude={name}="
    source = opened(save({name: [1, 2], "y": [3, 4]}), exclude=tuple(name.split(",")))
    assert source.columns == ["y"]


def test_every_public_file_in_utf8_is_read(shared):
    for path in (shared / "csv").iterdir():
        if path.read_bytes().decode(errors="ignore").encode() == path.read_bytes():
            source = opened(path)
            header = None if source.names[0] == "0" else 0
            table = pd.read_csv(path, sep="\t" if path.suffix == ".tsv" else ",", header=header)
            assert (len(numbers(source)), len(source.names)) == table.shape, path.name

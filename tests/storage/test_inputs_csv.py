import csv
import io
import random
import subprocess
import sys
import zipfile

import fsspec
import numpy as np
import pyarrow as pa
import pytest
from reading import numbers, opened, records

from outsift.storage.errors import InputError
from outsift.storage.readers import typed
from outsift.storage.writers.csv import CsvWriter

NAN = np.nan
XY = [[1.5, 2], [3.25, 4], [5, 60]]


@pytest.fixture
def save(tmp_path):
    def write(text, name="t.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.5,2\n3.25,4\n5,60",
        "\ufeffx,y\r\n1.5,2\r\n3.25,4\n5,60\r\n",
        "x,y\r1.5,2\r3.25,4\r5,60\r",
        "x;y\n1,5;2\n3,25;4\n5;60\n",
        "sep=;\nx;y\n1,5;2\n3,25;4\n5;60\n",
        "x\ty\n1.5\t2\n3.25\t4\n5\t60\n",
        "x|y\n1.5|2\n3.25|4\n5|60\n",
        "# x y\n1.5e0 2\n3.25 4\n5 60\n",
        "x   y\n1.5   2\n3.25  4\n5    60\n",
        '"x","y"\n"1,5","2"\n"3,25","4"\n"5","60"\n',
        "x, y\n 1.5, 2\n3.25 , 4\n5, 60\n",
        'x, t, y\n1.5, "a, b", 2\n3.25, "c", 4\n5, "d", 60\n',
        "\n\nx,y\n\n1.5,2\n  \n3.25,4\n# checked\n5,60\n\n",
        "Sales report\n\nx,y\n1.5,2\n3.25,4\n5,60\n",
        "Sales report,\n,\nx,y\n1.5,2\n3.25,4\n5,60\n",
        "Exported,today\n\nx,y\n1.5,2\n3.25,4\n5,60\n",
        "x,y\nm,kg\n1.5,2\n3.25,4\n5,60\n",
        "x,y\n1.5,2,\n3.25,4,\n5,60,\n",
        "x,y,\n1.5,2,\n3.25,4,\n5,60,\n",
        "x,y,note\n1.5,2\n3.25,4,late\n5,60\n",
        ",x,y\n0,1.5,2\n1,3.25,4\n2,5,60\n",
        '"x","y"\n"1",1.5,2\n"2",3.25,4\n"3",5,60\n',
        "id,x,y\n1,1.5,2\n2,3.25,4\n3,5,60\n",
        'x,t,y\n1.5,"a\n1,2,3",2\n3.25,5" pipe,4\n5,"say ""hi""",60\n',
        "x,t,y\n1.5,'tis,2\n3.25,dogs',4\n5,c,60\n",
        "x,t,y\n1.5,a;\0,2\n3.25,b,4\n5,c,60\n",
        "x,y\n$1.50,2%\n$3.25,4%\n$5,60%\n",
    ],
)
def test_the_same_table_as_people_save_it(save, text):
    source = opened(save(text))
    assert source.columns == ["x", "y"]
    assert numbers(source).tolist() == numbers(source, rows=1).tolist() == XY
    assert next(source.parts(100)[0].take(np.array([0, 2]))) == records(source).take([0, 2])


@pytest.mark.parametrize(
    "text", ["1.5,2\n3.25,4\n5,60\n", "\ufeff1,5;2\n3,25;4\n5;60\n", "0,1\n1.5,2\n3.25,4\n5,60\n"]
)
def test_a_guess_about_the_header_is_noted(save, text):
    source = opened(save(text))
    assert (source.columns, numbers(source).tolist()) == (["0", "1"], XY)
    assert "header" in source.notes[0]


def test_a_first_row_with_missing_values_is_data(save):
    np.testing.assert_equal(numbers(opened(save("1,NA\n2,3\n4,5\n"))), [[1, NAN], [2, 3], [4, 5]])
    source = opened(save("t,x,y\nbob,,\nann,2,3\neve,4,5\n"))
    np.testing.assert_equal(numbers(source), [[NAN, NAN], [2, 3], [4, 5]])


def test_options_override_detection(save):
    path = save("1:2\n10:20\n1.234:-9\n7:8\n")
    source = opened(path, delimiter=":", decimal=",", header=True, skip_rows=1, missing=("-9",))
    assert source.columns == ["10", "20"]
    np.testing.assert_equal(numbers(source), [[1234, NAN], [7, 8]])


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "1,234", "(7)", "\u22122", "3-"], [1234.5, 1234, -7, -2, -3]),
        (["1.234,5", "1.234", "2 000,25 €"], [1234.5, 1234, 2000.25]),
        (["1'234.5", "12,34,567", "+1e3"], [1234.5, 1234567, 1000]),
        (["1", "NA", "", "#DIV/0!", " n/a", "-inf"], [1, NAN, NAN, NAN, NAN, -np.inf]),
    ],
)
def test_spellings_of_numbers(save, cells, values):
    source = opened(save("t\tx\n" + "".join(f"a\t{cell}\n" for cell in cells)))
    np.testing.assert_equal(numbers(source)[:, 0], values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('x,y\n"1,234",1\n"2,500",2\n', "line 2: column 'x' has '1,234'.*--decimal"),
        ("x;y\n1.234;1\n2.500;2\n", "line 2: column 'x' has '1.234'.*--decimal"),
        ("x;y\n" + "1;2\n" * 2000 + "1.234;2\n", "line 2,002: .*'1.234'.*--decimal"),
        ("x\n1,5\n2,5\n", "one number or two"),
        ("x;y\n1,5;512\n2,5;3,287\n", "3,287.*--decimal"),
        ("x,y\n1,2\n3,4\n5,6,7\n8,9\n1,2\n", "line 4: the row has 3 cells"),
        ('x,t\n1,a\n2,"b\n3,c\n', "line 3: a quote is never closed"),
        ("x,t\n1," + "a" * 3_000_000 + "\n2,b\n", "longer than 1 MiB"),
        ("1" * 3_000_000, "longer than 1 MiB"),
        (",".join(["1.5"] * 2001) + "\n", "limit is 2,000"),
        ("a,b\nx,y\n", "no numeric column"),
        ("x,y\n", "no rows"),
        ("", "no rows"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_the_cause(save, text, message):
    with pytest.raises(InputError, match=message):
        numbers(opened(save(text)))


def test_a_late_bad_row_is_located_from_the_middle_of_a_file(save):
    path = save("x,y\r\n" + "1,2\r\n" * 599_999 + "1,2,3\r\n" + "1,2\r\n" * 1000)
    with pytest.raises(InputError, match=r"t\.csv, line 600,001: the row has 3 cells"):
        list(opened(path).parts(200_000)[-1].numbers(1000))


def test_records_keep_their_text_and_typed_loses_nothing(save):
    source = opened(save("code;big;x;n\n007;9007199254740993;1,50;1\n8;2;NA;2\n"))
    assert source.ignored == {"code": "codes", "big": "codes"}
    table = records(source)
    assert table.to_pylist()[0] == {"code": "007", "big": "9007199254740993", "x": "1,50", "n": "1"}
    shown = typed(table).to_pydict()
    assert (shown["code"], shown["x"], shown["n"]) == (["007", "8"], [1.5, None], [1, 2])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_takes_an_option(save, encoding):
    path = save("Größe,y\n1.5,2\n3.25,4\n5,60\n", encoding=encoding)
    with pytest.raises(InputError, match="--encoding"):
        opened(path)
    source = opened(path, encoding=encoding)
    assert (source.columns, numbers(source).tolist()) == (["Größe", "y"], XY)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "zst", "lz4", "xz", "zip"])
def test_compressed(tmp_path, suffix):
    path, data = tmp_path / f"t.csv.{suffix}", b"x,y\n1.5,2\n3.25,4\n5,60\n"
    if suffix == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("t.csv", data)
    else:
        with fsspec.open(path, "wb", "xz") if suffix == "xz" else pa.output_stream(path) as file:
            file.write(data)
    assert numbers(opened(path)).tolist() == XY
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match="Cannot read"):
        numbers(opened(path))


def test_files_are_matched_by_column_name(save, tmp_path):
    save("x,y\n1.5,2\n", "a.csv")
    save("x,y\n", "b.csv")
    save("y;t;x\n4;u;3.25\n60;v;5\n", "c.csv")
    source = opened(tmp_path)
    assert numbers(source).tolist() == XY
    assert records(source)["t"].to_pylist() == [None, "u", "v"]
    save("x\n1\n", "d.csv")
    with pytest.raises(InputError, match=r"d\.csv lacks the column 'y'"):
        opened(tmp_path)


@pytest.mark.parametrize(
    ("cells", "rows", "size"),
    [
        (['"a\n1,b\n"', '"\n"', '""', '5" x', '"q""\n2,"""', '","', 'a""b', '"\r\n"'], 300, 1),
        (['"\n1,' + "x" * 900 + '\n"', "plain"], 9_000, 2_000),
        (["x" * 900], 5_000, 1_000),
    ],
    ids=["every kind of quote", "quotes that reveal no state", "no quotes"],
)
def test_cuts_never_fall_inside_quotes(save, cells, rows, size):
    pick = random.Random(0).choice
    text = "x,t\n" + "".join(f"{n},{pick(cells)}\n" for n in range(rows))
    source = opened(save(text), delimiter=",", quote="double")
    assert len(source.parts(size)) > 3
    assert numbers(source, size)[:, 0].tolist() == list(range(rows))
    expected = [row[1] for row in csv.reader(io.StringIO(text, newline=""))][1:]
    assert records(source, size)["t"].to_pylist() == expected


def test_a_quoted_cell_too_long_to_see_past_is_refused_not_misread(save):
    path = save("x,t\n" + "1,a\n" * 300_000 + '2,"' + "3,b\n" * 2_000_000 + '"\n')
    with pytest.raises(InputError, match="quote is never closed"):
        numbers(opened(path), rows=100_000)


def test_plain_input_is_read_without_slow_imports(save):
    script = (
        "import sys; from outsift.storage.readers import open_source;"
        "from outsift.storage.options import ReadOptions;"
        "part = open_source(sys.argv[1:], ReadOptions()).parts(9)[0];"
        "list(part.numbers(9)); list(part.take([1]));"
        "assert not {'pandas', 'zarr', 'fsspec'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, save("x,y\n1,NA\n3,4\n")], check=True)


def test_flights(shared):
    source = opened(shared / "flights.csv.gz", columns=("distance", "dep_delay"))
    values = numbers(source)
    assert values.shape == (336_776, 2)
    assert np.isnan(values).sum(axis=0).tolist() == [0, 8_255]
    assert len(opened(shared / "flights.csv.gz").columns) == 14


def test_a_closing_row_of_totals_is_a_row_like_any_other(save):
    body = "".join(f"firm {n},{n}\n" for n in range(1, 101))
    assert numbers(opened(save(f"name,sales\n{body}Total,5050")))[-1] == 5050


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("lines", [3, 400])
def test_quoted_lines_do_not_hide_the_delimiter(save, delimiter, lines):
    comment = '"' + "\n".join(['say ""hi"", then; go'] * lines) + '"'
    rows = [["qty", "comment", "price"], *([str(n), comment, str(2 * n)] for n in range(120))]
    source = opened(save("".join(delimiter.join(row) + "\n" for row in rows)))
    assert numbers(source).tolist() == [[n, 2 * n] for n in range(120)]


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("x,t\n1,'a, b'\n2,'c'\n3,'d, e'\n", ["a, b", "c", "d, e"]),
        ('x,t\n1,"a \\"b\\", c"\n2,"d"\n3,"e"\n', ['a "b", c', "d", "e"]),
        ('x,t\n1,"C:\\a\\"\n2,"d"\n3,"e"\n', ["C:\\a\\", "d", "e"]),
        ('x,t\n1,"He said, ""hi"""\n2,  b\n3, c\n', ['He said, "hi"', "  b", " c"]),
        ('x\tt\n1\tHe said, "hi"\n2\t  b\n3\t c\n', ['He said, "hi"', "  b", " c"]),
        ('x,t\n1,"1 Main St\nSalem, OR"\n2,b\n3,c\n', ["1 Main St\nSalem, OR", "b", "c"]),
    ],
)
def test_text_cells_are_read_as_written(save, text, cells):
    assert records(opened(save(text)))["t"].to_pylist() == cells


@pytest.mark.parametrize(("first", "last"), [(3, 4), (3000, 3100), (10, None)])
@pytest.mark.parametrize("delimiter", ",\t")
def test_a_stray_quote_cannot_swallow_rows(save, delimiter, first, last):
    notes = {first: '"ditto', last: 'pipe 5"'}
    rows = [("x", "y", "note"), *((n, n / 4, notes.get(n, "ok")) for n in range(5000))]
    path = save("".join(delimiter.join(map(str, row)) + "\n" for row in rows))
    with pytest.raises(InputError, match=f"line {first + 2:,}: a quote .*--quote none"):
        numbers(opened(path))
    source = opened(path, quote="none")
    assert len(numbers(source)) == 5000
    assert records(source)["note"][first].as_py() == '"ditto'


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("region,2021\na,3.14\nb,-3.3\n", ["2021"]),
        ("region,2021,2020\na,3,5\nb,400,7\n", ["2021", "2020"]),
        ("a,2021\nb,2019\nc,1998\n", ["1"]),
    ],
)
def test_years_are_a_header_unless_years_follow(save, text, names):
    assert opened(save(text)).columns == names


@pytest.mark.parametrize("seed", range(30))
def test_rows_are_cut_and_taken_as_the_csv_module_reads_them(save, monkeypatch, seed):
    monkeypatch.setattr("outsift.storage.readers.csv.piece.BLOCK_BYTES", 37 + seed)
    monkeypatch.setattr("outsift.storage.readers.csv.blocks._TAIL_BYTES", 1 + seed)
    pick = random.Random(seed).choice
    cells = ['"a\nb,c"', '"\r\n"', '""', '5" x', '"q""\n,"""', '","', 'a""b', "", "#", " é"]
    ends = ["\n", "\r\n", "\r", "\n\n", "\n  \n", "\n# checked\n"][: 1 + seed % 6]
    text = "x,s,t\n" + "".join(f"{n},{pick(cells)},{pick(cells)}{pick(ends)}" for n in range(60))
    expected = [row for row in csv.reader(io.StringIO(text, newline="")) if len(row) == 3][1:]
    taken = []
    for part in opened(save(text), delimiter=",").parts(2):
        x = np.concatenate([np.empty((0, 1)), *part.numbers(7)])[:, 0]
        for table in part.take(np.flatnonzero(x % 3 == 0)):
            taken += [list(row.values()) for row in table.to_pylist()]
    assert taken == expected[::3]


def test_batches_of_long_text_are_sized_by_bytes(save):
    path = save("x,t\n" + "".join(f"{n},{'word ' * 2000}\n" for n in range(4000)))
    (part,) = opened(path).parts(1 << 20)
    for tables in (part.records(1 << 20), part.take(np.arange(4000))):
        sizes = [table.nbytes for table in tables]
        assert sum(sizes) > 40e6 and max(sizes) < 20e6


@pytest.mark.parametrize(("delimiter", "decimal"), [";,", "\t,", "|.", " .", "^."])
def test_a_file_is_written_back_in_its_own_form(save, delimiter, decimal):
    rows = [["x", "t", "y"], ["1,50", f"a{delimiter}b", "2"], ["-3,25", "", "4"], ["5", " c", "6"]]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows(rows)
    text = text.getvalue().replace("1,", f"1{decimal}").replace("3,", f"3{decimal}")
    source = opened(save(text), delimiter=delimiter)
    (piece,) = source.parts(9)[0].pieces
    out = io.BytesIO()
    table = records(source).append_column("score", pa.array([0.5, None, 2.25]))
    CsvWriter(out, piece.delimiter, piece.decimal).write(table)
    again = records(opened(save(out.getvalue().decode(), "out.csv"), delimiter=delimiter))
    assert again.drop_columns("score") == records(source)
    assert again["score"].to_pylist() == [f"0{decimal}5", "", f"2{decimal}25"]


@pytest.mark.parametrize("row", [0, 5])
@pytest.mark.parametrize(
    "line",
    [
        *("", "  ", "# checked", ",,", "1", "1,a", "1,a,2,", "1,a,2,3", "1,a\r2,b,3", "1,é,2"),
        *(f"1,a,{cell}" for cell in (" 2", "2 ", " ", "+2", "2.", ".5", "1e400", "1e", "0x10")),
        *(
            f"1,a,{cell}"
            for cell in ("NA", "nan", "-inf", "1_0", "2x", "-", "0.1234567890123456789")
        ),
    ],
)
def test_a_large_file_reads_as_a_small_one_does(save, monkeypatch, line, row):
    def outcome():
        try:
            return numbers(opened(path, skip_rows=0))
        except InputError as error:
            return str(error)

    lines = ["1.5,a,2.5"] * 40
    lines[row] = line
    path = save("x,t,y\n" + "\n".join(lines) + "\n")
    monkeypatch.setattr("outsift.storage.readers.csv.piece.BLOCK_BYTES", 200)
    expected = outcome()
    monkeypatch.setattr("outsift.storage.readers.csv.reader.LARGE_BYTES", 0)
    np.testing.assert_equal(outcome(), expected)


def test_dashes_below_the_header_are_a_row_of_units(save):
    assert numbers(opened(save("x,y\n-,-\n1.5,2\n3.25,4\n5,60\n"))).tolist() == XY
    assert len(numbers(opened(save("x,y,t\n-,-,\n1.5,2,b\n3.25,4,c\n")))) == 2
    assert len(numbers(opened(save("x,y,t\n-,-,a\n1.5,2,b\n3.25,4,c\n")))) == 3

"""Files as people save them read as a clean one does, or get a message that names the cause."""

import csv
import datetime
import io
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from hypothesis import assume, given
from hypothesis import strategies as st

from nearshot import NearshotError, NearshotNotice
from nearshot.data import dates
from nearshot.data.date_spellings import parse_date
from nearshot.data.labels import merge_spellings
from nearshot.data.numbers import read_numbers
from nearshot.data.table import Table
from nearshot.files import text_files
from nearshot.files.catalogue import read_chunks, write_table

from support import read_table

CELL = st.text("ab1 é€,;\t|\"'\n\r=-@<>.", min_size=1, max_size=8).filter(str.strip)
ROWS = st.lists(st.tuples(CELL, st.none() | CELL, st.none() | CELL), min_size=1, max_size=6)
NAMES = ["text", "label", "amount"]


def read(content, name="file.csv", expected=("label",), **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(Path(name), expected=expected, **options)


@given(
    ROWS,
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([[], [["Survey, spring"], []], [["label"]]]),
    st.booleans(),
)
def test_any_dialect_reads_back(rows, separator, encoding, line_end, title, with_gaps):
    lines = []
    for row in [*title, [" text", " label ", "amount "], *rows]:
        csv.writer(line := io.StringIO(), delimiter=separator).writerow(row)
        lines += [line.getvalue()[:-2], *[""] * with_gaps]
    table = read(line_end.join(lines).encode(encoding), raw=True)
    assert (table.frame.columns, table.frame.rows()) == (NAMES, rows)


@given(ROWS, st.sampled_from(["csv", "tsv", "parquet", "jsonl"]), st.integers(1, 9))
def test_what_was_written_reads_back_in_any_stretches(rows, suffix, at_once):
    # Tabs and line breaks within quotes can look like even rows with stray quotes: ambiguous.
    held = [set("".join(filter(None, row))) for row in rows]
    assume(suffix != "tsv" or not any({"\t", "\n"} <= characters for characters in held))
    frame, path = (
        pl.DataFrame(rows, dict.fromkeys(NAMES, pl.String), orient="row"),
        Path(f"file.{suffix}"),
    )
    write_table(frame.iter_slices(2), path)
    assert [
        row for table in read_chunks(path, at_once, expected=NAMES) for row in table.frame.rows()
    ] == rows


def test_empty_rows_between_others_are_not_dropped_in_silence():
    with pytest.warns(NearshotNotice, match="skipped 2 empty rows, first on line 3"):
        table = read("text,label\na,x\n,\n\n,\nb,y\n,\n,\n")
    assert table.frame.rows() == [("a", "x"), ("b", "y")]


@pytest.mark.parametrize("declaration", ["", "sep=;\n", "sep=;\r\n"])
def test_stray_quotes_read_alike_with_a_declared_separator(declaration):
    with pytest.warns(NearshotNotice, match="has stray quotes"):
        table = read(declaration + 'text;label;n\n"open;a;1\nplain;b;2\n')
    assert table.frame.rows() == [('"open', "a", "1"), ("plain", "b", "2")]


def test_formulas_stay_text_and_numbers_stay_numbers():
    cells = ["=1+1", "@x", "-a", "'=b", "-5", "+1,5", "<r>x</r>", "https://example.org"]
    frame = pl.DataFrame({"=name": cells, "n": range(8)})
    for name in ("out.csv", "out.xlsx"):
        write_table([frame], Path(name))
        assert read_table(Path(name)).frame["=name"].to_list() == cells
    guarded = read_table(Path("out.csv"), raw=True).frame["'=name"].to_list()
    assert guarded == ["'=1+1", "'@x", "'-a", "''=b", *cells[4:]]


@pytest.mark.parametrize(
    ("content", "name", "rows"),
    [
        (
            'text\tlabel\n"open\ta\n5" disk\tb\nshut"\tc\n',
            "f.tsv",
            [('"open', "a"), ('5" disk', "b"), ('shut"', "c")],
        ),
        ('text\n"open\nshut"\n', "f.tsv", [('"open',), ('shut"',)]),
        ("text\nwell, then\n\nyes, no\n\n", "f.csv", [("well, then",), (None,), ("yes, no",)]),
        (
            "text,label\nit's,NA\n'tis,007\n,null\n",
            "f.csv",
            [("it's", "NA"), ("'tis", "007"), (None, "null")],
        ),
        ("sep=;\n;text;label;\n;a;b;\n;;;\n", "f.csv", [("a", "b")]),
        ('Target:,label,\ntext,label,n\n"a\nb",c,1\n', "f.csv", [("a\nb", "c", "1")]),
    ],
)
def test_one_row_for_each_record(content, name, rows):
    assert read(content, name, expected=["text", "label"]).frame.rows() == rows


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ('text,label\n"a\nb",c\nd,e,f\n', "f.csv", "line 4 has 3 values but the header has 2"),
        ('{"x": 1, "x": 2}', "f.jsonl", "names 'x' twice"),
        ('[{"x": 1},\n{"x"}]', "f.json", "not valid JSON: .* line 2"),
        ("[1, 2]", "f.json", "holds no records"),
        ("<html><table>", "f.xls", "Save its table as xlsx or CSV"),
        (b"\x1f\x8b\x08\0cut", "f.csv.gz", "cannot be read"),
        ('text,label\na,b\n"c,d\ne\nf,g\n', "f.csv", "quote that opens on line 3"),
        ("", "f.csv", "is empty"),
        (b"\x7fELF\2\1\1\0\0\0\x81", "f.csv", "not readable text"),
        ("text,label\n", "f.xlsx", "not a readable workbook"),
        ("text,label\n", "f.parquet", "not a readable Parquet"),
        ('{"a": 1}\n[2]\n', "f.jsonl", "line 2 is not one JSON object"),
    ],
)
def test_a_refusal_names_the_place(content, name, message):
    with pytest.raises(NearshotError, match=message):
        read(content, name)


@pytest.mark.parametrize("name", ["<metadata>", "<header>", "<tables>"])
def test_a_header_that_starts_like_an_html_tag_is_a_header(name):
    table = read(f"{name},label\na,b\n")
    assert table.frame.to_dicts() == [{name: "a", "label": "b"}]


def test_a_workbook_s_first_sheet_with_data_is_read_with_its_types():
    with xlsxwriter.Workbook("book.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet("Blank")
        sheet = book.add_worksheet("Data")
        for row, cells in enumerate(
            [
                ["Report"],
                [],
                ["label", "x", "day"],
                ["007", 1e-20, datetime.date(2024, 3, 1)],
                [7, 2, None],
            ]
        ):
            sheet.write_row(row, 1, cells)
        book.add_worksheet("Other").write_column(0, 0, ["label", "z"])
    with pytest.warns(NearshotNotice, match="sheet 'Data'"):
        table = read_table(Path("book.xlsx"), expected=["label"])
    assert table.frame.rows() == [("007", 1e-20, datetime.date(2024, 3, 1)), ("7", 2, None)]
    assert table.describe_cell(1, "x") == "book.xlsx: line 5, column 'x'"
    assert read_table(Path("book.xlsx"), sheet="Other").frame.rows() == [("z",)]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (
            ["1,234.50", "12 %", "$5", "-$5", "(3)", "1e-20", "1,234"],
            [1234.5, 12, 5, -5, -3, 1e-20, 1234],
        ),
        (["1.234,50", "2,5 €", "1.234", "−0,125", "1 234,5"], [1234.5, 2.5, 1234, -0.125, 1234.5]),
        (["1,234", "2,125"], [1.234, 2.125]),
        (["1", "NA", "#N/A", "?", "NaN"], [1, *[float("nan")] * 4]),
    ],
)
def test_numbers_as_people_spell_them(cells, values):
    table = read("label;x\n" + "".join(f"a;{cell}\n" for cell in cells))
    assert read_numbers(table, "x").tolist() == pytest.approx(values, nan_ok=True, abs=0)


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-25",
        "25/03/2024",
        "3/25/24",
        "25.3.2024",
        "25 Mar 2024",
        "March 25th, 2024",
        "Mon, 25-Mar-24",
        "2024-03-25T00:00:00Z",
        "3/25/2024 12:00 AM",
    ],
)
def test_dates_as_people_spell_them(spelling):
    days = dates.read_dates(Table(pl.DataFrame({"day": [spelling]})), "day", "day")
    assert days.tolist() == [(datetime.date(2024, 3, 25) - datetime.date(1970, 1, 1)).days]


def test_a_space_after_every_separator_is_no_part_of_a_cell():
    spaced = read('n, text, label\n1, "a, b", yes\n2, c,\n')
    assert spaced.frame.rows() == [("1", "a, b", "yes"), ("2", "c", None)]
    assert read("n,label\n1, yes\n").frame.rows() == [("1", " yes")]


def test_a_cover_sheet_is_passed_over_and_pasted_numbers_share_their_mark():
    with xlsxwriter.Workbook("book.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["Quarterly export", "Do not edit"])
        sheet = book.add_worksheet()
        for row, cells in enumerate([["price", "count"], ["2.613,16", "3.120"]]):
            sheet.write_row(row, 0, cells)
    assert read_numbers(read_table(Path("book.xlsx"), expected=["count"]), "count").tolist() == [
        3120
    ]


def test_full_width_digits_are_numbers_and_spreadsheet_errors_are_missing():
    with pytest.warns(NearshotNotice, match="#DIV/0!"):
        values = read_numbers(read("label\n２６．５\n#DIV/0!\n"), "label")
    assert pl.Series(values).fill_nan(None).to_list() == [26.5, None]


@pytest.mark.parametrize("expected", ["spam", "ham"])
def test_a_label_that_equals_a_column_s_name_does_not_make_its_row_the_header(expected):
    table = read(",length,spam\n0,5,ham\n1,80,spam\n2,7,ham\n3,90,spam\n", expected=[expected])
    assert (table.frame.columns[1:], len(table)) == (["length", "spam"], 4)


@pytest.mark.parametrize(("first", "values"), [("800", [800, 1200]), ("2", [2, 1.2])])
def test_a_doubtful_point_in_a_semicolon_file_is_announced(first, values):
    table = read(f"label;rent\na;{first}\nb;1.200\n")
    with pytest.warns(NearshotNotice, match="'1.200' is read as"):
        assert read_numbers(table, "rent").tolist() == values


@pytest.mark.parametrize("kind", [pl.Date, pl.Datetime("ms"), pl.Duration("ms")])
@pytest.mark.parametrize("nested", [False, True])
def test_a_time_beyond_the_calendar_is_refused(kind, nested):
    column = pl.Series("when", [10**7 if kind == pl.Date else 10**17]).cast(kind)
    (column.implode() if nested else column).to_frame().write_parquet("far.parquet")
    with pytest.raises(NearshotError, match="not a readable Parquet"):
        read_table(Path("far.parquet"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("sample", [2**25, 40, 44])
def test_odd_text_keeps_its_encoding_wherever_the_sample_ends(encoding, sample, monkeypatch):
    monkeypatch.setattr(text_files, "_SAMPLE_BYTES", sample)
    cells = ["the first row", "日本語 é", "½ €9 Zürich", "charset=latin-1"]
    content = "text,label\n" + "".join(f"{cell},a\n" for cell in cells)
    assert read(content.encode(encoding)).frame["text"].to_list() == cells


def test_one_accent_far_down_a_windows_file_is_read(monkeypatch):
    monkeypatch.setattr(text_files, "_SAMPLE_BYTES", 1000)
    content = "text,label\n" + "plain words,a\n" * 1000 + "café,b\n"
    with pytest.warns(NearshotNotice, match="Windows-1252"):
        assert read(content.encode("cp1252")).frame["text"][-1] == "café"


def test_known_classes_that_differ_only_in_case_keep_their_own_labels():
    assert merge_spellings(["a", "A", "b."], ["a", "A", "B"], "rows.csv") == ["a", "A", "B"]


def test_a_month_s_name_that_fits_two_months_is_no_date():
    assert not parse_date("1 jui 2024")
    assert parse_date("1 juin 2024") == parse_date("2024-06-01")
    assert parse_date("1 juil 2024") == parse_date("2024-07-01")

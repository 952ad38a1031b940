"""What becomes of a CSV file's numbers, codes and empty rows in an output."""

from pathlib import Path

import openpyxl
import polars as pl
import pytest
from jobs import save

from nearshot.files.catalogue import read_chunks, write_table
from nearshot.notices import collect_notices

from servers import job_for
from support import read_table

OPTIONS = ("--target", "label", "--learner", "nearest")


def to_workbook(cells, separator=","):
    pl.DataFrame({"cell": cells, "other": "a"}).write_csv("in.csv", separator=separator)
    table = read_table(Path("in.csv"))
    write_table(table.frame.iter_slices(1), Path("out.xlsx"), origin=table.origin)
    return openpyxl.load_workbook("out.xlsx").active["A"][1:]


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["0", "-12", None, "123456789012345"], ",", [0, -12, None, 123456789012345]),
        (["3.0", "2.25", ".5", "1e-05"], ",", [3, 2.25, 0.5, 1e-5]),
        (["0.30000000000000004", "0.10000000000000001"], ",", [0.1 + 0.2, 0.1]),
        (["1,200.50", "7.25", "NA"], ",", [1200.5, 7.25, "NA"]),
        (["2,5", "1.200", "-3"], ";", [2.5, 1200, -3]),
    ],
)
def test_numbers_are_numbers(cells, separator, expected):
    assert [cell.value for cell in to_workbook(cells, separator)] == expected


def test_amounts_keep_their_decimal_places():
    cells = to_workbook(["1.50", "12.00", "123456789012"])
    assert [cell.number_format for cell in cells] == ["0.00", "0.00", "0"]


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["007", "120"], ","),
        (["1234567890123456789", "5"], ","),
        (["2025550143", "447700900123"], ","),
        (["+15", "16"], ","),
        (["1.9", "1.10"], ","),
        (["12E3", "4"], ","),
        (["1e+999", "1e-999"], ","),
        (["0.12345678901234567890", "1"], ","),
        (["1,234", "5"], ","),
        (["1,234", "5"], ";"),
        (["1,3", "1,2,3"], ";"),
        (["٣", "4"], ","),
    ],
)
def test_codes_and_doubtful_numbers_stay_text(cells, separator):
    assert [cell.value for cell in to_workbook(cells, separator)] == cells


def test_text_from_a_typed_format_stays_text():
    Path("in.jsonl").write_text('{"code": "12"}\n')
    table = read_table(Path("in.jsonl"))
    write_table([table.frame], Path("out.xlsx"), origin=table.origin)
    assert openpyxl.load_workbook("out.xlsx").active["A2"].value == "12"


@pytest.mark.parametrize(
    ("task", "labels", "expected"),
    [
        ("classification", ["1.10", "2.10"], ["1.10", "2.10"]),
        ("classification", ["1", "2"], [1, 2]),
        ("regression", ["1.10", "2.5"], [1.1, 2.5]),
    ],
)
def test_a_class_keeps_its_spelling_and_an_amount_is_a_number(nearshot, task, labels, expected):
    pl.DataFrame({"x": range(7), "label": [*labels * 3, None]}).write_csv("in.csv")
    result = nearshot("predict", "in.csv", *OPTIONS, "--task", task, "--fill", "-o", "out.xlsx")
    assert result.status == 0, result.err
    found = [cell.value for cell in openpyxl.load_workbook("out.xlsx").active["B"][1:]]
    assert found[:2] == expected
    assert isinstance(found[-1], str) == isinstance(expected[0], str)


def test_a_file_of_labels_matches_the_rows_of_the_workbook():
    rows = [f"{row:03},{row}.50,{row / 7},{row}.0" for row in range(12)]
    Path("in.csv").write_text("\n".join(["code,price,share,count", *rows]))
    labels = {row: "ab"[row % 2] for row in range(0, 12, 3)}
    with job_for("in.csv", classes="a,b") as job:
        save(job, labels)
    table = read_table(Path("in.csv"))
    write_table([table.frame.reverse()], Path("in.xlsx"), origin=table.origin)
    Path("in.csv.label.labels.sqlite").rename("in.xlsx.label.labels.sqlite")
    with job_for("in.xlsx", classes="a,b") as job:
        assert {11 - row: entry.value for row, entry in job.store.entries.items()} == labels


@pytest.mark.parametrize("cells_at_once", [None, 2, 4])
def test_empty_rows_stay_in_their_places(cells_at_once):
    text = 'x,*\n1,a\n2,a\n,\n,\n3,"b\nc"\n,\n4,d\n'
    Path("in.csv").write_text(text + ",\n")
    with collect_notices():
        tables = list(read_chunks(Path("in.csv"), cells_at_once))
    for name in ("out.csv", "out.xlsx"):
        write_table([table.frame for table in tables], Path(name), origin=tables[0].origin)
    assert Path("out.csv").read_text() == text
    column = openpyxl.load_workbook("out.xlsx").active["A"]
    assert [cell.value for cell in column] == ["x", 1, 2, None, None, 3, None, 4]


def test_the_command_keeps_empty_rows_and_says_where_it_added_an_apostrophe(nearshot):
    Path("in.csv").write_text("x,note,label\n1,=A1,a\n2,-,a\n,,\n8,b,b\n9,b,b\n,,\n7,b,\n")
    result = nearshot("predict", "in.csv", *OPTIONS, "--ignore", "note", "--fill")
    assert [row["x"] for row in result.rows] == ["1", "2", "", "8", "9", "", "7"]
    assert "In 'note', an apostrophe" in result.err
    raw = nearshot("predict", "in.csv", *OPTIONS, "--ignore", "note", "--raw")
    assert "apostrophe" not in raw.err
    picked = nearshot(
        "suggest", "in.csv", *OPTIONS, "--ignore", "note", "--random", 1, "--all-rows"
    ).rows
    assert [row["x"] for row in picked] == ["7", "1", "2", "8", "9"]

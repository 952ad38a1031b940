"""A sheet's formulas show its rows of totals, and the columns that give the target away."""

import subprocess
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter

from nearshot.notices import collect_notices

from support import read_table

SIZES = [1.5, 2, 2.5, 8.5, 9, 9.5, 1, 10, 2.2, 8]
LABELS = ["low"] * 3 + ["high"] * 3 + [None] * 4
HEADER = ["size", "label"]
ROWS = [list(row) for row in zip(SIZES, LABELS, strict=True)]


def write_book(rows, header=HEADER):
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet("My data")
        book.add_worksheet("Other")
        for line, row in enumerate([header, *rows]):
            sheet.write_row(line, 0, row)


def read_sizes(name="in.xlsx"):
    with collect_notices() as notices:
        table = read_table(Path(name))
    return table.frame["size"].to_list(), " ".join(map(str, notices))


def add_column(formula):
    return [[*row, formula.format(n=line, above=line - 1)] for line, row in enumerate(ROWS, 2)]


@pytest.mark.parametrize(
    "rows",
    [
        [*ROWS, ["=SUM(A2:A11)", "Total"]],
        [*ROWS, [], [None, "=COUNTA('My data'!$B$2:$B$11)"]],
        [*ROWS, ["Labelled", '=COUNTIF(B:B,"low")']],
        [*ROWS, [], ["Class", "Rows"], ["low", "=COUNTIF(B:B,A14)"], ["high", "=COUNTIF(B:B,A15)"]],
        [*ROWS[:8], ["=SUM(A2:A9)"], [], *ROWS[8:], ["=SUBTOTAL(9,A12:A13)"]],
    ],
)
def test_totals_are_not_data(rows):
    write_book(rows)
    sizes, said = read_sizes()
    assert sizes == SIZES
    assert "of totals" in said


@pytest.mark.parametrize(
    "rows",
    [
        add_column("=SUM(A$2:A{above})"),
        add_column("=COUNTIF(B:B,B{n})"),
        [*add_column("=COUNTIF(B:B,B{n})")[:3], *ROWS[3:]],
        [*ROWS[:9], [8, None, "=SUM(Other!A2:A9)"]],
        [*ROWS[:9], [8, None, '="A2:A9"']],
        [*ROWS[:9], [8, None, None, None, "=SUM(A2:A9)"]],
    ],
)
def test_rows_of_data_may_have_formulas_over_other_rows(rows):
    write_book(rows, [*HEADER, "extra"])
    assert read_sizes()[0] == SIZES


@pytest.mark.parametrize(
    ("formula", "is_used"),
    [('=IF(B{n}="low",1,0)', False), ("=D{n}*2", False), ("=A{n}*2", True), ("=Other!B{n}", True)],
)
def test_a_column_that_is_computed_from_the_target_is_no_feature(formula, is_used, nearshot):
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, [*HEADER, "helper", "length"])
        for line, row in enumerate(ROWS, 2):
            sheet.write_row(f"A{line}", row)
            sheet.write_formula(f"C{line}", formula.format(n=line), None, line % 3)
            sheet.write_formula(f"D{line}", f"=LEN(B{line})", None, len(row[1] or ""))
    left_out = "'length'" if is_used else "'helper', 'length'"
    line = ["predict", "in.xlsx", "--target", "label", "--learner", "nearest"]
    assert f"as computed from the target: {left_out}." in nearshot(*line).err
    assert "computed" not in nearshot(*line, "--keep", "helper", "--keep", "length").err


def test_shared_formulas_and_those_of_a_table_are_followed():
    write_book(add_column("=LEN(B{n})"), [*HEADER, "shared", "named"])
    book = openpyxl.load_workbook("in.xlsx")
    for line in range(2, 12):
        book.active[f"D{line}"] = "=LEN(Table1[[#This Row],[Label]])+SUM(Other[size])"
        shared = openpyxl.worksheet.formula.ArrayFormula("C2:C11", "=LEN(B2)" * (line == 2))
        shared.t, shared.si = "shared", "0"
        book.active[f"C{line}"] = shared
    book.save("in.xlsx")
    inputs = read_table(Path("in.xlsx")).origin.formula_inputs
    assert inputs == {"shared": {"label"}, "named": {"label"}}


def test_the_formulas_of_an_ods_file_count_too(tmp_path):
    write_book([*add_column("=LEN(B{n})"), ["=SUM(A2:A11)", "Total"]], [*HEADER, "length"])
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    subprocess.run(["soffice", profile, "--headless", "--convert-to", "ods", "in.xlsx"], check=True)
    assert read_sizes("in.ods")[0] == SIZES
    assert read_table(Path("in.ods")).origin.formula_inputs == {"length": {"label"}}

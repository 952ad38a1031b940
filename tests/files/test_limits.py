import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from PIL import Image

from nearshot import InContextClassifier, NearshotError, NearshotNotice
from nearshot.data import limits
from nearshot.files.catalogue import read_chunks, write_table
from nearshot.files.folders import list_images
from nearshot.targets.classes import ClassCoder

from support import read_table


def far_cell(path, place="XFD1048576"):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "label")
        sheet.write(place, " ")


def long_category(path):
    pl.DataFrame({"a": pl.Series(["x", "x" * 1_000_001], dtype=pl.Categorical)}).write_parquet(path)


def bomb(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/big.xml", "w") as part,
    ):
        for _ in range(513):
            part.write(bytes(2**20))


@pytest.mark.parametrize(
    ("name", "make", "limit"),
    [
        ("rows.csv", lambda path: path.write_text("a\n" * 10_000_002), "10,000,000 rows"),
        (
            "columns.csv",
            lambda path: path.write_text(",".join(map(str, range(20_001)))),
            "20,000 columns",
        ),
        (
            "cell.csv",
            lambda path: path.write_text("a,b\n1," + "x" * 1_000_001),
            "line 2, column 'b' is over the limit of 1,000,000 characters",
        ),
        ("line.csv", lambda path: path.write_text("x" * 40_000_000), "bytes in a line"),
        ("just.csv", lambda path: path.write_text("a\n" + "x" * (2**25 + 1) + "\n"), "in a line"),
        ("coded.parquet", long_category, "row 2, column 'a' is over the limit of 1,000,000"),
        ("space.xlsx", lambda path: far_cell(path, "T999991"), "reaches T999991, .* 1% full"),
        ("deep.json", lambda path: path.write_text("[" * 100_000), "32 levels"),
        ("deep.jsonl", lambda path: path.write_text('{"a":' + "[" * 100_000), "32 levels"),
        ("far.xlsx", far_cell, "20,000,000 cells"),
        ("bomb.xlsx", bomb, "bytes in a workbook"),
    ],
)
def test_a_table_past_a_limit_is_refused_by_name(name, make, limit):
    make(Path(name))
    with pytest.raises(NearshotError, match=limit):
        read_table(Path(name))


@pytest.mark.parametrize("name", ["many.csv", "many.jsonl", "many.parquet"])
def test_rows_that_stream_have_no_limit(name, monkeypatch):
    monkeypatch.setattr(limits, "ROWS", limits.Limit(10, "rows"))
    write_table([pl.DataFrame({"a": range(25), "b": 1})], Path(name))
    assert sum(map(len, read_chunks(Path(name), 8))) == 25
    with pytest.raises(NearshotError, match="10 rows"):
        read_table(Path(name))


def test_far_formatting_and_far_cells_of_other_sheets_cost_nothing():
    with xlsxwriter.Workbook("book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["label", "a"])
        sheet.write_blank("XFD1048576", None, book.add_format({"bold": True}))
        book.add_worksheet().write("XFD1048576", "stray")
    assert read_table(Path("book.xlsx")).frame.rows() == [("a",)]


def test_an_image_past_the_limit_is_refused(tmp_path):
    Image.new("1", (11_000, 11_000)).save("huge.png")
    with pytest.raises(NearshotError, match="120,000,000 pixels"):
        list_images(tmp_path)


def test_a_quantity_taken_for_classes_gets_a_hint():
    with pytest.raises(NearshotError, match=r"10,000 classes.*InContextRegressor"):
        InContextClassifier().fit(np.zeros((10_001, 1)), np.arange(10_001))
    with pytest.warns(NearshotNotice, match="2,000 classes.*InContextRegressor"):
        ClassCoder.from_values(np.arange(2000))

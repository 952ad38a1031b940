import zipfile
from pathlib import Path

import numpy as np
import pytest
import xlsxwriter
from PIL import Image

from nearshot import InContextClassifier, NearshotError, NearshotNotice
from nearshot.data.targets.classes import Classes
from nearshot.files.images import list_images

from support import read_table


def far_cell(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "label")
        sheet.write("XFD1048576", "stray")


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
        ("deep.jsonl", lambda path: path.write_text('{"a":' + "[" * 100_000), "32 levels"),
        ("far.xlsx", far_cell, "20,000,000 cells"),
        ("bomb.xlsx", bomb, "bytes in a workbook"),
    ],
)
def test_a_table_past_a_limit_is_refused_by_name(name, make, limit):
    make(Path(name))
    with pytest.raises(NearshotError, match=limit):
        read_table(Path(name))


def test_an_image_past_the_limit_is_refused(tmp_path):
    Image.new("1", (11_000, 11_000)).save("huge.png")
    with pytest.raises(NearshotError, match="120,000,000 pixels"):
        list_images(tmp_path)


def test_a_quantity_taken_for_classes_gets_a_hint():
    with pytest.raises(NearshotError, match=r"10,000 classes.*InContextRegressor"):
        InContextClassifier().fit(np.zeros((10_001, 1)), np.arange(10_001))
    with pytest.warns(NearshotNotice, match="2,000 classes.*InContextRegressor"):
        Classes.of(np.arange(2000))

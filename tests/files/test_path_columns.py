"""Tables with a column of paths to images."""

import hashlib
import io
import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from nearshot import InContextClassifier, Labelling
from nearshot.data.inputs import as_table
from nearshot.errors import InputError, NearshotNotice
from nearshot.notices import collect_notices
from nearshot.workflows.options import DataOptions
from nearshot.workflows.reading import read_examples, stream_dataset

from servers import labelling_page
from support import drawing

SHAPES = ["ellipse", "rectangle"] * 2
NAMES = [f"img/shot {n}.png" for n in range(4)]
TICKETS = [f"The printer on floor {n} has jammed again" for n in range(4)]


@pytest.fixture(autouse=True)
def digests():
    """Draw the pictures under data/, and return the SHA-256 of each file."""
    Path("data/img").mkdir(parents=True)
    for seed, (name, shape) in enumerate(zip(NAMES, SHAPES, strict=True)):
        drawing(shape, seed).save(f"data/{name}")
    return [hashlib.sha256(Path("data", name).read_bytes()).hexdigest() for name in NAMES]


def read(columns, **options):
    """Save a sheet in data/, and return its examples' features and the notices as one text."""
    pd.DataFrame(columns | {"kind": SHAPES}).to_csv("data/sheet.csv", index=False)
    with collect_notices() as notices:
        labelled = read_examples(Path("data/sheet.csv"), DataOptions(target=("kind",), **options))
    return labelled.example_features.frame.to_dict(as_series=False), " ".join(map(str, notices))


@pytest.mark.parametrize(
    "spell",
    [
        str,
        lambda name: f"data/{name}",
        lambda name: ".\\" + name.replace("/", "\\"),
        lambda name: f'"{Path("data", name).absolute()}"',
        lambda name: Path("data", name).absolute().as_uri(),
    ],
    ids=["from the sheet", "from the working directory", "backslashes", "copied", "file URL"],
)
def test_paths_are_read_however_they_are_written(digests, spell):
    features, _ = read({"id": range(4), "photo": list(map(spell, NAMES))})
    assert features == {"image": digests}


def test_the_sheet_s_folder_comes_before_the_working_directory(digests):
    Path("img").mkdir()
    for name in NAMES:
        drawing("ellipse", 9).save(name)
    assert read({"photo": NAMES})[0] == {"image": digests}


def test_notes_on_the_labelled_rows_do_not_displace_the_pictures(digests):
    notes = [f"{ticket}, as I could see at a glance" for ticket in TICKETS[:2]]
    columns = {"photo": NAMES, "notes": [*notes, None, None], "label": [*SHAPES[:2], None, None]}
    pd.DataFrame(columns).to_csv("data/sheet.csv", index=False)
    labelled = read_examples(Path("data/sheet.csv"), DataOptions())
    assert labelled.data.features.frame["image"].to_list() == digests


def test_rows_without_a_picture_are_no_examples(digests):
    Path("data", NAMES[1]).write_text("no picture")
    features, notices = read({"photo": [*NAMES[:3], None]})
    assert features == {"image": [digests[0], digests[2]]}
    assert "missing or broken in 1 row: 'img/shot 1.png'" in notices


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"gone/{n}.png" for n in range(4)], "line 2, column 'photo': 'gone/0.png' is not found"),
        ([f"https://example.com/{n}.JPG?w=9" for n in range(4)], "never fetched"),
    ],
)
def test_names_are_text_only_on_request(cells, message):
    with pytest.raises(InputError, match=f"{message}.*photo=text"):
        read({"photo": cells})
    assert read({"photo": cells}, column=("photo=text",))[0] == {"photo": cells}


def test_two_columns_of_pictures_need_a_choice_unless_they_agree(digests):
    columns = {"front": NAMES, "back": NAMES[::-1]}
    with pytest.raises(InputError, match="'front', 'back' each name files"):
        read(columns)
    assert read(columns, ignore=("front",))[0] == {"image": digests[::-1]}
    assert read(columns, use=("front",))[0] == {"image": digests}
    others = {"full": [f"data/{name}" for name in NAMES], "name": [name[4:] for name in NAMES]}
    assert read({"front": NAMES} | others)[0] == {"image": digests}


def test_pictures_come_before_figures_and_after_prose(digests):
    features, notices = read({"photo": NAMES, "width": [3, 1, 4, 1]})
    assert features == {"image": digests}
    assert "reads nothing else: 'width'" in notices
    for columns in (
        {"attachment": NAMES, "ticket": TICKETS},
        {"attachment": [NAMES[0], None, None, None], "width": list("3141")},
    ):
        features, notices = read(columns)
        assert features == columns
        assert "column 'attachment' names" in notices
    assert read({"attachment": NAMES, "ticket": TICKETS}, use=("attachment",))[0] == {
        "image": digests
    }


def test_queries_are_read_like_the_examples_in_every_chunk(digests):
    pd.DataFrame({"file": NAMES, "caption": TICKETS}).to_csv("data/new.csv", index=False)

    def stream(like):
        chunks = stream_dataset(Path("data/new.csv"), DataOptions(), (), 4, like=as_table(like))
        return [cell for chunk in chunks for cell in chunk.features.frame[:, 0]]

    assert stream([Path("data", NAMES[0])]) == digests
    assert stream({"file": ["a name.png"]}) == NAMES
    assert stream(["a text"]) == TICKETS


def test_a_sheet_of_pictures_goes_round_through_other_folders(nearshot, monkeypatch):
    drawing("rectangle", 9).save("data/new.png")
    cells = {"photo": [*NAMES, "new.png", None], "n": 1, "label": [*SHAPES, None, None]}
    pd.DataFrame(cells).to_csv("data/sheet.csv", index=False)
    Path("out").mkdir()
    result = nearshot("predict", "data/sheet.csv", "--fill", "-o", "out/filled.csv")
    assert "no image in 1 row" in result.err
    filled = pd.read_csv("out/filled.csv", keep_default_na=False)
    assert filled.label.tolist() == [*SHAPES, "rectangle", ""]
    assert filled.photo.tolist() == [*NAMES, "new.png", ""]
    monkeypatch.chdir("data/img")
    again = read_examples(Path("../../out/filled.csv"), DataOptions())
    assert again.data.files.paths[4].samefile("../new.png")


def test_the_page_shows_the_listed_pictures_and_no_other_file():
    shutil.copy(Path(__file__).parents[1] / "fixtures/photos/turned.heic", "data/a.HEIC")
    shutil.copy(f"data/{NAMES[0]}", "data/private.key")
    Path("data/sheet.csv").write_text(f"photo\na.HEIC\nprivate.key\n{NAMES[0]}\n")
    with labelling_page("data/sheet.csv", classes="x,y") as client:
        shown = Image.open(io.BytesIO(client("api/images/0")))
        assert (shown.format, shown.size) == ("JPEG", (96, 64))
        assert [client.send(f"api/images/{row}").status for row in (1, 2, 3)] == [404, 200, 404]


def test_python_says_what_to_pass_and_opens_no_string(digests):
    names = [f"data/{name}" for name in NAMES]
    for X in (names, pd.DataFrame({"photo": names})):
        with pytest.raises(InputError, match=r"pathlib\.Path objects"):
            InContextClassifier().fit(X, SHAPES)
        with pytest.raises(InputError, match=r"pathlib\.Path objects"):
            Labelling(X, classes=["x", "y"])
    model = InContextClassifier("nearest", encoder="none")
    with pytest.warns(NearshotNotice, match="'photo' holds the names of images"):
        model.fit(pd.DataFrame({"photo": names, "width": [3, 1, 4, 1]}), SHAPES)
    paths = pd.DataFrame({"photo": map(Path, names)})
    assert as_table(paths).frame["image"].to_list() == digests
    with pytest.raises(InputError, match="no other column"):
        as_table(paths.assign(width=1))
    with pytest.raises(InputError, match="read_text"):
        as_table([Path("note.txt")])

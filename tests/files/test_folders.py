"""Folders of text files, and of HEIC photos."""

import base64
import io
import os
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from jobs import save
from PIL import Image

from nearshot.data import limits
from nearshot.data.images import BrokenImageError, count_pixels, open_image
from nearshot.errors import InputError
from nearshot.files.folders import read_folder
from nearshot.files.privacy import allowed_mode, track_inputs
from nearshot.notices import collect_notices
from nearshot.workflows.export import export_rows
from nearshot.workflows.options import DataOptions
from nearshot.workflows.reading import read_examples
from nearshot.workflows.records import records_to_image_table

from servers import job_for
from support import read_table

PHOTOS = Path(__file__).parents[1] / "fixtures" / "photos"
"""Each shows `SQUARES`. One is stored on its side with a rotation, and one has 10 bits a colour."""
SQUARES = np.kron([[0, 255, 128], [255, 255, 0]], np.ones((32, 32)))
NOTES = {
    "food/1.txt": "The soup was cold and the bread was stale.",
    "food/2.md": "A lovely dinner of fish and potatoes.",
    "trains/1.txt": "The train left the station an hour late.",
    "trains/old/2.TXT": "No seats in the railway carriage.",
    "a.txt": "The pasta needed more salt.",
    "b.txt": "Our train was cancelled at the platform.",
}
FAST = ("--encoder", "fast")


def write_files(folder, contents):
    for name, content in contents.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".png":
            Image.new("RGB", (4, 4)).save(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(folder)


@pytest.mark.parametrize("name", ["turned.heic", "ten-bit.heic"])
@pytest.mark.parametrize("saved_as", ["IMG_1.HEIC", "a.heif", "misnamed.jpg"])
def test_a_heic_photo_is_what_a_viewer_shows(name, saved_as):
    Path("photos").mkdir()
    path = Path(shutil.copy(PHOTOS / name, Path("photos", saved_as)))
    assert list(read_folder(Path("photos"))[1]) == [path]
    assert np.abs(np.asarray(open_image(path)) - SQUARES[..., None]).max() <= 8


@pytest.mark.parametrize("brand", [b"heic", b"mif1"])
def test_a_request_may_hold_a_heic_photo_but_not_its_path(brand):
    photo = (PHOTOS / "turned.heic").read_bytes()
    photo = photo[:8] + brand + photo[12:]
    table = records_to_image_table([{"image": base64.b64encode(photo).decode()}], "image")
    assert [open_image(file).size for file in table.images.values()] == [(96, 64)]
    assert count_pixels(io.BytesIO(photo)) == 96 * 64
    with pytest.raises(InputError, match="in base64"):
        records_to_image_table([{"image": str(PHOTOS / "turned.heic")}], "image")


def test_a_heic_photo_that_is_damaged_or_too_large_is_our_error():
    photo = (PHOTOS / "ten-bit.heic").read_bytes()
    for length in (14, 200, len(photo) - 20):
        with pytest.raises(BrokenImageError):
            open_image(io.BytesIO(photo[:length]))
    # This name for a kind of metadata is not UTF-8, which crashes the library.
    crashing = (PHOTOS / "turned.heic").read_bytes().replace(b"Exif", b"E\xffif", 1)
    with pytest.raises(BrokenImageError):
        open_image(io.BytesIO(crashing))
    size_at = photo.index(b"ispe") + 8
    huge = photo[:size_at] + struct.pack(">II", 12_000, 12_000) + photo[size_at + 8 :]
    with pytest.raises(InputError, match="120,000,000 pixels"):
        open_image(io.BytesIO(huge))


def test_subfolders_are_classes_and_only_the_text_is_a_feature():
    labelled = read_examples(write_files("notes", NOTES), DataOptions())
    features = labelled.example_features
    assert features.frame.columns == ["text"]
    assert dict(zip(features.frame["text"], labelled.y, strict=True)) == {
        text: name.partition("/")[0] for name, text in NOTES.items() if "/" in name
    }
    assert labelled.data.cells.frame["path"].to_list()[:2] == [
        str(Path("notes", name)) for name in ("a.txt", "b.txt")
    ]


@pytest.mark.parametrize(
    ("names", "kind", "n_read"),
    [
        ("a.png README.md LICENSE.txt", "image", 1),
        ("img/a.png img/b.png labels/a.txt labels/b.txt classes.txt", "image", 2),
        ("a.png a.png.txt", "image", 1),
        ("a.txt b.md logo.png", "text", 2),
        ("README.md x/README.md x/a.txt .hidden.txt", "text", 2),
    ],
)
def test_stray_files_do_not_change_a_folder_s_kind(names, kind, n_read):
    with collect_notices() as notices:
        found, contents = read_folder(write_files("set", dict.fromkeys(names.split(), "words")))
    assert (found.column, len(contents)) == (kind, n_read)
    assert "skipped" in str(notices[0])


def test_an_evenly_mixed_folder_needs_an_option(nearshot):
    folder = write_files(
        "set", dict.fromkeys(["x/a.png", "x/b.txt", "y/c.png", "y/d.txt"], "words")
    )
    assert "with --use image or --use text" in nearshot("evaluate", folder).err
    for column, form in {"image": "images", "text": "texts"}.items():
        assert read_examples(folder, DataOptions(use=(column,))).data.features.form == form


def test_texts_read_alike_however_they_were_saved():
    text = "The café was closed.\nWe had a crème brûlée next door."
    saved = {
        f"{name}.txt": text.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "cp1252")
    }
    saved["windows.txt"] = text.replace("\n", "\r\n") + "\r\n"
    folder = write_files(
        "set", saved | {"empty.txt": "", "binary.txt": bytes(range(256)) + b"\xd8"}
    )
    (folder / "gone.txt").symlink_to("nowhere")
    with collect_notices() as notices:
        _, contents = read_folder(folder)
    expected = dict.fromkeys(saved, text) | {"empty.txt": ""}
    assert {path.name: content for path, content in contents.items()} == expected
    assert "not UTF-8: 'cp1252.txt'" in str(notices[0])
    assert "2 broken text files: 'binary.txt', 'gone.txt'" in str(notices[1])


def test_empty_files_are_rows_but_not_examples():
    write_files("notes", {"food/0.txt": " \n"})
    with pytest.raises(InputError, match="every labelled row is missing or empty"):
        read_examples(Path("notes"), DataOptions())
    with collect_notices() as notices:
        labelled = read_examples(write_files("notes", NOTES), DataOptions())
    assert (len(labelled.data.cells), len(labelled.y)) == (7, 4)
    assert "leaving out 1 labelled row" in str(notices[-1])


@pytest.mark.parametrize("limit", ["CELL_LENGTH", "FOLDER_FILES", "TEXT_FILES_BYTES"])
def test_a_folder_past_a_limit_is_refused(monkeypatch, limit):
    monkeypatch.setattr(limits, limit, limits.Limit(5, "things"))
    with pytest.raises(InputError, match="over the limit of 5 things"):
        read_folder(write_files("notes", NOTES))


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_one_private_text_keeps_outputs_private():
    write_files("notes", NOTES)
    Path("notes/food/2.md").chmod(0o600)
    with track_inputs():
        read_folder(Path("notes"))
        assert allowed_mode(Path("out.csv"), 0o666, None) == 0o600


def test_folders_and_tables_of_text_answer_each_other(nearshot):
    write_files("notes", NOTES)
    write_files("new", {name: NOTES[name] for name in ("a.txt", "b.txt")})
    Path("new.csv").write_text(f"id,note\n1,{NOTES['a.txt']}\n2,{NOTES['b.txt']}\n")
    lines = [f"{text},{name.partition('/')[0]}\n" for name, text in NOTES.items() if "/" in name]
    Path("old.csv").write_text("message,label\n" + "".join(lines))
    nearshot("fit", "old.csv", "--target", "label", *FAST, "-o", "old.nearshot")
    for arguments in (
        ("notes", "new.csv", *FAST),
        ("old.nearshot", "new"),
        ("new", "--classes", "food,trains", *FAST),
    ):
        rows = nearshot("predict", *arguments).rows
        assert [row["prediction"] for row in rows] == ["food", "trains"]


def test_a_filled_folder_is_examples_again_from_anywhere(nearshot, monkeypatch):
    write_files("notes", NOTES)
    Path("out").mkdir()
    nearshot("predict", "notes", "--fill", "--explain", 1, *FAST, "-o", "out/filled.xlsx")
    monkeypatch.chdir("notes/food")
    row = read_table(Path("../../out/filled.xlsx")).frame.row(0, named=True)
    assert (row["excerpt"], row["label"]) == (NOTES["a.txt"], "food")
    assert Path("../../out", row["evidence_1_path"]).read_text() == row["evidence_1_text"]
    labelled = read_examples(Path("../../out/filled.xlsx"), DataOptions())
    assert sorted(labelled.data.features.frame["text"]) == sorted(NOTES.values())
    assert labelled.y.tolist() == ["food", "food", "trains", "trains"]


def test_labels_follow_their_texts_when_files_change_names():
    write_files("notes", {f"{n}.txt": f"Note number {n}. " * 100 for n in range(1, 4)})
    with job_for("notes", classes="x,y") as job:
        save(job, {0: "x", 2: "y"})
        assert job.visible_cells.frame.row(0) == (
            str(Path("notes/1.txt")),
            ("Note number 1. " * 100).strip(),
        )
    for n in (3, 2, 1):
        Path(f"notes/{n}.txt").rename(f"notes/{n + 1}.txt")
    Path("notes/1.txt").write_text("A new note under an old name.")
    with job_for("notes", classes="x,y") as job:
        export_rows(job.labelled, job, Path("out.csv"), with_predictions=False, raw=False)
    rows = read_table(Path("out.csv")).frame.drop_nulls("label")
    assert dict(rows["path", "label"].rows()) == {
        str(Path("notes/2.txt").absolute()): "x",
        str(Path("notes/4.txt").absolute()): "y",
    }

"""The same command goes on where it stopped, with the classes as they were left."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from nearshot.labelling.storage.label_file import Entry
from nearshot.workflows.export import export_rows

from servers import job_for
from support import drawing


def give(job, row, value):
    job.store.save_changes({row: Entry(job.store.entry(row).stamp, "label", value, "to learn")})


def open_rows(rows, name="rows.csv", **options):
    rows.to_csv(name, index=False)
    return job_for(name, **options)


def labels(rows, **options):
    """Return each row's label, by the index that the file never holds."""
    with open_rows(rows, **options) as job:
        return {rows.index[row]: e.value for row, e in job.store.entries.items() if e.value}


def notice_text(job):
    return " ".join(map(str, job.notices))


PETS = pd.DataFrame(
    {"size": [1, 1, 1, 2, 2, 3], "label": ["cat", "dog", None, "dog", "cat", "hen"]}
).assign(coat="short")


@pytest.mark.parametrize("order", [[5, 4, 3, 2, 1, 0], [1, 0, 2, 4, 3, 5], [2, 0, 1, 5, 3, 4]])
def test_equal_rows_keep_their_own_labels_through_a_rename_and_a_sort(order):
    with open_rows(PETS) as job:
        job.class_editor.edit("cat", "", "feline", "")
        job.class_editor.edit("dog", "", "canine", "")
        give(job, 2, "hen")
    expected = ["feline", "canine", "hen", "canine", "feline", "hen"]
    assert labels(PETS.loc[order]) == dict(enumerate(expected))


@pytest.mark.parametrize("task", ["classification", "multilabel"])
def test_a_renamed_or_removed_class_stays_so_when_its_rows_are_edited(task):
    with open_rows(PETS, task=task) as job:
        job.class_editor.edit("cat", "", "feline", "")
        job.class_editor.remove("hen", None)
    with open_rows(PETS.assign(size=[7, 1, 1, 2, 2, 9]), task=task) as job:
        assert set(job.store.classes) == {"dog", "feline"}
        assert job.store.class_counts() == {"feline": 2, "dog": 2}
        assert "saved label" not in notice_text(job)
        assert ("class that was removed" in notice_text(job)) == (task == "classification")


def test_classes_that_swap_their_names_stay_swapped():
    with open_rows(PETS) as job:
        for old, new in [("cat", "other"), ("dog", "cat"), ("other", "dog")]:
            job.class_editor.edit(old, "", new, "")
    edited = PETS.assign(size=[7, 1, 1, 2, 2, 3])
    assert labels(edited) == {0: "dog", 1: "cat", 3: "cat", 4: "dog", 5: "hen"}


def test_a_label_that_was_overruled_for_a_while_comes_back_under_its_new_name():
    rows = PETS.assign(size=range(6), label=None)
    with open_rows(rows, classes="cat,dog") as job:
        give(job, 0, "cat")
    with open_rows(rows.assign(label=["dog", *[None] * 5])) as job:
        job.class_editor.edit("cat", "", "feline", "")
    assert labels(rows) == {0: "feline"}


def test_a_row_s_first_label_counts_again_when_it_is_typed_back_into_the_file():
    rows = PETS.assign(size=range(6))
    with open_rows(rows) as job:
        give(job, 0, "dog")
    assert labels(rows.assign(label=["dog", *rows.label[1:]]))[0] == "dog"
    with open_rows(rows) as job:
        assert (job.store.entry(0).value, job.store.n_overruled) == ("cat", 1)


@pytest.mark.parametrize("is_older", [True, False])
def test_an_export_from_before_the_latest_changes_does_not_undo_them(is_older):
    rows = PETS.assign(size=range(6), label=None)
    with open_rows(rows, classes="cat,dog") as job:
        give(job, 0, "dog")
        job.store.save_changes({1: Entry(0, "clear", None, None)})
    export = rows.assign(label=["cat", "cat", *[None] * 4])
    export.to_csv("rows.csv", index=False)
    if is_older:
        os.utime("rows.csv", (0, 0))
    with job_for("rows.csv") as job:
        assert job.store.n_overruled == (0 if is_older else 2)
    assert labels(export) == ({0: "dog"} if is_older else {0: "cat", 1: "cat"})  # Saved again.


def test_a_skip_hides_no_label_of_an_older_file():
    rows = PETS.assign(size=range(6))
    with open_rows(rows.assign(label=None), classes="cat,dog") as job:
        job.store.save_changes({0: Entry(0, "skip", None, "to learn")})
    rows.to_csv("rows.csv", index=False)
    os.utime("rows.csv", (0, 0))
    with job_for("rows.csv") as job:
        assert job.store.entry(0).value == "cat"


def as_version_1(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as file:
        file.executescript(
            """ALTER TABLE rows DROP COLUMN keys; ALTER TABLE rows DROP COLUMN n_rows;
            ALTER TABLE rows DROP COLUMN opening; ALTER TABLE labels DROP COLUMN marks;
            ALTER TABLE estimates ADD COLUMN lower; ALTER TABLE estimates ADD COLUMN upper;
            DELETE FROM settings WHERE name = 'renames'; PRAGMA user_version = 1"""
        )


def test_a_rename_in_a_file_of_version_1_is_read_from_its_rows():
    with open_rows(PETS) as job:
        job.class_editor.edit("cat", "", "feline", "")
    as_version_1("rows.csv.label.labels.sqlite")
    assert labels(PETS.assign(size=[7, 1, 1, 2, 2, 3]))[0] == "feline"


def test_classes_that_a_spreadsheet_respells_are_the_same_classes():
    rows = PETS.assign(size=range(6), label=["07", "08", None, "08", "07", "07"])
    with open_rows(rows) as job:
        give(job, 2, "07")
        give(job, 0, "08")
    with open_rows(rows.assign(label=rows.label.str[1])) as job:
        assert job.store.class_counts() == {"07": 3, "08": 3}
        assert (list(job.store.classes), job.store.n_overruled) == (["07", "08"], 0)


@pytest.mark.parametrize(
    ("levels", "classes"), [("1,2,3", None), ("low,medium,high", "low,medium,high")]
)
def test_a_rating_resumes_after_a_level_is_renamed(levels, classes):
    low, middle, high = levels.split(",")
    rows = PETS.assign(size=range(6), label=[low, high, None, middle, low, high])
    with open_rows(rows, task="ordinal", classes=classes) as job:
        job.class_editor.edit(middle, "", "so-so", "")
        give(job, 2, "so-so")
    with open_rows(rows, task="ordinal", classes=classes) as job:
        assert list(job.store.classes) == [low, "so-so", high]
        job.catch_up()
        assert job.teacher.predictions.model.examples.coder.labels.tolist() == [low, "so-so", high]


@pytest.fixture
def photos():
    Path("photos").mkdir()
    for seed in range(3):
        drawing("ellipse", seed).save(f"photos/{seed}.png")
    with job_for("photos", "animal", classes="cat,dog") as job:
        give(job, 0, "cat")
        give(job, 2, "dog")


def exported_photos():
    with job_for("photos", "animal", classes="cat,dog") as job:
        export_rows(job.labelled, job, Path("out.csv"), with_predictions=False, raw=False)
    rows = pd.read_csv("out.csv").dropna(subset="animal")
    return {Path(path).name: animal for path, animal in zip(rows.path, rows.animal, strict=True)}


def test_a_folder_of_photos_resumes_under_its_target_s_name(photos):
    assert exported_photos() == {"0.png": "cat", "2.png": "dog"}
    Path("photos/0.png").rename("photos/9.png")
    assert exported_photos() == {"9.png": "cat", "2.png": "dog"}


def test_photos_resume_though_version_1_called_their_target_label(photos):
    as_version_1("photos.animal.labels.sqlite")
    with closing(sqlite3.connect("photos.animal.labels.sqlite")) as file, file:
        file.execute("""UPDATE settings SET value = '"label"' WHERE name = 'target'""")
    assert exported_photos() == {"0.png": "cat", "2.png": "dog"}


def test_labels_under_the_input_s_earlier_name_are_pointed_to():
    rows, hint = PETS.assign(size=range(6), label=None), "inbox.csv.label.labels.sqlite"
    with open_rows(rows, "inbox.csv", classes="cat,dog") as job:
        give(job, 1, "dog")
    with open_rows(rows, "inbox.csv"), open_rows(rows, "inbox.txt") as job:
        assert hint in notice_text(job)  # Its page is still open.
    with open_rows(rows[::-1], "copy.csv") as job:
        assert hint in notice_text(job)
    with open_rows(rows.assign(size=range(10, 16)), "unrelated.csv") as job:
        assert hint not in notice_text(job)
    shutil.move(hint, "copy.csv.label.labels.sqlite")
    assert labels(rows[::-1], name="copy.csv") == {1: "dog"}

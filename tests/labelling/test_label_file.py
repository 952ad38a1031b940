"""Nothing that was labelled is lost, whatever happens to the input or the file."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from nearshot import NearshotError
from nearshot.labelling.storage.label_file import VERSION, Entry
from nearshot.labelling.storage.label_store import ChangedElsewhereError

from servers import command, job_for
from support import FIXTURES

FILE = Path("rows.csv.label.labels.sqlite")
ROWS = pd.DataFrame(
    {
        "id": ["r1", "r2", "r3", "r4", "r5"],
        "x": [1.5, 2, 2, 4, 5],
        "kind": list("abbcd"),
        "label": None,
    }
)


def write(rows):
    rows.to_csv("rows.csv", index=False)


def give(job, row, value, picked="to learn", action="label"):
    job.store.save_changes({row: Entry(job.store.entry(row).stamp, action, value, picked)})


def labels(job):
    snapshot = job.store.snapshot()
    ids = job.visible_cells.frame["id"]
    return {
        ids[row]: entry.value for row, entry in zip(snapshot.rows, snapshot.entries, strict=True)
    }


@pytest.fixture
def started():
    write(ROWS)
    with job_for("rows.csv", classes="cat,dog") as job:
        for row, value in {0: "cat", 2: "dog", 4: "cat"}.items():
            give(job, row, value)
    return {"r1": "cat", "r3": "dog", "r5": "cat"}


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows,
        lambda rows: rows[::-1],
        lambda rows: rows.rename(columns={"x": "X", "kind": "Kind"}),
        lambda rows: pd.concat([rows.assign(id=list("vwxyz")), rows]),
        lambda rows: rows[["label", "kind", "x", "id"]].assign(note=list("pqrst")),
        lambda rows: rows.assign(x=rows.x.map("{:.2f}".format), kind=rows.kind.str.upper()),
    ],
    ids=["same", "sorted", "recased", "grown with copies", "other columns", "respelled"],
)
def test_labels_follow_their_rows(started, change):
    write(change(ROWS))
    with job_for("rows.csv") as job:
        assert labels(job) == started
        assert list(job.store.classes) == ["cat", "dog"]


def test_a_row_that_is_gone_is_reported_and_its_label_comes_back_with_it(started):
    write(ROWS[1:])
    with job_for("rows.csv") as job:
        assert labels(job) == {"r3": "dog", "r5": "cat"}
        assert "matches 1 saved label" in " ".join(map(str, job.notices))
        job.class_editor.edit("cat", "", "feline", "")
    write(ROWS)
    with job_for("rows.csv") as job:
        assert labels(job) == {"r1": "feline", "r3": "dog", "r5": "feline"}


def test_the_later_of_the_page_s_label_and_the_input_s_counts(started):
    write(ROWS.assign(label=["dog", "cat", None, None, None]))
    with job_for("rows.csv") as job:
        assert labels(job) == started | {"r1": "dog", "r2": "cat"}
        assert job.store.n_overruled == 1
        give(job, 1, "dog")
        give(job, 0, None, None, "clear")
    with job_for("rows.csv") as job:
        assert labels(job) == {"r2": "dog", "r3": "dog", "r5": "cat"}


def test_changes_to_classes_last_though_the_codebook_is_passed_again(started):
    with job_for("rows.csv", classes="cat,dog,hen,owl") as job:
        job.class_editor.edit("cat", "", "feline", "it purrs")
        job.class_editor.remove("dog", "hen")
        job.class_editor.remove("owl", None)
        with pytest.raises(NearshotError, match="'hen' already"):
            job.class_editor.add(" Hen. ")
    with job_for("rows.csv", classes="cat,dog,hen,owl") as job:
        assert job.store.classes == {"feline": "it purrs", "hen": ""}
        assert labels(job) == {"r1": "feline", "r3": "hen", "r5": "feline"}
        job.class_editor.remove("feline", None)
        assert labels(job) == {"r3": "hen"}


def test_a_change_from_a_stale_tab_is_refused_whole(started):
    with job_for("rows.csv") as job:
        with pytest.raises(ChangedElsewhereError):
            job.store.save_changes({row: Entry(0, "label", "dog", None) for row in (1, 0)})
        assert labels(job) == started


def test_a_full_disk_is_reported_and_changes_nothing(started):
    write(ROWS.assign(note="long " * 5000))
    with job_for("rows.csv", ignore=("note",)) as job:
        job.store.file.database._disk.execute("PRAGMA max_page_count = 1")
        with pytest.raises(NearshotError, match=r"Not saved.*disk is full"):
            give(job, 3, "dog")
        assert labels(job) == started
        job.store.file.database._disk.execute("PRAGMA max_page_count = 1000")
        give(job, 3, "dog")
        FILE.rename("moved")
        with pytest.raises(NearshotError, match="moved or deleted"):
            give(job, 1, "dog")
    Path("moved").rename(FILE)
    with job_for("rows.csv", ignore=("note",)) as job:
        assert labels(job) == started | {"r4": "dog"}


@pytest.mark.parametrize("put_back", [os.replace, shutil.copyfile], ids=["replaced", "overwritten"])
@pytest.mark.parametrize("labels_after", [{}, {"r2": "cat"}])
def test_an_earlier_copy_from_a_sync_tool_loses_no_label(started, put_back, labels_after):
    shutil.copy(FILE, "copy")
    with job_for("rows.csv") as job:
        give(job, 3, "dog")
        put_back("copy", FILE)
        for value in labels_after.values():
            give(job, 1, value)
    with job_for("rows.csv") as job:
        assert labels(job) == started | {"r4": "dog"} | labels_after
    assert not list(Path().glob("*replacement*"))


def test_a_label_after_a_replacement_outlives_a_kill(started):
    with command("label", "rows.csv", "--target", "label", "--no-browser") as (_, client):
        Path(shutil.copy(FILE, "copy")).replace(FILE)
        change = {"row": 3, "stamp": 0, "action": "label", "value": "dog"}
        client("api/labels", {"changes": [change]})
    with job_for("rows.csv") as job:
        assert labels(job) == started | {"r4": "dog"}


def test_a_replacement_with_other_labels_is_kept_beside_ours(started):
    shutil.copy(FILE, "earlier")
    with job_for("rows.csv") as job:
        give(job, 1, "dog")
    FILE.rename("theirs")
    Path("earlier").rename(FILE)
    with job_for("rows.csv") as job:
        Path("theirs").replace(FILE)
        give(job, 3, "dog")
    assert f"kept as {FILE}.replacement-1" in str(job.notices[-1])
    with job_for("rows.csv") as job:
        assert labels(job) == started | {"r4": "dog"}
    Path(f"{FILE}.replacement-1").replace(FILE)
    with job_for("rows.csv") as job:
        assert labels(job) == started | {"r2": "dog"}


@pytest.mark.parametrize("is_new", [True, False])
def test_the_file_is_as_private_as_its_input(started, is_new):
    Path("rows.csv").chmod(0o600)
    FILE.unlink() if is_new else FILE.chmod(0o644)
    with command("label", "rows.csv", "--target", "label", "--no-browser") as (_, client):
        client("api/classes", {"action": "add", "name": "hen"})
        assert {path.stat().st_mode & 0o777 for path in Path().glob(f"{FILE}*")} == {0o600}


def run_sql(statement):
    with closing(sqlite3.connect(FILE)) as database:
        database.execute(statement)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: run_sql(f"PRAGMA user_version = {VERSION + 1}"), "Upgrade nearshot"),
        (lambda: run_sql("PRAGMA application_id = 7"), "another program's"),
        (lambda: FILE.write_bytes(FILE.read_bytes()[:5000]), "cannot be used as a file of labels"),
        (lambda: FILE.write_text("some notes of mine " * 20), "not a database"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_and_left_alone(started, nearshot, spoil, message):
    spoil()
    before, result = FILE.read_bytes(), nearshot("label", "rows.csv", "--target", "label")
    assert (result.status, message in result.err, FILE.read_bytes()) == (2, True, before)


def test_other_mistakes_are_refused_before_the_page_opens(started, nearshot):
    def refusal(*more):
        result = nearshot("label", "rows.csv", *more)
        assert result.status == 2
        return result.err

    with job_for("rows.csv"):
        assert "open in another program" in refusal("--target", "label")
    assert "holds labels for classification" in refusal("--target", "label", "--task", "regression")
    assert "is an input" in refusal("--target", "label", "--labels", "rows.csv")
    assert "--group" in refusal("--target", "new", "--group", "kind")
    assert "Rename the target" in refusal("--target", "confidence")
    assert {path.name for path in Path().iterdir()} == {"rows.csv", FILE.name}


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_files_of_every_version_open_whole(version):
    shutil.copytree(FIXTURES / f"labels-{version}", ".", dirs_exist_ok=True)
    with job_for("rows.csv") as job:
        assert job.store.classes == {"feline": "it purrs", "dog": "", "héron": ""}
        assert {row: (e.action, e.value, e.picked) for row, e in job.store.entries.items()} == {
            0: ("label", "feline", "at random"),
            1: ("skip", None, "to learn"),
            2: ("check", "héron", "to learn"),
            3: ("clear", None, None),
            4: ("label", "dog", "confirmed"),
        }
        assert (job.store.settings["goal"], job.store.file.curve) == (0.8, [(3, 0.5)])
    with job_for("rows.csv", "tags") as job:
        assert labels(job) == {"r1": ["big", "old"], "r2": []}
    with job_for("rows.csv", "price") as job:
        assert (labels(job), job.store.settings["tolerance"]) == ({"r1": 1200.5, "r4": -3}, 10)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_labels_of_every_version_follow_a_resave_and_a_sort(version):
    shutil.copytree(FIXTURES / f"labels-{version}", ".", dirs_exist_ok=True)
    write(ROWS[::-1].assign(x=ROWS.x.map("{:.2f}".format)).rename(columns={"kind": "sort"}))
    with job_for("rows.csv") as job:
        assert labels(job) == {"r1": "feline", "r3": "héron", "r5": "dog"}


def test_a_finished_job_keeps_its_promise_and_its_answers():
    shutil.copytree(FIXTURES / "labels-3", ".", dirs_exist_ok=True)
    expected = json.loads(Path("finished.json").read_text())
    with job_for("finished.csv") as job:
        assert job.goal.advise().promise == expected["promise"]
        is_open = job.goal.proof_state().is_open
        assert job.goal.answers().values[is_open].tolist() == expected["answers"]

"""A class that was merged or removed can be brought back, with its labels."""

import random

import pandas as pd
import pytest

from nearshot.errors import InputError
from nearshot.labelling.storage.label_file import Entry

from servers import job_for

PETS = pd.DataFrame(
    {"size": [3, 1, 4, 15, 9, 26], "label": ["cat", "dog", None, "hen", "cat", None]}
)


def open_rows(rows=PETS, **options):
    rows.to_csv("rows.csv", index=False)
    return job_for("rows.csv", **options)


def give(job, row, value, picked="to learn"):
    job.store.save_changes({row: Entry(job.store.entry(row).stamp, "label", value, picked)})


def state(job):
    labels = {row: (e.value, e.picked) for row, e in job.store.entries.items() if e.value}
    return list(job.store.classes.items()), labels


@pytest.mark.parametrize("task", ["classification", "multilabel"])
@pytest.mark.parametrize("seed", range(4))
def test_undoing_any_merges_and_removals_leaves_what_renames_alone_would(task, seed):
    rng, names = random.Random(seed), ["cat", "dog", "hen", "owl"]
    steps = [(rng.random() < 0.5, rng.random(), rng.random()) for _ in range(6)]

    def labelled(job):
        job.class_editor.edit("dog", "", "dog", "it barks")
        give(job, 2, ["cat", "owl"] if task == "multilabel" else "owl", "at random")

    options = {"task": task, "classes": ",".join(names)}
    with open_rows(**options) as job:
        labelled(job)
        renames = []
        for is_rename, first, second in steps:
            others = list(job.store.classes)
            old = others.pop(int(first * len(others)))
            if is_rename or not others:
                renames.append((old, job.store.classes[old], old + "s", job.store.classes[old]))
                job.class_editor.edit(*renames[-1])
            else:
                job.class_editor.remove(old, [*others, None][int(second * (len(others) + 1))])
        while job.class_editor.removals:
            job.class_editor.restore(job.class_editor.removals[-1].name)
        undone = state(job)
    PETS.to_csv("other.csv", index=False)
    with job_for("other.csv", **options) as job:
        labelled(job)
        for rename in renames:
            job.class_editor.edit(*rename)
        assert undone == state(job)
    with open_rows(**options) as job:
        assert undone == state(job)


def test_a_row_that_was_changed_since_keeps_its_label():
    with open_rows() as job:
        job.class_editor.remove("cat", "dog")
        give(job, 0, "hen")
        job.class_editor.restore("cat")
        assert [job.store.entry(row).value for row in (0, 1, 4)] == ["hen", "dog", "cat"]


def test_choosing_the_same_kind_again_keeps_the_undo():
    with open_rows(PETS.assign(label=None), classes="cat,dog") as job:
        give(job, 0, "cat")
        job.class_editor.remove("cat", None)
        job.set_kind(job.store.kind)
        job.class_editor.restore("cat")
        assert job.store.entry(0).value == "cat"


def test_a_name_that_is_in_use_again_must_be_given_up_first():
    with open_rows() as job:
        job.class_editor.remove("cat", "dog")
        job.class_editor.edit("dog", "", "cat", "")
        with pytest.raises(InputError, match="a class 'cat' already"):
            job.class_editor.restore("cat")
        job.class_editor.edit("cat", "", "hound", "")
        job.class_editor.restore("cat")
    with open_rows(PETS.assign(label=["cat", "dog", "dog", "hen", "cat", "cat"])) as job:
        assert job.store.class_counts() == {"cat": 3, "hound": 2, "hen": 1}


def test_the_label_of_a_row_that_is_not_in_the_input_comes_back_too():
    with open_rows() as job:
        give(job, 5, "hen")
    with open_rows(PETS[:5]) as job:
        job.class_editor.remove("hen", None)
        job.class_editor.restore("hen")
    with open_rows() as job:
        assert job.store.entry(5).value == "hen"

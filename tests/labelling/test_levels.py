"""The order of a rating's levels is the person's, and the model follows it."""

import pandas as pd
import pytest

from nearshot.errors import InputError
from nearshot.labelling.storage.label_file import Entry

from servers import job_for


@pytest.fixture(autouse=True)
def _rows():
    pd.DataFrame({"size": [n * 7 % 30 for n in range(30)]}).to_csv("rows.csv", index=False)


def rating(classes=None):
    """Open a job that rates rows.csv, for a `with` block."""
    return job_for("rows.csv", task="ordinal", classes=classes)


def order(classes=None):
    """Open the job with these `classes`, and return its levels in order, joined by commas."""
    with rating(classes) as job:
        return ",".join(job.store.classes)


def test_numbers_take_their_places_in_whatever_order_they_are_met():
    with rating() as job:
        met = ["4", "2", "5", "1", "3", "3.5"]
        assert [job.class_editor.add(name) for name in met] == met
        job.class_editor.edit("2", "", "7", "")
    assert order() == "1,3,3.5,4,5,7"


@pytest.mark.parametrize(
    ("name", "cause"), [("banana", "levels are numbers"), ("2.0", "a level '2' already")]
)
def test_a_scale_of_numbers_takes_only_a_new_number(name, cause):
    with rating("1,2,3") as job, pytest.raises(InputError, match=cause):
        job.class_editor.add(name, after="3")
    assert order() == "1,2,3"


def test_a_level_in_words_needs_its_place_and_can_be_moved():
    with rating() as job:
        job.class_editor.add("good")
        with pytest.raises(InputError, match="Say where 'bad' goes"):
            job.class_editor.add("bad")
        job.class_editor.add("bad", after="")
        job.class_editor.add("fair", after="good")
        for row, level in enumerate(["good", "bad", "fair"] * 2):
            job.store.save_changes({row: Entry(0, "label", level, "to learn")})
        job.catch_up()
        assert job.teacher.current_model().model.examples.coder.labels.tolist() == [
            "bad",
            "good",
            "fair",
        ]
        job.class_editor.move("fair", after="bad")
        assert job.teacher.current_model().model.examples.coder.labels.tolist() == [
            "bad",
            "fair",
            "good",
        ]
    assert order() == "bad,fair,good"


def test_a_later_list_of_classes_sets_the_order_once():
    assert order("good,bad,fair") == "good,bad,fair"
    assert order("bad,fair,good") == "bad,fair,good"
    assert order("awful,bad,fair,good") == "awful,bad,fair,good"
    with rating("awful,bad,fair,good") as job:
        job.class_editor.move("awful", after="bad")
        job.class_editor.edit("fair", "", "so-so", "")
    assert order() == order("awful,bad,fair,good") == "bad,awful,so-so,good"
    assert order("good,fair,bad,awful") == "good,so-so,bad,awful"


def test_a_list_that_leaves_a_level_with_no_place_is_refused():
    assert order("good,bad,fair") == order("good,fair") == "good,bad,fair"
    for classes in ("bad,good", "awful,good,bad"):
        with pytest.raises(InputError, match="cannot be told: 'fair'"):
            order(classes)
    assert order() == "good,bad,fair"

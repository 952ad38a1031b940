"""Working out which kind of target a column, or a Python caller's `y`, holds."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearshot.data.cells import as_text, column_from_cells, format_cell
from nearshot.data.gaps import drop_missing_marks
from nearshot.data.label_sets import LabelSetFormat, holds_lists
from nearshot.data.lists import are_choices
from nearshot.data.multilabel_inputs import as_label_sets
from nearshot.data.numbers import holds_numbers, parse_number
from nearshot.data.placeholders import LooksUnlabelled, find_placeholder, unlabelled_option
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.notices import Notice, notify
from nearshot.targets.classes import CLASSES
from nearshot.targets.kind import TargetKind
from nearshot.targets.label_sets import LABEL_SETS
from nearshot.targets.notation import Array
from nearshot.targets.numbers import NUMBERS
from nearshot.targets.ratings import RATINGS
from nearshot.wording import Option

_MOST_NUMBERED_CLASSES = 10
"""The most distinct whole numbers that are taken as classes just because they repeat."""


class TaskInferred(Notice):
    """The task that the target column was taken to be."""

    task: str
    target: str
    says = "Task: {task} of {target:quote}."
    severity = "routine"


class TaskInferredFromNumbers(TaskInferred):
    """The task that a column of numbers was taken to be, where the other is possible too."""

    distinct: int
    other: str
    option: Option
    says = (
        "Task: {task} of {target:quote}, which holds {distinct:#distinct number}. For {other}, "
        "pass {option}."
    )


class PerhapsRatings(Notice):
    """A few numbers were taken as classes, and may be levels."""

    says = "If those numbers are ratings, {option} uses their order."
    severity = "routine"
    option = Option("task", RATINGS.task)
    warns_in_python = False


class SeveralLabels(NamedTuple):
    """A Python caller's `y` that gives rows several labels."""

    kind: TargetKind
    form: LabelSetFormat
    """The shape in which the caller gave them, and in which predictions go back."""
    y: Array


def implied_task(table: Table, targets: Sequence[str], separator: str | None) -> str | None:
    """Return "multilabel" if the input shows that rows have several labels, or else None.

    It does if there are several columns in `targets`, if the user gave a `separator` of labels, or
    if a target cell is a bracketed list of several items. Cells like "a|b" do not count. The user
    is told of a multilabel task.
    """
    is_stated = separator is not None or len(targets) > 1
    if not (is_stated or any(holds_lists(table, target) for target in targets)):
        return None
    notify(TaskInferred(LABEL_SETS.task, "|".join(targets)))
    return LABEL_SETS.task


def infer_task(table: Table, target: str) -> str:
    """Return "classification" or "regression" for the column `target`, and tell the user which.

    It is regression if the column holds numbers, unless they look like codes for classes, as up to
    ten whole numbers that repeat do, or like multiple-choice answers such as "1;3".
    """
    texts = as_text(table.frame[target]).drop_nulls()
    if not holds_numbers(table.frame[target]) or are_choices(table, Counter(texts)):
        notify(TaskInferred(CLASSES.task, target))
        return CLASSES.task
    texts = drop_missing_marks(texts)
    kind, other = (CLASSES, NUMBERS) if _are_class_codes(texts) else (NUMBERS, CLASSES)
    n_distinct = texts.filter(texts.str.contains(r"\d")).n_unique()
    option = Option("task", other.task)
    notify(TaskInferredFromNumbers(kind.task, target, n_distinct, other.task, option))
    if kind == CLASSES and 3 <= n_distinct <= _MOST_NUMBERED_CLASSES:
        notify(PerhapsRatings())
    return kind.task


def pretraining_task(y: Array, has_groups: bool) -> str:
    """Infer whether pretraining on the target values `y` is "classification" or "regression".

    `has_groups` says whether the rows are grouped into related tasks, such as schools. If not, only
    classes can be pretrained on, so whole numbers are then taken as classes. Text is too. Otherwise
    the task is inferred as for a file's column.
    """
    has_fractions = y.dtype.kind == "f" and (y % 1).any()
    if not has_groups and not has_fractions:
        return CLASSES.task
    return infer_task(Table(column_from_cells("y", y.tolist()).to_frame()), "y")


def read_several_labels(
    y: Any,
    classes: Sequence[Any],
    *,
    ordered: bool,
    fitted_kind: TargetKind | None,
    fitted_form: LabelSetFormat | None,
) -> SeveralLabels | None:
    """Read a classifier's `y` as sets of labels. Return None if it gives each row one class.

    The result holds the kind of target, the form that `y` had, and the array of sets. `classes`
    name the columns of a 0/1 matrix. `fitted_kind` and `fitted_form` are those of the examples that
    the classifier has already, if any. If they have sets, single classes are read as sets too. Sets
    are refused if those examples have one label each, or if the classes are `ordered`.
    """
    had_sets = fitted_kind == LABEL_SETS
    sets_and_form = as_label_sets(y, classes, fitted_form if had_sets else None)
    if not sets_and_form:
        return None
    if ordered:
        raise InputError("ordered=True needs one level for each row, but y gives rows several.")
    if fitted_kind and not had_sets:
        raise InputError(
            "y gives rows several labels, or none, but the examples have one each. Fit with a "
            "set of labels for each row."
        )
    sets, form = sets_and_form
    return SeveralLabels(LABEL_SETS, form, sets)


def report_minus_one(y: Any, classes: Collection[Any]) -> None:
    """Warn if a classifier's `y` seems to use -1 for no label, as parts of scikit-learn do.

    Here it is a class like any other. The user is not warned if it is among the named `classes`.
    """
    if not isinstance(y, list | tuple | np.ndarray) or -1 in classes:
        return
    labels = y.ravel().tolist() if isinstance(y, np.ndarray) else y
    counts = Counter(format_cell(label) for label in labels)
    if "-1" in counts and "-1" not in classes and find_placeholder(counts) == "-1":
        notify(LooksUnlabelled("y", "-1", unlabelled_option("-1")))


def _are_class_codes(texts: pl.Series) -> bool:
    """Return whether a column of numbers, given as text, names classes and not a quantity.

    Signs of that are leading zeros, as in "007", only 0 and 1, and two spellings of one number
    among up to three. So are, if values occur twice on average, such twins among up to ten, just
    two numbers, two to ten whole numbers, and the numbers from 0 or 1 to n in equal counts or mixed
    with words.
    """
    number_of = {
        text: min(found.values()) for text in texts.unique() if (found := parse_number(text))
    }
    numbers = set(number_of.values())
    n_spellings = len(number_of)
    do_repeat = len(texts) / max(1, n_spellings) >= 2

    if texts.str.contains(r"^0\d+$").any():
        return True
    # Two spellings of one number, as in sections 1.1 and 1.10, are two codes.
    has_twins = len(numbers) < n_spellings <= _MOST_NUMBERED_CLASSES
    if has_twins and (do_repeat or n_spellings <= 3):
        return True
    if len(numbers) < 2 or any(number % 1 for number in numbers):
        return len(numbers) == 2 and do_repeat
    if len(numbers) <= _MOST_NUMBERED_CLASSES:
        return do_repeat or numbers == {0, 1}
    nonzero = numbers - {0}
    are_consecutive = nonzero == set(range(1, len(nonzero) + 1))
    is_balanced = texts.unique_counts().n_unique() == 1
    has_words = n_spellings < texts.n_unique()
    return are_consecutive and (is_balanced or has_words) and do_repeat

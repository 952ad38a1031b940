"""Every kind of target by the name of its task, and which kind a column holds."""

from collections.abc import Sequence

import polars as pl

from nearshot.data.cells import as_text, column_from_cells
from nearshot.data.gaps import without_marks
from nearshot.data.label_sets import holds_lists
from nearshot.data.lists import are_choices
from nearshot.data.numbers import holds_numbers, readings
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.notices import Notice, notify
from nearshot.targets.classes import Classes
from nearshot.targets.label_sets import LabelSets
from nearshot.targets.numbers import Numbers
from nearshot.targets.ratings import Ratings
from nearshot.targets.target import Array, Target
from nearshot.wording import Option, quote, suggestion

TARGETS: dict[str, type[Target]] = {
    kind.task: kind for kind in (Classes, LabelSets, Numbers, Ratings)
}
TASK_OF_CLASSES = Classes.task
"""What a list of classes implies."""
TASK_OF_LISTS = LabelSets.task
TASK_WITHOUT_GROUPS = Classes.task
"""With no groups, the related tasks that pretraining needs can only be classes."""


class TaskInferred(Notice):
    task: str
    target: str
    says = "Task: {task} of {target:quote}."


class TaskGuessed(TaskInferred):
    distinct: int
    other: str
    option: Option
    says = (
        "Task: {task} of {target:quote}, which holds {distinct:#distinct number}. For {other}, "
        "pass {option}."
    )


class PerhapsRatings(Notice):
    says = "If those numbers are ratings, {option} uses their order."
    option = Option("task", Ratings.task)
    is_routine = True


def find_target(task: str) -> type[Target]:
    if task not in TARGETS:
        raise InputError(f"There is no task {quote(task)}. {suggestion(str(task), TARGETS)}")
    return TARGETS[task]


def implied_task(table: Table, targets: Sequence[str], separator: str | None) -> str | None:
    """Several labels a row, where the targets or the options leave no doubt of it."""
    if separator is None and not targets[1:] and not any(holds_lists(table, t) for t in targets):
        return None
    notify(TaskInferred(TASK_OF_LISTS, "|".join(targets)))
    return TASK_OF_LISTS


def infer_task(table: Table, target: str) -> str:
    texts = as_text(table.frame[target]).drop_nulls()
    if not holds_numbers(table.frame[target]) or are_choices(table, texts.unique().to_list()):
        notify(TaskInferred("classification", target))
        return "classification"
    texts = without_marks(texts)
    tasks = ("classification", "regression")
    task, other = tasks if _are_codes(texts) else tasks[::-1]
    distinct = texts.filter(texts.str.contains(r"\d")).n_unique()
    notify(TaskGuessed(task, target, distinct, other, Option("task", other)))
    if task == "classification" and 3 <= distinct <= 10:
        notify(PerhapsRatings())
    return task


def pretraining_task(y: Array, has_groups: bool) -> str:
    if not has_groups and (y.dtype.kind != "f" or not (y % 1).any()):
        return TASK_WITHOUT_GROUPS
    return infer_task(Table(column_from_cells("y", y.tolist()).to_frame()), "y")


def _are_codes(texts: pl.Series) -> bool:
    """Whether numbers name classes: they are spelled like codes, or a few of them repeat."""
    values = {text: min(found.values()) for text in texts.unique() if (found := readings(text))}
    distinct = set(values.values())
    repeats = len(texts) / max(1, len(values))
    if texts.str.contains(r"^0\d+$").any() or (
        len(distinct) < len(values) <= 10 and (repeats >= 2 or len(values) <= 3)
    ):
        return True
    if len(distinct) < 2 or any(value % 1 for value in distinct):
        return len(distinct) == 2 and repeats >= 2
    is_numbered = distinct - {0} == set(range(1, len(distinct - {0}) + 1))
    is_balanced = texts.unique_counts().n_unique() == 1
    has_words = len(values) < texts.n_unique()
    if len(distinct) <= 10:
        return repeats >= 2 or distinct == {0, 1}
    return is_numbered and (is_balanced or has_words) and repeats >= 2

"""Turning a job into a search for one class, and settling the classes that a search needs."""

from difflib import get_close_matches

from nearshot.data.cells import fold_loosely, normalise_text
from nearshot.errors import InputError
from nearshot.evaluation.audit import check_fraction
from nearshot.labelling.job import Job
from nearshot.wording import Option, quote, suggest_choice

OTHER_CLASS = "other"
"""The class of all the remaining rows, if the user names only the one to find."""
_MIN_TYPO_SIMILARITY = 0.85


def check_goal_options(accuracy: float | None, find: object, recall: float | None) -> None:
    """Raise an `InputError` if a share is out of range, or the options name two goals."""
    if accuracy is not None:
        check_fraction(accuracy, Option("accuracy", python_text="accuracy"))
    if recall is not None:
        check_fraction(recall, Option("recall", python_text="recall"))
    if accuracy is not None and (find is not None or recall is not None):
        raise InputError(
            Option("accuracy"),
            " is for labelling every row, and ",
            Option("recall" if find is None else "find"),
            " is for finding one class. Drop one of them.",
        )


def choose_goal(job: Job, accuracy: float | None, find: str | None, recall: float | None) -> None:
    """Give a job the goal that these options name. With none of them, it keeps the one it has."""
    with job.lock:
        if accuracy is not None:
            job.set_accuracy(float(accuracy))
        if find is not None:
            _start_search(job, find)
        if recall is not None:
            if job.goal.sought is None:
                raise InputError(Option("recall"), " needs ", Option("find", "CLASS"), ".")
            job.set_required_share(float(recall))


def _start_search(job: Job, wanted: str) -> None:
    """Aim a job at finding the class `wanted`, and add that class and another if it lacks them."""
    store = job.store
    if not store.kind.supports("find"):
        raise InputError(Option("find"), f" needs one class a row, and not {store.kind.task}.")
    sought = _match_class(wanted, list(store.classes))
    if sought != job.goal.sought:
        job.goal.check_can_leave()
    if sought not in store.classes:
        sought = job.class_editor.add(sought)
    if len(store.classes) == 1:
        is_taken = fold_loosely(sought) == OTHER_CLASS
        job.class_editor.add(f"not {OTHER_CLASS}" if is_taken else OTHER_CLASS)
    if sought != job.goal.sought:
        job.set_goal("recall", find=sought)


def _match_class(wanted: str, classes: list[str]) -> str:
    """Return the class that `wanted` names, or `wanted` itself if the job needs it as a new one.

    Raise an `InputError` if it is more likely to be a slip.
    """
    by_spelling = {fold_loosely(name): name for name in classes}
    if wanted in classes or fold_loosely(wanted) in by_spelling:
        return wanted if wanted in classes else by_spelling[fold_loosely(wanted)]
    alike = [name for name in classes if name[:2] == wanted[:2]]
    if len(classes) > 1 or get_close_matches(wanted, alike, cutoff=_MIN_TYPO_SIMILARITY):
        raise InputError(
            f"There is no class {quote(wanted)} to find. {suggest_choice(wanted, classes)} If it "
            "is a new one, name it in ",
            Option("classes", python_text="classes"),
            " too.",
        )
    return normalise_text(wanted)

"""Every kind of target, by the name of its task."""

from nearshot.errors import InputError
from nearshot.targets.classes import CLASSES
from nearshot.targets.kind import TargetKind
from nearshot.targets.label_sets import LABEL_SETS
from nearshot.targets.numbers import NUMBERS
from nearshot.targets.ratings import RATINGS
from nearshot.wording import quote, suggest_choice

TARGETS = {kind.task: kind for kind in (CLASSES, LABEL_SETS, NUMBERS, RATINGS)}
DEFAULT_TASK = CLASSES.task
"""The task where nothing shows another, as when there is only a list of classes."""


def find_target(task: str) -> TargetKind:
    """Return the kind of target for a task such as "regression", or refuse an unknown name.

    The result bundles the classes that read, learn and score that task's values.
    """
    if task not in TARGETS:
        raise InputError(f"There is no task {quote(task)}. {suggest_choice(str(task), TARGETS)}")
    return TARGETS[task]

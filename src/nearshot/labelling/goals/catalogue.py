"""Every kind of goal, by the name under which a file of labels records it."""

from nearshot.errors import InputError
from nearshot.labelling.goals.accuracy import AccuracyGoal
from nearshot.labelling.goals.goal import Goal
from nearshot.labelling.goals.recall import RecallGoal
from nearshot.wording import quote, suggest_choice

GOALS: dict[str, type[Goal]] = {AccuracyGoal.name: AccuracyGoal, RecallGoal.name: RecallGoal}
DEFAULT_GOAL = AccuracyGoal.name
"""The goal of a file of labels that names none."""


def find_goal(name: str) -> type[Goal]:
    """Return the subclass of `Goal` that has this name, or refuse an unknown name."""
    if name not in GOALS:
        raise InputError(f"There is no goal {quote(name)}. {suggest_choice(name, GOALS)}")
    return GOALS[name]

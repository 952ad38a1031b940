"""Whether to go on, to check more random rows, or to stop."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from nearshot.core.promises import least_accuracy_ever
from nearshot.labelling.estimate import Estimate
from nearshot.labelling.label_file import Point
from nearshot.wording import count

FEWEST_TO_SHOW = 5
"""Random rows, below which an estimate would only mislead."""
_FEWEST_TO_JUDGE, _MOST_TO_CHECK = 15, 250
_FEWEST_FOR_PLATEAU, _LEAST_RISE = 60, 0.01


class Advice(NamedTuple):
    action: Literal["go on", "check", "stop"]
    title: str
    text: str
    rows: int = 0
    """To check."""


def percent(share: float) -> str:
    """Rounded down, as a promise must be."""
    return f"{math.floor(100 * share + 1e-9)}%"


def advise(estimate: Estimate | None, curve: Sequence[Point], owed: int, left: int) -> Advice:
    """`owed` random rows would make the sample whole again. `left` rows can still be offered."""
    if not left:
        return Advice("stop", "All done", "No row is left to offer. Export your file.")
    if owed > 1:
        reason = "Rows were added or cleared, and the random sample must cover them too."
        return Advice("check", f"Check {count(owed, 'more random row')}", reason, owed)
    if estimate is None or estimate.sample < _FEWEST_TO_JUDGE:
        reason = "One row in five is drawn at random. It takes some dozens to judge the answers."
        return Advice("go on", "Go on labelling", reason)
    (accuracy, lower, upper), goal = estimate.interval, f"{100 * estimate.goal:g}%"
    rest = count(int(estimate.is_open.sum()), "answer")
    right = "right" if estimate.tolerance is None else f"right to within {estimate.tolerance:,.12g}"
    promise = f"With 90% certainty, at least {percent(lower)} of the other {rest} are {right}."
    if lower >= estimate.goal:
        return Advice("stop", "You can stop", promise)
    if more := _rows_to_prove(estimate, min(left, _MOST_TO_CHECK)):
        reason = f"The answers look about {accuracy:.0%} {right}. That many should prove {goal}."
        return Advice("check", f"Check about {count(more, 'more random row')}", reason, more)
    if upper < estimate.goal and estimate.sample >= _FEWEST_FOR_PLATEAU and _is_flat(curve):
        reason = f"The second half of your labels brought no gain, and {goal} is out of reach."
        return Advice("stop", "More labels are unlikely to help", f"{reason} {promise}")
    state = "too close to prove" if accuracy >= estimate.goal else "short of"
    reason = f"The answers look about {accuracy:.0%} {right}, which is {state} {goal}."
    return Advice("go on", "Go on labelling", reason)


def _rows_to_prove(estimate: Estimate, most: int) -> int | None:
    """Were the next rows as often right. A few lucky ones must not pass for certainty."""
    hits, n = estimate.right.sum(), estimate.sample
    more = np.arange(5, most + 1, 5)
    lower = least_accuracy_ever(hits + more * (hits + 0.5) / (n + 1), n + more)
    is_enough = (1 - lower) * estimate.thinning() <= 1 - estimate.goal
    return int(more[is_enough][0]) if is_enough.any() else None


def _is_flat(curve: Sequence[Point]) -> bool:
    labels, accuracy = np.array(curve).reshape(-1, 4).T[:2]
    share = labels / labels.max(initial=1)
    before, now = accuracy[(share > 0.35) & (share <= 0.55)], accuracy[share > 0.9]
    return bool(len(before) and now.mean() - before.mean() < _LEAST_RISE)

"""The sentences in which a job states its promise and its advice."""

import math
from collections.abc import Mapping

import numpy as np

from nearshot.evaluation.promises import CERTAINTY
from nearshot.targets.kind import TargetKind
from nearshot.targets.notation import Array
from nearshot.wording import format_count, format_list

TEACHING = (
    "The rows that you are offered teach the model most. Once it looks good enough, its answers "
    "are frozen and checked on random rows."
)
_HARDLY = 0.2
_FEWEST_MISSED, _FEWEST_DISPUTED = 5, 8


def percent(share: float) -> str:
    return f"{100 * share:.6g}%"


def promise(n_rows: int, n_open: int, bound: int, goal: float, tolerance: float | None) -> str:
    """State that at most `bound` of the unlabelled rows are wrong. Shares are rounded down."""
    if not n_open:
        return (
            f"All {n_rows:,} rows have your own label." if n_rows > 1 else "You labelled the row."
        )
    right = "right" if tolerance is None else f"right to within {tolerance:,.12g}"
    least = min(_rounded_down(1 - bound / n_rows), 0.99)
    least = max(least, goal) if bound <= allowed_mistakes(n_rows, goal) else least
    labels = f"counting your {format_count(n_rows - n_open, 'label')} as right"
    claim = f"least {percent(least)} of the {format_count(n_rows, 'row')} are {right}, {labels}"
    if bound >= n_open:
        return f"At {claim} and the {format_count(n_open, 'other row')} as wrong."
    alone, rest = (
        min(_rounded_down(1 - bound / n_open), 0.99),
        format_count(n_open, "predicted row"),
    )
    also = f", and so are at least {percent(alone)} of the {rest} alone" if alone else ""
    return f"With {percent(CERTAINTY)} certainty, at {claim}{also}."


def allowed_mistakes(n_rows: int, goal: float) -> int:
    return math.floor((1 - goal) * n_rows + 1e-9)


def drawing(n_waiting: int, n_draws: int) -> str:
    return (
        f"The answers are frozen, and are being checked on {format_count(n_draws, 'random row')}, "
        "with "
        f"{n_waiting:,} to go. Those are shown with no guess, and a skip counts as a mistake."
    )


def mending(n_unfrozen: int, n_skipped: int) -> str:
    advice = (
        "The random rows have shown which answers can be trusted. Label the least sure of the "
        "others, and your goal is proved."
    )
    if n_unfrozen:
        advice += f" First come those with no frozen answer: {format_count(n_unfrozen, 'row')}."
    if n_skipped:
        advice += (
            f" You have {format_count(n_skipped, 'skipped row')}, and each counts as a mistake."
        )
    return advice


def too_many_skipped(n_skipped: int, allowed: int, goal: float) -> str:
    return (
        f"A goal of {percent(goal)} cannot be proved with "
        f"{format_count(n_skipped, 'skipped row')}, which "
        f"count as mistakes. Label at least {n_skipped - allowed:,} of them, or lower the goal."
    )


def weaknesses(
    kind: TargetKind, values: Array, doubts: Array, totals: Mapping[str, float]
) -> list[str]:
    """Say if these answers are nearly all the same, or nearly never a class that is expected.

    `totals` are the rows of each class that the model itself expects among them.
    """
    found, usual = [], kind.scorer.typical_value(values)
    if (values != usual).sum() <= _HARDLY * doubts.sum():
        found.append(no_better(kind, usual))
    given = kind.notation.memberships(values, list(totals)).sum(axis=0)
    expected = np.array(list(totals.values()))
    # With many classes, the small chances of each add up to some rows that do not exist.
    is_missed = (given < _HARDLY * expected) & (expected >= max(_FEWEST_MISSED, 0.01 * len(values)))
    if is_missed.any():
        names = format_list(name for name, one in zip(totals, is_missed, strict=True) if one)
        found.append(
            f"The model hardly ever finds {names}: it expects about "
            f"{expected[is_missed].sum() / len(values):.0%} of the rows to be such, and "
            f"answers so in {given[is_missed].sum() / len(values):.1%}."
        )
    return found


def is_outdone(ours_are_right: Array, usual_is_right: Array) -> bool:
    """Tell whether, in enough random rows, one fixed answer did as well as the model's."""
    wins = int((ours_are_right & ~usual_is_right).sum())
    losses = int((usual_is_right & ~ours_are_right).sum())
    return wins + losses >= _FEWEST_DISPUTED and wins <= losses


def no_better(kind: TargetKind, usual: Array) -> str:
    (value,) = kind.notation.to_json(usual)
    return f"The model is no better than always answering {kind.notation.describe_entry(value)}."


def _rounded_down(share: float) -> float:
    return math.floor(100 * share + 1e-9) / 100

"""The sentences in which a job that aims at an accuracy states its promise and its advice."""

import math

from nearshot.evaluation.promises import PROMISE_CERTAINTY
from nearshot.labelling.proof.proof_state import ROUNDING_SLACK, ProofState
from nearshot.wording import format_count

_MAX_CLAIMED_SHARE = 0.99
"""While any row is predicted, no more than this is claimed, unless the goal itself is higher."""


def describe_promise(state: ProofState, accuracy: float, tolerance: float | None) -> str:
    """Return the sentence that says what share of the finished file is proved to be right.

    `state` holds the proved bound on the mistakes, `accuracy` is the goal, and `tolerance` is how
    far off a predicted number may be.
    """
    n_rows, n_open = state.n_rows, state.n_open
    if not n_open:
        if n_rows > 1:
            return f"All {n_rows:,} rows have your own label."
        return "You labelled the row."

    file_share = _claimable_share(state.max_mistakes, n_rows)
    if state.is_proved:  # Rounding down must not take the claim below a goal that is proved.
        file_share = max(file_share, accuracy)
    right = "right" if tolerance is None else f"right to within {tolerance:,.12g}"
    claim = (
        f"least {_format_percent(file_share)} of the {format_count(n_rows, 'row')} are {right}, "
        f"counting your {format_count(state.n_labelled, 'label')} as right"
    )
    if state.max_mistakes >= n_open:  # This holds for certain, since it rests on no check.
        return f"At {claim} and the {format_count(n_open, 'other row')} as wrong."

    predicted_share = _claimable_share(state.max_mistakes, n_open)
    if predicted_share:
        claim += (
            f", and so are at least {_format_percent(predicted_share)} of the "
            f"{format_count(n_open, 'predicted row')} alone"
        )
    return f"With {_format_percent(PROMISE_CERTAINTY)} certainty, at {claim}."


def describe_next_step(state: ProofState, accuracy: float) -> str:
    """Return advice on what is happening and what to do next, for a goal of this `accuracy`.

    `state` holds the job's stage, its skipped rows, and any audit of the predictions under way.
    """
    if state.is_proved:
        return f"Your goal of {_format_percent(accuracy)} is proved. Export your file."
    if state.stage == "finished" or state.n_skipped > state.allowed:
        return (
            f"A goal of {_format_percent(accuracy)} cannot be proved with "
            f"{format_count(state.n_skipped, 'skipped row')}, which count as mistakes. "
            f"Label at least {state.n_skipped - state.allowed:,} of them, or lower the goal."
        )
    findings = state.findings
    if not findings:
        return (
            "The rows that you are offered teach the model most. Once it looks good enough, its "
            "answers are frozen and checked on random rows."
        )
    if findings.has_pending_draws:
        return (
            "The answers are frozen, and are being checked on "
            f"{format_count(len(findings.check.draws), 'random row')}, with "
            f"{len(findings.pending_draws):,} to go. Those are shown with no guess, and a skip "
            "counts as a mistake."
        )
    return _describe_mending(len(state.unfrozen_rows), state.n_skipped)


def _describe_mending(n_unfrozen: int, n_skipped: int) -> str:
    """Return the advice to label the least sure rows, once an audit's random rows are labelled.

    `n_unfrozen` counts the unlabelled rows that the audit has no prediction for, such as rows added
    since. `n_skipped` counts the skipped rows, which count as mistakes.
    """
    advice = (
        "The random rows have shown which answers can be trusted. Label the least sure of the "
        "others, and your goal is proved."
    )
    if n_unfrozen:
        advice += f" First come those with no frozen answer: {format_count(n_unfrozen, 'row')}."
    if n_skipped:
        skipped_rows = format_count(n_skipped, "skipped row")
        advice += f" You have {skipped_rows}, and each counts as a mistake."
    return advice


def _claimable_share(max_mistakes: int, n_rows: int) -> float:
    """Return the share of `n_rows` that is right despite `max_mistakes`, rounded down to 1%.

    It is capped at 99%.
    """
    share = 1 - max_mistakes / n_rows
    return min(math.floor(100 * share + ROUNDING_SLACK) / 100, _MAX_CLAIMED_SHARE)


def _format_percent(share: float) -> str:
    """Return a share as a percentage with no needless digits, such as "90%" or "99.5%"."""
    return f"{100 * share:.6g}%"

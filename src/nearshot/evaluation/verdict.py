"""Whether a model is of any use, in plain words."""

from typing import NamedTuple

import numpy as np

from nearshot.evaluation.cross_validation import OURS, OutOfFold
from nearshot.targets.notation import Array
from nearshot.wording import format_count, format_metric_name

_CLEAR, _CLEAR_RANKING = 2.0, 2.5
"""In standard errors."""


class Finding(NamedTuple):
    kind: str
    message: str
    columns: tuple[str, ...] = ()


class Verdict(NamedTuple):
    skill: Finding
    doubts: list[Finding]
    """Reasons to believe that the scores flatter."""

    @property
    def warnings(self) -> list[Finding]:
        return [self.skill] * (self.skill.kind == "guessing") + self.doubts

    @property
    def sentences(self) -> list[str]:
        return [one.message for one in (self.skill, *self.doubts)]


def skill(found: OutOfFold, is_balanced: bool) -> Finding:
    """Against the best answer that ignores the row."""
    scorer, truth = found.scorer, found.truth
    guesses = [
        found.predictions[name] for name in found.predictions if name == scorer.constant_name
    ]
    if found.n_folds or not guesses:
        guesses.append(found.with_one_guess().predictions[scorer.constant_name])
    guess = max(guesses, key=lambda one: scorer.row_scores(truth, one).mean())
    (name, ours), (_, theirs) = (
        next(iter(scorer.metrics(truth, one, 0).items()))
        for one in (found.predictions[OURS], guess)
    )
    scores = (
        f"its {format_metric_name(name)} is {ours.value:.2f}, against "
        f"{round(theirs.value, 2) + 0:.2f} "
        f"for always answering the {scorer.constant_name.removeprefix('the ')}"
    )
    gains = scorer.row_scores(truth, found.predictions[OURS]) - scorer.row_scores(truth, guess)
    if standard_errors(gains[~found.is_copy]) > _CLEAR:
        return Finding("useful", f"The model has learned something: {scores}.")
    if _agreement(found.distinct) > _CLEAR_RANKING:
        advice = "" if is_balanced else ", or find more of a rare class with --balanced"
        return Finding(
            "ranking",
            f"The model puts the likelier rows of a class first, but {scores}. Go by each class's "
            f"recall and average precision. Sort rows by their probabilities{advice}.",
        )
    rows = format_count(len(found.distinct.truth), "row")
    return Finding(
        "guessing",
        f"The model is no better than guessing, as far as {rows} can show: "
        f"{scores}. It needs more labels, or columns that say more.",
    )


def standard_errors(terms: Array) -> float:
    """How far their mean lies above 0. One row's worth of doubt is added, for when all agree."""
    return float(terms.sum() / np.sqrt(len(terms) * terms.var() + np.mean(terms**2) + 1e-300))


def _agreement(found: OutOfFold) -> float:
    """Of having a label with the rank of its probability, in standard errors of shuffled labels."""
    from scipy.stats import rankdata

    if not found.chances:
        return 0
    has = found.scorer.coder.notation.memberships(found.truth, list(found.chances))
    ranks = rankdata(np.column_stack(list(found.chances.values())), axis=0)
    a, b = has - has.mean(axis=0), ranks - ranks.mean(axis=0)
    variance = np.vdot(a.T @ a, b.T @ b) / max(1, len(a) - 1)
    return float(np.vdot(a, b) / np.sqrt(max(variance, 1e-12)))

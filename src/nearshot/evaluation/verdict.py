"""Whether a model is of any use, in plain words."""

from typing import NamedTuple

import numpy as np

from nearshot.evaluation.cross_validation import OWN_METHOD, OutOfFold
from nearshot.targets.notation import Array
from nearshot.targets.scorer import Scorer
from nearshot.wording import format_count, format_metric_name

_MIN_Z_TO_BEAT_CONSTANT = 2.0
"""By how many standard errors a useful model's main metric must beat the constant baseline's."""
_MIN_Z_TO_RANK = 2.5
"""By how many standard errors its probabilities must rank rows better than chance, failing that."""


class ModelFinding(NamedTuple):
    """One conclusion of an evaluation. The field names are keys in `evaluate --json`."""

    kind: str
    """A word for programs to tell findings apart by, such as "useful", "guessing" or "leak"."""
    message: str
    """The conclusion, in sentences for the user."""
    columns: tuple[str, ...] = ()
    """The names of any columns that it is about."""


class ModelVerdict(NamedTuple):
    """An evaluation's conclusions: whether the model has learned anything, and what to doubt."""

    skill: ModelFinding
    """How the model compares with always giving the same answer."""
    doubts: list[ModelFinding]
    """Reasons to believe that the scores are better than new rows would show."""

    @property
    def warnings(self) -> list[ModelFinding]:
        """Return the findings that are bad news: the reasons to doubt the scores, such as a leak.

        If the model is no better than guessing, the finding that says so comes first.
        """
        if self.skill.kind == "guessing":
            return [self.skill, *self.doubts]
        return list(self.doubts)

    @property
    def sentences(self) -> list[str]:
        """Return every finding's message: whether the model beats guessing, and then any doubts."""
        return [finding.message for finding in (self.skill, *self.doubts)]


def judge_skill(results: OutOfFold, is_balanced: bool) -> ModelFinding:
    """Judge whether the model beats the best constant prediction, and say so in a finding.

    Its kind is "useful" if it does in `results` by over two standard errors, "ranking" if instead
    its probabilities rank the rows better than chance by over 2.5, and otherwise "guessing".
    `is_balanced` says whether the classes were weighted already, in which case the finding does not
    advise it.
    """
    scorer = results.scorer
    truth = results.truth
    predicted = results.predictions[OWN_METHOD]
    constant = _select_constant_baseline(results)
    metric, model_value = compute_main_metric(scorer, truth, predicted)
    _, constant_value = compute_main_metric(scorer, truth, constant)
    constant_value = round(constant_value, 2) + 0  # Adding 0 turns −0.0 into 0.0.
    comparison = (
        f"its {format_metric_name(metric)} is {model_value:.2f}, against {constant_value:.2f} "
        f"for always answering the {scorer.constant_name.removeprefix('the ')}"
    )

    gains = scorer.row_scores(truth, predicted) - scorer.row_scores(truth, constant)
    if compute_mean_z_score(gains[~results.is_copy]) > _MIN_Z_TO_BEAT_CONSTANT:
        return ModelFinding("useful", f"The model has learned something: {comparison}.")
    distinct = results.drop_copies()
    if _compute_ranking_z_score(distinct) > _MIN_Z_TO_RANK:
        advice = "" if is_balanced else ", or find more of a rare class with --balanced"
        return ModelFinding(
            "ranking",
            f"The model puts the likelier rows of a class first, but {comparison}. Go by each "
            f"class's recall and average precision. Sort rows by their probabilities{advice}.",
        )
    rows = format_count(len(distinct.truth), "row")
    return ModelFinding(
        "guessing",
        f"The model is no better than guessing, as far as {rows} can show: "
        f"{comparison}. It needs more labels, or columns that say more.",
    )


def compute_main_metric(scorer: Scorer, truth: Array, predicted: Array) -> tuple[str, float]:
    """Return the name and the value of the scorer's first metric, such as accuracy or R²."""
    name, score = next(iter(scorer.metrics(truth, predicted, seed=0).items()))
    return name, score.value


def compute_mean_z_score(terms: Array) -> float:
    """Return how many standard errors the mean of `terms` lies above zero.

    One term's worth of variance is added, so that a few equal terms do not look certain.
    """
    return float(terms.sum() / np.sqrt(len(terms) * terms.var() + np.mean(terms**2) + 1e-300))


def _select_constant_baseline(results: OutOfFold) -> Array:
    """Return the predictions of the best constant baseline, such as always the commonest class.

    One candidate is that in `results`, which was fitted to the training examples. After
    cross-validation, or if `results` has none, another is fitted to all the scored rows together.
    """
    scorer = results.scorer
    candidates = []
    if scorer.constant_name in results.predictions:
        candidates.append(results.predictions[scorer.constant_name])
    if results.n_folds or not candidates:
        candidates.append(results.with_pooled_constant_baseline().predictions[scorer.constant_name])
    return max(candidates, key=lambda constant: scorer.row_scores(results.truth, constant).mean())


def _compute_ranking_z_score(results: OutOfFold) -> float:
    """Return how much better than chance the probabilities rank each class's own rows first.

    The statistic is the covariance of having a label with the rank of its probability, summed over
    the labels, in standard deviations under shuffled rows. It is 0 for a numeric target.
    """
    from scipy.stats import rankdata

    if not results.probabilities:
        return 0
    labels = list(results.probabilities)
    memberships = results.scorer.coder.notation.memberships(results.truth, labels)
    memberships = memberships - memberships.mean(axis=0)
    ranks = rankdata(results.stack_probabilities(labels), axis=0)
    ranks = ranks - ranks.mean(axis=0)
    variance = np.vdot(memberships.T @ memberships, ranks.T @ ranks) / max(1, len(ranks) - 1)
    return float(np.vdot(memberships, ranks) / np.sqrt(max(variance, 1e-12)))

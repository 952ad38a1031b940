"""Scoring a trained model beside its controls: predictors that have learned nothing."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypedDict

from torch import Tensor

from nearshot.core.episodes import Episode
from nearshot.learners.learner import Learner
from nearshot.training.run import Run
from nearshot.training.scoring import class_agreement, compute_outputs, mean_squared_distance


class EvaluationMetric(NamedTuple):
    """A way to score a learner's outputs on test prompts."""

    compute: Callable[[Tensor, Tensor], float]
    """The function that gives the score, from the outputs and the targets."""
    perfect_score: float
    """The score of a learner that makes no error."""
    mean_label_name: str
    """What reports call the control that answers with the mean of a prompt's labels."""


def _compute_absolute_error(output: Tensor, target: Tensor) -> float:
    """Return the mean absolute difference between the outputs and the targets."""
    return (output - target).abs().mean().item()


def _compute_relative_squared_error(output: Tensor, target: Tensor) -> float:
    """Return the mean squared error, as a share of that of always answering zero.

    For targets of mean zero, this is the share of their variance that the outputs miss.
    """
    return mean_squared_distance(output, target) / mean_squared_distance(0 * target, target)


ACCURACY = EvaluationMetric(class_agreement, perfect_score=1, mean_label_name="majority vote")
SQUARED_ERROR = EvaluationMetric(
    mean_squared_distance, perfect_score=0, mean_label_name="mean label"
)
ABSOLUTE_ERROR = EvaluationMetric(
    _compute_absolute_error, perfect_score=0, mean_label_name="mean label"
)
RELATIVE_SQUARED_ERROR = EvaluationMetric(
    _compute_relative_squared_error, perfect_score=0, mean_label_name="mean label"
)


class Scores(TypedDict):
    """The scores of a trained model and of its controls, as they are saved in results.

    Each list has one score for each seed, measured on that seed's own test prompts.
    """

    trained: list[float]
    controls: dict[str, list[float]]
    """Each control's scores, by the name that reports show."""
    best: list[float] | None
    """The best score that any predictor could reach, where that is known."""
    perfect: float
    """The metric's value for no error at all, which noisy labels may put out of reach."""


def score_learners(
    metric: EvaluationMetric,
    trained: Sequence[Learner],
    test_sets: Sequence[Episode],
    controls: Mapping[str, Sequence[Learner]],
    *,
    best: Learner | float | None = None,
) -> Scores:
    """Score each seed's trained learner, and its controls (baselines), on that seed's prompts.

    Parameters
    ----------
    metric
        How to score the outputs.
    trained
        The trained learner of each seed.
    test_sets
        The test prompts of each seed.
    controls
        Each control's learner for each seed, by name. Two more controls are always added: the
        constant answer that is the mean test target, and the mean of each prompt's labels.
    best
        The best possible predictor, or its score, if either is known.
    """

    def score_each_seed(learners: Sequence[Learner]) -> list[float]:
        """Return the score of each seed's learner on that seed's test prompts."""
        return [
            metric.compute(compute_outputs(learner, test_set), test_set.query_y)
            for learner, test_set in zip(learners, test_sets, strict=True)
        ]

    trivial_scores = {
        "constant": [_score_best_constant(metric, test_set) for test_set in test_sets],
        metric.mean_label_name: [
            _score_mean_label(metric, test_set.context.y, test_set) for test_set in test_sets
        ],
    }
    if best is None:
        best_scores = None
    elif isinstance(best, Learner):
        best_scores = score_each_seed([best] * len(test_sets))
    else:
        best_scores = [best] * len(test_sets)
    trained_scores = score_each_seed(trained)
    control_scores = {name: score_each_seed(learners) for name, learners in controls.items()}
    return Scores(
        trained=trained_scores,
        controls=trivial_scores | control_scores,
        best=best_scores,
        perfect=metric.perfect_score,
    )


def score_run(
    metric: EvaluationMetric,
    run: Run,
    test_sets: Sequence[Episode],
    *,
    best: Learner | float | None = None,
) -> Scores:
    """Score a training run's final learners, one for each seed, beside simple baselines.

    The baselines are the same learners before training, a constant answer (the mean test target),
    and the mean of each prompt's labels. `test_sets` holds the test prompts of each seed. `best` is
    the best possible predictor, or its score, if either is known. Return each seed's score by
    `metric` under "trained", "controls" (by name) and "best", with the metric's "perfect" score.
    """
    return score_learners(
        metric, run.learners, test_sets, {"untrained": run.untrained_learners}, best=best
    )


def _score_best_constant(metric: EvaluationMetric, test_set: Episode) -> float:
    """Return the score of answering every query with the mean of all the test targets."""
    all_targets = test_set.query_y.flatten(0, 1)[None]
    return _score_mean_label(metric, all_targets, test_set)


def _score_mean_label(metric: EvaluationMetric, labels: Tensor, test_set: Episode) -> float:
    """Return the score of answering each prompt's queries with the mean of its `labels`.

    `labels` is (prompt, row, channel), or (1, row, channel) for one answer to every prompt.
    """
    mean = labels.double().mean(dim=1, keepdim=True).to(labels)
    return metric.compute(mean.expand_as(test_set.query_y), test_set.query_y)

"""The measurements that are taken of a model, and how much of each another predictor explains.

Disagreement is measured by the unexplained share, 1 − R²: the squared differences between two
sets of responses, over the variation in the first set. It comes with bootstrap replicates, for
which whole prompts are resampled.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nearshot.core.episodes import Episode
from nearshot.errors import InputError
from nearshot.learners.learner import Learner
from nearshot.training.scoring import compute_outputs, evaluation_mode
from nearshot.training.shifts import flip_classes
from nearshot.training.task import Task, make_generator

Predictor = Callable[[Episode], Tensor]
"""A function from a batch of prompts to predictions, (prompt, query, channel)."""
Bootstrapped = NDArray[np.float64]
"""A statistic at index 0, followed by its value in each bootstrap resample."""

LOWER_QUANTILE = 0.025
UPPER_QUANTILE = 0.975
"""With `LOWER_QUANTILE`, the ends of a 95% bootstrap interval."""

_N_RESAMPLES = 500
_QUERIES_PER_PROMPT = 12
_FLAT_VARIANCE_SHARE = 0.025**2
"""Responses whose variance is under this share of the labels' are as good as constant."""
_CODE_SUM_TOLERANCE = 1e-4
"""Labels whose channels sum to zero, within this, are taken to be simplex codes."""
_LARGEST_VALUE = 1e30
"""Stands in for NaN and for anything larger, so that sums of squares stay finite."""


def sample_prompts(task: Task, count: int, n_context: int, *seed_key: int) -> Episode:
    """Sample `count` prompts of `n_context` examples from a task, in float64.

    Each has 12 queries, or one if the task has a `margin`. The same `seed_key` and `count` always
    give the same prompts.
    """
    # A sphere task with a margin builds each prompt around a single query.
    n_query = 1 if getattr(task.spec, "margin", None) else _QUERIES_PER_PROMPT
    generator = make_generator(*seed_key, count)
    return task.sample(count, n_context, n_query, generator=generator).to(torch.float64)


def to_label_units(scores: Tensor, learner: Learner) -> Tensor:
    """Return a learner's outputs, `scores`, in the same units as the labels.

    If the learner gives logits of K classes, they become probabilities minus 1/K, since labels are
    one-hot vectors minus 1/K. Other outputs are returned unchanged.
    """
    if not learner.gives_logits:
        return scores
    return scores.softmax(dim=-1) - 1 / scores.shape[-1]


def as_predictor(predict: Learner | Callable[..., object], name: str = "The function") -> Predictor:
    """Wrap a learner, or a function of (context_x, context_y, query_x), to take an `Episode`.

    The wrapper's predictions have the shape of the episode's targets, in float64. A learner's
    logits, or a function's probabilities of several classes, become probabilities minus 1/K, like
    the labels. `name` is what an error calls the function if it returns something unusable.
    """

    def predict_episode(episode: Episode) -> Tensor:
        """Return the wrapped learner's or function's predictions for the episode's queries."""
        if isinstance(predict, Learner):
            return to_label_units(compute_outputs(predict, episode.to(torch.float64)), predict)
        predictions = _call_function(predict, episode, name)
        if _are_simplex_codes(episode.context.y):
            # Centring turns probabilities and one-hot vectors into codes, like the candidates'.
            return predictions - predictions.mean(dim=-1, keepdim=True)
        return predictions

    return predict_episode


def _call_function(function: Callable[..., object], episode: Episode, name: str) -> Tensor:
    """Call a user's function on float32 copies of the prompts, and return its result in float64.

    Raises an `InputError`, which calls the function `name`, unless the result is an array with the
    shape of the episode's targets.
    """
    inputs = (episode.context.x, episode.context.y, episode.query_x)
    mode = evaluation_mode(function) if isinstance(function, nn.Module) else nullcontext()
    # Gradients stay on, since a function may train something of its own on each prompt.
    with torch.enable_grad(), mode:
        result = function(*(tensor.float().clone() for tensor in inputs))
    try:
        predictions = torch.as_tensor(result).detach().cpu().double()
    except (TypeError, ValueError, RuntimeError) as error:
        type_name = type(result).__name__
        raise InputError(f"{name} returned a {type_name}, not a tensor or array.") from error
    if predictions.shape != episode.query_y.shape:
        raise InputError(
            f"{name} returned the shape {tuple(predictions.shape)}, but (prompts, queries, "
            f"channels) is {tuple(episode.query_y.shape)}."
        )
    return predictions


def _are_simplex_codes(labels: Tensor) -> bool:
    """Return whether the labels look like simplex codes: one-hot vectors of K classes minus 1/K.

    The test is that the last axis has several entries, which sum to zero for every label.
    """
    return labels.shape[-1] > 1 and bool(labels.sum(dim=-1).abs().max() < _CODE_SUM_TOLERANCE)


@dataclass(frozen=True)
class Sensitivity:
    """A measurement of how each prediction changes when one example's label changes.

    The change is a large one, to another class or by a standard deviation, so that it needs no
    gradient and is not drowned by noise in the predictions.
    """

    episode: Episode
    classifies: bool
    """Whether the labels are classes, and not numbers."""

    @property
    def changed_labels(self) -> Tensor:
        """Return each example's replacement label: another class, or a standard deviation more.

        The result is (prompt, example, channel).
        """
        y = self.episode.context.y
        return flip_classes(y) if self.classifies else y + y.std()

    def __call__(self, predictor: Predictor) -> Tensor:
        """Return how the predictions change as each label in turn is replaced.

        The result is (prompt, changed example, query, channel).
        """
        x, y, queries, targets = self.episode.tensors
        n_context = x.shape[1]
        # Each prompt is copied once for each example, and copy i has label i changed.
        is_changed = torch.eye(n_context, dtype=torch.bool)[..., None]
        label_variants = torch.where(is_changed, self.changed_labels[:, None], y[:, None])
        copies = Episode.of(
            x.repeat_interleave(n_context, dim=0),
            label_variants.flatten(0, 1),
            queries.repeat_interleave(n_context, dim=0),
            targets.repeat_interleave(n_context, dim=0),
        )
        after = predictor(copies).unflatten(0, (-1, n_context))
        before = predictor(self.episode)[:, None]
        return after - before


@dataclass(frozen=True)
class Probe:
    """A measurement that can be taken of any predictor, with its result for the model studied."""

    measure: Callable[[Predictor], Tensor]
    """Takes the measurement. The first axis of its result is the prompt."""
    observed: Tensor
    """The result for the model: its responses."""
    total_squares: Tensor
    """The sum of squares in `observed` that there is to explain, for each prompt."""
    typical_squares: Tensor
    """What one prompt's total would be if the responses varied as much as the labels do."""
    noise_squares: Tensor | float = 0.0
    """The part of each prompt's total that is due to the model's own randomness."""

    @classmethod
    def from_predictions(cls, predictions: Tensor, episode: Episode) -> "Probe":
        """Return a probe that scores other predictors by how well they match `predictions`.

        Those are the predictions of the model under study, for the queries of `episode`.
        """
        labels = episode.context.y
        n_context = labels.shape[1]
        n_query = predictions.shape[1]
        typical_squares = _sum_squared_deviations(labels).mean() / n_context * n_query
        return cls(
            measure=lambda predictor: predictor(episode),
            observed=predictions,
            total_squares=_sum_squared_deviations(predictions),
            typical_squares=typical_squares,
        )

    @classmethod
    def from_sensitivity(cls, model: Predictor, episode: Episode, *, classifies: bool) -> "Probe":
        """Return a probe that scores predictors by whether they react to labels as `model` does.

        The reaction is the change in the predictions on `episode` when each example's label in turn
        is replaced: by another class if `classifies`, or else by a larger number. The model is
        measured twice, to estimate how much of its reaction is noise.
        """
        sensitivity = Sensitivity(episode, classifies)
        observed = sensitivity(model)
        repeated = sensitivity(model)
        n_context = episode.context.y.shape[1]
        n_query = episode.query_y.shape[1]
        label_changes = sensitivity.changed_labels - episode.context.y
        return cls(
            measure=sensitivity,
            observed=observed,
            total_squares=_sum_squares(observed),
            # As for a mean of the labels, which passes on 1/n of each change.
            typical_squares=_sum_squares(label_changes).mean() * n_query / n_context**2,
            noise_squares=_sum_squares(observed - repeated) / 2,
        )

    @property
    def is_flat(self) -> bool:
        """Return whether the model's measured responses are as good as constant.

        The responses are its predictions, or their changes when a label is changed. They are flat
        if their variance is under 0.025² of what the labels' own variance would lead to.
        """
        return bool(self.total_squares.mean() < _FLAT_VARIANCE_SHARE * self.typical_squares)

    def unexplained_by(self, predictor: Predictor) -> Bootstrapped:
        """Return 1 − R² between the studied model's recorded responses and `predictor`'s.

        The responses are predictions, or their changes when a label is changed. The result holds
        the value and then its bootstrap replicates. The model's own randomness is not counted as a
        miss.
        """
        residual_squares = _sum_squares(self.observed - self.measure(predictor))
        residual_squares = residual_squares - self.noise_squares
        # Without a floor, an exact constant's rounding errors would be all there is to explain.
        total_squares = self.total_squares + 1e-12 * self.typical_squares
        return _bootstrap_ratio(residual_squares, total_squares).clip(0)


def unexplained_variance(reference: Tensor, predictions: Tensor) -> Bootstrapped:
    """Return the share of the variance of `reference` that `predictions` miss, which is 1 − R².

    Both are (prompt, query, channel). The share is followed by its bootstrap replicates.
    """
    residual_squares = _sum_squares(reference - predictions)
    return _bootstrap_ratio(residual_squares, _sum_squared_deviations(reference))


@lru_cache(maxsize=4)
def bootstrap_counts(n_prompts: int) -> NDArray[np.float64]:
    """Return how often each prompt is drawn in each bootstrap resample: (1 + resamples, prompt).

    The first row is all ones, and stands for the sample itself. The resamples are always the same,
    so the replicates of two statistics can be compared in pairs.
    """
    probabilities = np.full(n_prompts, 1 / n_prompts)
    counts = np.random.default_rng(0).multinomial(n_prompts, probabilities, _N_RESAMPLES)
    return np.vstack([np.ones(n_prompts), counts])


def _bootstrap_ratio(numerators: Tensor, denominators: Tensor) -> Bootstrapped:
    """Return the ratio of two sums over prompts, followed by its bootstrap replicates.

    `numerators` and `denominators` have a value for each prompt, and the prompts are resampled. One
    matrix product does what SciPy's bootstrap would loop over.
    """
    counts = bootstrap_counts(len(denominators))
    numerator_sums = counts @ numerators.numpy()
    denominator_sums = counts @ denominators.numpy()
    return np.asarray(numerator_sums / np.maximum(denominator_sums, 1e-100))


def _sum_squares(values: Tensor) -> Tensor:
    """Return each prompt's sum of squared values, (prompt,). NaN counts as a very large value."""
    finite = values.nan_to_num(_LARGEST_VALUE).clamp(-_LARGEST_VALUE, _LARGEST_VALUE)
    return finite.square().flatten(1).sum(dim=1)


def _sum_squared_deviations(values: Tensor) -> Tensor:
    """Return each prompt's sum of squared deviations from the mean over all prompts and rows.

    `values` is (prompt, row, channel), and the result is (prompt,).
    """
    return _sum_squares(values - values.nanmean(dim=(0, 1)))

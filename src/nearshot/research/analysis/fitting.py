"""Candidate algorithms, and how their settings are fitted to imitate a model's predictions."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import optimize
from scipy.cluster import hierarchy
from torch import Tensor

from nearshot.core.episodes import Episode
from nearshot.research.analysis import algorithms
from nearshot.research.analysis.probes import Predictor

_SCREENING_EXAMPLES = 640
"""Options are first compared on as many prompts as hold about this many examples in all."""
_FEWEST_SCREENING_PROMPTS = 8
_SCREENING_EVALUATIONS = 8
"""The optimiser's budget for each combination of options, on those few prompts."""
_N_FINALISTS = 3
_FINALIST_EVALUATIONS = 20
"""The optimiser's budget for each of the best combinations, on all the prompts."""
_PREFERRED_LOSS_RATIO = 1.01
"""Preferred settings are taken if their loss is under this multiple of the best."""
_LARGEST_RESIDUAL = 1e6
"""Stands in for NaN and for anything larger, where a candidate diverges."""

_PRECONDITIONER_EVALUATIONS = 40
_SINGULAR_EIGENVALUE_RATIO = 0.02
"""A matrix counts as singular if its least eigenvalue is at most this share of its greatest."""

_POOL_SIZES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16)
_SMALLER_POOL_LOSS_RATIO = 1.1
"""The smallest pool is taken whose loss is at most this multiple of the best."""
_EXACT_MATCH_DISTANCE = 0.015
"""Weights this close to a pool's, relative to their typical norm, match it exactly."""
_EXACT_MATCH_SHARE = 0.4
"""The share of the prompts that must match a pool exactly for it to be tried."""


def centre(predictions: Tensor) -> Tensor:
    """Return `predictions`, (prompt, query, channel), less the overall mean of each channel."""
    return predictions - predictions.mean(dim=(0, 1))


class Imitation(NamedTuple):
    """A candidate algorithm whose settings have been fitted to a model's predictions."""

    settings: dict[str, float]
    """The fitted settings, as they are reported."""
    predict: Predictor


class ImitationTarget(NamedTuple):
    """A batch of prompts and a model's predictions for them, which candidates try to reproduce."""

    episode: Episode
    predictions: Tensor
    up_to_scale: bool = False
    """Whether a candidate need only match after a shift, and a scaling by a non-negative factor."""

    def take_first(self, count: int) -> "ImitationTarget":
        """Return a copy that keeps only the first `count` prompts and their predictions."""
        episode = Episode.of(*(tensor[:count] for tensor in self.episode.tensors))
        return self._replace(episode=episode, predictions=self.predictions[:count])

    def rescale(self, predictor: Predictor) -> Predictor:
        """Return `predictor` with its outputs centred, and scaled to be closest to the model's.

        The model's predictions are those that this object holds. Unless `up_to_scale` is set, which
        lets an imitator differ by a shift and a scale, `predictor` is returned unchanged.
        """
        if not self.up_to_scale:
            return predictor
        scale = self._best_scale(centre(predictor(self.episode)))
        return lambda episode: scale * centre(predictor(episode))

    def _best_scale(self, centred_outputs: Tensor) -> Tensor:
        """Return the factor that takes `centred_outputs` closest to the imitated predictions.

        It is the least-squares slope, or zero if that is negative.
        """
        covariance = (centred_outputs * self.predictions).sum()
        variance = centred_outputs.square().sum()
        return (covariance / (variance + 1e-20)).clamp_min(0)

    def residuals(self, predictor: Predictor) -> np.ndarray:
        """Return `predictor`'s outputs minus the imitated model's predictions, as a flat array.

        They are in units of the root mean square of the model's predictions, and always finite. If
        `up_to_scale` is set, the outputs are first shifted and scaled to match as well as they can.
        """
        outputs = predictor(self.episode)
        if self.up_to_scale:
            centred = centre(outputs)
            outputs = centred * self._best_scale(centred) + self.predictions.mean(dim=(0, 1))
        unit = self.predictions.square().mean().sqrt() + 1e-30
        residuals = ((outputs - self.predictions) / unit).nan_to_num(_LARGEST_RESIDUAL)
        return residuals.clamp(-_LARGEST_RESIDUAL, _LARGEST_RESIDUAL).numpy().ravel()

    def loss(self, predictor: Predictor) -> float:
        """Return the mean squared difference between `predictor`'s and the model's predictions.

        It is taken on the stored prompts, and divided by the mean square of the model's
        predictions. If `up_to_scale` is set, `predictor`'s are first shifted and scaled to match.
        """
        return float(np.square(self.residuals(predictor)).mean())


@dataclass(frozen=True)
class Candidate:
    """A classical algorithm that a model may be running, with the settings to search over."""

    name: str
    algorithm: Callable[..., Tensor]
    """Takes an episode, and the settings as keywords, and returns predictions."""
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """The bounds of each continuous setting. They are searched on a logarithmic scale."""
    options: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """The values of each discrete setting. Every combination is tried."""
    preferred: Sequence[Mapping[str, float]] = ()
    """Settings that are chosen when they do about as well as the best, such as no penalty."""
    special_cases: Sequence[str] = ()
    """The names of the candidates that are special cases of this one."""
    uses_inputs: bool = True
    """Whether its predictions must vary with the query for it to be named."""

    def fit(self, target: ImitationTarget) -> Imitation:
        """Search for the settings at which this algorithm best reproduces the model's predictions.

        Every combination of the discrete settings is fitted roughly on a few of `target`'s prompts,
        and the continuous settings of the best combinations are then refined on all the prompts.
        """
        if not (self.ranges or self.options):
            return Imitation({}, self.algorithm)
        refined = [
            self._refine(target, finalist, max_evaluations=_FINALIST_EVALUATIONS)
            for finalist in self._screen_options(target)
        ]
        best = min(refined, key=partial(self._loss, target))
        best = self._apply_preferences(target, best)
        return Imitation(best, partial(self.algorithm, **best))

    def _screen_options(self, target: ImitationTarget) -> list[dict[str, float]]:
        """Return up to three dicts of settings that imitate `target` best in a rough search.

        Every combination of the discrete settings is tried, with its continuous ones briefly tuned
        on the first few prompts. The best comes first.
        """
        n_context = target.episode.context.x.shape[1]
        n_prompts = max(_FEWEST_SCREENING_PROMPTS, _SCREENING_EXAMPLES // n_context)
        subset = target.take_first(n_prompts)
        subset_loss = partial(self._loss, subset)
        screened: list[dict[str, float]] = []
        for values in itertools.product(*self.options.values()):
            options = dict(zip(self.options, values, strict=True))
            # The previous combination's optimum is often a better start than any on the grid.
            starts = [settings | options for settings in screened[-1:] + self._starting_grid()]
            start = min(starts, key=subset_loss)
            screened.append(self._refine(subset, start, max_evaluations=_SCREENING_EVALUATIONS))
        return sorted(screened, key=subset_loss)[:_N_FINALISTS]

    def _apply_preferences(
        self, target: ImitationTarget, best: dict[str, float]
    ) -> dict[str, float]:
        """Return the `best` settings, changed to preferred values if those fit about as well.

        `preferred` lists simple values, such as a penalty of zero. The first is taken whose loss in
        imitating `target` is within 1% of the best.
        """
        for preference in self.preferred:
            settings = best | dict(preference)
            if self._loss(target, settings) < _PREFERRED_LOSS_RATIO * self._loss(target, best):
                return settings
        return best

    def _loss(self, target: ImitationTarget, settings: Mapping[str, float]) -> float:
        """Return this algorithm's relative squared error in imitating `target`, at `settings`."""
        return target.loss(partial(self.algorithm, **settings))

    def _starting_grid(self) -> list[dict[str, float]]:
        """Return a log-spaced grid of values for the continuous settings, inside their ranges.

        Each point is a dict of values by setting. One setting gets 10 values, and several get 5
        each.
        """
        points_per_axis = 10 if len(self.ranges) == 1 else 5
        axes = [
            np.geomspace(low, high, points_per_axis + 2)[1:-1] for low, high in self.ranges.values()
        ]
        return [dict(zip(self.ranges, point, strict=True)) for point in itertools.product(*axes)]

    def _refine(
        self, target: ImitationTarget, start: dict[str, float], *, max_evaluations: int
    ) -> dict[str, float]:
        """Tune the continuous settings in `start` to imitate `target`, and return all settings.

        This is bounded least squares on their logarithms, with at most `max_evaluations`
        evaluations.
        """
        if not self.ranges:
            return start
        log_start = np.log([start[name] for name in self.ranges])
        lower, upper = np.log(list(self.ranges.values())).T - log_start

        def settings_at(log_offsets: np.ndarray) -> dict[str, float]:
            """Return the starting settings, with each continuous one multiplied by exp(offset)."""
            values = np.exp(log_offsets + log_start).tolist()
            return start | dict(zip(self.ranges, values, strict=True))

        solution = optimize.least_squares(
            lambda offsets: target.residuals(partial(self.algorithm, **settings_at(offsets))),
            np.zeros_like(log_start),
            # The bounds must hold the start, even if rounding has left it just outside a range.
            bounds=(np.minimum(lower, 0), np.maximum(upper, 0)),
            method="dogbox",
            ftol=1e-4,
            xtol=1e-4,
            gtol=None,
            max_nfev=max_evaluations,
        )
        return settings_at(solution.x)


@dataclass(frozen=True)
class ConstantCandidate(Candidate):
    """The candidate that predicts one value for every query of every prompt."""

    def fit(self, target: ImitationTarget) -> Imitation:
        """Return an imitation that always predicts the mean of the predictions in `target`.

        That mean is listed as the setting "value" if it is a single number, and not a vector.
        """
        value = target.predictions.mean(dim=(0, 1))
        settings = {"value": value.item()} if len(value) == 1 else {}
        return Imitation(settings, partial(self.algorithm, value=value))


@dataclass(frozen=True)
class PreconditionedCandidate(Candidate):
    """The candidate that runs gradient descent with one preconditioning matrix for all prompts."""

    def fit(self, target: ImitationTarget) -> Imitation:
        """Fit preconditioned gradient descent to imitate the model's predictions in `target`.

        A preconditioning matrix is fitted for each number of steps, and the best is kept. The
        settings report it by its mean singular value, as `learning_rate`, and by its condition
        number.
        """
        x = target.episode.context.x
        inverse_covariance = torch.linalg.pinv((x.mT @ x).mean(dim=0) / x.shape[1])
        predictors = [
            self._fit_preconditioner(target, int(steps), inverse_covariance)
            for steps in self.options["steps"]
        ]
        best = min(predictors, key=target.loss)
        singular_values = torch.linalg.svdvals(best.keywords["preconditioner"])
        settings = {
            "steps": best.keywords["steps"],
            "learning_rate": singular_values.mean().item(),
            "condition": (singular_values[0] / (singular_values[-1] + 1e-30)).item(),
        }
        return Imitation(settings, best)

    def _fit_preconditioner(
        self, target: ImitationTarget, steps: int, inverse_covariance: Tensor
    ) -> "partial[Tensor]":
        """Return gradient descent of `steps` steps, with a preconditioner that imitates `target`.

        The preconditioner is fitted by L-BFGS. It is written as M @ `inverse_covariance` / `steps`,
        so that a good M is of the order of the identity whatever the inputs' scale. An M that is
        nearly singular, or not positive, is replaced by a multiple of the identity. The result is a
        function of an episode.
        """
        dim = len(inverse_covariance)
        mean_square = target.predictions.square().mean() + 1e-30

        def log_loss_and_gradient(entries: np.ndarray) -> tuple[float, np.ndarray]:
            """Return the log of the relative squared error in imitating a model, and its gradient.

            `entries` is the flattened matrix that is being fitted to form the preconditioner.
            """
            with torch.enable_grad():
                matrix = torch.tensor(entries).view(dim, dim).requires_grad_()
                outputs = self.algorithm(target.episode, steps, matrix @ inverse_covariance / steps)
                relative_error = (outputs - target.predictions).square().mean() / mean_square
                log_loss = (relative_error + 1e-12).log()
                (gradient,) = torch.autograd.grad(log_loss, matrix)
                return log_loss.item(), gradient.numpy().ravel()

        solution = optimize.minimize(
            log_loss_and_gradient,
            np.eye(dim).ravel() / 2,
            jac=True,
            method="L-BFGS-B",
            options={"maxfun": _PRECONDITIONER_EVALUATIONS},
        )
        matrix = torch.tensor(solution.x).nan_to_num().view(dim, dim)
        eigenvalues = torch.linalg.eigvals(matrix).real
        # A preconditioner is positive definite. A matrix that drops or reverses a direction is
        # another algorithm, so a multiple of the identity takes its place.
        if eigenvalues.min() <= _SINGULAR_EIGENVALUE_RATIO * eigenvalues.max():
            matrix = torch.eye(dim).to(matrix) * eigenvalues.mean().clamp_min(1e-3)
        preconditioner = matrix @ inverse_covariance / steps
        return partial(self.algorithm, steps=steps, preconditioner=preconditioner)


@dataclass(frozen=True)
class MemoriserCandidate(Candidate):
    """The candidate that recalls one of a few fixed linear functions, and learns no new ones."""

    pool: Tensor | None = None
    """The functions' weights, (function, dim). If None, they are inferred from the predictions."""

    def fit(self, target: ImitationTarget) -> Imitation:
        """Fit a predictor that only recalls a fixed pool of linear functions, to imitate `target`.

        It predicts the posterior mean over the pool. The label noise that it assumes is fitted for
        each plausible pool, and the smallest pool whose loss is within 10% of the best is kept.
        """
        imitations = []
        for pool in self._plausible_pools(target):
            algorithm = partial(algorithms.pool_posterior_mean, pool=pool)
            settings, predictor = Candidate(self.name, algorithm, self.ranges).fit(target)
            imitations.append(Imitation({"tasks": len(pool)} | settings, predictor))
        losses = [target.loss(imitation.predict) for imitation in imitations]
        acceptable_loss = _SMALLER_POOL_LOSS_RATIO * min(losses)
        return next(
            imitation
            for imitation, loss in zip(imitations, losses, strict=True)
            if loss <= acceptable_loss
        )

    def _plausible_pools(self, target: ImitationTarget) -> list[Tensor]:
        """Return the pools of linear functions that the model may have memorised, smallest first.

        Each is (function, dim). A known pool is the only one. Otherwise a linear function is fitted
        to the model's predictions on each prompt of `target`, and those functions are clustered
        into pools of 1 to 16. A pool of several is kept only if `_EXACT_MATCH_SHARE` of the
        functions lie almost on it.
        """
        if self.pool is not None:
            return [self.pool.double()]
        solutions = torch.linalg.pinv(target.episode.query_x) @ target.predictions
        weights = solutions[..., 0].nan_to_num()
        tree = hierarchy.linkage(weights.numpy(), "ward")
        pools = []
        for size in _POOL_SIZES:
            clusters = torch.tensor(hierarchy.fcluster(tree, size, "maxclust"))
            medians = [weights[clusters == k].median(dim=0).values for k in clusters.unique()]
            pool = torch.stack(medians)
            # Enough clusters can tile any learner's weights. A memoriser's fall on them exactly.
            if size == 1 or _often_matches_pool(weights, pool):
                pools.append(pool)
        return pools


def _often_matches_pool(weights: Tensor, pool: Tensor) -> bool:
    """Return whether at least 40% of the rows of `weights` lie almost exactly on rows of `pool`.

    Each row of both is the weight vector of a linear function. The distance must be under 1.5% of
    the mean norm of `weights`.
    """
    distances = torch.cdist(weights, pool).amin(dim=1)
    typical_norm = weights.norm(dim=1).mean()
    return bool(distances.quantile(_EXACT_MATCH_SHARE) < _EXACT_MATCH_DISTANCE * typical_norm)

"""`identify`, which names the classical algorithm that a model's predictions match."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import torch

from nearshot.core.episodes import Episode
from nearshot.errors import InputError
from nearshot.learners.learner import Learner
from nearshot.research.analysis.candidates import candidates_for
from nearshot.research.analysis.fitting import Candidate, ImitationTarget
from nearshot.research.analysis.layers import identify_layers
from nearshot.research.analysis.probes import (
    LOWER_QUANTILE,
    Predictor,
    Probe,
    as_predictor,
    sample_prompts,
    unexplained_variance,
)
from nearshot.research.analysis.ranking import Ranking
from nearshot.research.learners.baselines import NearestNeighbours
from nearshot.research.runs.run_file import as_input_errors, look_up
from nearshot.research.tasks.catalogue import TASKS
from nearshot.training.shifts import Shift, ShiftedTask
from nearshot.training.task import Task

LearnerOrFunction = Learner | Callable[..., object]
"""A learner, or a function from (context_x, context_y, query_x) to an array of predictions."""

_N_FITTING_PROMPTS = 96
_N_TEST_PROMPTS = 256
_N_SENSITIVITY_PROMPTS = 16
"""How many prompts test the response to a changed label. Each is predicted again per example."""

# Each set of prompts has a key of its own for its random seed, so that the sets are independent.
_FITTING_KEY = 0
_TEST_KEY = 1
_SENSITIVITY_KEY = 2
_MEMORISER_KEY = 6

_OUT_OF_DISTRIBUTION = Shift(scale=1.25, skew=0.5, label_noise=0.2)
_MEMORISER_ERROR = 0.5
"""The share of the labels' variance that a model must miss on new tasks to be called a memoriser.

Its training tasks cannot show this, since on those any good model predicts like a memoriser.
"""
_LIKE_ONE_NEIGHBOUR = 0.15
"""A kernel smoother acts as 1-NN if it misses less than this share of 1-NN's variance."""
_CAVEAT_PHRASES = {
    "predictions": "on new tasks",
    "sensitivity": "of the response to a changed label",
    "predictions_shifted": "out of distribution",
    "sensitivity_shifted": "of a label's effect out of distribution",
}
"""The probes that can give rise to a caveat, and how the summary refers to each."""


@dataclass(frozen=True)
class Identification:
    """The result of `identify`: the algorithm that a model predicts like, and the evidence.

    Printing it shows the summary.

    Attributes
    ----------
    best : str or None
        The name of the simplest candidate that explains the model, or None if none does.
    parameters : dict of str to float
        The best candidate's fitted settings, such as ``{"k": 2}``. Empty if there is no best.
    indistinguishable : tuple of str
        Less simple candidates that agree with the model as well as the best does.
    summary : str
        The conclusion, in a few sentences.
    table : polars.DataFrame
        A row for each candidate, the closest first, with its `settings` and its agreement (R²) on
        each measure: `predictions`, `sensitivity` to a changed label, and both of these on shifted
        prompts. `beyond_trivial` is the share explained of what a constant or the mean label
        misses, and `predictions_seen` is the agreement on a task's fixed pool, if it has one.
        Columns that end in `_low` and `_high` give 95% bootstrap intervals.
    nearest : str
        The best candidate or, if none fits, the one that misses least of the predictions.
    caveats : tuple of str
        The measures on which the best candidate clearly misses more than the tolerance.
    layers : polars.DataFrame or None
        Each candidate's agreement with the read-out at each layer. None unless the model is a
        learner that exposes its layers through `layer_states`.
    """

    best: str | None
    parameters: dict[str, float]
    indistinguishable: tuple[str, ...]
    summary: str
    table: pl.DataFrame = field(repr=False)
    nearest: str = ""
    caveats: tuple[str, ...] = ()
    layers: pl.DataFrame | None = field(default=None, repr=False)

    def as_json(self) -> dict[str, Any]:
        """Return the result as plain data that `json.dumps` accepts.

        Returns
        -------
        dict
            Every attribute by name, with each table as a list of rows.
        """
        layers = None if self.layers is None else self.layers.to_dicts()
        return vars(self) | {"table": self.table.to_dicts(), "layers": layers}

    def __str__(self) -> str:
        """Return the sentences that say which algorithm the model acts as, if any."""
        return self.summary


def identify(
    predict: LearnerOrFunction,
    task: str | Task = "linear-regression",
    dim: int | None = None,
    n_context: int = 20,
    *,
    candidates: Mapping[str, LearnerOrFunction] | None = None,
    tolerance: float = 0.05,
    random_state: int = 0,
) -> Identification:
    """Name the classical algorithm that predicts as `predict` does on a task.

    Candidates such as k-NN, ridge regression and gradient descent are fitted to the model's
    predictions on one set of prompts, and scored on another. The simplest that agrees about as well
    as any is named. A name says that the model predicts like the candidate, and not that it
    computes in the same way inside.

    Parameters
    ----------
    predict : Learner or callable
        The model. A function takes float32 tensors (context_x, context_y, query_x), shaped
        (b, n, d), (b, n, c) and (b, m, d), and returns predictions, (b, m, c), in the labels'
        units. Classes reach it as simplex codes (one-hot minus 1/K), or as ±1 if there is one
        channel. It may answer with codes or with probabilities, but not with logits.
    task : str or Task, default="linear-regression"
        The source of the prompts: a task, or its name in run files.
    dim : int, optional
        The inputs' dimension, if the task is given by name. The default is the learner's own or,
        for a function, the task's.
    n_context : int, default=20
        The number of labelled examples in each prompt.
    candidates : mapping of str to Learner or callable, optional
        Further algorithms to compare with, by name. They are called in the same way as `predict`.
    tolerance : float, default=0.05
        How much a candidate may miss and still be named, between 0 and 1. It is a share of the
        variance of the model's predictions on new tasks and, for a learning algorithm, also of
        what a constant or the prompt's mean label misses.
    random_state : int, default=0
        The seed for the prompts.

    Returns
    -------
    Identification
        The name and the settings of the best candidate, if one fits, and every candidate's scores.

    Raises
    ------
    NearshotError
        If an argument is invalid, or the predictions have the wrong shape or are not finite.

    Examples
    --------
    >>> import torch
    >>> def least_squares(context_x, context_y, query_x):
    ...     return query_x @ torch.linalg.pinv(context_x) @ context_y
    >>> identify(least_squares, dim=2, n_context=8).best
    'ridge'
    """
    extra = {} if candidates is None else candidates
    _check_arguments(predict, extra, tolerance, n_context, random_state)
    if not isinstance(task, Task):
        if dim is None and isinstance(predict, Learner):
            dim = predict.shape.dim
        task = _build_task(task, dim)
    for model in (predict, *extra.values()):
        if isinstance(model, Learner) and model.shape != task.shape:
            raise InputError(f"The learner has {model.shape}, but the task has {task.shape}.")
    predictors = {
        name: as_predictor(model, f"The candidate {name!r}") for name, model in extra.items()
    }
    with torch.no_grad():
        return _identify(predict, task, predictors, n_context, tolerance, random_state)


def _check_arguments(
    predict: object, candidates: object, tolerance: float, n_context: int, random_state: int
) -> None:
    """Raise an `InputError` if any of these arguments of `identify` has a wrong type or value.

    `predict` must be callable, `candidates` a mapping of names to callables, `tolerance` strictly
    between 0 and 1, `n_context` a whole number from 1, and `random_state` one from 0.
    """
    is_valid_tolerance = isinstance(tolerance, Real) and 0 < tolerance < 1
    if not callable(predict) or not is_valid_tolerance:
        raise InputError("identify needs a function, and a tolerance between 0 and 1.")
    are_named_functions = isinstance(candidates, Mapping) and all(
        isinstance(name, str) and name and callable(model) for name, model in candidates.items()
    )
    if not are_named_functions:
        raise InputError('candidates takes functions by name, as in {"mine": function}.')
    for name, value, least in (("n_context", n_context, 1), ("random_state", random_state, 0)):
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def _build_task(name: str, dim: int | None) -> Task:
    """Return the task registered as `name`, with default settings except `dim`, if it is given."""
    task_class = look_up(TASKS, name, "task")
    settings = {} if dim is None else {"dim": dim}
    with as_input_errors("task", task_class.Spec):
        return task_class(**settings)


class _Measurements(NamedTuple):
    """All that `identify` measures of a model, before any candidate is fitted."""

    target: ImitationTarget
    """Prompts from new tasks, and the model's predictions, which the candidates are fitted to."""
    probes: dict[str, Probe]
    """What the candidates are scored on, by the name of its column in the result's table."""
    test_prompts: Episode
    """The prompts of the probe "predictions", from new tasks."""
    pool_prompts: Episode | None
    """The prompts of the probe "predictions_seen", if the task has a fixed pool of functions."""


def _identify(
    predict: LearnerOrFunction,
    task: Task,
    extra: dict[str, Predictor],
    n_context: int,
    tolerance: float,
    seed: int,
) -> Identification:
    """Rank classical algorithms by how well they imitate `predict`, and put the outcome in words.

    This is `identify` after its arguments have been checked. `extra` holds the user's own
    algorithms by name, to rank along with the built-in ones.
    """
    model = as_predictor(predict)
    target, probes, test_prompts, pool_prompts = _measure_model(model, task, n_context, seed)
    candidates = candidates_for(
        target.episode, classifies=task.classifies, pool=task.pool_weights, extra=extra
    )
    ranking = Ranking.fit(candidates, target, probes, tolerance)
    winners = ranking.winners
    sentences = [ranking.verdict()]

    if pool_prompts is not None:
        error_on_pool = unexplained_variance(
            pool_prompts.query_y, probes["predictions_seen"].observed
        )[0]
        error_on_new = unexplained_variance(test_prompts.query_y, probes["predictions"].observed)[0]
        if error_on_new - error_on_pool > tolerance:
            if not winners and error_on_new > _MEMORISER_ERROR:
                refitted = _refit_memoriser(ranking, candidates, model, task, n_context, probes)
                if refitted is not None:
                    ranking = refitted
                    winners = ["memoriser"]
                    sentences = [_describe_memoriser(refitted)]
            sentences.append(
                f"It misses {error_on_pool:.0%} of the labels' variance on its training tasks, and "
                f"{error_on_new:.0%} on new ones."
            )

    caveats: tuple[str, ...] = ()
    if winners:
        caveats = _find_caveats(ranking, winners[0])
        sentences += _qualify_verdict(ranking, winners, caveats, target.episode, task)
    layers = None
    if isinstance(predict, Learner):
        layers = identify_layers(predict, task, candidates, target.episode, test_prompts, tolerance)
    return build_identification(ranking, winners, " ".join(sentences), caveats, layers)


def build_identification(
    ranking: Ranking,
    winners: list[str],
    summary: str,
    caveats: tuple[str, ...] = (),
    layers: pl.DataFrame | None = None,
) -> Identification:
    """Return the result of `identify`, from a ranking of algorithms by how they imitate a model.

    `winners` names the algorithm that fits best and then any that tie with it, and is empty if none
    fits. `summary` is the conclusion in words, `caveats` names the measures on which the best one
    falls short, and `layers` is the table of results for each layer, if any.
    """
    best = winners[0] if winners else None
    return Identification(
        best=best,
        parameters={} if best is None else ranking.imitations[best].settings,
        indistinguishable=tuple(winners[1:]),
        summary=summary,
        table=ranking.agreement_table(),
        nearest=ranking.nearest if best is None else best,
        caveats=caveats,
        layers=layers,
    )


def _measure_model(model: Predictor, task: Task, n_context: int, seed: int) -> _Measurements:
    """Record a model's predictions, and how they respond when one example's label is changed.

    Both are measured on the task's own prompts and on prompts from a shifted distribution. If the
    task draws from a fixed pool of functions, those prompts use new functions, and predictions are
    also recorded on the pool's. A separate set of predictions is kept for fitting candidate
    algorithms to, and an `InputError` is raised if those are not finite. The result holds that
    fitting set, the measurements by name, the test prompts, and the pool's prompts or None.
    """
    new_tasks = task.without_pool()
    fitting_prompts = sample_prompts(new_tasks, _N_FITTING_PROMPTS, n_context, seed, _FITTING_KEY)
    test_prompts = sample_prompts(new_tasks, _N_TEST_PROMPTS, n_context, seed, _TEST_KEY)
    target = ImitationTarget(fitting_prompts, model(fitting_prompts))
    if not target.predictions.isfinite().all():
        raise InputError("The model's answers are not all finite, even on the task's own prompts.")

    def probe_sensitivity(source: Task) -> Probe:
        """Measure how the model's predictions move as each label changes, on `source`'s prompts.

        The returned `Probe` holds the result, and can take the same measurement of another
        predictor.
        """
        prompts = sample_prompts(source, _N_SENSITIVITY_PROMPTS, n_context, seed, _SENSITIVITY_KEY)
        return Probe.from_sensitivity(model, prompts, classifies=task.classifies)

    shifted_tasks = ShiftedTask(new_tasks, _OUT_OF_DISTRIBUTION)
    shifted_prompts = sample_prompts(shifted_tasks, _N_TEST_PROMPTS, n_context, seed, _TEST_KEY)
    probes = {
        "predictions": Probe.from_predictions(model(test_prompts), test_prompts),
        "sensitivity": probe_sensitivity(new_tasks),
        "predictions_shifted": Probe.from_predictions(model(shifted_prompts), shifted_prompts),
        "sensitivity_shifted": probe_sensitivity(shifted_tasks),
    }
    pool_prompts = None
    if new_tasks is not task:
        pool_prompts = sample_prompts(task, _N_TEST_PROMPTS, n_context, seed, _TEST_KEY)
        probes["predictions_seen"] = Probe.from_predictions(model(pool_prompts), pool_prompts)
    return _Measurements(target, probes, test_prompts, pool_prompts)


def _refit_memoriser(
    ranking: Ranking,
    candidates: list[Candidate],
    model: Predictor,
    task: Task,
    n_context: int,
    probes: dict[str, Probe],
) -> Ranking | None:
    """Return `ranking` with the memoriser refitted on prompts from the model's training tasks.

    The memoriser is the candidate algorithm that only recalls the fixed pool of functions that the
    model was trained on. It is scored again on the measurements in `probes`. Returns None if it is
    not among the candidates, or does not explain the model on those tasks. New tasks are no fair
    test: on them, a model that has only memorised has no one prediction that it should give.
    """
    prompts = sample_prompts(task, _N_FITTING_PROMPTS, n_context, _MEMORISER_KEY)
    target = ImitationTarget(prompts, model(prompts))
    memorisers = [candidate for candidate in candidates if candidate.name == "memoriser"]
    refitted = Ranking.fit(memorisers, target, probes, ranking.tolerance)
    if not memorisers:
        return None
    if refitted.unexplained_share("memoriser", "predictions_seen") > ranking.tolerance:
        return None
    return replace(
        ranking,
        imitations=ranking.imitations | refitted.imitations,
        unexplained_shares=ranking.unexplained_shares | refitted.unexplained_shares,
    )


def _describe_memoriser(ranking: Ranking) -> str:
    """Return a sentence which says that the model only recalls the functions it was trained on.

    It gives the share of the variance of the model's predictions, on those training functions, that
    the candidate algorithm "memoriser" explains.
    """
    explained = 1 - ranking.unexplained_share("memoriser", "predictions_seen")
    return (
        f"The model acts as {ranking.describe('memoriser')}, which explains {explained:.2%} of the "
        "variance of its answers on its training tasks."
    )


def _find_caveats(ranking: Ranking, name: str) -> tuple[str, ...]:
    """Return the names of the measurements on which the algorithm `name` fails to imitate a model.

    These are of predictions and of responses to a changed label, in and out of distribution. One
    fails if the whole 95% interval of its unexplained variance lies above the ranking's tolerance.
    "constant" never fails on a measurement in which the model hardly varies.
    """
    caveats = []
    for probe in _CAVEAT_PHRASES:
        # A constant is not expected to explain the little that a flat response varies by.
        if name == "constant" and probe in ranking.flat_probes:
            continue
        replicates = ranking.unexplained_shares[name][probe][1:]
        if np.quantile(replicates, LOWER_QUANTILE) > ranking.tolerance:
            caveats.append(probe)
    return tuple(caveats)


def _qualify_verdict(
    ranking: Ranking, winners: list[str], caveats: tuple[str, ...], prompts: Episode, task: Task
) -> list[str]:
    """Return the sentences that follow the one that names the algorithm which a model acts as.

    They give the `caveats` (measurements that the algorithm explains poorly), what the name
    implies, and any ties. `winners` names the best algorithm and then those that tie with it.
    `prompts` serve to test whether a kernel smoother is in effect 1-NN.
    """
    best, *tied = winners
    sentences = []
    if caveats:
        shares = [
            f"{max(0, 1 - ranking.unexplained_share(best, probe)):.0%} {_CAVEAT_PHRASES[probe]}"
            for probe in caveats
        ]
        sentences.append(f"But the name holds only in part: it explains {', '.join(shares)}.")
    if best in ("mean", "recency"):
        sentences.append("So it makes no use of the inputs.")
    if best == "kernel-smoother":
        one_neighbour = as_predictor(NearestNeighbours(NearestNeighbours.Spec(k=1), task.shape))
        smoother = ranking.imitations[best].predict
        if unexplained_variance(one_neighbour(prompts), smoother(prompts))[0] < _LIKE_ONE_NEIGHBOUR:
            sentences.append("That smoother is so sharp that it acts as 1-NN.")
    if tied:
        sentences.append(
            f"These prompts cannot tell it from {' or '.join(tied)}, so the simplest is named."
        )
    return sentences

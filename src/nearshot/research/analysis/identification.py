"""Which algorithm does a model run?"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl
import torch

from nearshot.core.episodes import Episode
from nearshot.errors import InputError
from nearshot.learners.learner import Learner
from nearshot.research.analysis.candidates import candidates_for
from nearshot.research.analysis.fitting import Answered, Candidate
from nearshot.research.analysis.layers import by_layer
from nearshot.research.analysis.probes import Model, Probe, as_model, prompts, unexplained
from nearshot.research.analysis.ranking import Ranking
from nearshot.research.learners.baselines import NearestNeighbours
from nearshot.research.runs.run_file import checking, named
from nearshot.research.tasks.catalogue import TASKS
from nearshot.training.shifts import Shift, Shifted
from nearshot.training.task import Task

_OUT_OF_DISTRIBUTION = Shift(scale=1.25, skew=0.5, label_noise=0.2)
_LOST = 0.5
"""Any good model answers as a memoriser on its training tasks. One that misses this share of the
labels' variance on new tasks has learned little else."""
_MEASURES = {
    "predictions": "on new tasks",
    "sensitivity": "of the response to a changed label",
    "predictions_shifted": "out of distribution",
    "sensitivity_shifted": "of a label's effect out of distribution",
}
Predictor = Learner | Callable[..., Any]


@dataclass(frozen=True)
class Identification:
    best: str | None
    """The candidate's name, or None if none explains the model."""
    parameters: dict[str, float]
    indistinguishable: tuple[str, ...]
    """Less simple candidates that agree with the model as well as the best does."""
    summary: str
    table: pl.DataFrame = field(repr=False)
    """A row for each candidate: its settings, and its agreement on each measure with an interval.
    """
    nearest: str = ""
    """The best or, if none fits, the candidate that misses least of the predictions."""
    caveats: tuple[str, ...] = ()
    """The measures on which the model and the best candidate disagree."""
    layers: pl.DataFrame | None = field(default=None, repr=False)
    """Each candidate's agreement with the read-out at each layer, if the model has any."""

    @classmethod
    def of(cls, ranking: Ranking, names: list[str], summary: str, **more: Any) -> "Identification":
        best, parameters = (
            (names[0], ranking.imitations[names[0]].settings) if names else (None, {})
        )
        return cls(
            best,
            parameters,
            tuple(names[1:]),
            summary,
            ranking.table(),
            best or ranking.nearest,
            **more,
        )

    def as_json(self) -> dict[str, Any]:
        layers = None if self.layers is None else self.layers.to_dicts()
        return vars(self) | {"table": self.table.to_dicts(), "layers": layers}

    def __str__(self) -> str:
        return self.summary


def identify(
    predict: Predictor,
    task: str | Task = "linear-regression",
    dim: int | None = None,
    n_context: int = 20,
    *,
    candidates: Mapping[str, Predictor] | None = None,
    tolerance: float = 0.05,
    random_state: int = 0,
) -> Identification:
    """Name the classical algorithm that answers as `predict` does on this task.

    `predict` is a learner, or a function of (context_x, context_y, query_x) shaped (b, n, d),
    (b, n, c) and (b, m, d) that returns (b, m, c) in the labels' units. `candidates` adds more such
    functions, by name. One is named if, on fresh tasks, it misses at most `tolerance` of what a
    constant or the prompt's mean label misses.
    """
    if not callable(predict) or not (isinstance(tolerance, Real) and 0 < tolerance < 1):
        raise InputError("identify needs a function, and a tolerance between 0 and 1.")
    own = {} if candidates is None else candidates
    if not isinstance(own, Mapping) or not all(
        isinstance(name, str) and name and callable(one) for name, one in own.items()
    ):
        raise InputError('candidates takes functions by name, as in {"mine": function}.')
    for name, value, least in (("n_context", n_context, 1), ("random_state", random_state, 0)):
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    if not isinstance(task, Task):
        family = named(TASKS, task, "task")
        dim = predict.shape.dim if dim is None and isinstance(predict, Learner) else dim
        with checking("task", family.Spec):
            task = family(**({} if dim is None else {"dim": dim}))
    for one in (predict, *own.values()):
        if isinstance(one, Learner) and one.shape != task.shape:
            raise InputError(f"The learner has {one.shape}, but the task has {task.shape}.")
    models = {name: as_model(one, f"The candidate {name!r}") for name, one in own.items()}
    with torch.no_grad():
        return _compare(predict, task, models, n_context, tolerance, random_state)


def _compare(
    predict: Predictor, task: Task, own: dict[str, Model], n: int, tolerance: float, seed: int
) -> Identification:
    model, fresh = as_model(predict), task.without_pool()
    fitting, test = prompts(fresh, 96, n, seed, 0), prompts(fresh, 256, n, seed, 1)
    if not (answers := model(fitting)).isfinite().all():
        raise InputError("The model's answers are not all finite, even on the task's own prompts.")
    probes = {}
    for suffix, source in (("", fresh), ("_shifted", Shifted(fresh, _OUT_OF_DISTRIBUTION))):
        episode = test if source is fresh else prompts(source, 256, n, seed, 1)
        few = prompts(source, 16, n, seed, 2)
        probes[f"predictions{suffix}"] = Probe.of_answers(model(episode), episode)
        probes[f"sensitivity{suffix}"] = Probe.of_sensitivity(model, few, task.classifies)
    if fresh is not task:
        seen = prompts(task, 256, n, seed, 1)
        probes["predictions_seen"] = Probe.of_answers(model(seen), seen)

    candidates = candidates_for(fitting, task.classifies, task.pool_weights, own)
    ranking = Ranking.of(candidates, Answered(fitting, answers), probes, tolerance)
    names, sentences = ranking.named, [ranking.verdict()]
    if fresh is not task:
        on_seen = unexplained(seen.query_y, probes["predictions_seen"].observed)[0]
        on_fresh = unexplained(test.query_y, probes["predictions"].observed)[0]
        if on_fresh - on_seen > tolerance:
            is_lost = not names and on_fresh > _LOST
            if is_lost and (recalling := _recalling(ranking, candidates, model, task, n, probes)):
                ranking, names = recalling, ["memoriser"]
                sentences = [
                    f"The model acts as {ranking.about('memoriser')}, which explains "
                    f"{1 - ranking.missed('memoriser', 'predictions_seen'):.2%} of the variance "
                    "of its answers on its training tasks."
                ]
            sentences.append(
                f"It misses {on_seen:.0%} of the labels' variance on its training tasks, and "
                f"{on_fresh:.0%} on new ones."
            )
    caveats = tuple(_disagreements(ranking, names[0])) if names else ()
    if names:
        sentences += _remarks(ranking, names, caveats, fitting, task)
    layers = None
    if isinstance(predict, Learner):
        layers = by_layer(predict, task, candidates, fitting, test, tolerance)
    return Identification.of(ranking, names, " ".join(sentences), caveats=caveats, layers=layers)


def _recalling(
    ranking: Ranking,
    candidates: list[Candidate],
    model: Model,
    task: Task,
    n_context: int,
    probes: dict[str, Probe],
) -> Ranking | None:
    """With the memoriser fitted on the training tasks, if it explains them.

    On new tasks, a model that has only memorised has no one answer that it should give.
    """
    seen = prompts(task, 96, n_context, 6)
    memoriser = [candidate for candidate in candidates if candidate.name == "memoriser"]
    own = Ranking.of(memoriser, Answered(seen, model(seen)), probes, ranking.tolerance)
    if not memoriser or own.missed("memoriser", "predictions_seen") > ranking.tolerance:
        return None
    imitations, misses = ranking.imitations | own.imitations, ranking.misses | own.misses
    return replace(ranking, imitations=imitations, misses=misses)


def _disagreements(ranking: Ranking, name: str) -> Iterator[str]:
    for probe in _MEASURES:
        if name == "constant" and probe in ranking.flat:
            continue
        if np.quantile(ranking.misses[name][probe][1:], 0.025) > ranking.tolerance:
            yield probe


def _remarks(
    ranking: Ranking, names: list[str], caveats: tuple[str, ...], fitting: Episode, task: Task
) -> Iterator[str]:
    best, *tied = names
    if caveats:
        told = [
            f"{max(0, 1 - ranking.missed(best, probe)):.0%} {_MEASURES[probe]}" for probe in caveats
        ]
        yield f"But the name holds only in part: it explains {', '.join(told)}."
    if best in ("mean", "recency"):
        yield "So it makes no use of the inputs."
    if best == "kernel-smoother":
        nearest = as_model(NearestNeighbours(NearestNeighbours.Spec(k=1), task.shape))
        if unexplained(nearest(fitting), ranking.imitations[best].model(fitting))[0] < 0.15:
            yield "That smoother is so sharp that it acts as 1-NN."
    if tied:
        yield f"These prompts cannot tell it from {' or '.join(tied)}, so the simplest is named."

"""Which algorithm does a model run?"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray

from nearshot.analysis.candidates import candidates_for
from nearshot.analysis.probes import Model, Sensitivity, as_model, unexplained
from nearshot.core.episodes import Episode
from nearshot.errors import InputError
from nearshot.learners.baselines import NearestNeighbours
from nearshot.learners.learner import Learner
from nearshot.progress import progress
from nearshot.tasks.catalogue import TASKS
from nearshot.tasks.shifts import Shift, Shifted
from nearshot.tasks.task import Task, seeded
from nearshot.training.run_file import checking, named

_OUT_OF_DISTRIBUTION = Shift(scale=1.25, skew=0.5, label_noise=0.2)
_AS_GOOD = 1.3
"""A simpler candidate is as good if it may miss no more than this many times what the best does."""
_NEGLIGIBLE = 1e-7
Misses = dict[str, NDArray[np.float64]]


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

    def __str__(self) -> str:
        return self.summary


def identify(
    predict: Learner | Callable[..., Any],
    task: str | Task = "linear-regression",
    dim: int | None = None,
    n_context: int = 20,
    *,
    tolerance: float = 0.05,
    random_state: int = 0,
) -> Identification:
    """Name the classical algorithm that answers as `predict` does on this task.

    `predict` is a learner, or a function of (context_x, context_y, query_x) shaped (b, n, d),
    (b, n, c) and (b, m, d) that returns (b, m, c) in the labels' units. A candidate explains it if
    it misses at most `tolerance` of the answers' mean square on fresh prompts.
    """
    if not callable(predict) or not 0 < tolerance < 1:
        raise InputError("identify needs a function, and a tolerance between 0 and 1.")
    for name, value, least in (("n_context", n_context, 1), ("random_state", random_state, 0)):
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    if isinstance(task, str):
        family = named(TASKS, task, "task")
        dim = predict.shape.dim if dim is None and isinstance(predict, Learner) else dim
        with checking("task", family.Spec):
            task = family(**({} if dim is None else {"dim": dim}))
    if isinstance(predict, Learner) and predict.shape != task.shape:
        raise InputError(f"The learner has {predict.shape}, but the task has {task.shape}.")
    return compare(as_model(predict), task, n_context, tolerance, random_state)


def prompts(task: Task, count: int, n_context: int, *key: int) -> Episode:
    n_query = 1 if getattr(task.spec, "margin", None) else 12
    return task.sample(count, n_context, n_query, generator=seeded(*key, count)).to(torch.float64)


@torch.no_grad()
def compare(
    model: Model, task: Task, n_context: int, tolerance: float, seed: int
) -> Identification:
    fitting = prompts(task, 96, n_context, seed, 0)
    if not (answers := model(fitting)).isfinite().all():
        raise InputError("The model's answers are not all finite, even on the task's own prompts.")
    probes: dict[str, Callable[[Model], torch.Tensor]] = {}
    for suffix, source in (("", task), ("_shifted", Shifted(task, _OUT_OF_DISTRIBUTION))):
        probes[f"predictions{suffix}"] = partial(_answers, prompts(source, 256, n_context, seed, 1))
        probes[f"sensitivity{suffix}"] = Sensitivity(
            prompts(source, 16, n_context, seed, 2), task.classifies
        )
    observed = {name: probe(model) for name, probe in probes.items()}

    candidates = candidates_for(fitting, task.classifies)
    settings: dict[str, dict[str, float]] = {}
    misses: dict[str, Misses] = {}
    imitations: dict[str, Model] = {}
    with progress("Fitting candidates", len(candidates)) as advance:
        for candidate in candidates:
            name = candidate.name
            settings[name] = candidate.fit(fitting, answers)
            imitations[name] = as_model(candidate.learner(settings[name], task.shape))
            misses[name] = {
                key: unexplained(observed[key], probe(imitations[name]))
                for key, probe in probes.items()
            }
            advance(1)

    best, *tied = _front_runners(misses, tolerance)
    table = _table(settings, misses)
    missed = misses[best]["predictions"][0] if observed["predictions"].any() else 1.0
    about = f"{best} ({spell_settings(settings[best])})"
    if missed > tolerance:
        summary = (
            f"None of the candidates fits. The nearest, {about}, misses {missed:.1%} of the "
            f"answers' mean square, and the tolerance is {tolerance:.1%}."
        )
        return Identification(None, {}, (), summary, table)
    sentences = [
        f"The model acts as {about}, which explains {1 - missed:.2%} of its answers' mean square."
    ]
    if best == "kernel-smoother" and _acts_as_one_neighbour(imitations[best], fitting, task):
        sentences.append("That smoother is so sharp that it acts as 1-NN.")
    if tied:
        sentences.append(
            f"These prompts cannot tell it from {' or '.join(tied)}, so the simplest is named."
        )
    if (shifted := misses[best]["predictions_shifted"][0]) > tolerance:
        sentences.append(
            f"Out of distribution the two part ways: it explains {max(0, 1 - shifted):.0%} there."
        )
    return Identification(best, settings[best], tuple(tied), " ".join(sentences), table)


def spell_settings(settings: dict[str, float]) -> str:
    return ", ".join(f"{name} = {value:.3g}" for name, value in settings.items())


def _answers(episode: Episode, model: Model) -> torch.Tensor:
    return model(episode)


def _front_runners(misses: dict[str, Misses], tolerance: float) -> list[str]:
    """The candidates that agree about as well as any, the simplest first.

    Shifted prompts break a tie only if some candidate explains the model there too.
    """
    names = list(misses)
    for measure in ("predictions", "predictions_shifted"):
        least = min((misses[name][measure] for name in names), key=lambda found: found[0])
        if measure == "predictions" or least[0] <= tolerance / 10:
            excess = {name: misses[name][measure] - _AS_GOOD * least for name in names}
            names = [name for name in names if np.quantile(excess[name][1:], 0.025) <= _NEGLIGIBLE]
    return [name for name in names if misses[name]["predictions"][0] <= tolerance] or names


def _acts_as_one_neighbour(smoother: Model, episode: Episode, task: Task) -> bool:
    nearest = as_model(NearestNeighbours(NearestNeighbours.Spec(k=1), task.shape))
    return bool(unexplained(nearest(episode), smoother(episode))[0] < 0.15)


def _table(settings: dict[str, dict[str, float]], misses: dict[str, Misses]) -> pl.DataFrame:
    rows = []
    for name, measures in misses.items():
        row: dict[str, Any] = {"candidate": name, "settings": spell_settings(settings[name])}
        for measure, found in measures.items():
            low, high = 1 - np.quantile(found[1:], [0.975, 0.025])
            row |= {measure: 1 - found[0], f"{measure}_low": low, f"{measure}_high": high}
        rows.append(row)
    return pl.DataFrame(rows).sort("predictions", descending=True, maintain_order=True)

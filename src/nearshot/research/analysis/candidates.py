"""The algorithms that a model is compared with."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torch import Tensor

from nearshot.core.episodes import Episode
from nearshot.core.specs import Shape
from nearshot.errors import InputError
from nearshot.progress import progress
from nearshot.research.analysis import algorithms
from nearshot.research.analysis.fitting import (
    Answered,
    Candidate,
    Constant,
    Imitation,
    Memoriser,
    Preconditioned,
)
from nearshot.research.analysis.probes import Model, as_model
from nearshot.research.learners import LEARNERS
from nearshot.wording import listing

TRIVIAL = ("constant", "mean")
"""They learn nothing of how labels depend on inputs."""
ITERATIVE = ("gradient-descent", "newton", "preconditioned-gd", "functional-gd")
_FEW_STEPS = (1, 2, 3, 4, 5, 6, 8, 12)
_SIGNS: tuple[dict[str, list[int]], ...] = ({}, {"negated": [1]})


def candidates_for(
    episode: Episode,
    classifies: bool,
    pool: Tensor | None = None,
    own: Mapping[str, Model] | None = None,
) -> list[Candidate]:
    """From the simplest to the least simple, with ranges that suit the inputs' size.

    Several may share a name, as forms of one algorithm.
    """
    (n, dim), channels = episode.context.x.shape[-2:], episode.context.y.shape[-1]
    power = episode.context.x.square().mean().item()
    reach, spread = math.sqrt(power * dim), episode.context.y.square().mean().sqrt().item()
    size, bandwidth = math.sqrt(power) * spread, (0.1 * reach, 10 * reach)
    rate, penalty = (1e-3 / power, 3 / power), n * power

    simplest = _trivial(classifies)
    recency = Candidate("recency", algorithms.recency, {"decay": (1e-3, 1)}, extends=["mean"])
    found = [
        *(replace(recency, options=form, uses_inputs=False) for form in _SIGNS),
        _learner("knn", options={"k": range(1, min(n, 40) + 1)}, extends=["mean"]),
        _learner("ridge", {"alpha": (1e-4 * penalty, 100 * penalty)}, special=[{"alpha": 0.0}]),
        _learner("kernel-smoother", {"bandwidth": (0.01 * reach, 10 * reach)}, extends=["mean"]),
        _learner("logistic-regression", {"alpha": (1e-3 * penalty, 10 * penalty)}),
        _learner("lasso", {"alpha": (1e-3 * size, 2 * size)}),
        _learner(
            "gradient-descent",
            {"learning_rate": rate},
            options={"steps": (*range(1, 11), 12, 15, 20, 30, 50)},
        ),
        _learner("kernel-ridge", {"bandwidth": bandwidth, "alpha": (1e-5, 30)}),
        # Half the scale and one more step is nearly the same, so a factor of two covers all.
        Candidate("newton", algorithms.newton, {"scale": (0.95, 1.999)}, {"steps": range(1, 17)}),
        *_functional_descents(bandwidth, n, classifies and channels > 1),
        Preconditioned(
            "preconditioned-gd",
            algorithms.preconditioned_descent,
            options={"steps": _FEW_STEPS[:-1]},
            extends=["gradient-descent", "ridge"],
        ),
        Candidate(
            "preconditioned-gd",
            algorithms.damped_descent,
            {"learning_rate": (0.02, 4), "damping": (1e-3 * power, 10 * power)},
            {"steps": _FEW_STEPS[:4]},
            extends=["gradient-descent", "ridge"],
        ),
        Memoriser(
            "memoriser",
            algorithms.memoriser,
            {"noise": (0.01 * spread, 10 * spread)},
            extends=["constant", "ridge"],
            pool=pool,
        ),
    ]
    if taken := set(own or ()) & {candidate.name for candidate in simplest + found}:
        raise InputError(f"{listing(taken)} is a built-in candidate. Give yours another name.")
    unsuited = {"logistic-regression"} if not classifies else set()
    unsuited |= {"memoriser"} if classifies or channels > 1 else set()
    given = [Candidate(name, model, uses_inputs=False) for name, model in (own or {}).items()]
    return [one for one in simplest + given + found if one.name not in unsuited]


def imitate(candidates: list[Candidate], target: Answered) -> dict[str, Imitation]:
    """For each name, its form that comes nearest. A later form must be clearly nearer."""
    found: dict[str, Imitation] = {}
    with progress("Fitting candidates", len(candidates)) as advance:
        for candidate in candidates:
            new, old = candidate.fit(target), found.get(candidate.name)
            if old is None or 1.02 * target.cost(new.model) < target.cost(old.model):
                found[candidate.name] = new
            advance(1)
    return {name: one._replace(model=target.calibrated(one.model)) for name, one in found.items()}


def _trivial(classifies: bool) -> list[Candidate]:
    scaled = Candidate("mean", algorithms.mean, {"scale": (0.01, 10)}, special=[{"scale": 1.0}])
    votes = [
        Candidate("mean", algorithms.majority, options={"hard": [1]}),
        Candidate("mean", algorithms.vote, {"sharpness": (0.3, 1000)}),
    ]
    found = [
        Constant("constant", lambda episode, value: value.expand_as(episode.query_y)),
        *(replace(scaled, options=form) for form in _SIGNS),
        *(votes if classifies else []),
    ]
    return [replace(candidate, uses_inputs=False) for candidate in found]


def _learner(name: str, ranges: Any = None, **rest: Any) -> Candidate:
    def run(episode: Episode, **settings: float) -> Tensor:
        kind, shape = LEARNERS[name], Shape(episode.query_x.shape[-1], episode.query_y.shape[-1])
        return as_model(kind(kind.Spec(**settings), shape))(episode)

    return Candidate(name, run, ranges or {}, **rest)


def _functional_descents(
    bandwidth: tuple[float, float], n: int, has_classes: bool
) -> list[Candidate]:
    forms = [{}, {"normalised": [1]}, {"normalised": [1], "dot_product": [1]}]
    forms += [form | {"categorical": [1]} for form in forms if has_classes]
    return [
        Candidate(
            "functional-gd",
            algorithms.functional_descent,
            {"learning_rate": (0.02, 30 if form.get("normalised") else 10 * n)}
            | {"bandwidth": bandwidth},
            {"steps": _FEW_STEPS, **form},
            extends=["mean", "kernel-smoother"],
        )
        for form in forms
    ]

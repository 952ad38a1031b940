"""How far from its pretraining does a small transformer's linear regression carry?"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from nearshot.core.episodes import Episode
from nearshot.learners.baselines import Ridge
from nearshot.learners.learner import Learner
from nearshot.learners.linear_attention import LinearAttention
from nearshot.learners.transformer import Transformer
from nearshot.papers.beyond.sizes import Question, fit
from nearshot.papers.claims import Claim, Estimate, by_key, estimates, every, gain
from nearshot.papers.paper import Lab, Results, builder
from nearshot.reports.figures import log_ticks, panels, sweep
from nearshot.tasks.functions import LinearRegression
from nearshot.tasks.shifts import Shift, Shifted
from nearshot.training.scoring import squared_error

_DIM, _LENGTH, _NOISE = 4, 12, 0.1
_TASK = LinearRegression(dim=_DIM, noise=_NOISE)


def _transformers(lab: Lab, distinct_tasks: int | None) -> list[Learner]:
    task = LinearRegression(dim=_DIM, noise=_NOISE, distinct_tasks=distinct_tasks)
    build = builder(Transformer, task, layers=2, width=24)
    plan = {"n_context": _LENGTH, "n_query": 8, "learning_rate": 0.008}
    return fit(
        lab, f"transformer-{distinct_tasks or 'all'}", build, task, 1000, **plan, seeds=lab.seeds(2)
    ).learners


def _relative_errors(learners: list[Learner], test: Episode) -> list[float]:
    return [
        squared_error(learner, test) / test.query_y.square().mean().item() for learner in learners
    ]


def query_shift(lab: Lab) -> dict[str, Any]:
    models: dict[str, list[Learner]] = {
        "transformer": _transformers(lab, None),
        "linear attention": fit(
            lab, "query-linear", builder(LinearAttention, _TASK), _TASK, 400, n_context=_LENGTH
        ).learners,
        "ridge": [Ridge(Ridge.Spec(alpha=_DIM * _NOISE**2), _TASK.shape)],
    }
    tests = {
        scale: lab.episodes(Shifted(_TASK, Shift(query_scale=scale)), 500, _LENGTH, 8)
        for scale in (0.5, 1, 2, 4, 8)
    }
    return {
        name: {scale: _relative_errors(found, test) for scale, test in tests.items()}
        for name, found in models.items()
    }


def query_answer(results: Results) -> Claim:
    trained = {name: found for name, found in results["query_shift"].items() if name != "ridge"}
    rises = {name: gain(found["4"], found["1"]) for name, found in trained.items()}
    told = [
        f"{name}: {np.mean(found['1']):.3f} → {np.mean(found['4']):.3f}"
        for name, found in results["query_shift"].items()
    ]
    return Claim(
        "query-shift",
        "Trained models carry over to queries four times as far out as the examples, as ridge "
        "does.",
        "The share of the labels' variance missed rises by under 0.05",
        "; ".join(told),
        every(rise.within(high=0.05) for rise in rises.values()),
    )


def queries_farther_out(results: Results) -> Figure:
    """Linear regression in 4 dimensions, with the queries scaled and the 12 examples not."""
    figure, (axes,) = panels(1)
    for name, found in results["query_shift"].items():
        sweep(axes, found, name)
    log_ticks(axes, [0.5, 1, 2, 4, 8])
    axes.set(xlabel="scale of the queries", ylabel="share of variance missed")
    axes.legend()
    return figure


def task_diversity(lab: Lab) -> dict[str, Any]:
    test = lab.episodes(_TASK, 500, _LENGTH, 8)
    unlimited = _relative_errors(_transformers(lab, None), test)
    found: dict[str, Any] = {"new": {}, "seen": {}, "unlimited": unlimited}
    for size in (2, 8, 32, 128, 512):
        learners = _transformers(lab, size)
        seen = lab.episodes(
            LinearRegression(dim=_DIM, noise=_NOISE, distinct_tasks=size), 500, _LENGTH, 8
        )
        found["new"][size] = _relative_errors(learners, test)
        found["seen"][size] = _relative_errors(learners, seen)
    return found


def diversity_answer(results: Results) -> Claim:
    found = results["task_diversity"]
    return Claim(
        "task-diversity",
        "A few hundred distinct pretraining tasks are enough to learn new ones, and a handful are "
        "not.",
        "On new tasks, 512 miss at most 0.02 more of the variance than unlimited tasks, and 8 over "
        "0.1 more",
        f"{by_key(estimates(found['new']))}; unlimited: {Estimate.of(found['unlimited'])}",
        every(
            [
                gain(found["new"]["512"], found["unlimited"]).within(high=0.02),
                gain(found["new"]["8"], found["unlimited"]).within(0.1),
            ]
        ),
    )


def distinct_tasks(results: Results) -> Figure:
    """With few tasks the transformer recognises them. With many it learns regression."""
    figure, (axes,) = panels(1)
    found = results["task_diversity"]
    for name in ("new", "seen"):
        sweep(axes, found[name], f"{name} tasks")
    axes.axhline(np.mean(found["unlimited"]), color="k", ls="--", lw=1, label="unlimited tasks")
    log_ticks(axes, list(map(int, found["new"])))
    axes.set(xlabel="distinct pretraining tasks", ylabel="share of variance missed")
    axes.legend()
    return figure


QUESTIONS = (
    Question(query_shift, query_answer, queries_farther_out),
    Question(task_diversity, diversity_answer, distinct_tasks),
)

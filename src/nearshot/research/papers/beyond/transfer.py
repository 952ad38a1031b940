"""How far from its pretraining does a small transformer's linear regression carry?"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from nearshot.reports.figures import COLOURS, log_ticks, panels, shared_legend
from nearshot.research.learners.baselines import Ridge
from nearshot.research.learners.linear_attention import LinearAttention
from nearshot.research.learners.transformer import Transformer
from nearshot.research.papers.beyond.sizes import Question, fit
from nearshot.research.papers.claims import Claim, Estimate, by_key, every, gain, trained
from nearshot.research.papers.controls import SHARE_MISSED, run_scores
from nearshot.research.papers.paper import Lab, Results, builder
from nearshot.research.papers.plotting import control_lines, trained_sweep
from nearshot.research.tasks.functions import LinearRegression
from nearshot.training.run import Run
from nearshot.training.shifts import Shift, Shifted

_DIM, _LENGTH, _NOISE = 4, 12, 0.1
_TASK = LinearRegression(dim=_DIM, noise=_NOISE)
_POSTERIOR_MEAN = Ridge(Ridge.Spec(alpha=_DIM * _NOISE**2), _TASK.shape)


def _transformers(lab: Lab, distinct_tasks: int | None) -> Run:
    task = LinearRegression(dim=_DIM, noise=_NOISE, distinct_tasks=distinct_tasks)
    build = builder(Transformer, task, layers=2, width=24)
    plan = {"n_context": _LENGTH, "n_query": 8, "learning_rate": 0.008}
    return fit(lab, f"transformer-{distinct_tasks or 'all'}", build, task, 1000, **plan)


def regression_shift(lab: Lab) -> dict[str, Any]:
    build = builder(LinearAttention, _TASK)
    runs = {
        "transformer": _transformers(lab, None),
        "linear attention": fit(lab, "query-linear", build, _TASK, 400, n_context=_LENGTH),
    }
    tests = {
        scale: lab.tests(Shifted(_TASK, Shift(query_scale=scale)), 500, _LENGTH, 8)
        for scale in (0.5, 1, 2, 4, 8)
    }
    return {
        name: {
            scale: run_scores(SHARE_MISSED, run, each, _POSTERIOR_MEAN)
            for scale, each in tests.items()
        }
        for name, run in runs.items()
    }


def regression_answer(results: Results) -> Claim:
    found = results["regression_shift"]
    rises = [gain(one["4"]["trained"], one["1"]["trained"]) for one in found.values()]
    return Claim(
        "query-shift-regression",
        "Trained regressors carry over to queries four times as far out as the examples, as ridge "
        "does.",
        "The share of the labels' variance missed rises by under 0.05",
        "; ".join(
            f"{name}: {trained(one)['1']} → {trained(one)['4']}" for name, one in found.items()
        ),
        every(rise.within(high=0.05) for rise in rises),
        {f"{name.capitalize()}, far out": one["4"] for name, one in found.items()},
    )


def queries_farther_out(results: Results) -> Figure:
    """Linear regression in 4 dimensions, with the queries scaled and the 12 examples not.

    The best possible is ridge, and the untrained model is the transformer.
    """
    figure, (axes,) = panels(1)
    for name, found in results["regression_shift"].items():
        trained_sweep(axes, found, name)
    control_lines(axes, results["regression_shift"]["transformer"])
    log_ticks(axes, [0.5, 1, 2, 4, 8])
    axes.set(xlabel="scale of the queries", ylabel="share of variance missed", ylim=(0, 2))
    shared_legend(figure)
    return figure


def task_diversity(lab: Lab) -> dict[str, Any]:
    tests = lab.tests(_TASK, 500, _LENGTH, 8)
    unlimited = run_scores(SHARE_MISSED, _transformers(lab, None), tests)["trained"]
    found: dict[str, Any] = {"new": {}, "seen": {}, "unlimited": unlimited}
    for size in lab.sizes.pools:
        run = _transformers(lab, size)
        pool = LinearRegression(dim=_DIM, noise=_NOISE, distinct_tasks=size)
        found["new"][size] = run_scores(SHARE_MISSED, run, tests, _POSTERIOR_MEAN)
        found["seen"][size] = run_scores(SHARE_MISSED, run, lab.tests(pool, 500, _LENGTH, 8))
    return found


def diversity_answer(results: Results) -> Claim:
    new, unlimited = (results["task_diversity"][name] for name in ("new", "unlimited"))
    many, few = (gain(new[size]["trained"], unlimited) for size in ("512", "8"))
    return Claim(
        "task-diversity",
        "A few hundred distinct pretraining tasks are enough to learn new ones, and a handful are "
        "not.",
        "On new tasks, 512 miss at most 0.02 more of the variance than unlimited tasks, and 8 over "
        "0.1 more",
        f"{by_key(trained(new))}; unlimited: {Estimate.of(unlimited)}",
        every([many.within(high=0.02), few.within(0.1)]),
        {"512 tasks": new["512"]},
    )


def distinct_tasks(results: Results) -> Figure:
    """With few tasks the transformer recognises them. With many it learns regression."""
    figure, (axes,) = panels(1)
    found = results["task_diversity"]
    for name in ("new", "seen"):
        trained_sweep(axes, found[name], f"{name} tasks")
    axes.axhline(np.mean(found["unlimited"]), color=COLOURS[2], lw=1, label="unlimited tasks")
    control_lines(axes, found["new"])
    log_ticks(axes, list(map(int, found["new"])))
    axes.set(xlabel="distinct pretraining tasks", ylabel="share of variance missed", ylim=(0, 2))
    shared_legend(figure)
    return figure


QUESTIONS = (
    Question(regression_shift, regression_answer, queries_farther_out),
    Question(task_diversity, diversity_answer, distinct_tasks),
)

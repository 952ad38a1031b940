"""Does a trained classifier carry over to queries from another distribution than its examples?"""

from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Generator

from nearshot.core.episodes import Episode
from nearshot.learners.one_layer import OneLayerAttention
from nearshot.reports.figures import COLOURS, panels, shared_legend
from nearshot.research.learners.baselines import LogisticRegression, NearestNeighbours
from nearshot.research.learners.transformer import Transformer
from nearshot.research.papers.beyond.sizes import Question, fit
from nearshot.research.papers.claims import Claim, by_key, estimates, every, gain
from nearshot.research.papers.controls import ACCURACY, run_scores
from nearshot.research.papers.paper import Lab, Results, builder
from nearshot.research.papers.plotting import trained_bars
from nearshot.research.tasks.functions import LinearClassification
from nearshot.research.tasks.sphere import Sphere
from nearshot.training.scoring import accuracy
from nearshot.training.shifts import Shift, Shifted
from nearshot.training.task import Task

_LENGTH = 16


class _Apart(Shifted):
    """Of twice as many points, the examples are those high in x₁, and the queries those low."""

    def sample(self, batch: int, n_context: int, n_query: int, *, generator: Generator) -> Episode:
        x, y, queries, targets = self.task.sample(
            batch, 2 * n_context, 2 * n_query, generator=generator
        ).tensors
        high = x[..., :1].topk(n_context, dim=1).indices.sort(dim=1).values
        low = queries[..., :1].topk(n_query, dim=1, largest=False).indices
        kept = zip((x, y, queries, targets), (high, high, low, low), strict=True)
        return self.task.retarget(Episode.of(*(part.take_along_dim(at, 1) for part, at in kept)))


def _shifts(task: Task) -> dict[str, Task]:
    return {
        "no shift": task,
        "3 times as near": Shifted(task, Shift(query_scale=1 / 3)),
        "3 times as far": Shifted(task, Shift(query_scale=3)),
        "the other half": _Apart(task, Shift()),
    }


def class_shift(lab: Lab) -> dict[str, Any]:
    sphere, linear = (
        Sphere(dim=4, labels="simplex", classes=3),
        LinearClassification(dim=4, classes=3),
    )
    layer = builder(OneLayerAttention, sphere)
    transformer = builder(Transformer, linear, layers=2, width=24)
    plan: dict[str, Any] = {"n_context": _LENGTH, "n_query": 8}
    # A far query attends almost wholly to itself, and in float32 its answer would round to zero.
    exact: dict[str, Any] = {"learning_rate": 0.2, "precision": "float64"}
    cases = {
        "one layer": (
            sphere,
            fit(lab, "shift-layer", layer, sphere, 1200, **plan, **exact),
            NearestNeighbours(NearestNeighbours.Spec(), sphere.shape),
        ),
        "transformer": (
            linear,
            fit(lab, "shift-transformer", transformer, linear, 1000, **plan, loss="cross-entropy"),
            LogisticRegression(LogisticRegression.Spec(alpha=0.1), linear.shape),
        ),
    }
    found: dict[str, Any] = {}
    for name, (task, run, reference) in cases.items():
        tests = {
            shift: [test.to(torch.float64) for test in lab.tests(one, 500, _LENGTH, 8)]
            for shift, one in _shifts(task).items()
        }
        found[name] = {
            "scores": {shift: run_scores(ACCURACY, run, each, 1) for shift, each in tests.items()},
            "reference": {
                shift: [accuracy(reference, test) for test in each] for shift, each in tests.items()
            },
        }
    return found


def shift_answer(results: Results) -> Claim:
    told, verdicts, models = [], [], dict[str, Any]()
    for name, found in results["class_shift"].items():
        gaps = {
            shift: [a - b for a, b in zip(one["trained"], found["reference"][shift], strict=True)]
            for shift, one in found["scores"].items()
        }
        usual, *shifted = gaps.values()
        verdicts += [gain(gap, usual).within(-0.05) for gap in shifted]
        told.append(f"{name.capitalize()}, {by_key(estimates(gaps))}")
        models |= {f"{name.capitalize()}, {shift}": one for shift, one in found["scores"].items()}
    return Claim(
        "query-shift",
        "Trained classifiers carry over to queries from another distribution than the examples.",
        "Accuracy, less that of 1-NN or of logistic regression, falls by under 0.05 in each shift",
        ". ".join(told),
        every(verdicts),
        models,
    )


def queries_elsewhere(results: Results) -> Figure:
    """Three classes in 4 dimensions: 1-NN on the sphere, and classes with linear borders.

    The queries are scaled, or lie in the half of the space that the 16 examples do not.
    """
    figure, axes = panels(2)
    for panel, (name, found) in zip(axes, results["class_shift"].items(), strict=True):
        trained_bars(panel, found["scores"], "accuracy")
        levels = [estimate.mean for estimate in estimates(found["reference"]).values()]
        label = "1-NN or logistic regression"
        panel.plot(levels, [0.2, 1.2, 2.2, 3.2], "s", color=COLOURS[1], label=label)
        panel.set(title=name.capitalize(), ylabel="queries")
    shared_legend(figure)
    return figure


QUESTIONS = (Question(class_shift, shift_answer, queries_elsewhere),)

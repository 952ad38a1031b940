"""Does training find the construction unaided?"""

from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor

from nearshot.core.episodes import Context, Episode
from nearshot.core.likelihoods import simplex_codes
from nearshot.learners.learner import Learner
from nearshot.reports.figures import bars, matrix_image, panels, shared_legend
from nearshot.research.analysis.probes import as_model, unexplained
from nearshot.research.learners.baselines import GradientDescent
from nearshot.research.learners.linear_attention import LinearAttention
from nearshot.research.learners.token_stack import TokenStack
from nearshot.research.papers.beyond.sizes import Question, fit
from nearshot.research.papers.claims import Claim, by_key, estimates, every, pick
from nearshot.research.papers.controls import ACCURACY, SQUARED_ERROR, run_scores
from nearshot.research.papers.functional_gd.experiments import LENGTH, bumps, constrained
from nearshot.research.papers.paper import Lab, Results, builder
from nearshot.research.tasks.functions import LinearRegression
from nearshot.training.run import Run
from nearshot.training.scoring import outputs

_DIM, _EXAMPLES = 10, 40


def free_weights(lab: Lab) -> dict[str, Any]:
    return {"linear attention": _linear_attention(lab), "softmax stack": _softmax_stack(lab)}


def _linear_attention(lab: Lab) -> dict[str, Any]:
    """The construction is the best single step, and its values carry the label alone."""
    task = LinearRegression(dim=_DIM)
    run = fit(lab, "free-linear", builder(LinearAttention, task), task, 600, n_context=_EXAMPLES)
    rate = _EXAMPLES / (_EXAMPLES + _DIM + 1)
    step = GradientDescent(GradientDescent.Spec(learning_rate=rate), task.shape)
    tests = lab.tests(task, 300, _EXAMPLES, 8)

    def compare(learner: Learner, index: int) -> dict[str, float]:
        values = learner.get_parameter("value")[0, :, -1]
        return _likeness(learner, step, tests[index], (values[-1].abs() / values.norm()).item())

    return _before_and_after(run, compare) | {"scores": run_scores(SQUARED_ERROR, run, tests, 0)}


def _softmax_stack(lab: Lab) -> dict[str, Any]:
    """The construction is the constrained layer, trained on the same prompts."""
    task, plan = bumps(lab), {"n_context": LENGTH, "batch": 16, "loss": "cross-entropy"}
    run = fit(lab, "free-stack", builder(TokenStack, task), task, 1500, **plan, learning_rate=0.02)
    built = fit(lab, "free-built", constrained(task, 1), task, 1500, **plan, learning_rate=0.05)
    tests = lab.tests(task, 300, LENGTH, 8)

    def compare(learner: Learner, index: int) -> dict[str, float]:
        construction = built.learner(index)
        learner.gives_logits = construction.gives_logits = True
        values = _cosine(_label_to_logits(learner), _label_to_logits(construction))
        return _likeness(learner, construction, tests[index], values)

    found = run_scores(ACCURACY, run, tests, task.best_accuracy())
    return _before_and_after(run, compare) | {"scores": found}


def _label_to_logits(learner: Learner) -> Tensor:
    """The value path, whatever basis the embeddings chose: the answer to one example of a class."""
    dim, classes = learner.shape
    x, y = torch.zeros(classes, 1, dim), simplex_codes(torch.arange(classes)[:, None], classes)
    logits = outputs(learner, Episode(Context(x, y), x, y))[:, 0]
    logits = logits - logits.mean(dim=0)
    return logits - logits.mean(dim=1, keepdim=True)


def _likeness(free: Learner, built: Learner, test: Episode, values: float) -> dict[str, float]:
    matrix = torch.as_tensor(free.effective_weights)
    answers, wanted = as_model(free)(test), as_model(built)(test)
    return {
        "query-key": _cosine(matrix, torch.eye(len(matrix))),
        "value path": values,
        "predictions": max(0, 1 - unexplained(wanted, answers)[0]),
    }


def _cosine(a: Tensor, b: Tensor) -> float:
    return torch.cosine_similarity(a.flatten().double(), b.flatten().double(), dim=0).item()


def _before_and_after(run: Run, compare: Any) -> dict[str, Any]:
    found: dict[str, Any] = {"matrix": torch.as_tensor(run.learner().effective_weights).tolist()}
    for moment, learners in (("before", run.untrained), ("after", run.learners)):
        each = [compare(learner, index) for index, learner in enumerate(learners)]
        found[moment] = {part: [one[part] for one in each] for part in each[0]}
    return found


def free_weights_answer(results: Results) -> Claim:
    runs = results["free_weights"]
    after = {name: estimates(found["after"]) for name, found in runs.items()}
    return Claim(
        "free-weights",
        "One free layer, trained from scratch on fresh prompts, arrives at the construction.",
        "Cosines of 0.95 or more with the construction's query-key matrix and value path, and 95% "
        "of the variance of its predictions",
        ". ".join(f"{name.capitalize()}, {by_key(parts)}" for name, parts in after.items()),
        every(part.within(0.95) for parts in after.values() for part in parts.values()),
        {name.capitalize(): found["scores"] for name, found in runs.items()},
    )


def learned_matrices(results: Results) -> Figure:
    """On linear regression and on bumps: the matrix between the query's x and an example's, and how
    like the construction each part is.
    """
    figure, (*matrices, parts) = panels(3)
    figure.set_figwidth(11)
    after, before = dict[str, Any](), list[float]()
    for matrix, (name, found) in zip(matrices, results["free_weights"].items(), strict=True):
        matrix_image(matrix, found["matrix"], name.capitalize(), "query's x", "example's x")
        after |= pick(found["after"], name=f"{name.split()[0]}, ")
        before += [max(0, estimate.mean) for estimate in estimates(found["before"]).values()]
    bars(parts, after, "likeness to the construction")
    parts.plot(before, range(len(before)), "1", color="0.2", ms=9, label="untrained", clip_on=False)
    parts.set_ylabel("part")
    shared_legend(figure)
    return figure


QUESTIONS = (Question(free_weights, free_weights_answer, learned_matrices),)

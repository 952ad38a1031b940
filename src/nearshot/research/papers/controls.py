"""A trained model's scores, beside those of predictors that have learned nothing."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypedDict

from torch import Tensor

from nearshot.core.episodes import Episode
from nearshot.learners.learner import Learner
from nearshot.training.run import Run
from nearshot.training.scoring import mean_square_gap, outputs, share_right


class Metric(NamedTuple):
    of: Callable[[Tensor, Tensor], float]
    """From the outputs and the targets."""
    perfect: float
    mean_label: str
    """What the context's mean label is called when it is scored in this way."""


ACCURACY = Metric(share_right, 1, "majority vote")
SQUARED_ERROR = Metric(mean_square_gap, 0, "mean label")
ABSOLUTE_ERROR = Metric(
    lambda output, target: (output - target).abs().mean().item(), 0, "mean label"
)
SHARE_MISSED = Metric(
    lambda output, target: mean_square_gap(output, target) / mean_square_gap(0 * target, target),
    0,
    "mean label",
)


class Scores(TypedDict):
    """Each list has a score for each seed, on that seed's own test prompts."""

    trained: list[float]
    controls: dict[str, list[float]]
    best: list[float] | None
    """The best possible, where that is known."""
    perfect: float


def scores(
    metric: Metric,
    trained: Sequence[Learner],
    tests: Sequence[Episode],
    controls: Mapping[str, Sequence[Learner]],
    best: Learner | float | None = None,
) -> Scores:
    """The best constant and the context's mean label are always among the controls."""

    def of(learners: Sequence[Learner]) -> list[float]:
        pairs = zip(learners, tests, strict=True)
        return [metric.of(outputs(learner, test), test.query_y) for learner, test in pairs]

    def of_mean(labels: Tensor, test: Episode) -> float:
        mean = labels.double().mean(dim=1, keepdim=True).to(labels)
        return metric.of(mean.expand_as(test.query_y), test.query_y)

    trivial = {
        "constant": [of_mean(test.query_y.flatten(0, 1)[None], test) for test in tests],
        metric.mean_label: [of_mean(test.context.y, test) for test in tests],
    }
    at_best = None
    if best is not None:
        at_best = of([best] * len(tests)) if isinstance(best, Learner) else [best] * len(tests)
    return Scores(
        trained=of(trained),
        controls=trivial | {name: of(learners) for name, learners in controls.items()},
        best=at_best,
        perfect=metric.perfect,
    )


def run_scores(
    metric: Metric,
    run: Run,
    tests: Sequence[Episode],
    best: Learner | float | None = None,
) -> Scores:
    return scores(metric, run.learners, tests, {"untrained": run.untrained}, best)

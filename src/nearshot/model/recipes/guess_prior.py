"""What another model's guesses say about a row, before any example does.

A guess that names a class moves the prior mean towards that class, and the examples then correct
whatever it gets wrong. A linear head on the guesses lets them also teach what each guess really
means: that "bug" is mostly a question, or that "2" stands for "billing".
"""

from collections.abc import Callable

from nearshot.core.specs import Settings
from nearshot.data.cells import format_cell
from nearshot.learners.functional_gd import KernelDescent
from nearshot.model.examples import Examples

_Grid = tuple[tuple[float, float], ...]


class GuessTuner(Settings, validate_default=True):
    """The values that the guesses' two settings may have, each with its cost in nats."""

    trusts: _Grid = ((0.25, 0), (0, 1), (0.1, 1), (0.5, 0), (0.75, 0.5), (1, 1))
    """How far a guess moves the prior mean towards its class. The first is the default."""
    head_weights: _Grid = ((0, 0), (0.1, 0.5), (1, 1))
    """The weight of the head on the guesses. The first is the default."""
    cost_of_use: float = 1
    """What any use of the guesses costs besides, so that useless ones are seldom kept by chance."""

    def search(self, compute_loss: Callable[[float, float], float]) -> tuple[float, float]:
        """Return the trust and the head's weight that have the least held-out loss plus costs.

        `compute_loss` gives the loss in nats for those two. The trust is chosen first.
        """
        trust_costs, weight_costs = dict(self.trusts), dict(self.head_weights)
        objectives: dict[tuple[float, float], float] = {}

        def find_best(candidates: list[tuple[float, float]]) -> tuple[float, float]:
            """Try some pairs of a trust and a weight, and return the best pair so far."""
            for trust, weight in candidates:
                cost = trust_costs[trust] + weight_costs[weight]
                cost += self.cost_of_use if trust or weight else 0
                objectives[trust, weight] = cost + compute_loss(trust, weight)
            return min(objectives, key=objectives.__getitem__)

        default_weight, *other_weights = weight_costs
        trust, _ = find_best([(trust, default_weight) for trust in trust_costs])
        return find_best([(trust, weight) for weight in other_weights])


def add_guesses_to_prior_mean(learner: KernelDescent, examples: Examples, trust: float) -> None:
    """Add to the learner's prior mean, in place, `trust` times the code of a row's guessed class.

    The mean of that term over the examples is taken off the bias. The slope does not depend on the
    examples, so that more can be added without solving afresh.
    """
    layout, coder = examples.layout, examples.coder
    if not (trust and layout.guesses):
        return
    codes = coder.to_codes(coder.encoded_classes().to(examples.x.device))
    index_by_name = {format_cell(label): index for index, label in enumerate(coder.labels.tolist())}
    start, end = layout.guesses
    weight = codes.new_zeros(end - start, coder.channels)
    for feature, name in enumerate(layout.guessed_classes):
        if name in index_by_name:
            weight[feature] = trust * codes[index_by_name[name]]
    learner.start.weight.data[start:end] = weight
    mean_indicators = examples.context.x[:, start:end].sum(dim=0) / max(1, len(examples))
    learner.start.bias.data -= mean_indicators @ weight

"""The default recipe's head on the words themselves, which must earn its weight."""

from collections.abc import Callable

from nearshot.core.specs import Settings


class WordTuner(Settings, validate_default=True):
    """The weights that a head on words may have, and the search among them."""

    weights: tuple[tuple[float, float], ...] = ((0, 0), (0.3, 5), (1, 6), (3, 7), (10, 12))
    """Each weight in rising order, with its cost in nats. The embeddings' heads weigh 1 in all.

    Words often lower the held-out loss a little and the accuracy too, so they must gain clearly.
    """
    cost_per_example: float = 0.01
    """What any weight above 0 also costs for each example that the search looks at."""

    def search(self, compute_loss: Callable[[float], float], n_examples: int) -> float:
        """Return the weight with the least held-out loss plus cost, which may be 0.

        `compute_loss` gives the loss in nats of `n_examples` examples under one weight. The search
        ends as soon as that rises, so texts whose words add nothing pay for only one try.
        """
        if len(self.weights) == 1:
            return self.weights[0][0]
        objectives = {}
        last_loss = float("inf")
        for weight, cost in self.weights:
            loss = compute_loss(weight)
            if loss >= last_loss:
                break
            last_loss = loss
            objectives[weight] = loss + cost + (self.cost_per_example * n_examples if weight else 0)
        return min(objectives, key=objectives.__getitem__, default=0)

    @property
    def is_optional(self) -> bool:
        """Return whether the head may be left out, and so needs held-out examples to earn it."""
        return self.weights[0][0] == 0

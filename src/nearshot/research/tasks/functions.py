"""Tasks that label normal inputs with a new random function in each prompt (Garg et al. 2022)."""

from typing import Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator
from torch import Generator, Tensor

from nearshot.core.episodes import Episode
from nearshot.core.likelihoods import simplex_codes
from nearshot.core.specs import Settings, Shape
from nearshot.training.task import Task, make_generator, sample_distinct


class FunctionTask(Task):
    """A task with standard normal inputs, whose subclass supplies the family of functions.

    Each family is scaled so that its values have a variance near 1.
    """

    class Spec(Settings):
        """The inputs' dimension, and the noise in the labels."""

        dim: PositiveInt = 5
        noise: NonNegativeFloat = 0.0
        """The standard deviation of the normal noise that is added to the function's values."""

    spec: Spec

    def apply_random_functions(self, x: Tensor, generator: Generator) -> Tensor:
        """Draw one function for each prompt, and return its values at that prompt's inputs.

        `x` is (prompt, row, dim), and the result is (prompt, row, channel).
        """
        raise NotImplementedError

    def sample(self, batch: int, n_context: int, n_query: int, *, generator: Generator) -> Episode:
        """Sample `batch` prompts with standard normal inputs, each labelled by its own function.

        A prompt has `n_context` examples and `n_query` queries.
        """
        unit_spreads = torch.ones(n_context + n_query, 1)
        return self.sample_stretched(batch, n_context, unit_spreads, generator)

    def sample_stretched(
        self, batch: int, n_context: int, spreads: Tensor, generator: Generator
    ) -> Episode:
        """Sample `batch` prompts whose normal inputs are scaled by `spreads` and then labelled.

        `spreads` holds standard deviations, (examples + queries, dim or 1), and its first
        `n_context` rows are for the examples. Each prompt is labelled by its own random function,
        with noise. For classes, the function has an output for each, and the highest gives the
        label.
        """
        x = torch.randn(batch, len(spreads), self.spec.dim, generator=generator) * spreads
        y = self.apply_random_functions(x, generator)
        if self.spec.noise:
            y = y + self.spec.noise * torch.randn(y.shape, generator=generator)
        if self.classifies:
            y = simplex_codes(y.argmax(dim=-1), y.shape[-1], x.dtype)
        return Episode.split(x, y, n_context)

    def _sample_weights(self, count: int, generator: Generator, n_outputs: int = 1) -> Tensor:
        """Sample the weights of linear maps, normal with variance 1/dim: (count, dim, output)."""
        dim = self.spec.dim
        return torch.randn(count, dim, n_outputs, generator=generator) / dim**0.5


class LinearRegression(FunctionTask):
    """Regression on y = ⟨w, x⟩, with normal weights that are new or come from a fixed pool."""

    class Spec(FunctionTask.Spec):
        """The common settings, and the size of the pool."""

        distinct_tasks: int | None = Field(default=None, ge=1, le=10**6)
        """Draw every prompt's weights from one fixed pool of this size."""

    spec: Spec

    def apply_random_functions(self, x: Tensor, generator: Generator) -> Tensor:
        """Return ⟨w, x⟩ for each input, with one random weight vector w for each prompt.

        w is drawn afresh or, if `distinct_tasks` is set, from a fixed pool of that many vectors.
        """
        pool = self.pool_weights
        if pool is None:
            return x @ self._sample_weights(len(x), generator)
        chosen = torch.randint(len(pool), (len(x),), generator=generator)
        return x @ pool[chosen, :, None]

    @property
    def pool_weights(self) -> Tensor | None:
        """Return the fixed set of weight vectors that prompts draw from: (function, dim).

        It is None unless `distinct_tasks` is set, since every prompt then gets new weights.
        """
        size = self.spec.distinct_tasks
        if size is None:
            return None
        return self._sample_weights(size, make_generator(size))[..., 0]

    def without_pool(self) -> Task:
        """Return a version of this task that draws new weights for every prompt.

        It is the task itself, unless `distinct_tasks` limits it to a fixed pool of weight vectors.
        """
        if self.spec.distinct_tasks is None:
            return self
        settings = self.spec.model_dump() | {"distinct_tasks": None}
        return type(self)(**settings)


class NoisyLinearRegression(LinearRegression):
    """Linear regression whose labels are noisy by default."""

    class Spec(LinearRegression.Spec):
        """The settings of linear regression, with another default for the noise."""

        noise: NonNegativeFloat = 0.5

    spec: Spec


class SparseRegression(FunctionTask):
    """Linear regression in which only a few weights, which vary by prompt, are not zero."""

    class Spec(FunctionTask.Spec):
        """The common settings, and the number of weights that are not zero."""

        nonzero: PositiveInt = 2

        @model_validator(mode="after")
        def _check_nonzero(self) -> Self:
            """Raise a `ValueError` if `nonzero` exceeds the number of coordinates."""
            if self.nonzero > self.dim:
                raise ValueError("nonzero cannot exceed dim")
            return self

    spec: Spec

    def apply_random_functions(self, x: Tensor, generator: Generator) -> Tensor:
        """Return ⟨w, x⟩, where each prompt's w is normal on a few random coordinates, else zero.

        The setting `nonzero` counts those. `x` is (prompt, row, dim), and the result (prompt, row,
        1).
        """
        n_prompts = len(x)
        dim, nonzero = self.spec.dim, self.spec.nonzero
        support = sample_distinct(n_prompts, nonzero, dim, generator)
        # The weights that remain are scaled up, to keep the labels' variance.
        scales = torch.zeros(n_prompts, dim).scatter(1, support, (dim / nonzero) ** 0.5)
        return x @ (self._sample_weights(n_prompts, generator) * scales[..., None])


class QuadraticRegression(FunctionTask):
    """Regression on a random weighted sum of the squared coordinates."""

    def apply_random_functions(self, x: Tensor, generator: Generator) -> Tensor:
        """Return Σ wⱼxⱼ²/√3, with new normal weights w for each prompt.

        `x` is (prompt, row, dim), and the result is (prompt, row, 1).
        """
        # A standard normal's fourth moment is 3.
        return x.square() @ self._sample_weights(len(x), generator) / 3**0.5


class LinearClassification(FunctionTask):
    """Classification by the highest of several random linear scores."""

    class Spec(FunctionTask.Spec):
        """The common settings, and the number of classes."""

        classes: int = Field(default=2, ge=2)

    spec: Spec

    @property
    def shape(self) -> Shape:
        """Return the size of an input, and that of a label, which has an entry for each class."""
        return Shape(self.spec.dim, self.spec.classes)

    def apply_random_functions(self, x: Tensor, generator: Generator) -> Tensor:
        """Return a linear score of `x` for each class, with new normal weights for each prompt.

        `x` is (prompt, row, dim), and the result is (prompt, row, class).
        """
        return x @ self._sample_weights(len(x), generator, n_outputs=self.spec.classes)


class ReluNetwork(FunctionTask):
    """Regression on a random two-layer ReLU network with no biases."""

    class Spec(FunctionTask.Spec):
        """The common settings, and the number of hidden units."""

        width: int = Field(default=16, ge=1, le=4096)

    spec: Spec

    def apply_random_functions(self, x: Tensor, generator: Generator) -> Tensor:
        """Return the output at `x` of a new network with normal weights for each prompt.

        It has one hidden ReLU layer. `x` is (prompt, row, dim), and the result is (prompt, row, 1).
        """
        width = self.spec.width
        hidden = (x @ self._sample_weights(len(x), generator, n_outputs=width)).relu()
        output_weights = torch.randn(len(x), width, 1, generator=generator)
        return hidden @ output_weights * (2 / width) ** 0.5


class DecisionTree(FunctionTask):
    """Regression on a random full binary tree.

    Each inner node tests the sign of one coordinate, and each leaf holds a normal number.
    """

    class Spec(FunctionTask.Spec):
        """The common settings, and the depth of the tree."""

        depth: int = Field(default=3, ge=1, le=12)

    spec: Spec

    def apply_random_functions(self, x: Tensor, generator: Generator) -> Tensor:
        """Return the value of the leaf that each input reaches, in a new tree for each prompt.

        Each node tests the sign of a random coordinate, and each leaf holds a standard normal
        number. `x` is (prompt, row, dim), and the result is (prompt, row, 1).
        """
        n_prompts = len(x)
        n_leaves = 2**self.spec.depth
        # Nodes are numbered as in a heap: the root is 1, and the children of i are 2i and 2i + 1.
        tested_coordinates = torch.randint(
            self.spec.dim, (n_prompts, n_leaves), generator=generator
        )
        nodes = torch.ones(x.shape[:2], dtype=torch.long)
        for _ in range(self.spec.depth):
            coordinates = tested_coordinates.gather(1, nodes)
            goes_right = x.gather(2, coordinates[..., None])[..., 0] > 0
            nodes = 2 * nodes + goes_right.long()
        leaf_values = torch.randn(n_prompts, n_leaves, generator=generator)
        return leaf_values.gather(1, nodes - n_leaves)[..., None]


REGRESSION_TASKS: dict[str, type[FunctionTask]] = {
    "linear-regression": LinearRegression,
    "noisy-linear-regression": NoisyLinearRegression,
    "sparse-regression": SparseRegression,
    "quadratic-regression": QuadraticRegression,
    "relu-network": ReluNetwork,
    "decision-tree": DecisionTree,
}
"""The families that a `Mixture` can draw from, by their names in run files."""


class Mixture(FunctionTask):
    """Regression in which each prompt comes from one of several families, picked at random."""

    class Spec(FunctionTask.Spec):
        """The common settings, and the names of the families."""

        families: tuple[str, ...] = Field(
            default=("linear-regression", "decision-tree"), min_length=1
        )

        @model_validator(mode="after")
        def _check_families(self) -> Self:
            """Raise a `ValueError` if a name in `families` is not in `REGRESSION_TASKS`."""
            unknown = set(self.families) - set(REGRESSION_TASKS)
            if unknown:
                raise ValueError(f"{min(unknown)!r} is not one of {', '.join(REGRESSION_TASKS)}")
            return self

    spec: Spec

    def apply_random_functions(self, x: Tensor, generator: Generator) -> Tensor:
        """Return each prompt's values at `x`, under a function from a randomly chosen family.

        The families are the regression tasks named in the settings. Each adds its own default
        noise.
        """
        n_prompts, n_rows, _ = x.shape
        values_by_family = []
        for name in self.spec.families:
            family = REGRESSION_TASKS[name](dim=self.spec.dim)
            values = family.apply_random_functions(x, generator)
            noise = family.spec.noise * torch.randn(n_prompts, n_rows, 1, generator=generator)
            values_by_family.append(values + noise)
        chosen = torch.randint(len(values_by_family), (n_prompts,), generator=generator)
        return torch.stack(values_by_family)[chosen, torch.arange(n_prompts)]

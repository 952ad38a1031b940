"""Random labels on the sphere, where a query's target is the label of its nearest example."""

from typing import Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Generator, Tensor

from nearshot.core.episodes import Episode
from nearshot.core.likelihoods import simplex_codes
from nearshot.core.specs import Settings, Shape
from nearshot.training.task import Task, sample_sphere


class Sphere(Task):
    """A task that only the nearest-neighbour rule solves, since labels do not depend on inputs."""

    class Spec(Settings):
        """The distributions of the inputs and the labels, and the rule that gives the targets."""

        dim: int = Field(default=8, ge=2)
        labels: Literal["sign", "simplex", "integer", "normal"] = "sign"
        """±1, simplex codes, whole numbers from 1 to `classes`, or standard normal numbers."""
        classes: int = Field(default=2, ge=2)
        """The number of classes, for simplex codes and whole numbers."""
        neighbours: PositiveInt = 1
        """The target is the mean label of this many of the nearest examples."""
        inputs: Literal["sphere", "normal"] = "sphere"
        """Uniform on the unit sphere, or normal with a mean squared norm of 1."""
        margin: PositiveFloat | None = None
        """If given, prompts are those of the paper's shifted test set: the query coincides with one
        example, and any other within this squared distance of it is negated."""

    spec: Spec

    @property
    def shape(self) -> Shape:
        """Return the size of an input and the size of a label.

        A label has an entry for each class if `labels` is "simplex" (one-hot minus 1/K), and is
        otherwise one number.
        """
        n_channels = self.spec.classes if self.spec.labels == "simplex" else 1
        return Shape(self.spec.dim, n_channels)

    @property
    def classifies(self) -> bool:
        """Return whether the labels are classes. Whole-number labels count as numbers."""
        return self.spec.labels in ("sign", "simplex")

    def sample(self, batch: int, n_context: int, n_query: int, *, generator: Generator) -> Episode:
        """Sample `batch` prompts of randomly labelled examples, with nearest-neighbour targets.

        If the setting `margin` is given, the query is a copy of one example, and any other example
        within that squared distance of it is negated. A `ValueError` is then raised unless
        `n_query` is 1.
        """
        x = self._sample_points(batch, n_context, generator)
        y = self._sample_labels(batch, n_context, generator)
        if self.spec.margin is None:
            queries = self._sample_points(batch, n_query, generator)
        elif n_query == 1:
            x, queries = self._isolate_query(x, generator)
        else:
            raise ValueError("a shifted prompt is built round its query, so it has just one")
        return Episode.of(x, y, queries, self._mean_nearest_label(x, y, queries))

    def retarget(self, episode: Episode) -> Episode:
        """Return `episode` with each query's target recomputed from its nearest examples."""
        x, y, queries, _ = episode.tensors
        return Episode.of(x, y, queries, self._mean_nearest_label(x, y, queries))

    def _isolate_query(self, x: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
        """Copy one example of each prompt as its query, and move the nearby examples away.

        Any other example within the squared distance `margin` of the query goes from x to −x.
        Returns the examples' new inputs, (prompt, example, dim), and the queries, (prompt, 1, dim).
        """
        assert self.spec.margin is not None
        batch, n_context, _ = x.shape
        chosen = torch.randint(n_context, (batch, 1, 1), generator=generator)
        queries = x.take_along_dim(chosen, dim=1)
        is_near = (x - queries).square().sum(dim=-1, keepdim=True) < self.spec.margin
        is_other_and_near = is_near.scatter(1, chosen, value=False)
        return torch.where(is_other_and_near, -x, x), queries

    def _mean_nearest_label(self, x: Tensor, y: Tensor, queries: Tensor) -> Tensor:
        """Return each query's target: the mean label of its nearest `neighbours` examples.

        `x` and `y` are the examples' inputs and labels. The result is (prompt, query, channel).
        """
        # The quicker mode loses small differences between distances.
        distances = torch.cdist(queries, x, compute_mode="donot_use_mm_for_euclid_dist")
        k = min(self.spec.neighbours, x.shape[1])
        nearest = distances.topk(k, largest=False).indices
        label_indices = nearest.flatten(1)[..., None].expand(-1, -1, y.shape[-1])
        nearest_labels = y.gather(1, label_indices).unflatten(1, nearest.shape[1:])
        return nearest_labels.mean(dim=2)

    def _sample_points(self, batch: int, count: int, generator: Generator) -> Tensor:
        """Sample inputs, on the sphere or normal as the settings say: (batch, count, dim)."""
        dim = self.spec.dim
        if self.spec.inputs == "sphere":
            return sample_sphere(batch, count, dim, generator=generator)
        return torch.randn(batch, count, dim, generator=generator) / dim**0.5

    def _sample_labels(self, batch: int, count: int, generator: Generator) -> Tensor:
        """Sample independent labels of the form that the settings name: (batch, count, channel).

        The forms are ±1, one-hot vectors minus 1/K, whole numbers from 1 to K, and normal numbers,
        where K is the number of classes.
        """
        form = self.spec.labels
        if form == "normal":
            return torch.randn(batch, count, 1, generator=generator)
        n_classes = 2 if form == "sign" else self.spec.classes
        classes = torch.randint(n_classes, (batch, count), generator=generator)
        if form == "simplex":
            return simplex_codes(classes, n_classes, torch.float32)
        values = 2 * classes - 1 if form == "sign" else classes + 1
        return values[..., None].float()

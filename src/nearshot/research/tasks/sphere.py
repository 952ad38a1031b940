"""Random labels on the sphere, where the target is the label of the nearest example."""

from typing import Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Generator, Tensor

from nearshot.core.episodes import Episode
from nearshot.core.likelihoods import simplex_codes
from nearshot.core.specs import Settings, Shape
from nearshot.training.task import Task, on_sphere


class Sphere(Task):
    class Spec(Settings):
        dim: int = Field(default=8, ge=2)
        labels: Literal["sign", "simplex", "integer", "normal"] = "sign"
        """±1, simplex codes, 1 to K, or standard normal numbers."""
        classes: int = Field(default=2, ge=2)
        neighbours: PositiveInt = 1
        """The target is the mean label of this many."""
        inputs: Literal["sphere", "normal"] = "sphere"
        margin: PositiveFloat | None = None
        """The shifted test set: the query is an example, and no other is within this δ of it."""

    @property
    def shape(self) -> Shape:
        return Shape(self.spec.dim, self.spec.classes if self.spec.labels == "simplex" else 1)

    @property
    def classifies(self) -> bool:
        return self.spec.labels in ("sign", "simplex")

    def sample(self, batch: int, n_context: int, n_query: int, *, generator: Generator) -> Episode:
        x = self._points(batch, n_context, generator)
        y = self._labels(batch, n_context, generator)
        if self.spec.margin is None:
            queries = self._points(batch, n_query, generator)
        else:
            if n_query != 1:
                raise ValueError("a shifted prompt is built round its query, so it has just one")
            place = torch.randint(n_context, (batch, 1, 1), generator=generator)
            queries = x.take_along_dim(place, dim=1)
            too_near = (x - queries).square().sum(dim=-1, keepdim=True) < self.spec.margin
            x = torch.where(too_near.scatter(1, place, False), -x, x)
        return Episode.of(x, y, queries, self._votes(x, y, queries))

    def retarget(self, episode: Episode) -> Episode:
        x, y, queries, _ = episode.tensors
        return Episode.of(x, y, queries, self._votes(x, y, queries))

    def _votes(self, x: Tensor, y: Tensor, queries: Tensor) -> Tensor:
        distances = torch.cdist(queries, x, compute_mode="donot_use_mm_for_euclid_dist")
        nearest = distances.topk(min(self.spec.neighbours, x.shape[1]), largest=False).indices
        votes = y.gather(1, nearest.flatten(1)[..., None].expand(-1, -1, y.shape[-1]))
        return votes.unflatten(1, nearest.shape[1:]).mean(dim=2)

    def _points(self, batch: int, n: int, generator: Generator) -> Tensor:
        if self.spec.inputs == "sphere":
            return on_sphere(batch, n, self.spec.dim, generator=generator)
        return torch.randn(batch, n, self.spec.dim, generator=generator) / self.spec.dim**0.5

    def _labels(self, batch: int, n: int, generator: Generator) -> Tensor:
        if self.spec.labels == "normal":
            return torch.randn(batch, n, 1, generator=generator)
        count = 2 if self.spec.labels == "sign" else self.spec.classes
        classes = torch.randint(count, (batch, n), generator=generator)
        if self.spec.labels == "simplex":
            return simplex_codes(classes, count, torch.float32)
        return (2 * classes - 1 if self.spec.labels == "sign" else classes + 1)[..., None].float()

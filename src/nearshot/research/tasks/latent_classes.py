"""Classes drawn from softmax⟨w_c, f(x)⟩, for a latent function f that changes with each prompt."""

import math
from typing import Self

import torch
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator
from torch import Generator, Tensor

from nearshot.core.episodes import Episode
from nearshot.core.likelihoods import simplex_codes
from nearshot.core.specs import Settings, Shape
from nearshot.training.task import Task, distinct, in_cube, seeded


class LatentClasses(Task):
    class Spec(Settings):
        classes: int
        latent: PositiveInt = 5
        embedding_seed: NonNegativeInt = 0
        embeddings: tuple[float, ...] | None = None
        """Class after class, in place of a draw."""

        @model_validator(mode="after")
        def _check(self) -> Self:
            if self.embeddings is not None and len(self.embeddings) != self.classes * self.latent:
                raise ValueError(f"embeddings needs {self.classes} × {self.latent} numbers")
            return self

    @property
    def shape(self) -> Shape:
        return Shape(self.spec.dim, self.spec.classes)

    def sample(self, batch: int, n_context: int, n_query: int, *, generator: Generator) -> Episode:
        spec = self.spec
        x = in_cube(batch, n_context + n_query, spec.dim, generator=generator)
        probabilities = self._probabilities(x, generator)
        chance = torch.rand(*x.shape[:-1], 1, generator=generator)
        labels = (probabilities.cumsum(dim=-1)[..., :-1] < chance).sum(dim=-1)
        return Episode.split(x, simplex_codes(labels, spec.classes, torch.float32), n_context)

    def best_accuracy(self) -> float:
        """Of a predictor that is told f. None that has only the examples can do better."""
        generator = seeded(0)
        x = in_cube(10_000, 8, self.spec.dim, generator=generator)
        return self._probabilities(x, generator).amax(dim=-1).mean().item()

    def _probabilities(self, x: Tensor, generator: Generator) -> Tensor:
        spec, size = self.spec, (self.spec.classes, self.spec.latent)
        embeddings = torch.randn(size, generator=seeded(spec.embedding_seed))
        if spec.embeddings:
            embeddings = torch.tensor(spec.embeddings).view(size)
        return (self._latent(x, embeddings, generator) @ embeddings.mT).softmax(dim=-1)

    def _latent(self, x: Tensor, embeddings: Tensor, generator: Generator) -> Tensor:
        raise NotImplementedError


class Quadrants(LatentClasses):
    """In each quadrant of the first two coordinates, f is the embedding of one class."""

    class Spec(LatentClasses.Spec):
        dim: int = Field(default=2, ge=2)
        classes: int = Field(default=20, ge=4)

    def _latent(self, x: Tensor, embeddings: Tensor, generator: Generator) -> Tensor:
        quadrant = 2 * (x[..., 0] > 0) + (x[..., 1] > 0)
        return embeddings[distinct(len(x), 4, self.spec.classes, generator).gather(1, quadrant)]


class Bumps(LatentClasses):
    """f is five Gaussian bumps, each toward one class, and a tenth as high at the next anchor."""

    class Spec(LatentClasses.Spec):
        dim: PositiveInt = 10
        classes: int = Field(default=25, ge=5)

    def _latent(self, x: Tensor, embeddings: Tensor, generator: Generator) -> Tensor:
        classes = distinct(len(x), 5, self.spec.classes, generator)
        anchors = torch.randn(len(x), 5, self.spec.dim, generator=generator)
        nearest_other = torch.cdist(anchors, anchors).sort(dim=-1).values[..., 1]
        widths = nearest_other.square() / math.log(10)
        return (
            10 * (-torch.cdist(x, anchors).square() / widths[:, None]).exp() @ embeddings[classes]
        )

"""Classes drawn from softmax⟨w_c, f(x)⟩, for a latent function f that changes with each prompt."""

import math

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Generator, Tensor

from nearshot.core.episodes import Episode
from nearshot.core.likelihoods import simplex_codes
from nearshot.core.specs import Settings, Shape
from nearshot.tasks.task import Task, distinct, in_cube, seeded


class _LatentClasses(Task):
    @property
    def shape(self) -> Shape:
        return Shape(self.spec.dim, self.spec.classes)

    def sample(self, batch: int, n_context: int, n_query: int, *, generator: Generator) -> Episode:
        spec = self.spec
        embeddings = torch.randn(spec.classes, spec.latent, generator=seeded(spec.embedding_seed))
        x = in_cube(batch, n_context + n_query, spec.dim, generator=generator)
        logits = self._latent(x, embeddings, generator) @ embeddings.mT
        chance = torch.rand(*x.shape[:-1], 1, generator=generator)
        labels = (logits.softmax(dim=-1).cumsum(dim=-1)[..., :-1] < chance).sum(dim=-1)
        return Episode.split(x, simplex_codes(labels, spec.classes, torch.float32), n_context)

    def _latent(self, x: Tensor, embeddings: Tensor, generator: Generator) -> Tensor:
        raise NotImplementedError


class Quadrants(_LatentClasses):
    """In each quadrant of the first two coordinates, f is the embedding of one class."""

    class Spec(Settings):
        dim: int = Field(default=2, ge=2)
        classes: int = Field(default=20, ge=4)
        latent: PositiveInt = 5
        embedding_seed: NonNegativeInt = 0

    def _latent(self, x: Tensor, embeddings: Tensor, generator: Generator) -> Tensor:
        quadrant = 2 * (x[..., 0] > 0) + (x[..., 1] > 0)
        return embeddings[distinct(len(x), 4, self.spec.classes, generator).gather(1, quadrant)]


class Bumps(_LatentClasses):
    """f is five Gaussian bumps, each toward one class, and a tenth as high at the next anchor."""

    class Spec(Settings):
        dim: PositiveInt = 10
        classes: int = Field(default=25, ge=5)
        latent: PositiveInt = 5
        embedding_seed: NonNegativeInt = 0

    def _latent(self, x: Tensor, embeddings: Tensor, generator: Generator) -> Tensor:
        classes = distinct(len(x), 5, self.spec.classes, generator)
        anchors = torch.randn(len(x), 5, self.spec.dim, generator=generator)
        nearest_other = torch.cdist(anchors, anchors).sort(dim=-1).values[..., 1]
        widths = nearest_other.square() / math.log(10)
        return (
            10 * (-torch.cdist(x, anchors).square() / widths[:, None]).exp() @ embeddings[classes]
        )

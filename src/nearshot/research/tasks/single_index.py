"""Single-index regression, in which each prompt's direction lies in one fixed subspace.

The label is y = Σ (cᵢ/√i!) Heᵢ(⟨β, x⟩) ± τ. Heᵢ is the Hermite polynomial of degree i, the unit
vectors c and β are new in each prompt, and τ is the size of the noise.
"""

import math
from functools import cached_property
from typing import Self

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator
from torch import Generator, Tensor

from nearshot.core.episodes import Episode
from nearshot.core.specs import Settings
from nearshot.training.task import Task, make_generator, sample_sphere


class SingleIndex(Task):
    """Regression on a random polynomial of one projection of standard normal inputs."""

    class Spec(Settings):
        """The subspace, the degrees of the Hermite polynomials, and the noise."""

        dim: PositiveInt = 16
        rank: PositiveInt = 2
        """The dimension of the subspace that the directions lie in."""
        lowest_degree: PositiveInt = 2
        highest_degree: PositiveInt = 2
        noise: NonNegativeFloat = 0.1
        """τ, which is added to each label with a random sign."""
        subspace_seed: NonNegativeInt = 0

        @model_validator(mode="after")
        def _check_rank_and_degrees(self) -> Self:
            """Raise a `ValueError` if `rank` exceeds `dim`, or the range of degrees is empty."""
            if self.rank > self.dim or self.lowest_degree > self.highest_degree:
                raise ValueError("rank cannot exceed dim, nor lowest_degree highest_degree")
            return self

    spec: Spec

    @cached_property
    def subspace(self) -> Tensor:
        """Return an orthonormal basis, (dim, rank), of the task's fixed random subspace.

        Each prompt's labels depend on the inputs along just one direction, which lies in this
        subspace.
        """
        generator = make_generator(self.spec.subspace_seed)
        return torch.linalg.qr(torch.randn(self.spec.dim, self.spec.rank, generator=generator)).Q

    def sample(self, batch: int, n_context: int, n_query: int, *, generator: Generator) -> Episode:
        """Sample `batch` prompts whose labels are a noisy polynomial of one projection, ⟨β, x⟩.

        Each prompt has its own random polynomial and its own unit vector β, which lies in a
        subspace that all prompts share. The inputs x are standard normal.
        """
        spec = self.spec
        x = torch.randn(batch, n_context + n_query, spec.dim, generator=generator)
        directions = sample_sphere(batch, spec.rank, generator=generator) @ self.subspace.mT
        projections = x @ directions[..., None]
        # Heᵢ/√i! are orthonormal, so coefficients on the sphere give a polynomial of unit variance.
        basis = [
            torch.special.hermite_polynomial_he(projections, degree) / math.factorial(degree) ** 0.5
            for degree in range(spec.lowest_degree, spec.highest_degree + 1)
        ]
        coefficients = sample_sphere(batch, len(basis), generator=generator)
        y = torch.cat(basis, dim=-1) @ coefficients[..., None]
        signs = 2 * torch.randint(2, y.shape, generator=generator) - 1
        return Episode.split(x, y + spec.noise * signs, n_context)

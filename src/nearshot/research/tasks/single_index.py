"""y = Σ (cᵢ/i!) Heᵢ(⟨β, x⟩) ± τ, where each prompt's β lies in one fixed subspace."""

import math
from functools import cached_property
from typing import Self

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator
from torch import Generator, Tensor

from nearshot.core.episodes import Episode
from nearshot.core.specs import Settings
from nearshot.training.task import Task, on_sphere, seeded


class SingleIndex(Task):
    class Spec(Settings):
        dim: PositiveInt = 16
        rank: PositiveInt = 2
        lowest_degree: PositiveInt = 2
        highest_degree: PositiveInt = 2
        noise: NonNegativeFloat = 0.1
        subspace_seed: NonNegativeInt = 0

        @model_validator(mode="after")
        def _check(self) -> Self:
            if self.rank > self.dim or self.lowest_degree > self.highest_degree:
                raise ValueError("rank cannot exceed dim, nor lowest_degree highest_degree")
            return self

    @cached_property
    def subspace(self) -> Tensor:
        """An orthonormal basis: (dim, rank)."""
        generator = seeded(self.spec.subspace_seed)
        return torch.linalg.qr(torch.randn(self.spec.dim, self.spec.rank, generator=generator)).Q

    def sample(self, batch: int, n_context: int, n_query: int, *, generator: Generator) -> Episode:
        spec = self.spec
        x = torch.randn(batch, n_context + n_query, spec.dim, generator=generator)
        beta = on_sphere(batch, spec.rank, generator=generator) @ self.subspace.mT
        index = x @ beta[..., None]
        degrees = range(spec.lowest_degree, spec.highest_degree + 1)
        # Heᵢ/√i! are orthonormal, so coefficients on the sphere give a link of unit variance.
        hermite = torch.special.hermite_polynomial_he
        basis = [hermite(index, i) / math.factorial(i) ** 0.5 for i in degrees]
        y = torch.cat(basis, dim=-1) @ on_sphere(batch, len(basis), generator=generator)[..., None]
        signs = 2 * torch.randint(2, y.shape, generator=generator) - 1
        return Episode.split(x, y + spec.noise * signs, n_context)

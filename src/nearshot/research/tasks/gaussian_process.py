"""Regression on draws from a Gaussian process, whose best answer is known in closed form."""

from typing import Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Generator

from nearshot.core.episodes import Episode
from nearshot.core.kernels import Kernel
from nearshot.core.specs import Settings
from nearshot.training.task import Task, in_cube, on_sphere


class GaussianProcess(Task):
    class Spec(Settings):
        dim: PositiveInt = 2
        scale: PositiveFloat = 2.0
        """λ in the covariance exp(−λ‖x − x′‖²)."""
        noise: PositiveFloat = 0.2
        inputs: Literal["cube", "sphere"] = "cube"

    def sample(self, batch: int, n_context: int, n_query: int, *, generator: Generator) -> Episode:
        n = n_context + n_query
        x = (in_cube if self.spec.inputs == "cube" else on_sphere)(
            batch, n, self.spec.dim, generator=generator
        )
        covariance = Kernel("rbf", self.spec.scale).matrix(x.double(), x.double())
        factor = torch.linalg.cholesky(covariance + self.spec.noise**2 * torch.eye(n).double())
        y = factor.float() @ torch.randn(batch, n, 1, generator=generator)
        return Episode.split(x, y, n_context)

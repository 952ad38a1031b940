"""Regression on draws from a Gaussian process, whose best prediction is known in closed form."""

from typing import Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Generator

from nearshot.core.episodes import Episode
from nearshot.core.kernels import Kernel
from nearshot.core.specs import Settings
from nearshot.training.task import Task, sample_cube, sample_sphere


class GaussianProcess(Task):
    """Regression on a new draw in each prompt from a Gaussian process with an RBF covariance."""

    class Spec(Settings):
        """The inputs' distribution, and the covariance of the labels."""

        dim: PositiveInt = 2
        scale: PositiveFloat = 2.0
        """λ in the covariance exp(−λ‖x − x′‖²)."""
        noise: PositiveFloat = 0.2
        """The standard deviation of the labels' noise."""
        inputs: Literal["cube", "sphere"] = "cube"
        """Whether inputs are uniform in [−1, 1]ᵈ, or on the unit sphere."""

    spec: Spec

    def sample(self, batch: int, n_context: int, n_query: int, *, generator: Generator) -> Episode:
        """Sample `batch` prompts, each labelled by a new function from the Gaussian process.

        A prompt has `n_context` examples and `n_query` queries. Normal noise is added to the
        labels.
        """
        n_rows = n_context + n_query
        sample_inputs = sample_cube if self.spec.inputs == "cube" else sample_sphere
        x = sample_inputs(batch, n_rows, self.spec.dim, generator=generator)
        covariance = Kernel("rbf", self.spec.scale).matrix(x.double(), x.double())
        noise_covariance = self.spec.noise**2 * torch.eye(n_rows).double()
        factor = torch.linalg.cholesky(covariance + noise_covariance)
        y = factor.float() @ torch.randn(batch, n_rows, 1, generator=generator)
        return Episode.split(x, y, n_context)

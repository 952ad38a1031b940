"""Algorithm 1 of Oko et al. 2024: one gradient step on the MLP, then ridge regression for Γ."""

import math
from collections.abc import Callable

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from scipy.sparse.linalg import LinearOperator, cg
from torch import Generator, Tensor

from nearshot.core.specs import Settings
from nearshot.learners.mlp_attention import MlpAttention
from nearshot.training.losses import square
from nearshot.training.task import Task


class AlgorithmOne(Settings):
    first_prompts: PositiveInt = 400
    first_length: PositiveInt = 1000
    """Examples, and also queries, in each prompt of the gradient step."""
    second_prompts: PositiveInt = 1500
    second_length: PositiveInt = 128
    second_queries: PositiveInt = 16
    penalty: PositiveFloat = 0.01

    def step_on_features(self, learner: MlpAttention, task: Task, generator: Generator) -> None:
        """With weight decay 1/η the old weights cancel, leaving −η∇.

        η gives rows a mean square of 1.
        """
        gradient = torch.zeros_like(learner.weight)
        with torch.enable_grad():
            for _ in range(self.first_prompts):
                episode = task.sample(
                    1, self.first_length, self.first_length, generator=generator
                ).to(gradient)
                loss = square(learner(episode.context, episode.query_x), episode.query_y)
                gradient += torch.autograd.grad(loss, learner.weight)[0]
        learner.weight.data = -gradient / gradient.square().sum(dim=-1).mean().sqrt()

    def fit_attention(self, learner: MlpAttention, task: Task, generator: Generator) -> None:
        reach = math.log(task.shape.dim)
        learner.bias.data.copy_(
            torch.empty(learner.spec.width).uniform_(-reach, reach, generator=generator)
        )
        episode = task.sample(
            self.second_prompts, self.second_length, self.second_queries, generator=generator
        )
        x, y, queries, targets = episode.to(learner.weight).tensors
        with torch.no_grad():
            chunks = zip(x.split(32), y.split(32), strict=True)
            summaries = torch.cat([(learner.features(a) * b).mean(dim=-2) for a, b in chunks])
            learner.gamma.copy_(
                bilinear_ridge(learner.features(queries), summaries, targets, self.penalty)
            )


def bilinear_ridge(features: Tensor, summaries: Tensor, targets: Tensor, penalty: float) -> Tensor:
    """The Γ that minimises mean (φᵀΓg − y)² + penalty·‖Γ‖², by conjugate gradients.

    φ is (prompt, query, width) and g is (prompt, width). The dual form would need a matrix with a
    row and a column for every query; this needs only products with Γ.
    """
    width = features.shape[-1]
    features, summaries, targets = features.double(), summaries.double(), targets.double()
    # The normal equations are close to a Kronecker product, whose inverse is cheap.
    (left, u), (right, v) = (
        torch.linalg.eigh(rows.mT @ rows / len(rows))
        for rows in (features.flatten(0, 1), summaries)
    )
    spectrum = left[:, None] * right + penalty

    def pull_back(errors: Tensor) -> Tensor:
        return (errors.mT @ features)[:, 0].mT @ summaries / targets.numel()

    def normal_equations(gamma: Tensor) -> Tensor:
        return pull_back(features @ (summaries @ gamma.mT)[..., None]) + penalty * gamma

    def operator(function: Callable[[Tensor], Tensor]) -> LinearOperator:
        def flat(vector: np.ndarray) -> np.ndarray:
            matrix = torch.tensor(vector).to(features).view(width, width)
            return function(matrix).flatten().cpu().numpy()

        return LinearOperator((width**2, width**2), flat, dtype=np.float64)

    preconditioner = operator(lambda gamma: u @ (u.mT @ gamma @ v / spectrum) @ v.mT)
    wanted = pull_back(targets).flatten().cpu().numpy()
    solution, _ = cg(operator(normal_equations), wanted, rtol=1e-7, maxiter=500, M=preconditioner)
    return torch.tensor(solution).view(width, width)

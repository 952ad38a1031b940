"""Algorithm 1 of Oko et al. 2024, which trains `MlpAttention` in two stages, with no loop.

The learner predicts φ(x)ᵀ Γ g, where φ is a one-layer MLP and g, the prompt's *summary*, is the
mean of yᵢ φ(xᵢ) over its examples. The first stage takes one gradient step on the MLP's weights.
The second fits the attention matrix Γ by ridge regression.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import PositiveFloat, PositiveInt
from scipy.sparse.linalg import LinearOperator, cg
from torch import Generator, Tensor

from nearshot.core.specs import Settings
from nearshot.learners.mlp_attention import MlpAttention
from nearshot.training.losses import square_loss
from nearshot.training.task import Task

_PROMPTS_PER_CHUNK = 32
_SOLVER_TOLERANCE = 1e-7
_SOLVER_MAX_ITERATIONS = 500


class AlgorithmOne(Settings):
    """The two stages of Algorithm 1, with the amount of data that each is given."""

    first_prompts: PositiveInt = 400
    """The number of prompts for the gradient step."""
    first_length: PositiveInt = 1000
    """The number of examples, and also of queries, in each prompt of the gradient step."""
    second_prompts: PositiveInt = 1500
    """The number of prompts for the ridge regression."""
    second_length: PositiveInt = 128
    """The number of examples in each prompt of the ridge regression."""
    second_queries: PositiveInt = 16
    """The number of queries in each prompt of the ridge regression."""
    penalty: PositiveFloat = 0.01
    """The ridge penalty on the squared entries of Γ."""

    def train_features(self, learner: MlpAttention, task: Task, generator: Generator) -> None:
        """Train the weights of the learner's ReLU layer, in place, by one gradient step on `task`.

        This is the first stage of Oko et al.'s algorithm. With step size η and weight decay 1/η the
        old weights cancel, which leaves −η times the gradient. η is chosen so that the mean squared
        norm of the weight matrix's rows is 1.
        """
        gradient = torch.zeros_like(learner.weight)
        with torch.enable_grad():
            for _ in range(self.first_prompts):
                episode = task.sample(1, self.first_length, self.first_length, generator=generator)
                episode = episode.to(gradient)
                loss = square_loss(learner(episode.context, episode.query_x), episode.query_y)
                gradient += torch.autograd.grad(loss, learner.weight)[0]
        rms_row_norm = gradient.square().sum(dim=-1).mean().sqrt()
        learner.weight.data = -gradient / rms_row_norm

    def fit_attention(self, learner: MlpAttention, task: Task, generator: Generator) -> None:
        """Redraw the learner's ReLU biases, and fit its attention matrix by ridge regression.

        This is the second stage of Oko et al.'s algorithm. It works in place, on prompts sampled
        from `task`. The biases are uniform between −log d and log d, for d input features.
        """
        max_bias = math.log(task.shape.dim)
        biases = torch.empty(learner.spec.width).uniform_(-max_bias, max_bias, generator=generator)
        learner.bias.data.copy_(biases)
        episode = task.sample(
            self.second_prompts, self.second_length, self.second_queries, generator=generator
        )
        x, y, query_x, query_y = episode.to(learner.weight).tensors
        with torch.no_grad():
            chunks = zip(x.split(_PROMPTS_PER_CHUNK), y.split(_PROMPTS_PER_CHUNK), strict=True)
            summaries = torch.cat(
                [(learner.features(chunk_x) * chunk_y).mean(dim=-2) for chunk_x, chunk_y in chunks]
            )
            gamma = fit_bilinear_ridge(learner.features(query_x), summaries, query_y, self.penalty)
            learner.gamma.copy_(gamma)


def fit_bilinear_ridge(
    features: Tensor, summaries: Tensor, targets: Tensor, penalty: float
) -> Tensor:
    """Return the (width, width) matrix Γ that minimises mean (φᵀΓg − y)² + `penalty`·‖Γ‖².

    φ is `features`, of shape (prompt, query, width). g is `summaries`, of shape (prompt, width).
    y is `targets`, of shape (prompt, query, 1). The result is in float64, on the CPU.

    The normal equations are solved by conjugate gradients, which needs only products with Γ, and
    stops silently after `_SOLVER_MAX_ITERATIONS` steps. The dual form would need a matrix with a
    row and a column for every query.
    """
    width = features.shape[-1]
    features = features.double()
    summaries = summaries.double()
    targets = targets.double()

    # The normal equations are close to the Kronecker product of the two second-moment matrices.
    # That product is diagonal in their eigenvectors, so its inverse is a cheap preconditioner.
    feature_eigenvalues, feature_basis = _decompose_second_moment(features.flatten(0, 1))
    summary_eigenvalues, summary_basis = _decompose_second_moment(summaries)
    kronecker_eigenvalues = feature_eigenvalues[:, None] * summary_eigenvalues + penalty

    def apply_preconditioner(gamma: Tensor) -> Tensor:
        """Apply an approximate inverse of the normal equations to a (width, width) matrix."""
        in_eigenbasis = feature_basis.mT @ gamma @ summary_basis
        return feature_basis @ (in_eigenbasis / kronecker_eigenvalues) @ summary_basis.mT

    def average_outer_products(weights: Tensor) -> Tensor:
        """Return the mean over all queries of weight · φgᵀ, a (width, width) matrix.

        φ is a query's row of `features`, and g is its prompt's row of `summaries`. `weights` is
        (prompt, query, 1).
        """
        weighted_features = (weights.mT @ features)[:, 0]
        return weighted_features.mT @ summaries / targets.numel()

    def apply_normal_equations(gamma: Tensor) -> Tensor:
        """Return the left side of the ridge regression's normal equations at the matrix `gamma`.

        That is mean (φᵀΓg) φgᵀ + penalty·Γ over the queries, where Γ is `gamma`, φ is a query's row
        of `features`, and g is its prompt's row of `summaries`.
        """
        predictions = features @ (summaries @ gamma.mT)[..., None]
        return average_outer_products(predictions) + penalty * gamma

    right_side = average_outer_products(targets).flatten().cpu().numpy()
    solution, _ = cg(
        _to_linear_operator(apply_normal_equations, width, like=features),
        right_side,
        rtol=_SOLVER_TOLERANCE,
        maxiter=_SOLVER_MAX_ITERATIONS,
        M=_to_linear_operator(apply_preconditioner, width, like=features),
    )
    return torch.tensor(solution).view(width, width)


def _decompose_second_moment(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the eigenvalues and the eigenvectors of the mean outer product of (n, width) rows."""
    return torch.linalg.eigh(rows.mT @ rows / len(rows))


def _to_linear_operator(
    linear_map: Callable[[Tensor], Tensor], width: int, like: Tensor
) -> LinearOperator:
    """Wrap a linear map of (width, width) tensors as a SciPy operator on flat NumPy vectors.

    The map is given tensors with the dtype and the device of `like`.
    """

    def apply_to_vector(vector: NDArray[np.float64]) -> NDArray[np.float64]:
        """Reshape `vector` to a square tensor, apply the linear map, and flatten the result."""
        matrix = torch.tensor(vector).to(like).view(width, width)
        return linear_map(matrix).flatten().cpu().numpy()

    return LinearOperator((width**2, width**2), apply_to_vector, dtype=np.float64)

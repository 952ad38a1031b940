"""Classical algorithms as batched learners, to compare a trained model with.

None fits an intercept. Penalties are in scikit-learn's units, and outputs are in the labels'.
"""

from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from nearshot.core.attention import attend
from nearshot.core.episodes import Context
from nearshot.core.kernels import Kernel
from nearshot.core.specs import Settings
from nearshot.learners.learner import Learner


def _gaussian(bandwidth: float) -> Kernel:
    return Kernel("rbf", 0.5 / bandwidth**2)


def _plus_identity(matrix: Tensor, amount: float) -> Tensor:
    return matrix + amount * torch.eye(matrix.shape[-1]).to(matrix)


class NearestNeighbours(Learner):
    class Spec(Settings):
        k: PositiveInt = 1

    def predict(self, state: Context, x: Tensor) -> Tensor:
        k = min(self.spec.k, state.x.shape[-2])
        distances = torch.cdist(x, state.x, compute_mode="donot_use_mm_for_euclid_dist")
        nearest = distances.topk(k, largest=False).indices
        return torch.zeros_like(distances).scatter_(-1, nearest, 1 / k) @ state.y


class KernelSmoother(Learner):
    class Spec(Settings):
        bandwidth: PositiveFloat = 1.0
        """h in exp(−‖x − x′‖²/2h²)."""

    def predict(self, state: Context, x: Tensor) -> Tensor:
        return attend(
            x, state.x, state.y, kernel=_gaussian(self.spec.bandwidth), normalize=True
        ).value


class KernelRidge(Learner):
    class Spec(Settings):
        bandwidth: PositiveFloat = 1.0
        alpha: PositiveFloat = 0.1

    def condition(self, context: Context) -> Context:
        gram = _gaussian(self.spec.bandwidth).matrix(context.x, context.x)
        return Context(
            context.x, torch.linalg.solve(_plus_identity(gram, self.spec.alpha), context.y)
        )

    def predict(self, state: Context, x: Tensor) -> Tensor:
        return attend(
            x, state.x, state.y, kernel=_gaussian(self.spec.bandwidth), normalize=False
        ).value


class _Linear(Learner):
    """Its state is the matrix of coefficients."""

    def predict(self, state: Any, x: Tensor) -> Tensor:
        return x @ state


def _moments(context: Context) -> tuple[Tensor, Tensor]:
    x, n = context.x, context.x.shape[-2]
    return x.mT @ x / n, x.mT @ context.y / n


class Ridge(_Linear):
    class Spec(Settings):
        alpha: NonNegativeFloat = 0.0
        """Zero gives the least-squares solution of smallest norm."""

    def condition(self, context: Context) -> Tensor:
        x, y = context.x, context.y
        if not self.spec.alpha:
            return torch.linalg.pinv(x) @ y
        return torch.linalg.solve(_plus_identity(x.mT @ x, self.spec.alpha), x.mT @ y)


class GradientDescent(_Linear):
    """On half the mean squared error, from zero."""

    class Spec(Settings):
        steps: PositiveInt = 1
        learning_rate: PositiveFloat = 0.5

    def condition(self, context: Context) -> Tensor:
        covariance, correlation = _moments(context)
        weights = torch.zeros_like(correlation)
        for _ in range(self.spec.steps):
            weights = weights + self.spec.learning_rate * (correlation - covariance @ weights)
        return weights


class Lasso(_Linear):
    """Half the mean squared error plus alpha·‖w‖₁, by coordinate descent."""

    class Spec(Settings):
        alpha: PositiveFloat = 0.1

    def condition(self, context: Context) -> Tensor:
        covariance, slope = _moments(context)
        curvature = covariance.diagonal(dim1=-2, dim2=-1).clamp_min(1e-30)[..., None]
        weights, tolerance = torch.zeros_like(slope), torch.finfo(slope.dtype).eps ** 0.6
        for _ in range(300):
            before = weights.clone()
            for j in range(weights.shape[-2]):
                pull = slope[..., j, :] + curvature[..., j, :] * weights[..., j, :]
                new = torch.nn.functional.softshrink(pull, self.spec.alpha) / curvature[..., j, :]
                slope = slope - covariance[..., j, None] * (new - weights[..., j, :])[..., None, :]
                weights[..., j, :] = new
            if (weights - before).abs().max() <= tolerance * weights.abs().max():
                break
        return weights


class LogisticRegression(Learner):
    """The summed log loss plus alpha·‖w‖²/2, by Newton's method. It outputs the expected label."""

    class Spec(Settings):
        alpha: PositiveFloat = 1.0
        """1/C."""

    def condition(self, context: Context) -> Tensor:
        x, y = context.x, context.y
        weights = x.new_zeros(*x.shape[:-2], x.shape[-1], y.shape[-1])
        for _ in range(40):
            mean = self.predict(weights, x)
            if y.shape[-1] == 1:
                residual, spread = (y - mean) / 2, ((1 - mean.square()) / 4)[..., None]
            else:
                p = mean + 1 / y.shape[-1]
                residual, spread = y - mean, p.diag_embed() - p[..., None] * p[..., None, :]
            slope = (x.mT @ residual - self.spec.alpha * weights).flatten(-2)
            hessian = torch.einsum("...na,...nb,...ncd->...acbd", x, x, spread)
            hessian = hessian.flatten(-4, -3).flatten(-2)
            step = torch.linalg.solve(_plus_identity(hessian, self.spec.alpha), slope)
            # Damped while far from the minimum, where a full step can overshoot.
            distance = (step * slope).sum(dim=-1, keepdim=True).clamp_min(0).sqrt()
            weights = weights + (step / (1 + distance / 2)).reshape(weights.shape)
            if distance.max() < torch.finfo(x.dtype).eps ** 0.6:
                break
        return weights

    def predict(self, state: Tensor, x: Tensor) -> Tensor:
        logits = x @ state
        if logits.shape[-1] == 1:
            return (logits / 2).tanh()
        return logits.softmax(dim=-1) - 1 / logits.shape[-1]

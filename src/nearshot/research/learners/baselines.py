"""Classical algorithms as batched learners, to compare a trained model with.

None has weights to train, and none fits an intercept. Penalties are in scikit-learn's units, and
predictions are in the labels' units: numbers, or for classes ±1 or simplex codes.
"""

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from nearshot.core.attention import attend
from nearshot.core.episodes import Context
from nearshot.core.kernels import Kernel
from nearshot.core.specs import Settings
from nearshot.learners.learner import Learner

_MOST_LASSO_SWEEPS = 300
_MOST_NEWTON_STEPS = 40


def _gaussian_kernel(bandwidth: float) -> Kernel:
    """Return the kernel exp(−‖x − x′‖²/2h²), where h is `bandwidth`."""
    return Kernel("rbf", 0.5 / bandwidth**2)


def _add_to_diagonal(matrix: Tensor, amount: float) -> Tensor:
    """Return `matrix` + `amount`·I, for a batch of square matrices."""
    return matrix + amount * torch.eye(matrix.shape[-1]).to(matrix)


def _second_moments(context: Context) -> tuple[Tensor, Tensor]:
    """Return the examples' XᵀX/n, (..., dim, dim), and Xᵀy/n, (..., dim, channel)."""
    x = context.x
    n_context = x.shape[-2]
    return x.mT @ x / n_context, x.mT @ context.y / n_context


def _convergence_tolerance(dtype: torch.dtype) -> float:
    """Return the solvers' tolerance for convergence: the `dtype`'s epsilon to the power 0.6."""
    return torch.finfo(dtype).eps ** 0.6


class NearestNeighbours(Learner):
    """The k-nearest-neighbours rule, by Euclidean distance."""

    class Spec(Settings):
        """The number of neighbours."""

        k: PositiveInt = 1

    spec: Spec

    def predict(self, state: Context, x: Tensor) -> Tensor:
        """Return the mean label of the k examples in `state` that are nearest to each query."""
        k = min(self.spec.k, state.x.shape[-2])
        # The quicker mode loses small differences between distances.
        distances = torch.cdist(x, state.x, compute_mode="donot_use_mm_for_euclid_dist")
        nearest = distances.topk(k, largest=False).indices
        weights = torch.zeros_like(distances).scatter_(-1, nearest, 1 / k)
        return weights @ state.y


class KernelSmoother(Learner):
    """The Nadaraya–Watson estimator, with a Gaussian kernel."""

    class Spec(Settings):
        """The width of the kernel."""

        bandwidth: PositiveFloat = 1.0
        """h in exp(−‖x − x′‖²/2h²)."""

    spec: Spec

    def predict(self, state: Context, x: Tensor) -> Tensor:
        """Return the kernel-weighted mean of the labels in `state` for each query."""
        kernel = _gaussian_kernel(self.spec.bandwidth)
        return attend(x, state.x, state.y, kernel=kernel, normalize=True).value


class KernelRidge(Learner):
    """Kernel ridge regression, with a Gaussian kernel."""

    class Spec(Settings):
        """The width of the kernel, and the strength of the penalty."""

        bandwidth: PositiveFloat = 1.0
        alpha: PositiveFloat = 0.1

    spec: Spec

    def condition(self, context: Context) -> Context:
        """Return the examples, with the dual coefficients (K + αI)⁻¹y in place of their labels."""
        gram = _gaussian_kernel(self.spec.bandwidth).matrix(context.x, context.x)
        coefficients = torch.linalg.solve(_add_to_diagonal(gram, self.spec.alpha), context.y)
        return Context(context.x, coefficients)

    def predict(self, state: Context, x: Tensor) -> Tensor:
        """Return the kernel-weighted sum of the dual coefficients in `state` for each query.

        `state` is the result of `condition`: the examples' inputs, with coefficients as their
        labels.
        """
        kernel = _gaussian_kernel(self.spec.bandwidth)
        return attend(x, state.x, state.y, kernel=kernel, normalize=False).value


class _LinearBaseline(Learner):
    """A linear model, whose `condition` returns its weights, (..., dim, channel)."""

    def predict(self, state: Tensor, x: Tensor) -> Tensor:
        """Return the queries `x` multiplied by the fitted weights, `state`."""
        return x @ state


class Ridge(_LinearBaseline):
    """Ridge regression, which minimises the summed squared error plus alpha·‖w‖²."""

    class Spec(Settings):
        """The strength of the penalty."""

        alpha: NonNegativeFloat = 0.0
        """Zero gives the least-squares solution of smallest norm."""

    spec: Spec

    def condition(self, context: Context) -> Tensor:
        """Return the ridge weights for the examples, in closed form: (..., dim, channel)."""
        x, y = context.x, context.y
        if self.spec.alpha == 0:
            return torch.linalg.pinv(x) @ y
        return torch.linalg.solve(_add_to_diagonal(x.mT @ x, self.spec.alpha), x.mT @ y)


class GradientDescent(_LinearBaseline):
    """Linear regression by a fixed number of gradient steps on half the mean squared error."""

    class Spec(Settings):
        """The number and the size of the steps."""

        steps: PositiveInt = 1
        learning_rate: PositiveFloat = 0.5

    spec: Spec

    def condition(self, context: Context) -> Tensor:
        """Return the weights after the gradient steps, starting from zero: (..., dim, channel)."""
        covariance, correlation = _second_moments(context)
        weights = torch.zeros_like(correlation)
        for _ in range(self.spec.steps):
            weights = weights + self.spec.learning_rate * (correlation - covariance @ weights)
        return weights


class Lasso(_LinearBaseline):
    """The lasso, which minimises half the mean squared error plus alpha·‖w‖₁."""

    class Spec(Settings):
        """The strength of the penalty."""

        alpha: PositiveFloat = 0.1

    spec: Spec

    def condition(self, context: Context) -> Tensor:
        """Return the lasso's weights, found by cyclic coordinate descent: (..., dim, channel).

        It stops silently after `_MOST_LASSO_SWEEPS` sweeps, even if it has not converged.
        """
        # The correlation of each input with the residual is kept up to date as the weights change.
        covariance, correlation = _second_moments(context)
        variances = covariance.diagonal(dim1=-2, dim2=-1).clamp_min(1e-30)[..., None]
        weights = torch.zeros_like(correlation)
        tolerance = _convergence_tolerance(correlation.dtype)
        for _ in range(_MOST_LASSO_SWEEPS):
            previous = weights.clone()
            for j in range(weights.shape[-2]):
                variance = variances[..., j, :]
                unshrunk = correlation[..., j, :] + variance * weights[..., j, :]
                new_weight = torch.nn.functional.softshrink(unshrunk, self.spec.alpha) / variance
                change = new_weight - weights[..., j, :]
                correlation = correlation - covariance[..., j, None] * change[..., None, :]
                weights[..., j, :] = new_weight
            if (weights - previous).abs().max() <= tolerance * weights.abs().max():
                break
        return weights


class LogisticRegression(Learner):
    """Logistic regression, which minimises the summed log loss plus alpha·‖w‖²/2.

    It is binary for labels of ±1, and multinomial for simplex codes.
    """

    class Spec(Settings):
        """The strength of the penalty."""

        alpha: PositiveFloat = 1.0
        """The inverse of scikit-learn's C."""

    spec: Spec

    def condition(self, context: Context) -> Tensor:
        """Return the weights, (..., dim, channel), after at most `_MOST_NEWTON_STEPS` steps.

        The method is Newton's, with damping.
        """
        x, y = context.x, context.y
        alpha = self.spec.alpha
        weights = x.new_zeros(*x.shape[:-2], x.shape[-1], y.shape[-1])
        for _ in range(_MOST_NEWTON_STEPS):
            residuals, curvatures = _log_loss_derivatives(y, self.predict(weights, x))
            downhill = (x.mT @ residuals - alpha * weights).flatten(-2)
            hessian = torch.einsum("...na,...nb,...ncd->...acbd", x, x, curvatures)
            hessian = hessian.flatten(-4, -3).flatten(-2)
            step = torch.linalg.solve(_add_to_diagonal(hessian, alpha), downhill)
            # Newton's decrement is large far from the minimum, where a full step can overshoot.
            decrement = (step * downhill).sum(dim=-1, keepdim=True).clamp_min(0).sqrt()
            weights = weights + (step / (1 + decrement / 2)).reshape(weights.shape)
            if decrement.max() < _convergence_tolerance(x.dtype):
                break
        return weights

    def predict(self, state: Tensor, x: Tensor) -> Tensor:
        """Return each query's expected label under the weights `state`.

        That is 2p − 1 for labels of ±1, and the probabilities minus 1/K for labels that are one-hot
        vectors of K classes minus 1/K.
        """
        logits = x @ state
        if logits.shape[-1] == 1:
            return (logits / 2).tanh()
        return logits.softmax(dim=-1) - 1 / logits.shape[-1]


def _log_loss_derivatives(labels: Tensor, expected_labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return the negative gradient and the Hessian of each example's log loss in its logits.

    `labels` are ±1, or one-hot vectors of K classes minus 1/K. `expected_labels` are their means
    under the predicted probabilities. Both, and the gradient, are (..., example, channel). The
    Hessian has a second channel axis.
    """
    n_channels = labels.shape[-1]
    if n_channels == 1:
        return (labels - expected_labels) / 2, ((1 - expected_labels.square()) / 4)[..., None]
    probabilities = expected_labels + 1 / n_channels
    outer_products = probabilities[..., None] * probabilities[..., None, :]
    return labels - expected_labels, probabilities.diag_embed() - outer_products

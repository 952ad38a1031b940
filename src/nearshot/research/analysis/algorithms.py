"""The classical algorithms that `identify` compares a model with, other than baseline learners.

Each function takes a batch of prompts and some settings, and returns predictions for the queries,
shaped (prompt, query, channel). Classes are written as simplex codes (one-hot minus 1/K) or, with
a single channel, as ±1. The settings' names appear in `identify`'s results.
"""

import torch
from torch import Tensor

from nearshot.core.episodes import Episode
from nearshot.core.kernels import Kernel
from nearshot.core.likelihoods import simplex_codes
from nearshot.learners.decoding import decode_by_argmax


def mean_label(episode: Episode, scale: float, negated: bool = False) -> Tensor:
    """Predict each prompt's mean label times `scale`, with the opposite sign if `negated`."""
    mean = episode.context.y.mean(dim=1, keepdim=True).expand_as(episode.query_y)
    return mean * (-scale if negated else scale)


def soft_vote(episode: Episode, sharpness: float) -> Tensor:
    """Predict the softmax of each class's share of a prompt's labels, minus 1/K for K classes.

    The shares are multiplied by `sharpness` first. For labels of ±1, tanh replaces the softmax.
    """
    logits = mean_label(episode, sharpness)
    n_channels = logits.shape[-1]
    if n_channels == 1:
        return logits.tanh()
    return logits.softmax(dim=-1) - 1 / n_channels


def majority_vote(episode: Episode, hard: bool) -> Tensor:
    """Predict each prompt's commonest class for all its queries. A tie goes to the first class.

    The class is written as the labels are: ±1 (where −1 is first), or one-hot minus 1/K. `hard` has
    no effect. It is there so that the reported settings tell this vote from a soft one.
    """
    # Rounding keeps floating-point error from breaking a tie.
    winners = decode_by_argmax(mean_label(episode, scale=1).round(decimals=5))
    n_channels = episode.query_y.shape[-1]
    if n_channels == 1:
        return 2.0 * winners[..., None].double() - 1
    return simplex_codes(winners, n_channels)


def recency_weighted_mean(episode: Episode, decay: float, negated: bool = False) -> Tensor:
    """Predict a weighted mean of each prompt's labels, in which later examples count for more.

    The last example has the weight 1, the one before it `decay`, and so on by powers. The
    prediction has the opposite sign if `negated`.
    """
    y = episode.context.y
    ages = torch.arange(y.shape[1] - 1, -1, -1).to(y)
    weights = decay**ages
    mean = weights[None] @ y / weights.sum()
    sign = -1 if negated else 1
    return (mean * sign).expand_as(episode.query_y)


def pool_posterior_mean(episode: Episode, pool: Tensor, noise: float) -> Tensor:
    """Predict the posterior mean over a fixed pool of linear functions (Raventós et al. 2023).

    This is the best prediction for a model that has memorised its training tasks. `pool` holds the
    functions' weights, (function, dim), and `noise` is the standard deviation of the labels' noise.
    """
    x, y, queries, _ = episode.tensors
    # −‖y − Xw‖² for each w in the pool, less the term ‖y‖², which the softmax would cancel.
    cross_terms = 2 * y.mT @ x @ pool.mT
    quadratic_terms = (pool @ (x.mT @ x) * pool).sum(dim=-1)[:, None]
    posterior = ((cross_terms - quadratic_terms) / (2 * noise**2)).softmax(dim=-1)
    return queries @ (posterior @ pool).mT


def functional_descent(
    episode: Episode,
    steps: int,
    learning_rate: float,
    bandwidth: float,
    normalised: bool = False,
    dot_product: bool = False,
    categorical: bool = False,
) -> Tensor:
    """Predict by kernel gradient descent on the function f itself, starting from f = 0.

    Each step adds the examples' residuals to f, weighted by the kernel. The prediction is f at each
    query or, if `categorical`, its softmax minus 1/K for K classes.

    Parameters
    ----------
    episode
        The batch of prompts.
    steps, learning_rate
        The number and the size of the gradient steps.
    bandwidth
        h in the kernel exp(−‖x − x′‖²/2h²).
    normalised
        Scale the kernel to sum to 1 over the examples, instead of dividing it by their number.
    dot_product
        Use the kernel exp(⟨x, x′⟩/h²) instead.
    categorical
        Treat f as logits and descend on the log loss, instead of on the squared error.
    """
    x, y, queries, _ = episode.tensors
    n_context = x.shape[1]
    n_query = queries.shape[1]
    if dot_product:
        kernel = Kernel("exponential", bandwidth**-2)
    else:
        kernel = Kernel("rbf", 0.5 / bandwidth**2)
    # A single step never needs f at the examples.
    points = queries if steps == 1 else torch.cat([x, queries], dim=1)
    step_matrix = kernel.matrix(points, x, normalize=bool(normalised)) * learning_rate
    if not normalised:
        step_matrix = step_matrix / n_context

    def expected_label(f: Tensor) -> Tensor:
        """Return the label that is predicted from the function's values `f`.

        If `categorical`, they are logits of K classes, and it is their softmax minus 1/K. Otherwise
        it is `f` itself.
        """
        return f.softmax(dim=-1) - 1 / f.shape[-1] if categorical else f

    # At any point, f is the step matrix times the sum of all the steps' residuals so far.
    summed_residuals = y
    for _ in range(steps - 1):
        f_at_examples = step_matrix[:, :n_context] @ summed_residuals
        summed_residuals = summed_residuals + y - expected_label(f_at_examples)
    return expected_label(step_matrix[:, -n_query:] @ summed_residuals)


def preconditioned_descent(episode: Episode, steps: int, preconditioner: Tensor) -> Tensor:
    """Predict with a linear model fitted by preconditioned gradient descent, from zero weights.

    The loss is half the mean squared error. Each gradient is multiplied by `preconditioner`, which
    is (dim, dim) or (prompt, dim, dim), and includes the learning rate.
    """
    x, y, queries, _ = episode.tensors
    scaled_transpose = x.mT / x.shape[1]
    weights = preconditioner @ (scaled_transpose @ y)
    for _ in range(steps - 1):
        weights = weights + preconditioner @ (scaled_transpose @ (y - x @ weights))
    return queries @ weights


def damped_descent(episode: Episode, steps: int, learning_rate: float, damping: float) -> Tensor:
    """Predict by linear gradient descent, preconditioned by each prompt's (XᵀX/n + damping·I)⁻¹.

    It takes `steps` steps of size `learning_rate` on half the mean squared error, from zero
    weights.
    """
    x = episode.context.x
    curvature = x.mT @ x / x.shape[1] + damping * torch.eye(x.shape[-1]).to(x)
    return preconditioned_descent(episode, steps, learning_rate * torch.linalg.inv(curvature))


def iterative_newton(episode: Episode, steps: int, scale: float) -> Tensor:
    """Predict by least squares, with (XᵀX)⁻¹ approximated by Newton's iteration (Fu et al. 2024).

    With S = XᵀX, the approximation M starts at `scale`·S/‖S‖², and each of the `steps` sets M ← 2M
    − MSM.
    """
    x, y, queries, _ = episode.tensors
    # M has the same eigenvectors as S, so only its eigenvalues need to be iterated.
    eigenvalues, eigenvectors = torch.linalg.eigh(x.mT @ x)
    largest = eigenvalues[:, -1:].clamp_min(1e-150)
    inverses = scale * eigenvalues / largest / largest
    for _ in range(steps):
        inverses = inverses * (2 - eigenvalues * inverses)
    weights = eigenvectors @ (inverses[..., None] * (eigenvectors.mT @ (x.mT @ y)))
    return queries @ weights

"""Candidates that are not learners of their own. Each answers the queries of a batch of prompts."""

import torch
from torch import Tensor

from nearshot.core.episodes import Episode
from nearshot.core.kernels import Kernel
from nearshot.core.likelihoods import simplex_codes
from nearshot.learners.decoding import argmax_head


def mean(episode: Episode, scale: float, negated: bool = False) -> Tensor:
    found = episode.context.y.mean(dim=1, keepdim=True).expand_as(episode.query_y)
    return found * (-scale if negated else scale)


def vote(episode: Episode, sharpness: float) -> Tensor:
    """A softmax of each class's share of the labels."""
    if (shares := mean(episode, sharpness)).shape[-1] == 1:
        return shares.tanh()
    return shares.softmax(dim=-1) - 1 / shares.shape[-1]


def majority(episode: Episode, hard: bool) -> Tensor:
    """A tie goes to the first class."""
    winner, channels = argmax_head(mean(episode, 1).round(decimals=5)), episode.query_y.shape[-1]
    return (
        2.0 * winner[..., None].double() - 1 if channels == 1 else simplex_codes(winner, channels)
    )


def recency(episode: Episode, decay: float, negated: bool = False) -> Tensor:
    """A mean in which each label counts `decay` times as much as the next."""
    y = episode.context.y
    weights = decay ** torch.arange(y.shape[1] - 1, -1, -1).to(y)
    return (weights[None] @ y / weights.sum() * (-1 if negated else 1)).expand_as(episode.query_y)


def memoriser(episode: Episode, pool: Tensor, noise: float) -> Tensor:
    """The posterior mean over a fixed pool of linear tasks, (task, dim) (Raventós et al. 2023)."""
    x, y, queries, _ = episode.tensors
    fits = 2 * y.mT @ x @ pool.mT - (pool @ (x.mT @ x) * pool).sum(dim=-1)[:, None]
    return queries @ ((fits / (2 * noise**2)).softmax(dim=-1) @ pool).mT


def functional_descent(
    episode: Episode,
    steps: int,
    learning_rate: float,
    bandwidth: float,
    normalised: bool = False,
    dot_product: bool = False,
    categorical: bool = False,
) -> Tensor:
    """Steps on f itself, from zero. The kernel is exp(−‖x − x′‖²/2h²), or exp(⟨x, x′⟩/h²)."""
    x, y, queries, _ = episode.tensors
    n, kernel = x.shape[1], Kernel("rbf", 0.5 / bandwidth**2)
    if dot_product:
        kernel = Kernel("exponential", bandwidth**-2)
    points = queries if steps == 1 else torch.cat([x, queries], dim=1)
    matrix = kernel.matrix(points, x, normalize=bool(normalised)) * learning_rate
    matrix = matrix if normalised else matrix / n

    def expected(f: Tensor) -> Tensor:
        return f.softmax(dim=-1) - 1 / f.shape[-1] if categorical else f

    residuals = y
    for _ in range(steps - 1):
        residuals = residuals + y - expected(matrix[:, :n] @ residuals)
    return expected(matrix[:, -queries.shape[1] :] @ residuals)


def preconditioned_descent(episode: Episode, steps: int, preconditioner: Tensor) -> Tensor:
    """On half the mean squared error, from zero, with each gradient multiplied by a matrix."""
    x, y, queries, _ = episode.tensors
    x_mean = x.mT / x.shape[1]
    weights = preconditioner @ (x_mean @ y)
    for _ in range(steps - 1):
        weights = weights + preconditioner @ (x_mean @ (y - x @ weights))
    return queries @ weights


def damped_descent(episode: Episode, steps: int, learning_rate: float, damping: float) -> Tensor:
    """The preconditioner is the prompt's own (XᵀX/n + damping·I)⁻¹."""
    x = episode.context.x
    curvature = x.mT @ x / x.shape[1] + damping * torch.eye(x.shape[-1]).to(x)
    return preconditioned_descent(episode, steps, learning_rate * torch.linalg.inv(curvature))


def newton(episode: Episode, steps: int, scale: float) -> Tensor:
    """Iterative Newton (Fu et al. 2024): M ← 2M − MSM, from scale·S/‖S‖², where S = XᵀX."""
    x, y, queries, _ = episode.tensors
    spectrum, axes = torch.linalg.eigh(x.mT @ x)
    top = spectrum[:, -1:].clamp_min(1e-150)
    inverse = scale * spectrum / top / top
    for _ in range(steps):
        inverse = inverse * (2 - spectrum * inverse)
    return queries @ (axes @ (inverse[..., None] * (axes.mT @ (x.mT @ y))))

"""Losses, as means over prompts and queries. Class targets are simplex codes."""

from collections.abc import Callable

from torch import Tensor

from nearshot.training.plan import Loss


def square(output: Tensor, target: Tensor) -> Tensor:
    return (output - target).square().sum(dim=-1).mean() / 2


def cross_entropy(output: Tensor, target: Tensor) -> Tensor:
    return -(output.log_softmax(dim=-1) * (target > 0)).sum(dim=-1).mean()


def squentropy(output: Tensor, target: Tensor) -> Tensor:
    """Cross-entropy, plus the mean squared logit of the wrong classes."""
    wrong = (output.square() * (target < 0)).sum(dim=-1) / (output.shape[-1] - 1)
    return cross_entropy(output, target) + wrong.mean()


LOSSES: dict[Loss, Callable[[Tensor, Tensor], Tensor]] = {
    "square": square,
    "cross-entropy": cross_entropy,
    "squentropy": squentropy,
}

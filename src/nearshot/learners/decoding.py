"""Heads that turn a layer's output into a class."""

from torch import Tensor


def argmax_head(output: Tensor) -> Tensor:
    """For simplex codes and logits; or, with one channel, for labels of ±1."""
    return (output[..., 0] > 0).long() if output.shape[-1] == 1 else output.argmax(dim=-1)


def rounding_head(output: Tensor) -> Tensor:
    """For whole-number labels in one channel."""
    return output[..., 0].round().long()

"""Rules that turn a learner's output, of shape (..., channel), into class indices."""

from torch import Tensor


def decode_by_argmax(output: Tensor) -> Tensor:
    """Return each row's predicted class: the index of its largest value on the last axis.

    If that axis has length 1, the labels are ±1, and the class is 1 where the value is positive and
    otherwise 0.
    """
    if output.shape[-1] == 1:
        return (output[..., 0] > 0).long()
    return output.argmax(dim=-1)


def decode_by_rounding(output: Tensor) -> Tensor:
    """Return each row's first channel rounded to an integer, for labels that are whole numbers."""
    return output[..., 0].round().long()

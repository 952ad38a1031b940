"""A measure of how far a layer's weights have turned towards a subspace of the inputs."""

from jaxtyping import Float
from torch import Tensor


def subspace_alignment(
    weight: Float[Tensor, "unit dim"], basis: Float[Tensor, "dim rank"]
) -> float:
    """Return the share of the squared norm of `weight` that lies in the span of `basis`.

    The columns of `basis` must be orthonormal. Random weights have a share of about rank/dim.
    """
    projected = weight @ basis.to(weight)
    return (projected.square().sum() / weight.square().sum()).item()

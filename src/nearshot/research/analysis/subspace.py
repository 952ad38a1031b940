"""How far a layer's weights have turned toward a subspace."""

from jaxtyping import Float
from torch import Tensor


def alignment(weight: Float[Tensor, "unit dim"], basis: Float[Tensor, "dim rank"]) -> float:
    """The share of the weights' energy that lies in it. Random weights have about rank/dim."""
    return ((weight @ basis.to(weight)).square().sum() / weight.square().sum()).item()

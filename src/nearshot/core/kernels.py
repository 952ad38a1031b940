"""Kernels: the similarities that say how much a query attends to a key."""

from dataclasses import dataclass
from typing import Literal, get_args

import torch
from jaxtyping import Float
from torch import Tensor

KernelName = Literal["linear", "exponential", "rbf", "laplacian", "laplace"]
KERNEL_NAMES: tuple[KernelName, ...] = get_args(KernelName)
PRODUCT_KERNELS: tuple[KernelName, ...] = ("linear", "exponential")
"""The kernels that are functions of an inner product. The others are functions of a distance."""

Queries = Float[Tensor, "*#batch query dim"]
Keys = Float[Tensor, "*#batch key dim"]
Pairs = Float[Tensor, "*batch query key"]

_ROUNDING_EPSILONS = 16
"""The error allowed for in a squared distance, in machine epsilons of the two squared norms."""


@dataclass(frozen=True)
class Kernel:
    """A similarity κ between a query q and a key k, with its scale λ.

    Parameters
    ----------
    name : {"linear", "exponential", "rbf", "laplacian", "laplace"}
        The form of the kernel:

        - "linear": λ⟨q, k⟩
        - "exponential": exp(λ⟨q, k⟩), which gives softmax attention once it is normalised
        - "rbf": exp(−λ‖q − k‖²)
        - "laplacian": exp(−λ‖q − k‖₁), on the L1 distance, as in scikit-learn
        - "laplace": exp(−λ‖q − k‖₂), on the Euclidean distance
    scale : float or Tensor, default=1.0
        The scale λ. Except under the linear kernel, a larger one makes attention sharper. Pass a
        scalar tensor to train it.

    Raises
    ------
    ValueError
        If `name` is none of the above.

    Examples
    --------
    >>> Kernel("rbf", scale=0.5).matrix(torch.zeros(1, 1), torch.tensor([[0.0], [2.0]]))
    tensor([[1.0000, 0.1353]])
    """

    name: KernelName
    scale: float | Tensor = 1.0

    def __post_init__(self) -> None:
        """Raise `ValueError` if the kernel's name is unknown."""
        if self.name not in KERNEL_NAMES:
            raise ValueError(f"Unknown kernel {self.name!r}. Choose from {KERNEL_NAMES}.")

    def absorb_scale(self, queries: Queries, keys: Keys) -> tuple[Tensor, Tensor]:
        """Transform the points so that the kernel at scale 1 on them equals this kernel.

        Later steps then need no parameter, and the scale gets its gradient through the points.

        Parameters
        ----------
        queries : Tensor of shape (*batch, query, dim)
            The points that attend.
        keys : Tensor of shape (*batch, key, dim)
            The points that are attended to.

        Returns
        -------
        queries, keys : Tensor
            The rescaled points. For a kernel on distances, they are also centred on the keys' mean.
        """
        if self.name in PRODUCT_KERNELS:
            return queries * self.scale, keys
        # A shared offset would swamp small differences once the square is expanded. The centre
        # comes from the keys alone, so that no query affects another.
        centre = keys.detach().mean(dim=-2, keepdim=True)
        factor = self.scale**0.5 if self.name == "rbf" else self.scale
        return (queries - centre) * factor, (keys - centre) * factor

    def matrix(self, queries: Queries, keys: Keys, *, normalize: bool = False) -> Pairs:
        """Return the kernel between every query and every key.

        To multiply this matrix by some values without holding all of it in memory, use `attend`.

        Parameters
        ----------
        queries : Tensor of shape (*batch, query, dim)
            The points that attend.
        keys : Tensor of shape (*batch, key, dim)
            The points that are attended to. Batch axes broadcast against the queries'.
        normalize : bool, default=False
            Whether to divide each query's row by its sum.

        Returns
        -------
        Tensor of shape (*batch, query, key)
            The weight that each query gives each key.
        """
        scores = unit_scores(self.name, *self.absorb_scale(queries, keys))
        if self.name == "linear":
            return scores / scores.sum(dim=-1, keepdim=True) if normalize else scores
        return scores.softmax(dim=-1) if normalize else scores.exp()


def unit_scores(kernel_name: KernelName, queries: Queries, keys: Keys) -> Pairs:
    """Return the logarithm of the named kernel, at scale 1, between every query and every key.

    The linear kernel may be negative, so for it the result is the kernel itself.
    """
    match kernel_name:
        case "linear" | "exponential":
            return queries @ keys.mT
        case "rbf":
            return -squared_distances(queries, keys)
        case "laplacian":
            return -torch.cdist(queries, keys, p=1)
        case "laplace":
            # The floor keeps the root's gradient finite where a query meets a key.
            floor = torch.finfo(queries.dtype).tiny
            return -squared_distances(queries, keys).clamp_min(floor).sqrt()


def squared_distances(queries: Queries, keys: Keys) -> Pairs:
    """Return the squared Euclidean distance between every query and every key.

    It is computed as ‖q‖² + ‖k‖² − 2⟨q, k⟩, which is accurate only if the points are centred. A
    distance that is within rounding of zero is made exactly zero.
    """
    query_norms = queries.square().sum(dim=-1)[..., :, None]
    key_norms = keys.square().sum(dim=-1)[..., None, :]
    norms = query_norms + key_norms
    squares = norms.sub(queries @ keys.mT, alpha=2)
    tolerance = _ROUNDING_EPSILONS * torch.finfo(queries.dtype).eps
    is_above_rounding = squares > norms.detach() * tolerance
    return squares * is_above_rounding

"""Kernels: how much a query attends to a key."""

from dataclasses import dataclass
from typing import Literal, get_args

import torch
from jaxtyping import Float
from torch import Tensor

KernelName = Literal["linear", "exponential", "rbf", "laplacian", "laplace"]
KERNEL_NAMES: tuple[KernelName, ...] = get_args(KernelName)

Queries = Float[Tensor, "*#batch query dim"]
Keys = Float[Tensor, "*#batch key dim"]
Pairs = Float[Tensor, "*batch query key"]


@dataclass(frozen=True)
class Kernel:
    """A kernel and its scale λ.

    linear: λ⟨q, k⟩          exponential: exp(λ⟨q, k⟩)     rbf: exp(−λ‖q − k‖²)
    laplacian: exp(−λ‖q − k‖₁)                             laplace: exp(−λ‖q − k‖₂)
    """

    name: KernelName
    scale: float | Tensor = 1.0

    def __post_init__(self) -> None:
        if self.name not in KERNEL_NAMES:
            raise ValueError(f"Unknown kernel {self.name!r}. Choose from {KERNEL_NAMES}.")

    def absorb_scale(self, queries: Queries, keys: Keys) -> tuple[Tensor, Tensor]:
        """Points on which the kernel at scale 1 equals this one, so tiles need no parameters."""
        if self.name in ("linear", "exponential"):
            return queries * self.scale, keys
        # A shared offset would swamp small differences once the square is expanded. The centre
        # comes from the keys alone, so that no query affects another.
        centre = keys.detach().mean(dim=-2, keepdim=True)
        factor = self.scale**0.5 if self.name == "rbf" else self.scale
        return (queries - centre) * factor, (keys - centre) * factor

    def matrix(self, queries: Queries, keys: Keys, *, normalize: bool = False) -> Pairs:
        """Every κ(key, query) at once. `attend` gives the product with values in bounded memory."""
        scores = unit_scores(self.name, *self.absorb_scale(queries, keys))
        if self.name == "linear":
            return scores / scores.sum(dim=-1, keepdim=True) if normalize else scores
        return scores.softmax(dim=-1) if normalize else scores.exp()


def unit_scores(name: KernelName, queries: Queries, keys: Keys) -> Pairs:
    """log κ at scale 1; for the linear kernel, which has no logarithm, κ itself."""
    match name:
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
    """‖q − k‖² of centred points, exactly zero where it is within rounding of zero."""
    norms = queries.square().sum(dim=-1)[..., :, None] + keys.square().sum(dim=-1)[..., None, :]
    squares = norms.sub(queries @ keys.mT, alpha=2)
    return squares * (squares > norms.detach() * (16 * torch.finfo(queries.dtype).eps))

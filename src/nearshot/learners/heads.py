"""An attention head: which features it looks at, how it measures them, and its kernel."""

import math
from typing import Literal, NamedTuple

import torch
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor, nn

from nearshot.core.deeplift import feature_credits, feature_slopes
from nearshot.core.kernels import Kernel, KernelName
from nearshot.core.specs import Settings
from nearshot.learners.learner import parameter

_WARP_KNOTS = 65


class HeadSpec(Settings):
    kernel: KernelName = "rbf"
    scale: PositiveFloat = 1.0
    weight: PositiveFloat = 1.0
    span: tuple[NonNegativeInt, NonNegativeInt] | None = None
    """The features from, and up to, these positions. None is all of them."""
    columns: tuple[NonNegativeInt, ...] | None = None
    """Learn a scale for each column. This says which column each feature came from."""
    warp: bool = False
    bounded: bool = False
    """Clip each feature at half its range beyond the examples, so that a line cannot run away."""
    metric: Literal["euclidean", "learned", "learned-cosine"] = "euclidean"


class Head(nn.Module):
    bounds: Tensor | None

    def __init__(self, spec: HeadSpec, dim: int) -> None:
        super().__init__()
        self.spec = spec
        self.span = slice(*(spec.span or (0, dim)))
        width = self.span.stop - self.span.start
        self.log_scale = parameter(math.log(spec.scale))
        self.log_weight = parameter(math.log(spec.weight))
        self.warp = RankWarp(width) if spec.warp else None
        self.register_buffer("bounds", torch.zeros(2, width).double() if spec.bounded else None)
        self.log_column_scales, self.columns = None, list(spec.columns or ())
        if spec.columns is not None:
            self.log_column_scales = parameter(torch.zeros(max(spec.columns) + 1))
        is_cosine = spec.metric == "learned-cosine"
        self.metric = None if spec.metric == "euclidean" else Metric(width, is_cosine)

    @property
    def kernel(self) -> Kernel:
        return Kernel(self.spec.kernel, self.log_scale.exp())

    @property
    def weight(self) -> Tensor:
        return self.log_weight.exp()

    def fit(self, x: Tensor) -> None:
        """Take the bounds and the warp from these examples."""
        x = x[:, self.span]
        if self.bounds is not None:
            low, high = x.double().aminmax(dim=0)
            self.bounds = torch.stack([low - (high - low) / 2, high + (high - low) / 2])
        if self.warp is not None:
            self.warp.fit(x.double())

    def forward(self, x: Tensor) -> Tensor:
        """The points that the kernel compares."""
        return self.view()(x)

    @property
    def has_credits(self) -> bool:
        return self.metric is None or not (self.metric.cosine or self.spec.kernel == "laplacian")

    def credits(self, x: Tensor, reference: Tensor, keys: Tensor, votes: Tensor) -> Tensor:
        """Split the change in its output, from the reference to x, among its features."""
        see = self.view()._replace(metric=None)
        x, reference = see(x), see(reference)
        if self.metric is None:
            return self.weight * feature_credits(self.kernel, x, reference, keys, votes)
        slopes = feature_slopes(self.kernel, self.metric(x), self.metric(reference), keys, votes)
        return self.weight * (x - reference) * (slopes @ self.metric.matrix.mT)

    def view(self) -> "View":
        logs = self.log_column_scales
        scales = None if logs is None else logs.exp()[self.columns]
        return View(self.span, self.bounds, self.warp, scales, self.metric)


class View(NamedTuple):
    """How a head sees a row, as its parameters stand."""

    span: slice
    bounds: Tensor | None
    warp: "RankWarp | None"
    scales: Tensor | None
    metric: "Metric | None"

    def warps_like(self, other: "View") -> bool:
        if self.warp is None or other.warp is None or self.span != other.span:
            return False
        return all(map(torch.equal, self.warp.buffers(), other.warp.buffers()))

    def __call__(self, x: Tensor, ranked: "dict[RankWarp, Tensor] | None" = None) -> Tensor:
        """`ranked` keeps each warp's ranks of x for other views. No bound can change a rank."""
        x, ranked = x[..., self.span], {} if ranked is None else ranked
        if self.bounds is not None:
            x = x.clamp(self.bounds[0], self.bounds[1])
        if self.warp is not None:
            if self.warp not in ranked:
                ranked[self.warp] = self.warp.ranks_of(x)
            x = (x + ranked[self.warp]) / 2
        if self.scales is not None:
            x = x * self.scales
        return x if self.metric is None else self.metric(x)


class Metric(nn.Module):
    """A linear map: a fixed basis, then a trained correction that starts at zero."""

    centre: Tensor
    basis: Tensor

    def __init__(self, width: int, cosine: bool) -> None:
        super().__init__()
        self.cosine = cosine
        self.register_buffer("centre", torch.zeros(width, dtype=torch.float64))
        self.register_buffer("basis", torch.zeros(width, width, dtype=torch.float64))
        # On the meta device, where saved learners are rebuilt, `eye` imports a compiler.
        self.basis.diagonal().fill_(1)
        self.correction = parameter(torch.zeros(width, width))

    def whiten(self, x: Tensor, within: Tensor, shrinkage: float) -> None:
        """Start from the basis in which the spread within classes, shrunk to a sphere, is even."""
        spreads, axes = torch.linalg.eigh(within.mT @ within / len(x))
        shrunk = spreads.clamp_min(0) + shrinkage * spreads.mean() + 1e-12
        basis = (axes / shrunk.sqrt()) @ axes.mT
        size = ((x - x.mean(dim=0)) @ basis).square().sum(dim=-1).mean().sqrt()
        self.centre, self.basis = x.mean(dim=0), basis / size.where(size > 0, 1)

    @property
    def matrix(self) -> Tensor:
        return self.basis + self.basis @ self.correction / (2 * len(self.basis))

    def forward(self, x: Tensor) -> Tensor:
        x = (x - self.centre) @ self.basis
        # Scaled down, so that a learning rate that suits the scalars suits this matrix too.
        x = x + x @ self.correction / (2 * len(self.basis))
        return nn.functional.normalize(x, dim=-1) if self.cosine else x


class RankWarp(nn.Module):
    """Moves each feature halfway to its rank, so that a long tail does not squash the rest.

    Unlike a rank alone, it still tells a value far outside the examples from the largest of them.
    """

    knots: Tensor
    ranks: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("knots", torch.zeros(width, _WARP_KNOTS, dtype=torch.float64))
        self.register_buffer("ranks", torch.zeros(width, _WARP_KNOTS, dtype=torch.float64))

    def fit(self, x: Tensor) -> None:
        ordered = x.mT.sort(dim=-1).values.contiguous()
        places = torch.linspace(0, len(x) - 1, _WARP_KNOTS).round().long()
        knots = ordered[:, places]
        below, up_to = (torch.searchsorted(ordered, knots, right=side) for side in (False, True))
        ranks = (below + up_to).to(x.dtype)
        ranks = ranks - ranks.mean(dim=-1, keepdim=True)
        stretch = x.std(dim=0, correction=0) / ranks.std(dim=-1, correction=0).clamp_min(1e-12)
        self.knots, self.ranks = knots, ranks * stretch[:, None]

    def ranks_of(self, x: Tensor) -> Tensor:
        values = x.reshape(-1, x.shape[-1]).mT.contiguous()
        right = torch.searchsorted(self.knots, values).clamp(1, _WARP_KNOTS - 1)
        low, high = self.knots.gather(1, right - 1), self.knots.gather(1, right)
        along = ((values - low) / (high - low).clamp_min(torch.finfo(x.dtype).tiny)).clamp(0, 1)
        ranks = torch.lerp(self.ranks.gather(1, right - 1), self.ranks.gather(1, right), along)
        return ranks.mT.reshape(x.shape)

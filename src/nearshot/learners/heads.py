"""An attention head: which features it reads, how it transforms them, and its kernel.

A head's term in a learner's kernel is weight · κ(φ(x), φ(x′)). The feature map φ takes a span of
the features through up to four optional steps, in this order:

1. Clip each feature to bounds a little beyond the examples.
2. Move each feature halfway to its rank among the examples (`RankWarp`).
3. Multiply each feature by the learned scale of the table's column that it came from.
4. Apply a learned linear map (`Metric`).
"""

import math
from typing import Literal, NamedTuple, TypeAlias

import torch
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor, nn

from nearshot.core.attention import attend
from nearshot.core.deeplift import feature_attributions, feature_multipliers
from nearshot.core.kernels import Kernel, KernelName
from nearshot.core.sparse_keys import SparseKeys
from nearshot.core.specs import Settings
from nearshot.learners.learner import float64_parameter

_N_WARP_KNOTS = 65
"""The number of evenly spaced quantiles between which a feature's rank is interpolated."""

RankCache: TypeAlias = "dict[RankWarp, Tensor]"
"""The ranks that each warp has computed for one batch of rows."""


class HeadSpec(Settings):
    """The settings of one attention head."""

    kernel: KernelName = "rbf"
    packed: bool = False
    """Whether the features are sparse, in the form of `core.sparse_keys`. The kernel is linear."""
    scale: PositiveFloat = 1.0
    """The starting value of the kernel's scale."""
    weight: PositiveFloat = 1.0
    """The starting value of the head's weight in the sum of kernels."""
    span: tuple[NonNegativeInt, NonNegativeInt] | None = None
    """The start and stop of the slice of features that the head reads. None is all of them."""
    columns: tuple[NonNegativeInt, ...] | None = None
    """The table's column that each feature came from. If given, each column learns a scale."""
    warp: bool = False
    """Move each feature halfway to its rank among the examples."""
    bounded: bool = False
    """Clip each feature at half its range beyond the examples, so that a line cannot run away."""
    metric: Literal["euclidean", "learned", "learned-cosine"] = "euclidean"
    """Whether to learn a linear map of the features, and then scale each row to unit length."""


class Head(nn.Module):
    """An attention head: a weighted kernel, and a transform of the features that it compares.

    `dim` is the number of features in a whole row. `spec` names the kernel, its starting scale and
    weight, and the slice of features to read. It also says whether to clip them, blend them with
    their ranks, scale them by table column and mix them by a learned linear map. The trainable
    scales and weight are stored as logarithms.
    """

    bounds: Tensor | None
    """The lowest and the highest value allowed for each feature: (2, feature)."""

    def __init__(self, spec: HeadSpec, dim: int) -> None:
        super().__init__()
        self.spec = spec
        self.span = slice(0, dim) if spec.span is None else slice(*spec.span)
        width = self.span.stop - self.span.start
        self.log_scale = float64_parameter(math.log(spec.scale))
        self.log_weight = float64_parameter(math.log(spec.weight))
        self.warp = RankWarp(width) if spec.warp else None
        self.register_buffer("bounds", torch.zeros(2, width).double() if spec.bounded else None)
        self.columns = list(spec.columns or ())
        self.log_column_scales = None
        if spec.columns is not None:
            self.log_column_scales = float64_parameter(torch.zeros(max(spec.columns) + 1))
        is_cosine = spec.metric == "learned-cosine"
        self.metric = None if spec.metric == "euclidean" else Metric(width, is_cosine)

    @property
    def kernel(self) -> Kernel:
        """Return the head's kernel at its current scale, through which gradients flow."""
        return Kernel(self.spec.kernel, self.log_scale.exp())

    @property
    def weight(self) -> Tensor:
        """Return the positive scalar that multiplies this head's kernel in the learner's sum."""
        return self.log_weight.exp()

    def matrix(self, x: Tensor, keys: Tensor, *, normalize: bool) -> Tensor:
        """Return the head's weighted kernel between the rows `x` and `keys`: (*batch, row, key).

        `keys` are rows as this head transforms them. With `normalize`, each row's kernels are
        divided by their sum before they are weighted.
        """
        if self.spec.packed:
            return self.weight * SparseKeys(keys).matrix(self(x))
        return self.weight * self.kernel.matrix(self(x), keys, normalize=normalize)

    def attend(self, x: Tensor, keys: Tensor, values: Tensor, *, normalize: bool) -> Tensor:
        """Return `matrix(x, keys) @ values`, without holding all of a large matrix."""
        if self.spec.packed:
            sparse_keys = SparseKeys(keys)
            return self.weight * sparse_keys.multiply(self(x), sparse_keys.fold(values))
        attended = attend(self(x), keys, values, kernel=self.kernel, normalize=normalize)
        return self.weight * attended.value

    def fit(self, x: Tensor) -> None:
        """Fit the head's clipping bounds and rank transform, if it has them, to the examples `x`.

        The bounds lie half a feature's range beyond its extremes, and the transform maps a value to
        its rank among the examples. `x` is (example, dim), with all the features and not only those
        that this attention head reads.
        """
        x = x[:, self.span]
        if self.bounds is not None:
            low, high = x.double().aminmax(dim=0)
            half_range = (high - low) / 2
            self.bounds = torch.stack([low - half_range, high + half_range])
        if self.warp is not None:
            self.warp.fit(x.double())

    def forward(self, x: Tensor) -> Tensor:
        """Select and transform the features of the rows `x` that this attention head compares.

        `x` is (..., dim), with all the features, and the result is (..., feature).
        """
        return self.feature_map()(x)

    def feature_map(self) -> "FeatureMap":
        """Return the function by which this attention head selects and transforms a row's features.

        It holds the learned scale of each table column at its current value.
        """
        scales = None
        if self.log_column_scales is not None:
            scales = self.log_column_scales.exp()[self.columns]
        return FeatureMap(self.span, self.bounds, self.warp, scales, self.metric)

    @property
    def can_attribute_change(self) -> bool:
        """Return whether `attribute_change` can split this head's output among features exactly.

        It cannot if the head mixes the features by a learned linear map, and then either normalises
        the result to unit length or compares it by the L1 distance.
        """
        if self.metric is None:
            return True
        return not self.metric.cosine and self.spec.kernel != "laplacian"

    def attribute_change(self, x: Tensor, reference: Tensor, keys: Tensor, votes: Tensor) -> Tensor:
        """Split the change in the head's output from `reference` to `x` among the head's features.

        The output at a row is the head's weight times Σ vote · κ(key, row), where κ is its kernel
        and `votes`, (query, key), holds each key's scalar value. `keys` are the examples as the
        head transforms them. `x` is (query, dim), `reference` is (1, dim), and the result, which
        follows DeepLIFT, is (query, feature).
        """
        # Every step before the metric acts on one feature at a time, and so mixes no attributions.
        featurewise_map = self.feature_map()._replace(metric=None)
        x = featurewise_map(x)
        reference = featurewise_map(reference)
        if self.metric is None:
            return self.weight * feature_attributions(self.kernel, x, reference, keys, votes)
        multipliers = feature_multipliers(
            self.kernel, self.metric(x), self.metric(reference), keys, votes
        )
        return self.weight * (x - reference) * (multipliers @ self.metric.matrix.mT)


class FeatureMap(NamedTuple):
    """The steps by which a head transforms a row. A step that is None is skipped."""

    span: slice
    bounds: Tensor | None
    warp: "RankWarp | None"
    scales: Tensor | None
    """The scale of each feature's column: (feature,)."""
    metric: "Metric | None"

    def has_same_warp(self, other: "FeatureMap") -> bool:
        """Return whether both maps read the same features, and turn them into the same ranks.

        The warp is the step that gives each value its rank among the examples. If either map has
        none, the result is false.
        """
        if self.warp is None or other.warp is None or self.span != other.span:
            return False
        return all(map(torch.equal, self.warp.buffers(), other.warp.buffers()))

    def __call__(self, x: Tensor, rank_cache: "RankCache | None" = None) -> Tensor:
        """Transform the rows `x`, (..., dim), into one attention head's features, (..., feature).

        The head's features are selected, clipped, averaged with their ranks among the examples,
        scaled, and mixed by a linear map. Any step but the first may be absent.

        Maps that are given the same `x` may share a `rank_cache`, so that its ranks are computed
        only once. Their clipping bounds may differ, since clipping beyond the examples changes no
        rank.
        """
        x = x[..., self.span]
        if self.bounds is not None:
            x = x.clamp(self.bounds[0], self.bounds[1])
        if self.warp is not None:
            if rank_cache is None:
                rank_cache = {}
            if self.warp not in rank_cache:
                rank_cache[self.warp] = self.warp.interpolate_ranks(x)
            x = (x + rank_cache[self.warp]) / 2
        if self.scales is not None:
            x = x * self.scales
        return x if self.metric is None else self.metric(x)


class Metric(nn.Module):
    """A learned linear map of `width` features, which gives the kernel a Mahalanobis distance.

        x ↦ (x − centre) · basis · (I + correction / (2 · width))

    The basis is not trained: it is the identity until `whiten` sets it. The correction is trained,
    and starts at zero. With `cosine`, each mapped row is then scaled to unit length.
    """

    centre: Tensor
    basis: Tensor

    def __init__(self, width: int, cosine: bool) -> None:
        super().__init__()
        self.cosine = cosine
        self.register_buffer("centre", torch.zeros(width, dtype=torch.float64))
        self.register_buffer("basis", torch.zeros(width, width, dtype=torch.float64))
        # On the meta device, where saved learners are rebuilt, `eye` imports a compiler.
        self.basis.diagonal().fill_(1)
        self.correction = float64_parameter(torch.zeros(width, width))

    def whiten(self, x: Tensor, within: Tensor, shrinkage: float) -> None:
        """Set the map x ↦ (x − centre) · basis so that it whitens the covariance within classes.

        `x` is (example, feature), and `within` is each of its rows less the mean of the row's
        class. `shrinkage` times the mean eigenvalue is first added to every eigenvalue. The basis
        is scaled so that the mapped examples have a root-mean-square norm of 1.
        """
        spreads, axes = torch.linalg.eigh(within.mT @ within / len(x))
        shrunk = spreads.clamp_min(0) + shrinkage * spreads.mean() + 1e-12
        basis = (axes / shrunk.sqrt()) @ axes.mT
        size = ((x - x.mean(dim=0)) @ basis).square().sum(dim=-1).mean().sqrt()
        self.centre = x.mean(dim=0)
        self.basis = basis / size.where(size > 0, 1)

    @property
    def matrix(self) -> Tensor:
        """Return the whole linear map as one (feature, feature) matrix, to multiply centred rows.

        It is the fixed whitening matrix `basis`, followed by the trained adjustment `correction`.
        """
        return self.basis + self.basis @ self.correction / (2 * len(self.basis))

    def forward(self, x: Tensor) -> Tensor:
        """Centre the rows `x`, (..., feature), and apply the learned linear map.

        If `cosine` is set, each row is then scaled to unit length.
        """
        x = (x - self.centre) @ self.basis
        # Scaled down, so that a learning rate that suits the scalars suits this matrix too.
        x = x + x @ self.correction / (2 * len(self.basis))
        return nn.functional.normalize(x, dim=-1) if self.cosine else x


class RankWarp(nn.Module):
    """A piecewise linear map from each of `width` features to its rank among the examples.

    A feature map averages a feature with its rank, so that a long tail does not squash the other
    values together. Unlike the rank alone, the average still tells a value far outside the examples
    from the largest of them. The map's tables of quantiles and ranks hold zeros until `fit` is
    called.
    """

    knots: Tensor
    """Evenly spaced quantiles of each feature: (feature, knot)."""
    ranks: Tensor
    """The knots' ranks, centred, and scaled to the feature's own standard deviation."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("knots", torch.zeros(width, _N_WARP_KNOTS, dtype=torch.float64))
        self.register_buffer("ranks", torch.zeros(width, _N_WARP_KNOTS, dtype=torch.float64))

    def fit(self, x: Tensor) -> None:
        """Store each feature's quantiles, and their ranks, among the examples `x`.

        `x` is (example, feature). Tied values share the mean of their ranks. The ranks are centred,
        and scaled to the feature's own standard deviation.
        """
        sorted_values = x.mT.sort(dim=-1).values.contiguous()
        positions = torch.linspace(0, len(x) - 1, _N_WARP_KNOTS).round().long()
        knots = sorted_values[:, positions]
        n_below = torch.searchsorted(sorted_values, knots)
        n_up_to = torch.searchsorted(sorted_values, knots, right=True)
        ranks = (n_below + n_up_to).to(x.dtype)
        ranks = ranks - ranks.mean(dim=-1, keepdim=True)
        rank_sds = ranks.std(dim=-1, correction=0).clamp_min(1e-12)
        to_feature_units = x.std(dim=0, correction=0) / rank_sds
        self.knots = knots
        self.ranks = ranks * to_feature_units[:, None]

    def interpolate_ranks(self, x: Tensor) -> Tensor:
        """Return the rank among the fitted examples of each value in `x`, (..., feature).

        Ranks are interpolated between stored quantiles, and are centred and scaled to the feature's
        own standard deviation. A value beyond the examples gets the rank of the outermost quantile.
        """
        values = x.reshape(-1, x.shape[-1]).mT.contiguous()
        right = torch.searchsorted(self.knots, values).clamp(1, _N_WARP_KNOTS - 1)
        left = right - 1
        left_knots = self.knots.gather(1, left)
        gaps = (self.knots.gather(1, right) - left_knots).clamp_min(torch.finfo(x.dtype).tiny)
        fraction = ((values - left_knots) / gaps).clamp(0, 1)
        ranks = torch.lerp(self.ranks.gather(1, left), self.ranks.gather(1, right), fraction)
        return ranks.mT.reshape(x.shape)

"""Kernel attention that is differentiable, and whose memory is linear in the size of its inputs.

For a query q, and keys kᵢ with values vᵢ and biases bᵢ, attention computes

    mass = Σᵢ κ(kᵢ, q) exp(bᵢ)          value = Σᵢ κ(kᵢ, q) exp(bᵢ) vᵢ / mass

The matrix of all (query, key) pairs may not fit in memory, so it is cut into tiles, as in
FlashAttention. Each tile gives a normalised value and the logarithm of its mass, and that is enough
to merge tiles exactly. The backward pass computes each tile again instead of storing it.
"""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from nearshot.core.kernels import Kernel, KernelName, Keys, Queries, unit_scores

_TILE = (1024, 1024)
"""The default numbers of queries and of keys in a tile."""
_ALL = slice(None)


class Attended(NamedTuple):
    """The result of `attend`.

    Attributes
    ----------
    value : Tensor of shape (*batch, query, channel)
        The weighted sum of the values, divided by the sum of the weights if it was normalised.
    log_mass : Tensor of shape (*batch, query)
        The logarithm of the absolute value of the sum of the weights.
    """

    value: Tensor
    log_mass: Tensor

    def merge(self, other: "Attended") -> "Attended":
        """Combine attention over two separate sets of keys into attention over all of them.

        Both results must be normalised, and must come from a kernel that is always positive.

        Parameters
        ----------
        other : Attended
            The result for the same queries and the other keys.

        Returns
        -------
        Attended
            The mean of the two values, each weighted by its mass (its sum of attention weights),
            and the log of the total mass.
        """
        share_of_self = torch.sigmoid(self.log_mass - other.log_mass)[..., None]
        value = torch.lerp(other.value, self.value, share_of_self)
        return Attended(value, torch.logaddexp(self.log_mass, other.log_mass))


def attend(
    queries: Queries,
    keys: Keys,
    values: Float[Tensor, "*#batch key channel"],
    *,
    kernel: Kernel,
    normalize: bool,
    key_bias: Float[Tensor, "*#batch key"] | None = None,
    tile: tuple[int, int] = _TILE,
) -> Attended:
    """Sum the values for each query, with the weights κ(key, query) · exp(key_bias).

    Every query attends to every key: there is no mask. Batch axes broadcast. Gradients reach the
    queries, the keys, the values, the bias and the kernel's scale.

    Parameters
    ----------
    queries : Tensor of shape (*batch, query, dim)
        The points that attend.
    keys : Tensor of shape (*batch, key, dim)
        The points that are attended to.
    values : Tensor of shape (*batch, key, channel)
        The vector that each key contributes.
    kernel : Kernel
        The similarity κ between a key and a query.
    normalize : bool
        Whether to divide each query's weights by their sum. With the exponential kernel, that
        gives softmax attention.
    key_bias : Tensor of shape (*batch, key), optional
        A term that is added to the logarithm of each key's weight.
    tile : tuple of two ints, default=(1024, 1024)
        The numbers of queries and of keys to work on at once. For each batch entry, the weights of
        only one such tile exist at a time, in the backward pass too. The choice changes the result
        only by rounding.

    Returns
    -------
    Attended
        A named tuple of `value`, of shape (*batch, query, channel), and `log_mass`, of shape
        (*batch, query), which is the logarithm of the absolute sum of each query's weights.

    Raises
    ------
    ValueError
        If there are no keys.

    Examples
    --------
    >>> keys, values = torch.tensor([[0.0], [2.0]]), torch.tensor([[10.0], [20.0]])
    >>> attend(torch.tensor([[1.0]]), keys, values, kernel=Kernel("rbf"), normalize=True).value
    tensor([[15.]])
    """
    if keys.shape[-2] == 0:
        raise ValueError("Attention needs at least one key.")
    queries, keys = kernel.absorb_scale(queries, keys)
    operands = _Operands(queries, keys, values, key_bias)
    if kernel.name == "linear":
        return _attend_linearly(operands, normalize=normalize)
    if queries.shape[-2] * keys.shape[-2] <= math.prod(tile):
        value, log_mass = _attend_in_one_tile(kernel.name, operands)
    else:
        value, log_mass = _TiledAttention.apply(kernel.name, tile, *operands)
    if not normalize:
        value = value * log_mass.exp()[..., None]
    return Attended(value, log_mass)


def fits_one_tile(n_tokens: int) -> bool:
    """Return whether attention among `n_tokens` tokens fits in one tile of the default size.

    A tile is the block of the (query, key) matrix that is computed at once. Within a single tile,
    `attend` runs only plain tensor operations, which `torch.vmap` can batch.
    """
    return n_tokens**2 <= math.prod(_TILE)


class _Operands(NamedTuple):
    """The tensors that `attend` takes, with the kernel's scale absorbed; or their gradients."""

    queries: Tensor
    keys: Tensor
    values: Tensor
    key_bias: Tensor | None

    @property
    def is_batched(self) -> bool:
        """Return whether the queries, the keys, the values or the bias have a batch axis."""
        if self.key_bias is not None and self.key_bias.ndim > 1:
            return True
        return max(self.queries.ndim, self.keys.ndim, self.values.ndim) > 2

    def select(self, query_span: slice, key_span: slice) -> "_Operands":
        """Return views of the tensors that hold only the given spans of queries and of keys."""
        return _Operands(
            self.queries[..., query_span, :],
            self.keys[..., key_span, :],
            self.values[..., key_span, :],
            None if self.key_bias is None else self.key_bias[..., key_span],
        )

    def map(self, function: Callable[[Tensor], Tensor]) -> "_Operands":
        """Return `function` of each of the queries, the keys, the values and any bias."""
        return _Operands(
            function(self.queries),
            function(self.keys),
            function(self.values),
            None if self.key_bias is None else function(self.key_bias),
        )


def _attend_linearly(operands: _Operands, *, normalize: bool) -> Attended:
    """Compute attention under the linear kernel as Q(KᵀV), which needs no (query, key) matrix.

    Each key is first multiplied by exp of any bias in `operands`. The result pairs each query's
    weighted sum of values, divided by its sum of weights if `normalize`, with the log of that sum's
    absolute value.
    """
    queries, keys, values, key_bias = operands
    if key_bias is not None:
        keys = keys * key_bias.exp()[..., None]
    value = queries @ (keys.mT @ values)
    mass = queries @ keys.sum(dim=-2)[..., None]
    if normalize:
        value = value / mass
    return Attended(value, mass[..., 0].abs().log())


def _attend_in_one_tile(kernel_name: KernelName, operands: _Operands) -> Attended:
    """Compute normalised attention as a softmax over the whole (query, key) matrix of scores.

    A score is the log of the named kernel at scale 1, plus any key bias. The result pairs each
    query's weighted mean of the values with the log of its sum of weights.
    """
    queries, keys, values, key_bias = operands
    scores = unit_scores(kernel_name, queries, keys)
    if key_bias is not None:
        scores = scores + key_bias[..., None, :]
    peak = scores.detach().amax(dim=-1, keepdim=True)
    shifted = scores - peak
    # Weights this small change no sum, but as denormals they would slow every later product.
    floor = math.log(torch.finfo(scores.dtype).tiny) / 2
    shifted.detach().clamp_min_(floor)
    weights = shifted.exp_()
    mass = weights.sum(dim=-1, keepdim=True)
    return Attended(weights @ values / mass, (peak + mass.log())[..., 0])


def _spans(length: int, size: int) -> Iterator[slice]:
    """Yield consecutive slices of at most `size` positions that cover `range(length)`."""
    for start in range(0, length, size):
        yield slice(start, start + size)


def _attend_by_merging(
    kernel_name: KernelName, operands: _Operands, keys_per_tile: int
) -> Attended:
    """Compute normalised attention over `keys_per_tile` keys at a time, and merge the results.

    The result pairs each query's weighted mean of the values with the log of its sum of weights.
    """
    tiles = (
        _attend_in_one_tile(kernel_name, operands.select(_ALL, key_span))
        for key_span in _spans(operands.keys.shape[-2], keys_per_tile)
    )
    return reduce(Attended.merge, tiles)


def _attend_by_scanning(
    kernel_name: KernelName, operands: _Operands, keys_per_tile: int
) -> Attended:
    """Compute normalised attention for unbatched operands, by a running softmax over tiles of keys.

    The result pairs each query's weighted mean of the values with the log of its sum of weights.
    The work is done in place, so there are no gradients. Under a sharp kernel most tiles hold
    nothing near a query's best score so far. If that holds for at least half the queries, they skip
    the tile once it has been scored.
    """
    queries, keys, values, key_bias = operands
    precision = torch.finfo(queries.dtype)
    # Even if every key scored this far below the peak, together they would be lost in rounding.
    negligible = math.log(precision.eps / 4 / len(keys))

    # Each query's best score so far, and its sums of weights and of weighted values over exp(peak).
    peak = queries.new_full((len(queries), 1), precision.min)
    mass = torch.zeros_like(peak)
    total = queries.new_zeros(len(queries), values.shape[1])
    buffer = queries.new_empty(len(queries) * keys_per_tile)
    for key_span in _spans(len(keys), keys_per_tile):
        tile_keys = keys[key_span]
        if kernel_name == "exponential":
            scores = buffer[: len(queries) * len(tile_keys)].view(len(queries), -1)
            torch.mm(queries, tile_keys.mT, out=scores)
        else:
            scores = unit_scores(kernel_name, queries, tile_keys)
        if key_bias is not None:
            scores += key_bias[key_span]

        tile_peak = scores.amax(dim=1, keepdim=True)
        can_skip = tile_peak - peak < negligible
        affected = (~can_skip).nonzero()[:, 0]
        # Gathering rows copies them, which pays only if at least half can be skipped.
        rows = _ALL if 2 * len(affected) > len(queries) else affected

        new_peak = torch.maximum(peak[rows], tile_peak[rows])
        weights = scores[rows].sub_(new_peak).clamp_min_(2 * negligible).exp_()
        rescale = (peak[rows] - new_peak).clamp_min_(2 * negligible).exp_()
        mass[rows] = torch.addcmul(weights.sum(dim=1, keepdim=True), mass[rows], rescale)
        total[rows] = torch.addmm(total[rows] * rescale, weights, values[key_span])
        peak[rows] = new_peak
    return Attended(total / mass, (peak + mass.log())[:, 0])


class _TiledAttention(torch.autograd.Function):
    """Normalised attention that merges tiles going forward, and recomputes them going back."""

    @staticmethod
    def forward(
        ctx: Any,
        kernel_name: KernelName,
        tile: tuple[int, int],
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        key_bias: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        """Return each query's normalised attention output, and the log of its sum of weights.

        The (query, key) matrix is computed one block at a time, and `tile` is the numbers of
        queries and of keys in a block. Only the inputs and the two results are saved in `ctx` for
        the backward pass.
        """
        operands = _Operands(queries, keys, values, key_bias)
        queries_per_tile, keys_per_tile = tile
        attend_strip = _attend_by_merging if operands.is_batched else _attend_by_scanning
        strips = [
            attend_strip(kernel_name, operands.select(query_span, _ALL), keys_per_tile)
            for query_span in _spans(queries.shape[-2], queries_per_tile)
        ]
        value = torch.cat([strip.value for strip in strips], dim=-2)
        log_mass = torch.cat([strip.log_mass for strip in strips], dim=-1)
        ctx.kernel_name = kernel_name
        ctx.tile = tile
        ctx.save_for_backward(value, log_mass, *operands)
        return value, log_mass

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, value_grad: Tensor, log_mass_grad: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradient for each argument of `forward`, recomputing one tile at a time.

        A tile is one block of the (query, key) matrix. `value_grad` and `log_mass_grad` are the
        loss's gradients with respect to the attention's output and the log of its sum of weights.
        The arguments `kernel_name` and `tile`, and a missing bias, get None.
        """
        value, log_mass, *saved_operands = ctx.saved_tensors
        operands = _Operands(*saved_operands)
        grads = operands.map(torch.zeros_like)
        queries_per_tile, keys_per_tile = ctx.tile
        for query_span in _spans(operands.queries.shape[-2], queries_per_tile):
            whole = Attended(value[..., query_span, :], log_mass[..., query_span])
            whole_grad = Attended(value_grad[..., query_span, :], log_mass_grad[..., query_span])
            for key_span in _spans(operands.keys.shape[-2], keys_per_tile):
                leaves = operands.select(query_span, key_span).map(_as_leaf)
                with torch.enable_grad():
                    tile = _attend_in_one_tile(ctx.kernel_name, leaves)
                torch.autograd.backward(tile, _backpropagate_merge(tile, whole, whole_grad))
                _add_gradients(grads.select(query_span, key_span), leaves)
        return None, None, *grads


def _as_leaf(tensor: Tensor) -> Tensor:
    """Return a view of `tensor` that starts a new autograd graph and collects its own gradient."""
    return tensor.detach().requires_grad_()


def _add_gradients(totals: _Operands, leaves: _Operands) -> None:
    """Add the gradient that each of `leaves` has collected to its match in `totals`, in place."""
    for total, leaf in zip(totals, leaves, strict=True):
        if total is not None and leaf is not None and leaf.grad is not None:
            total.add_(leaf.grad)


def _backpropagate_merge(tile: Attended, whole: Attended, whole_grad: Attended) -> Attended:
    """Return the loss's gradients with respect to the attention over one block of keys, `tile`.

    `whole` is the same queries' attention over all the keys, merged from every block, and
    `whole_grad` holds the loss's gradients with respect to it. Each of these, like the result, is a
    pair of an attention output and the log of its sum of weights.
    """
    # whole.value = Σ share · tile.value, and the shares are the softmax of the tiles' log masses.
    share = (tile.log_mass.detach() - whole.log_mass).exp()
    through_value = ((tile.value.detach() - whole.value) * whole_grad.value).sum(dim=-1)
    share_grad = through_value.sum_to_size(share.shape) + whole_grad.log_mass
    return Attended(whole_grad.value * share[..., None], share_grad * share)

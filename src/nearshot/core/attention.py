"""The one attention primitive: tiled, differentiable, and in memory linear in its inputs."""

import math
from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from nearshot.core.kernels import Kernel, KernelName, Keys, Queries, unit_scores

_TILE = (1024, 1024)


class Attended(NamedTuple):
    value: Tensor
    """Σ κ(key, query) · value, divided by the mass if normalised: (*batch, query, channel)."""
    log_mass: Tensor
    """log |Σ κ(key, query)|: (*batch, query)."""

    def merge(self, other: "Attended") -> "Attended":
        """Normalised attention with a positive kernel over the keys of both parts together."""
        share = torch.sigmoid(self.log_mass - other.log_mass)[..., None]
        value = torch.lerp(other.value, self.value, share)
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
    """Sum the values, weighted by κ(key, query) · exp(key_bias).

    At most `tile` (queries, keys) scores for each batch entry exist at a time, in the backward
    pass too.
    """
    if keys.shape[-2] == 0:
        raise ValueError("Attention needs at least one key.")
    queries, keys = kernel.absorb_scale(queries, keys)
    if kernel.name == "linear":
        return _attend_linearly(queries, keys, values, key_bias, normalize)
    inputs = (queries, keys, values, key_bias)
    if queries.shape[-2] * keys.shape[-2] <= tile[0] * tile[1]:
        value, log_mass = _attend_tile(kernel.name, *inputs)
    else:
        value, log_mass = _TiledAttention.apply(kernel.name, tile, *inputs)
    return Attended(value if normalize else value * log_mass.exp()[..., None], log_mass)


def fits_one_tile(n_tokens: int) -> bool:
    """Whether attention among so many tokens is plain tensor code, which vmap can batch."""
    return n_tokens**2 <= _TILE[0] * _TILE[1]


def _attend_linearly(
    queries: Tensor, keys: Tensor, values: Tensor, key_bias: Tensor | None, normalize: bool
) -> Attended:
    """The product is associative, so no pair of a query and a key is ever formed."""
    if key_bias is not None:
        keys = keys * key_bias.exp()[..., None]
    value = queries @ (keys.mT @ values)
    mass = queries @ keys.sum(dim=-2)[..., None]
    return Attended(value / mass if normalize else value, mass[..., 0].abs().log())


def _attend_tile(
    name: KernelName, queries: Tensor, keys: Tensor, values: Tensor, key_bias: Tensor | None
) -> Attended:
    scores = unit_scores(name, queries, keys)
    if key_bias is not None:
        scores = scores + key_bias[..., None, :]
    peak = scores.detach().amax(dim=-1, keepdim=True)
    # Weights this small change no sum, but as denormals they would slow every later product.
    floor = math.log(torch.finfo(scores.dtype).tiny) / 2
    shifted = scores - peak
    shifted.detach().clamp_min_(floor)
    weights = shifted.exp_()
    mass = weights.sum(dim=-1, keepdim=True)
    return Attended(weights @ values / mass, (peak + mass.log())[..., 0])


def _spans(length: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, length, size))


def _cut(inputs: tuple[Any, ...], rows: slice, columns: slice) -> list[Any]:
    """One tile's share of (queries, keys, values, key_bias), or of their gradients."""
    every = slice(None)
    places = [(rows, every), (columns, every), (columns, every), (columns,)]
    return [None if x is None else x[..., *at] for x, at in zip(inputs, places, strict=True)]


def _merge_tiles(name: KernelName, width: int, *inputs: Any) -> Attended:
    spans = _spans(inputs[1].shape[-2], width)
    return reduce(
        Attended.merge, (_attend_tile(name, *_cut(inputs, slice(None), span)) for span in spans)
    )


def _scan_keys(
    name: KernelName,
    width: int,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    key_bias: Tensor | None,
) -> Attended:
    """The same for a single context, in place, and skipping what cannot change the result.

    Under a sharp kernel most tiles hold nothing near a query's best score so far. Such a tile
    then costs that query one matrix product and one maximum.
    """
    precision = torch.finfo(queries.dtype)
    negligible = math.log(precision.eps / 4 / len(keys))
    peak = queries.new_full((len(queries), 1), precision.min)
    mass, total = torch.zeros_like(peak), queries.new_zeros(len(queries), values.shape[1])
    buffer = queries.new_empty(len(queries) * width)
    for span in _spans(len(keys), width):
        tile = keys[span]
        if name == "exponential":
            scores = torch.mm(
                queries, tile.mT, out=buffer[: len(queries) * len(tile)].view(len(queries), -1)
            )
        else:
            scores = unit_scores(name, queries, tile)
        if key_bias is not None:
            scores += key_bias[span]
        best = scores.amax(dim=1, keepdim=True)
        moved = (~(best - peak < negligible)).nonzero()[:, 0]
        rows = slice(None) if 2 * len(moved) > len(queries) else moved
        raised = torch.maximum(peak[rows], best[rows])
        weights = scores[rows].sub_(raised).clamp_min_(2 * negligible).exp_()
        fade = (peak[rows] - raised).clamp_min_(2 * negligible).exp_()
        mass[rows] = torch.addcmul(weights.sum(dim=1, keepdim=True), mass[rows], fade)
        total[rows] = torch.addmm(total[rows] * fade, weights, values[span])
        peak[rows] = raised
    return Attended(total / mass, (peak + mass.log())[:, 0])


class _TiledAttention(torch.autograd.Function):
    """Normalised attention that merges tiles going forward and recomputes them going back."""

    @staticmethod
    def forward(
        ctx: Any, name: KernelName, tile: tuple[int, int], *inputs: Any
    ) -> tuple[Tensor, Tensor]:
        is_batched = any(x.ndim > 2 for x in inputs[:3]) or (
            inputs[3] is not None and inputs[3].ndim > 1
        )
        scan = _merge_tiles if is_batched else _scan_keys
        every = slice(None)
        spans = _spans(inputs[0].shape[-2], tile[0])
        strips = [scan(name, tile[1], *_cut(inputs, rows, every)) for rows in spans]
        value = torch.cat([strip.value for strip in strips], dim=-2)
        log_mass = torch.cat([strip.log_mass for strip in strips], dim=-1)
        ctx.name, ctx.tile = name, tile
        ctx.save_for_backward(value, log_mass, *inputs)
        return value, log_mass

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, value_grad: Tensor, log_mass_grad: Tensor) -> tuple[Any, ...]:
        value, log_mass, *inputs = ctx.saved_tensors
        grads = [None if x is None else torch.zeros_like(x) for x in inputs]
        for rows in _spans(inputs[0].shape[-2], ctx.tile[0]):
            upstream = value_grad[..., rows, :]
            for columns in _spans(inputs[1].shape[-2], ctx.tile[1]):
                leaves = _cut(tuple(inputs), rows, columns)
                leaves = [x if x is None else x.detach().requires_grad_() for x in leaves]
                with torch.enable_grad():
                    part = _attend_tile(ctx.name, *leaves)
                # The whole is Σ share · part, and each share is a softmax of the log masses.
                share = (part.log_mass.detach() - log_mass[..., rows]).exp()
                pull = ((part.value.detach() - value[..., rows, :]) * upstream).sum(dim=-1)
                pull = pull.sum_to_size(share.shape) + log_mass_grad[..., rows]
                torch.autograd.backward(part, (upstream * share[..., None], pull * share))
                for total, leaf in zip(_cut(tuple(grads), rows, columns), leaves, strict=True):
                    if leaf is not None:
                        total += leaf.grad
        return None, None, *grads

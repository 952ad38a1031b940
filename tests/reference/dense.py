"""Attention written out pair by pair, with no tiles and no care for rounding."""

import torch


def kernel_matrix(name, scale, queries, keys):
    """Return the named kernel between every query and every key: (*batch, query, key)."""
    difference = queries[..., :, None, :] - keys[..., None, :, :]
    product = (queries[..., :, None, :] * keys[..., None, :, :]).sum(-1)
    match name:
        case "linear":
            return scale * product
        case "exponential":
            return torch.exp(scale * product)
        case "rbf":
            return torch.exp(-scale * difference.square().sum(-1))
        case "laplacian":
            return torch.exp(-scale * difference.abs().sum(-1))
        case "laplace":
            return torch.exp(-scale * difference.norm(dim=-1))
    raise KeyError(name)


def attention(name, scale, queries, keys, values, normalize, key_bias=None):
    """Return each query's weighted sum of the values, and the log of its absolute total weight."""
    weights = kernel_matrix(name, scale, queries, keys)
    if key_bias is not None:
        weights = weights * key_bias.exp()[..., None, :]
    mass = weights.sum(-1, keepdim=True)
    if normalize:
        weights = weights / mass
    return weights @ values, mass[..., 0].abs().log()

"""Attention written out pair by pair."""

import torch


def kernel_matrix(name, scale, queries, keys):
    difference = queries[..., :, None, :] - keys[..., None, :, :]
    product = (queries[..., :, None, :] * keys[..., None, :, :]).sum(-1)
    return {
        "linear": lambda: scale * product,
        "exponential": lambda: torch.exp(scale * product),
        "rbf": lambda: torch.exp(-scale * difference.square().sum(-1)),
        "laplacian": lambda: torch.exp(-scale * difference.abs().sum(-1)),
        "laplace": lambda: torch.exp(-scale * difference.norm(dim=-1)),
    }[name]()


def attention(name, scale, queries, keys, values, normalize, key_bias=None):
    weights = kernel_matrix(name, scale, queries, keys)
    if key_bias is not None:
        weights = weights * key_bias.exp()[..., None, :]
    mass = weights.sum(-1, keepdim=True)
    return (weights / mass if normalize else weights) @ values, mass[..., 0].abs().log()

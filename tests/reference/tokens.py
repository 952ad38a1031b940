"""The papers' equations on whole token matrices, one prompt at a time. Tokens are columns."""

import torch

from .dense import kernel_matrix


def one_layer(weight, x, y, query):
    """H · softmax(HᵀWH), read at the query's label slot."""
    (n, d), c = x.shape, y.shape[1]
    tokens = torch.zeros(d + c + 1, n + 1, dtype=x.dtype)
    tokens[:d, :n], tokens[d:-1, :n], tokens[:d, n], tokens[-1, n] = x.T, y.T, query, 1
    return (tokens @ torch.softmax(tokens.T @ weight @ tokens, dim=0))[d:-1, n]


def _head(tokens, n, select_x, value, kernel, scale, normalize):
    """V·Z·κ(QZ, KZ), with the query masked out as a key."""
    points = (select_x @ tokens).T
    weights = kernel_matrix(kernel, scale, points, points[:n])
    weights = weights / weights.sum(1, keepdim=True) if normalize else weights / n
    return value @ tokens[:, :n] @ weights.T


def gaussian_descent(steps, kernel, scale, normalize, x, y, query):
    """Tokens are (x, y − f), so the query's label slot ends at −f."""
    (n, d), c = x.shape, y.shape[1]
    tokens = torch.zeros(d + c, n + 1, dtype=x.dtype)
    tokens[:d, :n], tokens[d:, :n], tokens[:d, n] = x.T, y.T, query
    for step in steps:
        value = torch.zeros(d + c, d + c, dtype=x.dtype)
        value[d:, d:] = -torch.diag(step.expand(c))
        tokens = tokens + _head(
            tokens, n, torch.eye(d + c).double()[:d], value, kernel, scale, normalize
        )
    return -tokens[d:, n]


def categorical_descent(steps, kernel, scale, normalize, embeddings, x, labels, query, linear=None):
    """Tokens are (x, w_y, E[w|f], f). With `linear`, E[w|f] moves by −linear · Δf instead."""
    (n, d), e = x.shape, embeddings.shape[1]
    own, expected, latent = (slice(d + i * e, d + (i + 1) * e) for i in range(3))
    identity = torch.eye(d + 3 * e, dtype=x.dtype)
    tokens = torch.zeros(d + 3 * e, n + 1, dtype=x.dtype)
    tokens[:d, :n], tokens[own, :n], tokens[:d, n] = x.T, embeddings[labels].T, query
    tokens[expected] = embeddings.mean(0)[:, None]
    for step in steps:
        value = (
            identity[latent].T @ torch.diag(step.expand(e)) @ (identity[own] - identity[expected])
        )
        change = _head(tokens, n, identity[:d], value, kernel, scale, normalize)
        if linear is not None:
            tokens = tokens + change - identity[expected].T @ linear @ change[latent]
            continue
        tokens = tokens + change - identity[expected].T @ identity[expected] @ tokens
        cross_attention = embeddings.T @ torch.softmax(embeddings @ tokens[latent], dim=0)
        tokens = tokens + identity[expected].T @ cross_attention
    return embeddings @ tokens[latent, n]

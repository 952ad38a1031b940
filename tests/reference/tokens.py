"""The papers' equations on whole token matrices, for one prompt with one query.

Tokens are columns: first the `n` examples, and then the query. A *slot* is a range of a token's
rows. The examples' features `x` are (n, dim), their labels `y` are (n, channel), and the `query` is
(dim,). `steps` holds each layer's step size.
"""

import torch

from .dense import kernel_matrix


def one_layer(weight, x, y, query):
    """Return the query's label slot of H · softmax(HᵀWH), for tokens (x, y, is the query)."""
    n, dim = x.shape
    label_slot = slice(dim, -1)
    tokens = torch.zeros(dim + y.shape[1] + 1, n + 1, dtype=x.dtype)
    tokens[:dim, :n] = x.T
    tokens[label_slot, :n] = y.T
    tokens[:dim, n] = query
    tokens[-1, n] = 1
    return (tokens @ torch.softmax(tokens.T @ weight @ tokens, dim=0))[label_slot, n]


def _head(tokens, n, select_x, value, kernel, scale, normalize):
    """Return one head's update V·Z·κ(QZ, KZ) to the tokens Z, with only the examples as keys.

    `select_x` is both Q and K, and `value` is V. Unnormalised weights are divided by `n`.
    """
    points = (select_x @ tokens).T
    weights = kernel_matrix(kernel, scale, points, points[:n])
    weights = weights / weights.sum(1, keepdim=True) if normalize else weights / n
    return value @ tokens[:, :n] @ weights.T


def gaussian_descent(steps, kernel, scale, normalize, x, y, query):
    """Return f(query) after functional gradient descent on the squared error.

    Tokens are (x, y − f), so the query's label slot ends at −f.
    """
    n, dim = x.shape
    n_channels = y.shape[1]
    token_size = dim + n_channels
    tokens = torch.zeros(token_size, n + 1, dtype=x.dtype)
    tokens[:dim, :n] = x.T
    tokens[dim:, :n] = y.T
    tokens[:dim, n] = query
    select_x = torch.eye(token_size, dtype=x.dtype)[:dim]
    for step in steps:
        value = torch.zeros(token_size, token_size, dtype=x.dtype)
        value[dim:, dim:] = -torch.diag(step.expand(n_channels))
        tokens = tokens + _head(tokens, n, select_x, value, kernel, scale, normalize)
    return -tokens[dim:, n]


def categorical_descent(steps, kernel, scale, normalize, embeddings, x, labels, query, linear=None):
    """Return the query's logits after functional gradient descent on the cross-entropy.

    `embeddings` holds a vector w for each class, and `labels` the examples' class indices. Tokens
    are (x, w_y, E[w|f], f). After each step, cross-attention to the embeddings recomputes E[w|f].
    With a matrix `linear`, E[w|f] moves by −linear · Δf instead.
    """
    n, dim = x.shape
    width = embeddings.shape[1]
    label_slot, expectation_slot, latent_slot = (
        slice(dim + i * width, dim + (i + 1) * width) for i in range(3)
    )
    # Each of these matrices reads one slot, and its transpose writes to that slot.
    identity = torch.eye(dim + 3 * width, dtype=x.dtype)
    select_x = identity[:dim]
    select_label = identity[label_slot]
    select_expectation = identity[expectation_slot]
    select_latent = identity[latent_slot]

    tokens = torch.zeros(len(identity), n + 1, dtype=x.dtype)
    tokens[:dim, :n] = x.T
    tokens[label_slot, :n] = embeddings[labels].T
    tokens[:dim, n] = query
    tokens[expectation_slot] = embeddings.mean(0)[:, None]
    for step in steps:
        value = (
            select_latent.T @ torch.diag(step.expand(width)) @ (select_label - select_expectation)
        )
        change = _head(tokens, n, select_x, value, kernel, scale, normalize)
        if linear is None:
            tokens = tokens + change - select_expectation.T @ select_expectation @ tokens
            cross_attention = embeddings.T @ torch.softmax(embeddings @ tokens[latent_slot], dim=0)
            tokens = tokens + select_expectation.T @ cross_attention
        else:
            tokens = tokens + change - select_expectation.T @ linear @ change[latent_slot]
    return embeddings @ tokens[latent_slot, n]

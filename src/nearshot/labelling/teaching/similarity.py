"""How alike rows are, for choosing among them: a label says most about the rows that are near.

Plain columns are compared by a Laplace kernel, and embeddings by an RBF kernel. Rows that have both
get the mean of the two.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from nearshot.data.table import Table
from nearshot.labelling.teaching.pool import Pool
from nearshot.model.model import Model

_RBF_SHARPNESS = 4.0
"""The factor on the squared distances between embeddings, when a model's outputs count too."""
_LAPLACE_SHARPNESS = 0.5
"""The factor on the distances between plain features."""
_MAX_STANDARD_DEVIATIONS = 10
"""Plain features are clipped here, so that one wild cell does not make all the other rows alike."""
_BLOCK_WEIGHTS = {"opening": 0.3}
"""The weight in squared distances of each block of embeddings whose weight is not 1."""
_MIN_SCALE = 1e-6


def compute_kernel(pool: Pool, tables: list[Table], model: Model | None) -> Tensor:
    """Return the similarity, from 0 to 1, between every two rows of the stacked `tables`.

    The shape is (rows, rows). `pool` computes the rows' features, and distances are scaled by those
    within the first table. With a `model`, texts and images also count as more alike if its outputs
    for them are close, unless its kind of target has no `output_weight`.
    """
    n_reference = len(tables[0])
    tables = [table for table in tables if len(table)]
    features = [pool.compute_features(table, model) for table in tables]
    exponents = []

    plain = torch.cat([of_table.plain for of_table in features])
    if plain.shape[1]:
        plain = plain.clamp(-_MAX_STANDARD_DEVIATIONS, _MAX_STANDARD_DEVIATIONS)
        distances = (2 * _squared_distances(plain, n_reference)).sqrt()
        exponents.append(distances * _LAPLACE_SHARPNESS)

    parts_by_block = zip(*(of_table.embeddings for of_table in features), strict=True)
    blocks = [_stack_block(parts, n_reference) for parts in parts_by_block]
    if blocks:
        squares = _squared_distances(torch.cat(blocks, dim=1), n_reference)
        if model and model.options.kind.output_weight:
            outputs = torch.cat([pool.predict(model, table).outputs for table in tables])
            output_squares = _squared_distances(outputs.float().cpu(), n_reference)
            output_share = 1 - 1 / (1 + model.options.kind.output_weight)
            exponents.append(squares.lerp(output_squares, output_share) * _RBF_SHARPNESS)
        else:
            exponents.append(squares * (_RBF_SHARPNESS / 2))

    return torch.stack(exponents).neg_().exp_().mean(dim=0)


def _stack_block(parts: Sequence[tuple[str, Tensor]], n_reference: int) -> Tensor:
    """Stack several tables' embeddings of one kind, then centre, normalise and weight them.

    `parts` has, for each table, the name of that kind of embedding and the rows' vectors. The name
    decides the weight. The centre is the mean of the first `n_reference` rows.
    """
    name, _ = parts[0]
    x = torch.cat([vectors for _, vectors in parts])
    return normalize(x - x[:n_reference].mean(dim=0)) * _BLOCK_WEIGHTS.get(name, 1) ** 0.5


def _squared_distances(x: Tensor, n_reference: int) -> Tensor:
    """Return the squared distance between every two rows of `x`, with shape (rows, rows).

    The distances are scaled so that their squares average 2 among the first `n_reference` rows.
    """
    x = x - x[:n_reference].mean(dim=0)
    scale = x[:n_reference].square().sum(dim=1).mean().sqrt()
    x = x / scale.clamp_min(_MIN_SCALE)
    squared_norms = x.square().sum(dim=1)
    squares = (squared_norms[:, None] + squared_norms).addmm_(x, x.mT, alpha=-2)
    return squares.clamp_min_(0).fill_diagonal_(0)

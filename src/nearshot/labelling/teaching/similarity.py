"""How alike rows are, for choosing among them: a label says most about the rows that are near."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from nearshot.data.table import Table
from nearshot.labelling.teaching.pool import Pool
from nearshot.model.model import Model

_SHARPNESS, _COLUMN_SHARPNESS = 4.0, 0.5
_FARTHEST = 10
"""In standard deviations, so that one wild cell does not make all the other rows alike."""
_WEIGHTS = {"opening": 0.3}


def kernel(pool: Pool, tables: list[Table], model: Model | None) -> Tensor:
    """Between all their rows. The first table's show what a typical distance is."""
    n, tables = len(tables[0]), [table for table in tables if len(table)]
    plain, named = zip(*map(pool.points, tables), strict=True)
    distances = []
    if (x := torch.cat(plain)).shape[1]:
        x = x.clamp(-_FARTHEST, _FARTHEST)
        distances.append((2 * _squares(x, n)).sqrt() * _COLUMN_SHARPNESS)
    if blocks := [_block(parts, n) for parts in zip(*named, strict=True)]:
        squares, sharpness = _squares(torch.cat(blocks, dim=1), n), _SHARPNESS
        output_weight = model.options.kind.output_weight if model else 0
        if model and output_weight:
            outputs = torch.cat([pool.predict(model, table).outputs for table in tables])
            squares = squares.lerp(_squares(outputs.float().cpu(), n), 1 - 1 / (1 + output_weight))
        else:
            sharpness /= 2
        distances.append(squares * sharpness)
    return torch.stack(distances).neg_().exp_().mean(dim=0)


def _block(parts: tuple[tuple[str, Tensor], ...], n: int) -> Tensor:
    x = torch.cat([vectors for _, vectors in parts])
    return normalize(x - x[:n].mean(dim=0)) * _WEIGHTS.get(parts[0][0], 1) ** 0.5


def _squares(x: Tensor, n: int) -> Tensor:
    """Squared distances, which between the first n rows are 2 on average."""
    x = x - x[:n].mean(dim=0)
    x = x / x[:n].square().sum(dim=1).mean().sqrt().clamp_min(1e-6)
    norms = x.square().sum(dim=1)
    return (norms[:, None] + norms).addmm_(x, x.mT, alpha=-2).clamp_min_(0).fill_diagonal_(0)

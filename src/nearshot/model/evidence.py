"""Choosing the evidence for a prediction: the examples that are like the row, and support it.

The largest contributions would not do. One odd example has a large coefficient, and so leads for
hundreds of rows that it does not resemble.
"""

import math
from typing import Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.core.cancellation import check_cancelled
from nearshot.data.output_columns import evidence_column
from nearshot.learners.learner import Similarity
from nearshot.model.model import Model
from nearshot.model.prediction import Prediction, to_numpy

_PAIRS_AT_ONCE = 2**23
"""How many pairs of a row and an example are held in memory at once."""
_MIN_ROWS_AT_ONCE = 256
_SHORTLIST_MULTIPLES = (1, 4, 32)
"""The sizes of the shortlists that are tried in turn, in multiples of the examples to cite."""
_MAX_BLOCKS = 8
"""The most blocks that a strip's rows are compared in, each with a copy of its examples' keys."""
_MIN_ROWS_PER_BLOCK = 32
_TIE_BREAK = 2.0**-51
"""The least difference that float64 keeps between merits, which are under 4."""
_WEIGHT_COLUMN_INDEX = 2
"""Where an example's weight goes among its columns: after its row and its label."""


def evidence_columns(prediction: Prediction, n_examples: int) -> list[pl.Series]:
    """Return the output columns that show up to `n_examples` examples as evidence for each row.

    Evidence is the examples most like the row that support its prediction, topped up with others if
    too few do. For each rank, the columns give the example's row number, label, weight, and any
    text or path. The weight is its contribution to the row's score. A blank row's cells are null.
    """
    model = prediction.model
    if not n_examples or not len(model.examples):
        return []
    rows_at_once = max(_MIN_ROWS_AT_ONCE, _PAIRS_AT_ONCE // len(model.examples))
    strips = prediction.split(math.ceil(len(prediction.x) / rows_at_once))
    chosen = [_choose_evidence(strip, n_examples) for strip in strips]
    positions = np.concatenate([strip_positions for strip_positions, _ in chosen])
    weights = np.concatenate([strip_weights for _, strip_weights in chosen])

    columns: list[pl.Series] = []
    for index in range(positions.shape[1]):
        frame = model.example_display[positions[:, index]]
        frame = frame.insert_column(_WEIGHT_COLUMN_INDEX, pl.Series("weight", weights[:, index]))
        if prediction.blank is not None:
            has_content = pl.Series(~to_numpy(prediction.blank))
            frame = frame.select(pl.when(has_content).then(pl.all()))
        for column in frame.get_columns():
            columns.append(column.alias(evidence_column(index + 1, column.name)))
    return columns


@torch.no_grad()
def _choose_evidence(
    prediction: Prediction, n_examples: int
) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """Choose the examples that best support each row's prediction, and are most like the row.

    Return their positions in the training set, and their contributions to the row's score, the
    strongest first. Both have shape (rows, `n_examples`), or fewer columns if the model has fewer
    examples.
    """
    examples = prediction.model.examples
    chosen, contributions = _search_examples(prediction, min(n_examples, len(examples)))
    weights = to_numpy(contributions)
    strengths = prediction.coder.contribution_strength(weights)
    strongest_first = np.argsort(-strengths, axis=1, kind="stable")
    positions = np.take_along_axis(to_numpy(examples.positions[chosen]), strongest_first, axis=1)
    return positions, np.take_along_axis(weights, strongest_first, axis=1)


def _search_examples(prediction: Prediction, count: int) -> tuple[Tensor, Tensor]:
    """Return the indices and the contributions of each row's `count` examples of greatest merit.

    An example earns 1 for agreeing with the row's predicted answer (the same class, a shared label,
    or a number on the same side of the mean), and 1 more if its contribution also pushes towards
    that answer. Its similarity to the row adds at most ½, and so only decides among examples that
    are otherwise equal.

    Contributions can be costly. So they are found for a shortlist of each row's best examples,
    which grows until no example outside it could overtake those that are chosen.
    """
    x = prediction.x
    n_examples = len(prediction.model.examples)
    agrees = prediction.coder.examples_agree(prediction.model.examples.y, prediction.decided)
    find_contributions = prediction.bind_contributions()
    signs = prediction.supporting_sign[:, None]
    chosen = torch.empty(len(x), count, dtype=torch.int64, device=x.device)
    weights = x.new_empty(len(x), count)

    def choose(rows: Tensor, candidates: Tensor, merits: Tensor, contributions: Tensor) -> Tensor:
        """Record the best candidates for these rows, and return how many give each row support."""
        supports = (merits >= 1) & (contributions * signs[rows] > 0)
        best = (merits + supports).topk(count).indices
        chosen[rows] = candidates.expand_as(merits).gather(1, best)
        weights[rows] = contributions.gather(1, best).to(x.dtype)
        return supports.sum(dim=1)

    rows = torch.arange(len(x), device=x.device)
    sizes = [count * multiple for multiple in _SHORTLIST_MULTIPLES]
    # With more pairs than examples, it is quicker to take each example once for all the rows.
    if max(len(x) * sizes[0], sizes[-1]) < n_examples:
        shortlists, merits = _shortlist_examples(prediction, agrees, count, sizes[-1])
        for size in sizes:
            if not 0 < len(rows) * size < n_examples:
                break
            candidates = shortlists[rows, :size]
            contributions = find_contributions(rows, candidates)
            n_supporting = choose(rows, candidates, merits[rows, :size], contributions)
            # Only a row that lacks support, and has more examples that agree, can do better.
            is_open = (n_supporting < count) & (merits[rows, size - 1] >= 1)
            if prediction.blank is not None:
                is_open &= ~prediction.blank[rows]
            rows = rows[is_open]
    if len(rows):
        everyone = torch.arange(n_examples, device=x.device)
        merits = _rate_examples(prediction.model, x[rows], everyone, agrees[rows])
        choose(rows, everyone, merits, find_contributions(rows, None))
    return chosen, weights


def _shortlist_examples(
    prediction: Prediction, agrees: Tensor, count: int, size: int
) -> tuple[Tensor, Tensor]:
    """Return the indices and the merits of each row's best `size` examples, the best first.

    `agrees` says which examples agree with each row's answer. Where at least `count` do, the others
    cannot be chosen, so most of them are not rated at all.
    """
    x = prediction.x
    shortlists = torch.empty(len(x), size, dtype=torch.int64, device=x.device)
    merits = torch.empty(len(x), size, dtype=torch.float64, device=x.device)
    # Rows with one answer are put together, so that a block of them needs few of the examples.
    mask = to_numpy(agrees)
    order = mask.argmax(axis=1).argsort(kind="stable")
    for block in np.array_split(order, min(_MAX_BLOCKS, math.ceil(len(x) / _MIN_ROWS_PER_BLOCK))):
        needed = np.flatnonzero(mask[block].any(axis=0))
        if len(needed) < size or any(np.count_nonzero(mask[row]) < count for row in block):
            needed = np.arange(mask.shape[1])
        rows = torch.as_tensor(block, device=x.device)
        candidates = torch.as_tensor(needed, device=x.device)
        ratings = _rate_examples(prediction.model, x[rows], candidates, agrees[rows][:, candidates])
        merits[rows], best = ratings.topk(size)
        shortlists[rows] = candidates[best]
    return shortlists, merits


def _rate_examples(model: Model, x: Tensor, candidates: Tensor, agrees: Tensor) -> Tensor:
    """Return the merit of some examples for each row of `x`, before their contributions count.

    `candidates` holds their indices, in order. `agrees` and the result are (rows, candidates). Of
    two equal examples, the first rates a little higher.
    """
    check_cancelled()
    find_similarity = model.compute_once(_bind_similarity)
    chosen = slice(None) if len(candidates) == len(model.examples) else candidates
    similarity = find_similarity(x.to(model.solution.learner.dtype), chosen).double()
    similarity -= similarity.amin(dim=1, keepdim=True)
    similarity /= 2 * similarity.amax(dim=1, keepdim=True).clamp_min(1e-300)
    tie_breaks = (len(model.examples) - candidates).double() * _TIE_BREAK
    return similarity.add_(agrees).add_(tie_breaks)


def _bind_similarity(model: Model) -> Similarity:
    """Return the function for the similarity of rows to the model's examples, by its kernel."""
    learner = model.solution.learner
    return learner.bind_similarity(model.examples.x.to(learner.dtype))

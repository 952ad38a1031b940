"""The labels that look wrong, since the other examples clearly point to another value."""

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray

from nearshot.evaluation.cross_validation import (
    OWN_METHOD,
    OutOfFold,
    can_cross_validate,
    cross_validate_quietly,
    predict_held_out,
)
from nearshot.model.blanks import blank_rows_for_model
from nearshot.model.model import Model
from nearshot.model.prediction import to_numpy
from nearshot.targets.notation import Array

_MIN_EXAMPLES_TO_JUDGE = 4
"""A label can look wrong only if its class has at least this many examples, its own included."""


def mask_judged_rows(held_out: OutOfFold) -> NDArray[np.bool_]:
    """Return a mask of the held-out rows whose class has enough examples to judge their labels."""
    coder = held_out.scorer.coder
    strata = to_numpy(coder.strata(torch.tensor(coder.encode(held_out.truth))))
    return np.bincount(strata)[strata] >= _MIN_EXAMPLES_TO_JUDGE


def find_suspects(held_out: OutOfFold) -> tuple[NDArray[np.int64], Array]:
    """Return the indices of rows that look mislabelled, likeliest first, and better values."""
    suspicion = held_out.assessment["suspicion"]
    alternatives = held_out.assessment.get("rival", held_out.predictions[OWN_METHOD])
    is_disputed = mask_judged_rows(held_out) & (alternatives != held_out.truth)
    is_suspect = is_disputed & (suspicion > held_out.scorer.suspicion_threshold)
    order = np.argsort(-suspicion, kind="stable")
    order = order[is_suspect[order]]
    return order, alternatives[order]


def list_suspects(model: Model) -> pl.DataFrame:
    """Return the position, the label and a suggested value for each suspect among the examples."""
    labels = model.training_set.y
    rows, suggested = np.arange(0), labels[:0]
    if can_cross_validate(model):
        held_out = predict_held_out(model)
        if len(held_out.truth) < len(labels):  # A large model holds out only its first examples.
            held_out = model.compute_once(cross_validate_quietly)
        order, suggested = find_suspects(held_out)
        rows = held_out.positions[order]
        has_content = ~blank_rows_for_model(model, model.training_set.table)[rows]
        rows, suggested = rows[has_content], suggested[has_content]
    notation = model.options.kind.notation
    # All the labels are converted together, so that an empty column has their type too.
    values = pl.Series(notation.to_json(np.concatenate([labels, suggested])), strict=False)
    return pl.DataFrame({"row": rows, "label": values[rows], "suggested": values[len(labels) :]})

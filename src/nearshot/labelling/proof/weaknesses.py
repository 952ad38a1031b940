"""Warnings that a model's predictions are of little use, even if they meet the goal."""

from collections.abc import Mapping
from itertools import compress

import numpy as np

from nearshot.targets.kind import TargetKind
from nearshot.targets.notation import Array
from nearshot.wording import format_list

_HARDLY_EVER = 0.2
"""The model hardly ever does something if it does so at this share of the expected rate."""
_MIN_EXPECTED_ROWS = 5
_MIN_EXPECTED_SHARE = 0.01
"""A class is missed only if it is expected in this many rows and in this share of them.

With many classes, the small probabilities of each add up to some rows that do not exist.
"""
_MIN_DISAGREEMENTS = 8
"""A comparison with the baseline needs this many rows in which only one of the two is right."""


def find_weaknesses(
    kind: TargetKind,
    predictions: Array,
    error_probabilities: Array,
    expected_counts: Mapping[str, float],
) -> list[str]:
    """Return warnings if the predictions are nearly all the same, or nearly leave out a class.

    Each warning is a sentence, and there are at most two. `error_probabilities` holds each
    prediction's probability of being wrong. `expected_counts` says how many of the rows the model's
    own probabilities expect to have each class.
    """
    warnings = []
    typical_value = kind.scorer.typical_value(predictions)
    if (predictions != typical_value).sum() <= _HARDLY_EVER * error_probabilities.sum():
        warnings.append(describe_no_better(kind, typical_value))

    n_rows = len(predictions)
    n_predicted = kind.notation.memberships(predictions, list(expected_counts)).sum(axis=0)
    n_expected = np.array(list(expected_counts.values()))
    is_common = n_expected >= max(_MIN_EXPECTED_ROWS, _MIN_EXPECTED_SHARE * n_rows)
    is_missed = is_common & (n_predicted < _HARDLY_EVER * n_expected)
    if is_missed.any():
        names = format_list(compress(expected_counts, is_missed))
        warnings.append(
            f"The model hardly ever finds {names}: it expects about "
            f"{n_expected[is_missed].sum() / n_rows:.0%} of the rows to be such, and "
            f"answers so in {n_predicted[is_missed].sum() / n_rows:.1%}."
        )
    return warnings


def fails_to_beat_baseline(model_is_right: Array, baseline_is_right: Array) -> bool:
    """Tell whether a constant prediction did as well as the model, in enough random rows to say.

    The arguments are masks of those rows, true where the model, or the constant, was right. They
    must differ in at least eight rows, and the model must win no more of those than it loses.
    """
    wins = int((model_is_right & ~baseline_is_right).sum())
    losses = int((baseline_is_right & ~model_is_right).sum())
    return wins + losses >= _MIN_DISAGREEMENTS and wins <= losses


def describe_no_better(kind: TargetKind, constant: Array) -> str:
    """Return the warning that the model is no better than always predicting one value.

    `constant` is an array that holds that value alone.
    """
    (value,) = kind.notation.to_json(constant)
    return f"The model is no better than always answering {kind.notation.describe_entry(value)}."

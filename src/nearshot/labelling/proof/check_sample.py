"""What a check's random rows are good for besides the promise."""

from collections.abc import Callable

import numpy as np

from nearshot.evaluation.promises import estimate_corrected_shares
from nearshot.labelling.proof.findings import Findings
from nearshot.labelling.row_keys import RowIndices, shuffle_rows
from nearshot.labelling.teaching.pool import Pool
from nearshot.targets.notation import Array

_INTERVAL_LEVEL = 0.9
"""How often the interval of a class's count should hold the true count."""
_UNSEEN_MISTAKES = -np.log(1 - _INTERVAL_LEVEL)
"""A sample in which so many mistakes are to be expected shows none, one time in ten.

Frozen predictions have no probabilities whose spread would hint at such mistakes.
"""


def extend_draws_to_pool(findings: Findings, pool: Pool) -> RowIndices:
    """Return the positions of a uniform random sample of all the rows in `pool` but the blank.

    It includes the random rows of the check (an audit of predictions) that `findings` describes.
    The check drew only from the rows that were unlabelled at the time, so the other rows are drawn
    here, at the same rate. The result is the same at each call.
    """
    check = findings.check
    is_unfrozen = ~pool.is_blank
    is_unfrozen[findings.rows[findings.rows >= 0]] = False
    unfrozen = shuffle_rows(pool.keys, np.flatnonzero(is_unfrozen), check.id, check.stamp)
    n_extra = round(len(unfrozen) * len(check.draws) / len(check.positions))
    sample = np.concatenate([findings.rows[check.draws], unfrozen[:n_extra]])
    return sample[sample >= 0]


def estimate_counts_from_check(
    findings: Findings,
    indicate: Callable[[RowIndices, Array], Array],
    n_labelled: Array,
    is_open: Array,
    is_included: Array,
) -> Array:
    """Estimate how many rows have some traits, from predictions corrected by a random sample.

    `findings` holds the predictions and the sample's labels. `indicate` takes rows and their
    values, and returns a column for each trait, such as a class. Only the rows in the mask
    `is_included` count, and only their part of the sample. `n_labelled` counts the labelled ones
    with each trait, and `is_open` marks the rows with no label. The result has shape (3, traits):
    the estimates, the lower ends of their intervals, and the upper ends.
    """
    predicted = indicate(findings.rows, findings.values)
    truth = indicate(findings.rows[findings.labelled_places], findings.labels)
    is_present = (findings.rows >= 0) & is_included[findings.rows]
    # A drawn row that has left the input is in no part of it, but still speaks for the whole.
    is_in_sample = findings.is_drawn & (
        is_present | ((findings.rows < 0) & is_included[is_open].all())
    )
    is_drawn = is_in_sample[findings.labelled_places]
    n_frozen = max(1, int(is_present.sum()))

    predicted_shares = predicted[is_present].sum(axis=0) / n_frozen
    drawn_predictions = predicted[findings.labelled_places[is_drawn]].astype(float)
    frozen_labels = truth[is_present[findings.labelled_places]]
    shares = estimate_corrected_shares(
        predicted_shares,
        n_frozen,
        drawn_predictions,
        truth[is_drawn],
        _INTERVAL_LEVEL,
        frozen_labels,
    )
    counts = n_frozen * np.array(shares)
    least_margin = n_frozen * min(1, _UNSEEN_MISTAKES / max(1, is_drawn.sum()))
    counts[1] = np.minimum(counts[1], counts[0] - least_margin)
    counts[2] = np.maximum(counts[2], counts[0] + least_margin)
    counts += n_labelled - frozen_labels.sum(axis=0)

    # The draws do not speak for rows that came after the check, nor for the part of the frozen
    # rows that unlabelled draws stand for. Those rows may have any class.
    n_unfrozen = int((is_open & is_included).sum() - (findings.is_open & is_present).sum())
    n_unjudged = n_frozen * (1 - is_drawn.sum() / max(1, is_in_sample.sum()))
    counts[0] += n_unfrozen * predicted_shares
    counts[1] -= n_unjudged
    counts[2] += n_unjudged + n_unfrozen
    return counts

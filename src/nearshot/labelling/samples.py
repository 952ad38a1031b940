"""What a check's random rows are good for besides the promise: shares, and other commands."""

from typing import NamedTuple

import numpy as np

from nearshot.evaluation.promises import corrected_shares
from nearshot.labelling.job import Job
from nearshot.labelling.picks import AT_RANDOM, CONFIRMED, SKIPPED
from nearshot.labelling.row_keys import Rows, shuffled

_LEVEL, _NEGLIGIBLE = 0.9, 0.02


class ShareEstimate(NamedTuple):
    estimate: float
    interval: tuple[float, float] | None
    """None until random rows have corrected the estimate, and for a class that no label has."""


def class_shares(job: Job) -> dict[str, ShareEstimate]:
    """Return each class's share of the rows that say something."""
    kind, classes, n_rows = job.store.kind, list(job.store.classes), job.goal.n_rows
    standing, lesson, answers = job.goal.standing(), job.store.snapshot(), job.teacher.answers()
    findings, n_open = standing.findings, standing.n_open
    if not (classes and lesson.rows):
        return {}
    rows = np.array(lesson.rows)
    has = kind.notation.memberships(lesson.y(kind), classes) & ~job.pool.is_blank[rows, None]
    counts = has.sum(axis=0)
    if not n_open:
        return {
            name: ShareEstimate(n / n_rows, (n / n_rows,) * 2)
            for name, n in zip(classes, counts.tolist(), strict=True)
        }
    if not findings or len(findings.waiting):
        if not answers:
            return {}
        scale = n_open / max(1, int((standing.is_open & answers.is_known).sum()))
        totals = counts + scale * np.array([answers.totals.get(name, 0) for name in classes])
        return {
            name: ShareEstimate(min(1, n / n_rows), None)
            for name, n in zip(classes, totals.tolist(), strict=True)
        }

    is_present, is_drawn = findings.rows >= 0, findings.is_drawn[findings.labelled]
    said, n_frozen = (
        kind.notation.memberships(findings.values, classes),
        max(1, int(is_present.sum())),
    )
    truth = kind.notation.memberships(findings.truth, classes)
    sample = said[findings.labelled[is_drawn]].astype(float), truth[is_drawn]
    checked = truth[is_present[findings.labelled]]
    means = said[is_present].sum(axis=0) / n_frozen
    found = n_frozen * np.array(corrected_shares(means, n_frozen, *sample, _LEVEL, checked))
    found += counts - checked.sum(axis=0)
    # Rows that the draws do not speak for may have any class.
    n_unfrozen = n_open - int(findings.is_open.sum())
    unjudged = n_frozen * (1 - is_drawn.sum() / len(findings.check.draws))
    found += np.array([n_unfrozen * means, 0 * means - unjudged, 0 * means + unjudged + n_unfrozen])
    estimates, lowers, uppers = (found.clip(counts, counts + n_open) / n_rows).tolist()
    return {
        name: ShareEstimate(
            estimates[place], (lowers[place], uppers[place]) if counts[place] else None
        )
        for place, name in enumerate(classes)
    }


def random_rows(job: Job, of_the_rest: bool) -> Rows:
    """Return labelled rows that are a random sample of the file, for commands that need one.

    They know nothing of skips, so there is no sample if those are common. To stand for
    `the rest` of this file, it must not have been thinned by confirming many guesses either.
    """
    standing, entries = job.goal.standing(), job.store.entries
    findings, n_open = standing.findings, standing.n_open
    n_confirmed = sum(one.picked == CONFIRMED for one in entries.values())
    none = np.zeros(0, dtype=np.int64)
    if of_the_rest and n_confirmed > _NEGLIGIBLE * n_open:
        return none
    if not job.store.settings.get("checks"):  # The input or an earlier release drew some.
        drawn = {row: one for row, one in entries.items() if one.picked in (AT_RANDOM, SKIPPED)}
        rows = [row for row, one in drawn.items() if one.action != "skip" and one.picked != SKIPPED]
        is_fair = len(rows) >= (1 - _NEGLIGIBLE) * len(drawn)
        return np.array(rows, dtype=np.int64) if is_fair else none
    if not findings:
        return none
    # The check drew from the rows that were open, so the others are drawn here at the same rate.
    check, is_earlier = findings.check, ~job.pool.is_blank
    is_earlier[findings.rows[findings.rows >= 0]] = False
    earlier = shuffled(job.pool.keys, np.flatnonzero(is_earlier), check.id, check.stamp)
    earlier = earlier[: round(len(earlier) * len(check.draws) / len(check.positions))]
    drawn_rows = np.concatenate([findings.rows[check.draws], earlier])
    drawn_rows = drawn_rows[drawn_rows >= 0]
    labelled = drawn_rows[~standing.is_open[drawn_rows]]
    return labelled if len(labelled) >= (1 - _NEGLIGIBLE) * len(drawn_rows) else none

"""What a random sample of labelled rows lets us promise about some queries."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearshot.data.blanks import find_columns_left_blank
from nearshot.data.cells import format_cell
from nearshot.data.matching import assign_row_ids
from nearshot.data.output_columns import CONFIDENCE
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.evaluation import audit_notices as notices
from nearshot.evaluation import fairness, promises
from nearshot.evaluation.sample import PredictedSample, RandomExamples
from nearshot.model.blanks import blank_rows
from nearshot.model.model import Model
from nearshot.model.prediction import Prediction, to_numpy
from nearshot.notices import notify
from nearshot.targets.notation import Array
from nearshot.wording import Option, format_count, format_list, quote

_RARE_SHARE, _MOST_LISTED = 0.2, 8


class KnownLabels(NamedTuple):
    """Rows whose labels are known, among those that shares are taken of."""

    features: Table
    y: Array
    is_chosen: Array
    """Whether each was singled out from the rows that the sample stands for, as a correction is."""


class Objection(NamedTuple):
    """Why a sample is visibly not a fair one, and what to do about it."""

    why: str
    remedy: str = notices.DRAW_A_SAMPLE

    @classmethod
    def to_skips(cls, model: Model, skipped: Table) -> "Objection | None":
        """Object if any row that was drawn at random got no label, unless it is blank."""
        n_skipped = int((~blank_rows(model, skipped)).sum()) if len(skipped) else 0
        why = f"{n_skipped:,} of the rows marked 'at random', perhaps the hard ones, got no label"
        remedy = "Label those too, or start a new sample with `nearshot suggest --random 200`."
        return cls(why, remedy) if n_skipped else None

    @classmethod
    def to_labelled_queries(cls) -> "Objection":
        """Object that some queries could not have been drawn, since they had a label."""
        why = "they were drawn from rows with no label, and some rows to answer have one"
        return cls(why, "With `--fill`, those rows keep their labels and get no answer.")


@dataclass(frozen=True)
class Audit:
    model: Model
    truth: Array
    sample: PredictedSample
    objection: Objection | None
    """If there is one, nothing is promised."""
    n_queries: int
    """How many were compared with the sample."""
    left_out: int = 0
    """Examples that were not picked at random."""

    @classmethod
    def of_examples(cls, examples: RandomExamples, queries: Sequence[Table]) -> "Audit":
        """Judge by the model's own examples. Of many `queries`, a random thousand will do."""
        model = examples.model
        asked = _some_answers(model, queries)
        left_out = int((~model.training_set.sample).sum())
        audit = cls._compared(model, *examples.standing_for(asked), asked, left_out)
        if not audit.objection and _are_few_and_unfamiliar(model, asked):
            audit = replace(audit, objection=Objection(fairness.UNFAMILIAR))
        return audit._noting_blanks(
            model.training_set.table.take(np.flatnonzero(model.training_set.sample)), queries
        )

    @classmethod
    def of_rows(cls, model: Model, table: Table, truth: Array, queries: Table) -> "Audit":
        """Judge by labelled rows that the model has not seen."""
        rows = np.flatnonzero(~blank_rows(model, table))
        truth = model.examples.coder.respell(truth)[rows]
        sample = PredictedSample.of(model, [table.take(rows)])
        audit = cls._compared(model, truth, sample, _some_answers(model, [queries]), 0)
        return audit._noting_blanks(table, [queries])

    @classmethod
    def _compared(
        cls,
        model: Model,
        truth: Array,
        sample: PredictedSample,
        queries: PredictedSample,
        left_out: int,
    ) -> "Audit":
        target, layout = model.examples.coder, model.examples.layout
        has = target.notation.memberships(truth, target.labels.tolist())
        ours, theirs = (fairness.Rows(rows.x, rows.chances) for rows in (sample, queries))
        why = fairness.objection(ours, has, theirs, layout)
        return cls(model, truth, sample, Objection(why) if why else None, len(queries.x), left_out)

    def _noting_blanks(self, sample: Table, queries: Sequence[Table]) -> "Audit":
        """Object if the model leans on a column that only the sample fills in."""
        used = {column.name for column in self.model.featurizer.columns or ()}
        names = format_list(
            name for name in find_columns_left_blank(sample, queries) if name in used
        )
        why = f"only the labelled rows tend to fill in {names}"
        found = Objection(why, "Fit again without such a column.")
        return replace(self, objection=found) if names else self

    def threshold(self, accuracy: float) -> float:
        """Return the confidence from which rows can go unchecked, and say why, or why not."""
        if self.objection:
            notify(notices.NothingAccepted(*self.objection))
            return math.inf
        right = np.asarray(self.sample.values == self.truth, dtype=bool)
        evidence, rows = (self.sample.confidence, right, accuracy), len(right)
        facts, fewest = (f"{100 * accuracy:g}%", rows), promises.fewest_rows(accuracy)
        fewest = max(fewest, fairness.FEWEST_LABELLED)
        threshold = promises.acceptance_threshold(*evidence) if rows >= fewest else math.inf
        if threshold < math.inf:
            is_few = self.n_queries < fairness.FEW_QUERIES
            promised = notices.PromisedInTheLongRun if is_few else notices.Promised
            notify(promised(*facts, threshold))
            return threshold
        needed = promises.rows_needed(*evidence)
        if needed:
            needed = max(needed, fewest)
        if needed or rows < fewest:
            notify(notices.TooFewToPromise(*facts, _rounded_up((needed or 2 * fewest) - rows)))
        else:
            notify(notices.NotAccurateEnough(*facts, _rounded_up(rows)))
        if self.left_out:
            notify(notices.LeftOutOfSample(self.left_out))
        return threshold

    def report_hidden(self, threshold: float, n_accepted: int) -> None:
        """Say how many rows of each rare class are expected among the accepted rows' mistakes."""
        if not n_accepted:
            return
        target = self.model.examples.coder
        labels = target.labels.tolist()
        has, said = (
            target.notation.memberships(y, labels) for y in (self.truth, self.sample.values)
        )
        shares, is_taken = has.mean(axis=0), self.sample.confidence >= threshold
        seen = (has & ~said)[is_taken].sum(axis=0)
        # Where the sample shows no such mistake, the model's own chances say whether one is near.
        feared = (self.sample.chances * ~said)[is_taken].sum(axis=0).clip(max=0.5)
        hidden = np.where(seen, seen, feared) * n_accepted / is_taken.sum()
        rare = np.flatnonzero(shares < min(_RARE_SHARE, shares.mean() / 2))
        rare = rare[np.argsort(-hidden[rare], kind="stable")]
        each = [
            f"{format_count(round(hidden[one]), 'row')} of {quote(labels[one])}" for one in rare
        ]
        if len(each) > _MOST_LISTED:
            others = round(hidden[rare[_MOST_LISTED:]].sum())
            each[_MOST_LISTED:] = [f"{format_count(others, 'row')} of other rare classes"]
        if each:
            notify(notices.RareRowsHidden(n_accepted, ", ".join(each)))

    def shares(
        self, total: Array, n_rows: int, level: float, known: Sequence[KnownLabels] = ()
    ) -> pl.DataFrame:
        """Return each label's share of `n_rows` with this `total` of chances, and of `known` rows.

        People correct the answers that are wrong. Counting those rows by their labels, and then
        correcting the rest by the sample, would mend each mistake twice. So they count as answers.
        """
        target = self.model.examples.coder
        known = [self._without_blanks(one) for one in known]
        y = np.concatenate([target.respell(one.y) for one in known] or [self.truth[:0]])
        if not n_rows + len(y):
            raise InputError("There are no rows to take shares of.")
        is_chosen = np.concatenate([np.zeros(0, bool), *(one.is_chosen for one in known)])
        # A label that the model has never seen still has its share.
        labels = target.labels.tolist()
        met = target.notation.labels_in(self.truth) | target.notation.labels_in(y)
        unseen = sorted(met - set(labels), key=format_cell)
        labels, extra = labels + unseen, (0, len(unseen))
        has = target.notation.memberships(y, labels)
        found = np.tile(has[~is_chosen | (not n_rows)].sum(axis=0), (3, 1)).astype(float)
        if n_rows:
            chosen = (one.features.take(np.flatnonzero(one.is_chosen)) for one in known)
            total = total + sum(self._total_unseen(rows) for rows in chosen if len(rows))
            n = n_rows + int(is_chosen.sum())
            means = np.pad(total, extra) / n
            found += n * self._corrected(labels, means, n, level, has[is_chosen])
        shares = dict(zip(("share", "lower", "upper"), found / (n_rows + len(y)), strict=True))
        return pl.DataFrame({"label": pl.Series(labels, strict=False), **shares})

    def _corrected(
        self, labels: list[Any], means: Array, n_rows: int, level: float, checked: Array
    ) -> Array:
        """Return the shares, their lower ends and their upper ends, and say what they rest on."""
        is_fair = not self.objection and len(self.truth) >= fairness.FEWEST_LABELLED
        target, n_used = self.model.examples.coder, len(self.truth) if is_fair else 0
        if self.objection:
            notify(notices.SharesUnfounded(*self.objection))
        else:
            notify(notices.SharesCorrected(n_used) if n_used else notices.SharesUncorrected())
        if self.left_out > len(self.truth):
            notify(notices.LeftOutOfSample(self.left_out))
        chances = np.pad(self.sample.chances, ((0, 0), (0, len(labels) - target.channels)))
        has = target.notation.memberships(self.truth, labels)
        sample = chances[:n_used], has[:n_used]
        found = np.array(promises.corrected_shares(means, n_rows, *sample, level, checked))
        # The user expects such a class. That no label shows it may mean that they were not random.
        has_example = target.notation.memberships(self.model.training_set.y, labels).any(axis=0)
        is_unmet = ~(has_example | has.any(axis=0) | checked.any(axis=0))
        if n_used and is_unmet.any():
            notify(notices.SharesUnknown([labels[one] for one in np.flatnonzero(is_unmet)]))
            found[1, is_unmet], found[2, is_unmet] = 0, 1 - len(checked) / n_rows
        return found

    def _without_blanks(self, known: KnownLabels) -> KnownLabels:
        rows = np.flatnonzero(~blank_rows(self.model, known.features))
        return KnownLabels(known.features.take(rows), known.y[rows], known.is_chosen[rows])

    def _total_unseen(self, table: Table) -> Array:
        """Sum these rows' chances, as a model would give them that had not seen their labels."""
        model, n = self.model, len(self.model.examples)
        ids = assign_row_ids(model.training_set.table, table)[1]
        places = to_numpy(model.examples.positions).argsort()[ids[ids < n]]
        held = PredictedSample.held_out(model, places)[1].chances
        new = np.flatnonzero((ids >= n) | (not len(held)))
        total = held.sum(axis=0) * (len(ids) - len(new)) / max(1, len(held))
        return np.asarray(total + PredictedSample.of(model, [table.take(new)]).chances.sum(axis=0))


def accepted(rows: Prediction, threshold: float) -> Array:
    """Tell which rows are at least so sure. A blank row never is."""
    is_sure = rows.uncertainty(0)[CONFIDENCE] >= threshold
    return is_sure if rows.table is None else is_sure & ~blank_rows(rows.model, rows.table)


def check_fraction(value: Any, name: str | Option) -> None:
    if not (isinstance(value, float | np.floating) and 0 < value < 1):
        raise InputError(name, " must lie between 0 and 1, such as 0.95.")


def _some_answers(model: Model, tables: Sequence[Table]) -> PredictedSample:
    """Answer a random sample of these tables' rows, leaving out the blank ones."""
    rows = [np.flatnonzero(~blank_rows(model, table)) for table in tables]
    share = fairness.MOST_QUERIES / max(1, sum(map(len, rows)))
    rng = np.random.default_rng(0)
    kept = [own[rng.random(len(own)) < share] for own in rows]
    return PredictedSample.of(
        model, [table.take(own) for table, own in zip(tables, kept, strict=True)]
    )


def _are_few_and_unfamiliar(model: Model, queries: PredictedSample) -> bool:
    """Test a batch that is too small for a comparison of two samples to show much."""
    if not 0 < len(queries.x) < fairness.FEW_QUERIES:
        return False
    familiarity = Prediction(model, model.examples.x.new_tensor(queries.x)).familiarity()
    return fairness.are_unfamiliar(familiarity, len(model.familiarity.reference))


def _rounded_up(rows: int) -> int:
    step = 5 if rows < 50 else 10 if rows < 200 else 50
    return step * math.ceil(rows / step)

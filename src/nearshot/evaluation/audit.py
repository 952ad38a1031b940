"""What a random sample of labelled rows lets us promise about some queries.

An `Audit` first tests whether the sample looks like the queries. If it does, the sample's mistakes
say which predictions can be accepted unchecked, and `shares.py` corrects shares by them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearshot.data.blanks import find_columns_left_blank
from nearshot.data.output_columns import CONFIDENCE
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.evaluation import audit_notices as notices
from nearshot.evaluation.cross_validation import mask_untrained_rows
from nearshot.evaluation.promises import (
    count_min_rows,
    estimate_rows_needed,
    find_acceptance_threshold,
)
from nearshot.evaluation.sample import PredictedSample, RandomExamples
from nearshot.evaluation.sample_bias import (
    MAX_COMPARED_QUERIES,
    MIN_SAMPLE_ROWS,
    SMALL_BATCH,
    UNFAMILIAR_QUERIES,
    ComparedRows,
    are_unfamiliar,
    find_sample_bias,
)
from nearshot.model.blanks import blank_rows_for_model
from nearshot.model.model import Model
from nearshot.model.prediction import Prediction
from nearshot.notices import notify
from nearshot.targets.notation import Array
from nearshot.wording import Option, format_count, format_list, quote

_MAX_RARE_SHARE = 0.2
"""The share of the rows under which a class is rare, if it also has under half the average."""
_MAX_LISTED_CLASSES = 8
_MAX_UNSEEN_MISTAKES = 0.5
"""The most mistakes about a class to assume in a sample that shows none."""


class Objection(NamedTuple):
    """Why a sample is visibly not a random one, and what the user can do about it."""

    why: str
    """A clause that can follow "since"."""
    remedy: str = notices.DRAW_A_SAMPLE

    @classmethod
    def from_skipped_draws(cls, model: Model, skipped: Table) -> "Objection | None":
        """Return a reason to distrust a random sample if some of its rows got no label, or None.

        `skipped` holds the rows that were drawn but not labelled, which may be the hard ones. Those
        that are empty in the columns that `model` uses do not count.
        """
        n_skipped = int((~blank_rows_for_model(model, skipped)).sum()) if len(skipped) else 0
        if not n_skipped:
            return None
        why = f"{n_skipped:,} of the rows marked 'at random', perhaps the hard ones, got no label"
        remedy = "Label those too, or start a new sample with `nearshot suggest --random 200`."
        return cls(why, remedy)

    @classmethod
    def for_uneven_columns(cls, names: Sequence[str]) -> "Objection":
        """Return the reason to distrust a sample that neglects some values of these columns."""
        return cls(f"they are spread unevenly over {format_list(names)}")

    @classmethod
    def for_labelled_queries(cls) -> "Objection":
        """Return the reason to distrust a random sample that was drawn only from unlabelled rows.

        It applies if some of the rows to predict had a label already. Those could never have been
        drawn, so the sample does not represent them.
        """
        why = "they were drawn from rows with no label, and some rows to answer have one"
        return cls(why, "With `--fill`, those rows keep their labels and get no answer.")


@dataclass(frozen=True)
class Audit:
    """A model's predictions for a labelled sample, and whether it can stand for the queries.

    The target must have classes. The methods tell the user, by notices, what their results rest on.
    """

    model: Model
    truth: Array
    """The sample's true labels."""
    positions: Array
    """Where each row of the sample stands in the table that it was taken from."""
    sample: PredictedSample
    """The model's predictions for the sample, made without those labels."""
    objection: Objection | None
    """Why the sample cannot stand for the queries. If there is one, nothing is promised."""
    n_queries: int
    """How many queries were compared with the sample."""
    n_not_random: int = 0
    """How many examples were left out of the sample, since they were not picked at random."""

    # Making an audit

    @classmethod
    def from_examples(cls, examples: RandomExamples, queries: Sequence[Table]) -> "Audit":
        """Make an audit, which judges predictions by a random labelled sample, from the examples.

        The sample is those of the model's own examples that were picked at random, each predicted
        without its label. It is tested for being like `queries`, the rows to predict, of which a
        random thousand will do.
        """
        model = examples.model
        training_set = model.training_set
        predicted_queries = _predict_query_subset(model, queries)
        positions, sample = examples.select_sample_for(predicted_queries)
        truth = training_set.y[positions]
        objection = _compare_with_queries(model, truth, sample, predicted_queries)
        if objection is None and _is_small_unfamiliar_batch(model, predicted_queries):
            objection = Objection(UNFAMILIAR_QUERIES)
        sample_table = training_set.table.take(np.flatnonzero(training_set.random_sample_mask))
        objection = _check_blank_columns(model, sample_table, queries) or objection
        n_not_random = int((~training_set.random_sample_mask).sum())
        return cls(
            model, truth, positions, sample, objection, len(predicted_queries.x), n_not_random
        )

    @classmethod
    def from_unseen_rows(cls, model: Model, table: Table, truth: Array, queries: Table) -> "Audit":
        """Make an audit, which judges predictions by a random labelled sample, from separate rows.

        The sample is `table`, which the model has not seen, and `truth` holds its labels. It is
        tested for being like `queries`, the rows to predict. Rows with empty features are left out,
        and so are any that the learner was trained on.
        """
        is_blank = blank_rows_for_model(model, table)
        rows = np.flatnonzero(~is_blank & mask_untrained_rows(model, table))
        truth = model.examples.coder.match_label_types(truth)[rows]
        sample = PredictedSample.from_tables(model, [table.take(rows)])
        predicted_queries = _predict_query_subset(model, [queries])
        objection = _compare_with_queries(model, truth, sample, predicted_queries)
        objection = _check_blank_columns(model, table, [queries]) or objection
        return cls(model, truth, rows, sample, objection, len(predicted_queries.x))

    # Accepting predictions

    def find_threshold(self, accuracy: float) -> float:
        """Return a confidence threshold at or above which predictions provably reach `accuracy`.

        The proof rests on the audit's random labelled sample, and holds with 90% certainty. The
        result is infinity if there is no such proof. Either way, a notice tells the user why.
        """
        if self.objection:
            notify(notices.NothingAccepted(self.objection.why, self.objection.remedy))
            return math.inf
        is_right = self.model.scorer.are_right(self.truth, self.sample.predicted)
        n_rows = len(is_right)
        min_rows = max(count_min_rows(accuracy), MIN_SAMPLE_ROWS)
        threshold = math.inf
        if n_rows >= min_rows:
            threshold = find_acceptance_threshold(self.sample.confidence, is_right, accuracy)

        if threshold == math.inf:
            self._report_unproved(accuracy, is_right, min_rows)
        elif self.n_queries < SMALL_BATCH:
            notify(notices.PromisedInTheLongRun(_format_percentage(accuracy), n_rows, threshold))
        else:
            notify(notices.Promised(_format_percentage(accuracy), n_rows, threshold))
        return threshold

    def _report_unproved(self, accuracy: float, is_right: Array, min_rows: int) -> None:
        """Tell the user that the sample cannot prove `accuracy`, and how many more rows to label.

        `is_right` marks the sample's right predictions, and `min_rows` is the smallest sample that
        could prove it.
        """
        percentage = _format_percentage(accuracy)
        n_rows = len(is_right)
        n_needed = estimate_rows_needed(self.sample.confidence, is_right, accuracy)
        if n_needed:
            n_more = max(n_needed, min_rows) - n_rows
            notify(notices.TooFewToPromise(percentage, n_rows, _round_up_count(n_more)))
        elif n_rows < min_rows:  # The sample is too small to blame the model.
            n_more = 2 * min_rows - n_rows
            notify(notices.TooFewToPromise(percentage, n_rows, _round_up_count(n_more)))
        else:
            notify(notices.NotAccurateEnough(percentage, n_rows, _round_up_count(n_rows)))
        if self.n_not_random:
            notify(notices.LeftOutOfSample(self.n_not_random))

    def report_missed_rare_classes(self, threshold: float, n_accepted: int) -> None:
        """Tell the user how many accepted rows probably have a rare class that the model missed.

        `n_accepted` predictions were accepted unchecked, for a confidence of `threshold` or more.
        The accuracy that is guaranteed is of all of them together, so it can hold while most of a
        rare class is wrong. A class is rare if its share of the labelled sample is under a fifth,
        and under half the average. If none is, or no row was accepted, nothing is said.
        """
        if not n_accepted:
            return
        coder = self.model.examples.coder
        labels = coder.labels.tolist()
        is_true = coder.notation.memberships(self.truth, labels)
        is_predicted = coder.notation.memberships(self.sample.predicted, labels)
        is_accepted = self.sample.confidence >= threshold
        seen_misses = (is_true & ~is_predicted)[is_accepted].sum(axis=0)
        # Where the sample shows no miss, the model's own probabilities say whether one is near.
        expected_misses = (self.sample.probabilities * ~is_predicted)[is_accepted].sum(axis=0)
        misses = np.where(seen_misses, seen_misses, expected_misses.clip(max=_MAX_UNSEEN_MISTAKES))
        n_hidden = misses * n_accepted / is_accepted.sum()

        class_shares = is_true.mean(axis=0)
        rare = np.flatnonzero(class_shares < min(_MAX_RARE_SHARE, class_shares.mean() / 2))
        if len(rare):
            counts = _format_class_counts([labels[index] for index in rare], n_hidden[rare])
            notify(notices.RareRowsHidden(n_accepted, counts))


def mask_accepted_rows(prediction: Prediction, threshold: float) -> Array:
    """Return a mask of the predictions whose confidence reaches `threshold`.

    A row that is empty in the model's columns is never accepted.
    """
    is_confident = prediction.uncertainty(0)[CONFIDENCE] >= threshold
    if prediction.table is None:
        return is_confident
    return is_confident & ~blank_rows_for_model(prediction.model, prediction.table)


def check_fraction(value: object, name: str | Option) -> None:
    """Raise `InputError`, about the setting `name`, unless `value` is a float in (0, 1)."""
    if not (isinstance(value, float | np.floating) and 0 < value < 1):
        raise InputError(name, " must lie between 0 and 1, such as 0.95.")


# Comparing the sample with the queries


def _predict_query_subset(model: Model, tables: Sequence[Table]) -> PredictedSample:
    """Predict up to about `MAX_COMPARED_QUERIES` random rows of `tables`, skipping empty rows."""
    rows_by_table = [np.flatnonzero(~blank_rows_for_model(model, table)) for table in tables]
    n_rows = sum(len(rows) for rows in rows_by_table)
    keep_probability = MAX_COMPARED_QUERIES / max(1, n_rows)
    rng = np.random.default_rng(0)
    subsets = [
        table.take(rows[rng.random(len(rows)) < keep_probability])
        for table, rows in zip(tables, rows_by_table, strict=True)
    ]
    return PredictedSample.from_tables(model, subsets)


def _compare_with_queries(
    model: Model, truth: Array, sample: PredictedSample, queries: PredictedSample
) -> Objection | None:
    """Test whether the labelled `sample` looks like a random draw from rows like the `queries`.

    `truth` holds the sample's labels. Return the reason why it does not, or None if it passes.
    """
    coder = model.examples.coder
    why = find_sample_bias(
        ComparedRows(sample.x, sample.probabilities),
        coder.notation.memberships(truth, coder.labels.tolist()),
        ComparedRows(queries.x, queries.probabilities),
        model.examples.layout,
    )
    return Objection(why) if why else None


def _is_small_unfamiliar_batch(model: Model, queries: PredictedSample) -> bool:
    """Return whether there are under `SMALL_BATCH` queries, and they lie far from the examples.

    So few are too few for a two-sample test to show that they differ from the labelled rows.
    """
    if not 0 < len(queries.x) < SMALL_BATCH:
        return False
    familiarity = Prediction(model, model.examples.x.new_tensor(queries.x)).familiarity()
    return are_unfamiliar(familiarity, len(model.familiarity.reference))


def _check_blank_columns(model: Model, sample: Table, queries: Sequence[Table]) -> Objection | None:
    """Return a reason to distrust the labelled `sample` if it fills in columns that queries lack.

    Only columns that `model` uses, and that the `queries` tend to leave empty, count. If there is
    none, return None.
    """
    used = {column.name for column in model.featurizer.columns or ()}
    names = format_list(name for name in find_columns_left_blank(sample, queries) if name in used)
    if not names:
        return None
    why = f"only the labelled rows tend to fill in {names}"
    return Objection(why, "Fit again without such a column.")


# Wording


def _format_percentage(fraction: float) -> str:
    """Return a fraction as a percentage with no needless digits, such as "95%" or "99.5%"."""
    return f"{100 * fraction:g}%"


def _format_class_counts(labels: list[Any], counts: Array) -> str:
    """Return a list such as "3 rows of 'a', 1 row of 'b'", from the rare classes' expected counts.

    The largest come first, and those past the first eight are added together.
    """
    order = np.argsort(-counts, kind="stable")
    listed = order[:_MAX_LISTED_CLASSES]
    unlisted = order[_MAX_LISTED_CLASSES:]
    phrases = [
        f"{format_count(round(counts[index]), 'row')} of {quote(labels[index])}" for index in listed
    ]
    if len(unlisted):
        phrases.append(
            f"{format_count(round(counts[unlisted].sum()), 'row')} of other rare classes"
        )
    return ", ".join(phrases)


def _round_up_count(count: int) -> int:
    """Round `count` up to a multiple of 5 if it is under 50, of 10 if under 200, or else of 50."""
    if count < 50:
        step = 5
    elif count < 200:
        step = 10
    else:
        step = 50
    return step * math.ceil(count / step)

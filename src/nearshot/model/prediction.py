"""Predicting rows with a model: a `Prediction` for one batch, and `predict_in_strips` for many."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self, TypeVar, overload

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.core.cores import count_parallel_pieces, one_thread, parallel_map
from nearshot.data.cells import format_cells
from nearshot.data.matching import align_columns
from nearshot.data.table import Table
from nearshot.encoders.embedder import VectorsByEncoder
from nearshot.errors import InputError, translate_memory_errors
from nearshot.learners.learner import Contributions
from nearshot.model.model import NUMBERS_AT_ONCE, Model
from nearshot.notices import Notice, notify
from nearshot.progress import collect_with_progress
from nearshot.targets.coder import ScoredRows
from nearshot.targets.notation import Array
from nearshot.wording import quote

_ROWS_PER_STRIP = 1024
"""The most rows that one core predicts at a time."""
_OVERHEAD_PER_PAIR = 100
"""The estimated operations for a pair of a query and an example, besides their products."""

_Result = TypeVar("_Result")


class BlankRows(Notice):
    """Some queries have no text or image, where the model reads nothing else."""

    source: str
    rows: int
    content: str = "text"
    says = (
        "{source:prefix}no {content} in {rows:#row}. Such a row stays empty in a filled file, and "
        "counts in no share. Elsewhere its answer is only what is usual among the examples."
    )


class UnknownGuesses(Notice):
    """Some queries' guesses name no class, and no example has them."""

    source: str
    guesses: list[str]
    says = (
        "{source:prefix}these guesses name no class, and so are not used: {guesses:list}. If one "
        "is a class, label some rows with it."
    )


@dataclass(frozen=True)
class Explanation:
    """The result of `explain`: each query's score, split exactly among the examples.

    The parts add up to the whole, so that ``base + contributions.sum(axis=1)`` equals ``score`` to
    within rounding.

    Attributes
    ----------
    score : ndarray of shape (n_queries,)
        The quantity that is explained. For a number it is the prediction, and for a class it is
        that class's logit, less the mean logit of all the classes. For a rating it is the log odds
        of a level against the one below, as a slope fitted over all the levels. For several labels
        it is the sum of their logits.
    base : ndarray of shape (n_queries,)
        The part of the score that is due to no example. It comes from the prior mean, the classes'
        names and any unlabelled rows. For a query with no text, it is the whole score.
    contributions : ndarray of shape (n_queries, n_examples)
        Each example's part of each score, with the examples in the order given to `fit`. A positive
        one raises the score.

    See Also
    --------
    Reasons : The same score, split among the query's own columns, words or regions.
    """

    score: NDArray[Any]
    base: NDArray[Any]
    contributions: NDArray[Any]


class _CachedTensor(cached_property[Tensor]):
    """A `cached_property` without Python 3.11's lock.

    All instances share that lock, so one thread that computed a value would stall the rest.
    """

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Tensor: ...
    def __get__(self, instance: object, owner: type | None = None) -> Self | Tensor:
        """Compute the value and store it on `instance`, where later look-ups find it directly."""
        if instance is None:
            return self
        return vars(instance).setdefault(self.func.__name__, self.func(instance))


class Prediction:
    """Everything that a model can say of a batch of rows, each part computed when first asked for.

    The parts build on one another: the learner's `outputs` are calibrated into `scores`, from which
    the encoded predictions are `decided`, and those are decoded into `values`.

    Parameters
    ----------
    model : Model
        The model that predicts.
    x : Tensor of shape (rows, features)
        The rows' features, as `Model.featurize` gives them.
    table : Table or None
        The rows' cells, which are needed only to name reasons and to notice blank texts.
    blank : Tensor of shape (rows,), or None
        A mask of the rows that hold nothing to go by. They get what is usual among the examples.
    """

    def __init__(
        self, model: Model, x: Tensor, table: Table | None = None, blank: Tensor | None = None
    ) -> None:
        self.model = model
        self.x = x
        self.table = table
        self.blank = blank
        self.coder = model.examples.coder
        self.calibration = model.solution.calibration

    # Tensors, on the model's device

    @_CachedTensor
    @torch.no_grad()
    def outputs(self) -> Tensor:
        """Return the learner's outputs before calibration, with shape (rows, channels)."""
        return self.model.output_function(self.x)

    @_CachedTensor
    def scores(self) -> Tensor:
        """Return the calibrated logits, or the predicted number in one column: (rows, channels).

        A blank row, which has no text to go by, gets the scores that the examples' labels alone
        suggest, such as the classes' frequencies.
        """
        scores = self.calibration(self.outputs)
        if self.blank is None:
            return scores
        prior_scores = self.coder.blank_row_scores(self.model.examples.y).to(scores)
        return torch.where(self.blank[:, None], prior_scores, scores)

    @_CachedTensor
    def distances(self) -> Tensor:
        """Return how far each row lies from the examples, with shape (rows,)."""
        return self.model.familiarity.distances(self.x)

    @_CachedTensor
    def decided(self) -> Tensor:
        """Return each row's prediction in encoded form, such as a class's index.

        Any class weights that the user gave are taken into account.
        """
        return self._decide(self._scores_with_class_weights())

    @property
    def supporting_sign(self) -> Tensor:
        """Return, for each row, the sign (1 or −1) of a change in score that backs its prediction.

        It is −1 where a predicted number or rating is below the examples' mean, and otherwise 1.
        """
        return self.coder.supporting_sign(self.model.examples.y, self.decided)

    @property
    def scored_rows(self) -> ScoredRows:
        """Return the rows' scores, predictions and distances from the examples, in one record.

        Confidences, intervals and evaluation metrics are all computed from that record.
        """
        return ScoredRows(
            scores=self.scores,
            decided=self.decided,
            calibration=self.calibration,
            distances=self.distances,
            balanced_logit_offset=self.model.balanced_logit_offset.to(self.scores),
            outputs=self.outputs,
        )

    # Arrays, for callers

    def values(self) -> Array:
        """Return each row's predicted label, set of labels or number."""
        return self.coder.decode(self.decided)

    def uncertainty(self, level: float) -> dict[str, Array]:
        """Return the output columns that say how sure each prediction is, by their names.

        For classes that is "confidence", and `level` is not used. For a number they are "lower" and
        "upper", the ends of an interval that should contain the truth in the share `level` of rows.
        Each has shape (rows,).
        """
        columns = self.coder.uncertainty(self.scored_rows, level)
        if self.blank is not None:
            for name, value in self.coder.blank_row_uncertainty(
                self.model.examples.y, level
            ).items():
                columns[name] = np.where(to_numpy(self.blank), value, columns[name])
        return columns

    def margins(self) -> NDArray[np.float64]:
        """Return how far each row's scores are from giving a different prediction.

        For unordered classes, that is the best logit less the second best, after any class weights.
        For ratings and sets of labels, it is the log odds to the nearest threshold. For a number it
        is 0.
        """
        margins = self.coder.margins(self._scores_with_class_weights(), self.calibration)
        return to_numpy(margins.double())

    def familiarity(self) -> NDArray[Any]:
        """Return how like the examples each row is, from 0 (an outlier) to 1.

        That is the share of examples which, when held out, lie at least as far from the rest as the
        row does. It is 0 for a blank row, and NaN for every row if there are too few examples to
        say.
        """
        shares = self.model.familiarity.share_farther(self.distances)
        return to_numpy(torch.where(shares.isnan(), shares, self._zero_blank_rows(shares)))

    def certify(self) -> NDArray[np.bool_]:
        """Return whether each prediction is proved to be the label of the row's nearest example.

        A blank row is not certified, and nor is one whose prediction the class weights changed.
        Raise an `InputError` unless the model uses the nearest-neighbour learner, which alone has a
        proof.
        """
        model = self.model
        is_proved = model.recipe.certify(model.solution.learner, model.examples, self.x)
        matches_unweighted = self.decided == self._decide(self.scores)
        is_unchanged = matches_unweighted.view(len(is_proved), -1).all(dim=1)
        return to_numpy(self._zero_blank_rows(is_proved & is_unchanged))

    def explain(self, values: Array | None = None) -> Explanation:
        """Split each row's score into a base and an additive contribution from each example.

        The score is a class's logit less the mean logit, or the predicted number (see `Explanation`
        for other targets). The examples are in the order in which the user gave them. `values`
        holds the label whose score to explain in each row. By default it is the predicted one.
        """
        score, base, contributions = self.attribute_to_examples(values)
        contributions = contributions[:, self.model.examples.positions.argsort()]
        return Explanation(
            score=to_numpy(score.to(self.x.dtype)),
            base=to_numpy(base.to(self.x.dtype)),
            contributions=to_numpy(contributions.to(self.x.dtype)),
        )

    @torch.no_grad()
    def attribute_to_examples(self, values: Array | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Return each row's score, the part of it due to no example, and each example's part.

        The first two have shape (rows,). The last is (rows, examples), in the order of the model's
        `examples`. `values` holds the label to explain in each row, by default the predicted one.
        """
        learner = self.model.solution.learner
        y = self.decided if values is None else torch.tensor(self.coder.encode(values))
        direction = self.coder.explained_direction(y).to(self.x)
        score = (direction * self.scores).sum(dim=-1)

        # The learner splits its raw output, and each row's scores are slope · output + offset.
        slope, offset = self.calibration.slope_and_offset(self.outputs)
        base, contributions = learner.attribute_to_examples(
            self.model.solution.state,
            self.x.to(learner.dtype),
            (direction * slope).to(learner.dtype),
        )
        base = base + (direction * offset).sum(dim=-1)
        if self.blank is not None:
            base = torch.where(self.blank, score, base)
        return score, base, self._zero_blank_rows(contributions)

    @torch.no_grad()
    def bind_contributions(self) -> Contributions:
        """Return a function that gives any of the examples' parts from `attribute_to_examples`.

        With many examples, asking it for a few is far quicker than computing them all.
        """
        learner = self.model.solution.learner
        direction = self.coder.explained_direction(self.decided).to(self.x)
        slope, _ = self.calibration.slope_and_offset(self.outputs)
        return learner.bind_contributions(
            self.model.solution.state,
            self.x.to(learner.dtype),
            self._zero_blank_rows(direction * slope).to(learner.dtype),
        )

    # Parts of the batch

    def split(self, n_strips: int) -> list["Prediction"]:
        """Split the rows into `n_strips` consecutive, nearly equal parts, each a `Prediction`."""
        if n_strips <= 1:
            return [self]
        bounds = [len(self.x) * strip // n_strips for strip in range(n_strips + 1)]
        return [self.take(slice(start, stop)) for start, stop in pairwise(bounds)]

    def take(self, rows: slice) -> "Prediction":
        """Return a new prediction for a slice of the rows, in which nothing is computed yet."""
        table = self.table
        if table:
            table = replace(table.take(rows), start=table.start + rows.start)
        blank = None if self.blank is None else self.blank[rows]
        return Prediction(self.model, self.x[rows], table, blank)

    def _scores_with_class_weights(self) -> Tensor:
        """Return the scores plus the offset by which the user's class weights favour each class."""
        return self.scores + self.model.class_weight_offset.to(self.scores)

    def _decide(self, scores: Tensor) -> Tensor:
        """Return the encoded prediction, such as a class's index, for each row of `scores`.

        A tie between unordered classes goes to the one that comes first among the sorted examples,
        whatever its name.
        """
        return self.coder.decide(scores, self.calibration, self.model.examples.stratum_ranks)

    def _zero_blank_rows(self, tensor: Tensor) -> Tensor:
        """Return `tensor`, whose first axis runs over the rows, with zeros in the blank rows."""
        if self.blank is None:
            return tensor
        trailing_axes = (1,) * (tensor.ndim - 1)
        return tensor.masked_fill(self.blank.view(-1, *trailing_axes), 0)


def predict_rows(model: Model, table: Table, vectors: VectorsByEncoder | None = None) -> Prediction:
    """Predict all the rows of `table` in one batch. Its columns must match the examples'.

    The rows are featurized now, and the result computes the rest when asked. `vectors` holds any of
    their embeddings that are known already. By default, the examples' own embeddings are reused.
    """
    if model.featurizer.guesses and table.guesses is None:
        raise InputError(
            f"{table.message_prefix}there is no column {quote(model.options.guesses)}, whose "
            "guesses the model goes by. Add it, with empty cells where there is no guess."
        )
    embedder = model.options.make_embedder(vectors or model.training_set.vectors)
    x = model.featurize(table, embedder)
    is_blank = model.featurizer.mask_blank_rows(table)
    if is_blank is None:
        return Prediction(model, x, table)
    return Prediction(model, x, table, torch.tensor(is_blank, device=x.device))


@one_thread()
@translate_memory_errors()
def predict_in_strips(
    model: Model,
    table: Table,
    question: Callable[[Prediction], _Result],
    model_name: str = "the model",
    runs_encoders: bool = False,
) -> list[_Result]:
    """Predict rows in chunks, called strips, and return what `question` gives for each, in order.

    The rows are featurized in batches, which bounds the memory. Each batch is cut into strips,
    which run in parallel.

    Parameters
    ----------
    model : Model
        The model that predicts.
    table : Table
        The queries. Their columns need not be aligned with the examples' yet.
    question : callable
        A function of a strip's `Prediction`, such as `Prediction.values`. It may run in any thread.
    model_name : str
        What an error about the columns calls the model.
    runs_encoders : bool
        Whether `question` runs the encoders on further rows. If so, the cores are left to those.
    """
    table = align_columns(table, model.training_set.table, model_name)
    is_sequential = runs_encoders and bool(model.featurizer.encoders)
    operations_per_row = 0 if is_sequential else _estimate_operations_per_row(model)
    results: list[_Result] = []
    n_blank = 0
    for batch in table.split(model.rows_at_once):
        prediction = predict_rows(model, batch)
        if prediction.blank is not None:
            n_blank += int(prediction.blank.sum())
        if len(table) == 1:  # A single query should not pay for scheduling.
            results.append(question(prediction))
            continue
        operations = len(batch) * operations_per_row
        n_strips = count_parallel_pieces(len(batch), _ROWS_PER_STRIP, operations)
        strip_results = parallel_map(question, prediction.split(n_strips), operations)
        results += collect_with_progress("Answering", strip_results, n_strips)
    _report_unknown_guesses(model, table)
    if n_blank:
        notify(BlankRows(table.source, n_blank, "image" if table.form == "images" else "text"))
    return results


def _report_unknown_guesses(model: Model, table: Table) -> None:
    """Give notice of the guesses in `table` that mean nothing to a model which goes by guesses."""
    levels = model.featurizer.guesses
    if levels and table.guesses is not None:
        unknown = levels.find_unknown(format_cells(table.guesses.unique()))
        if unknown:
            notify(UnknownGuesses(table.source, unknown))


def to_numpy(tensor: Tensor) -> NDArray[Any]:
    """Return a tensor on any device as a NumPy array, which shares its memory if on the CPU."""
    return tensor.cpu().numpy()


def _estimate_operations_per_row(model: Model) -> int:
    """Return roughly how many floating-point operations the model needs to predict one row."""
    features_and_channels = NUMBERS_AT_ONCE // model.rows_at_once
    return len(model.examples) * (_OVERHEAD_PER_PAIR + features_and_channels)

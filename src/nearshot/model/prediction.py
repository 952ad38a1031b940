"""Everything that a model can say of a batch of rows, each part computed when first asked for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.core.cores import count_parallel_pieces, one_thread, parallel_map
from nearshot.data.matching import align_columns
from nearshot.data.table import Table
from nearshot.encoders.embedder import VectorsByEncoder
from nearshot.errors import translate_memory_errors
from nearshot.model.model import NUMBERS_AT_ONCE, Model
from nearshot.notices import Notice, notify
from nearshot.progress import collect_with_progress
from nearshot.targets.coder import ScoredRows

_ROWS_PER_STRIP = 1024
_OPERATIONS_PER_PAIR = 100
"""What a query's weight on an example costs besides its products."""
Answer = TypeVar("Answer")


class BlankRows(Notice):
    source: str
    rows: int
    says = (
        "{source:prefix}no text in {rows:#row}. Such a row stays empty in a filled file, and "
        "counts in no share. Elsewhere its answer is only what is usual among the examples."
    )


@dataclass(frozen=True)
class Explanation:
    """`base + contributions.sum(axis=1) == score`."""

    score: NDArray[Any]
    """The predicted number, or the centred logit of the explained class: (queries,)."""
    base: NDArray[Any]
    """The part that is no example's: the prior mean, class names and unlabelled rows."""
    contributions: NDArray[Any]
    """Each example's part, in the order given to `fit`: (queries, examples)."""


class _OnDemand(cached_property[Tensor]):
    """Without Python 3.11's lock, which all instances share: one thread would stall the rest."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return instance and vars(instance).setdefault(self.attrname, self.func(instance))


class Prediction:
    def __init__(
        self, model: Model, x: Tensor, table: Table | None = None, blank: Tensor | None = None
    ) -> None:
        """`table` holds the rows' cells. `blank` marks rows that say nothing."""
        self.model, self.x, self.table, self.blank = model, x, table, blank
        self.coder, self.calibration = model.examples.coder, model.solution.calibration

    @_OnDemand
    @torch.no_grad()
    def outputs(self) -> Tensor:
        return self.model.output_function(self.x)

    @_OnDemand
    def scores(self) -> Tensor:
        """Calibrated logits, or the number in one column."""
        scores = self.calibration(self.outputs)
        if self.blank is None:
            return scores
        prior = self.coder.prior_scores(self.model.examples.y).to(scores)
        return torch.where(self.blank[:, None], prior, scores)

    @_OnDemand
    def distances(self) -> Tensor:
        return self.model.familiarity.distances(self.x)

    @_OnDemand
    def decided(self) -> Tensor:
        return self._decide(self.scores + self.model.class_weight_offset.to(self.scores))

    @property
    def supporting_sign(self) -> Tensor:
        return self.coder.supporting_sign(self.model.examples.y, self.decided)

    @property
    def scored(self) -> ScoredRows:
        evening = self.model.balanced_logit_offset.to(self.scores)
        said = (self.scores, self.decided, self.calibration, self.distances)
        return ScoredRows(*said, evening, self.outputs)

    def split(self, n_strips: int) -> list["Prediction"]:
        ends = [len(self.x) * strip // n_strips for strip in range(n_strips + 1)]
        return [self.take(slice(a, b)) for a, b in pairwise(ends)] if n_strips > 1 else [self]

    def take(self, rows: slice) -> "Prediction":
        table = self.table and replace(self.table.take(rows), start=self.table.start + rows.start)
        blank = None if self.blank is None else self.blank[rows]
        return Prediction(self.model, self.x[rows], table, blank)

    def values(self) -> NDArray[Any]:
        return self.coder.decode(self.decided)

    def uncertainty(self, level: float) -> dict[str, NDArray[Any]]:
        found = self.coder.uncertainty(self.scored, level)
        if self.blank is not None:
            for name, value in self.coder.prior_uncertainty(self.model.examples.y, level).items():
                found[name] = np.where(to_numpy(self.blank), value, found[name])
        return found

    def margins(self) -> NDArray[np.float64]:
        scores = self.scores + self.model.class_weight_offset.to(self.scores)
        return to_numpy(self.coder.margins(scores, self.calibration).double())

    def familiarity(self) -> NDArray[Any]:
        found = self.model.familiarity(self.distances)
        return to_numpy(found.where(found.isnan(), self._unless_blank(found)))

    def certified(self) -> NDArray[np.bool_]:
        model = self.model
        proven = model.recipe.certify(model.solution.learner, model.examples, self.x)
        is_untilted = (self.decided == self._decide(self.scores)).view(len(proven), -1).all(dim=1)
        return to_numpy(self._unless_blank(proven & is_untilted))

    def explanation(self, of: NDArray[Any] | None = None) -> Explanation:
        """Of these values, one for each row; by default, of the predicted ones."""
        score, base, contributions = self.attribution(of)
        contributions = contributions[:, self.model.examples.positions.argsort()]
        return Explanation(
            *(to_numpy(part.to(self.x.dtype)) for part in (score, base, contributions))
        )

    def _unless_blank(self, values: Tensor) -> Tensor:
        if self.blank is None:
            return values
        return values.masked_fill(self.blank.view(-1, *[1] * (values.ndim - 1)), 0)

    def _decide(self, scores: Tensor) -> Tensor:
        return self.coder.decide(scores, self.calibration, self.model.examples.stratum_ranks)

    @torch.no_grad()
    def attribution(self, of: NDArray[Any] | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """The score, the base, and the examples' contributions in the order of their content."""
        learner, state = self.model.solution.learner, self.model.solution.state
        y = self.decided if of is None else torch.tensor(self.coder.encode(of))
        direction = self.coder.explained_direction(y).to(self.x)
        slope, offset = self.calibration.slope_and_offset(self.outputs)
        asked = (part.to(learner.dtype) for part in (self.x, direction * slope))
        base, contributions = learner.attribute_to_examples(state, *asked)
        score = (direction * self.scores).sum(dim=-1)
        base = base + (direction * offset).sum(dim=-1)
        base = base if self.blank is None else torch.where(self.blank, score, base)
        return score, base, self._unless_blank(contributions)


def predict_rows(model: Model, table: Table, vectors: VectorsByEncoder | None = None) -> Prediction:
    """Predict rows whose columns are already aligned with the examples', all at once.

    `vectors` holds any of their embeddings that are known already.
    """
    x = model.features(table, model.options.embedder(vectors or model.training_set.vectors))
    is_blank = model.featurizer.mask_blank_rows(table)
    if is_blank is None:
        return Prediction(model, x, table)
    return Prediction(model, x, table, torch.tensor(is_blank, device=x.device))


@one_thread()
@translate_memory_errors()
def predict_in_strips(
    model: Model,
    table: Table,
    question: Callable[[Prediction], Answer],
    model_name: str = "the model",
    encodes: bool = False,
) -> list[Answer]:
    """Predict any rows a strip at a time, and return what `question` makes of each strip.

    Strips bound the memory, and share the cores. If the question `encodes` more rows, the cores
    are left to the encoders. `model_name` is what an error about the columns calls the model.
    """
    table = align_columns(table, model.training_set.table, model_name)
    work_per_row = len(model.examples) * (
        _OPERATIONS_PER_PAIR + NUMBERS_AT_ONCE // model.rows_at_once
    )
    if encodes and model.featurizer.encoders:
        work_per_row = 0
    answers: list[Answer] = []
    n_blank = 0
    for part in table.split(model.rows_at_once):
        prediction = predict_rows(model, part)
        if prediction.blank is not None:
            n_blank += int(prediction.blank.sum())
        if len(table) == 1:
            answers.append(question(prediction))
            continue
        work = len(part) * work_per_row
        n_strips = count_parallel_pieces(len(part), _ROWS_PER_STRIP, work)
        strips = parallel_map(question, prediction.split(n_strips), work)
        answers += collect_with_progress("Answering", strips, n_strips)
    if n_blank:
        notify(BlankRows(table.source, n_blank))
    return answers


def to_numpy(tensor: Tensor) -> NDArray[Any]:
    return tensor.cpu().numpy()

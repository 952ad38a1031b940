"""A learner conditioned on encoded examples: everything that answering a query needs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.core.calibration import ConformalIntervals, TemperatureScaling
from nearshot.core.certificate import certified, margins
from nearshot.core.likelihoods import simplex_codes
from nearshot.data.matching import matched
from nearshot.data.table import Table
from nearshot.encoders.embedder import Embedder
from nearshot.encoders.encoder import Vector
from nearshot.errors import InputError
from nearshot.features.featurizer import Featurizer
from nearshot.learners.learner import AdditiveLearner
from nearshot.learners.one_layer import DiagonalAttention
from nearshot.model.examples import Examples
from nearshot.model.familiarity import Familiarity
from nearshot.model.options import Options

_PAIRS_PER_STRIP = 2**22


@dataclass(frozen=True)
class Explanation:
    """`base + contributions.sum(axis=1) == score`."""

    score: NDArray[Any]
    """The predicted number, or the centred logit of the explained class: (queries,)."""
    base: NDArray[Any]
    """The part that is no example's: the starting function, class names and unlabelled rows."""
    contributions: NDArray[Any]
    """Each example's part, in the order given to `fit`: (queries, examples)."""


class Provenance(NamedTuple):
    """Where examples came from, if from a file."""

    target: str
    shown: pl.DataFrame
    """Each one's row, its label in the file's own type, and its path if it is an image."""


@dataclass(frozen=True)
class Given:
    """What a fit starts from, kept so that it can be done again with more or fewer examples."""

    rows: Table
    y: NDArray[Any]
    unlabelled: Table | None = None
    vectors: dict[str, Vector] | None = None
    """Embeddings that are known already, by content."""
    provenance: Provenance | None = None


@dataclass(frozen=True)
class Fitted:
    choices: Options
    given: Given
    classes: NDArray[Any] | None
    featurizer: Featurizer
    examples: Examples
    learner: AdditiveLearner
    state: Any
    familiarity: Familiarity
    calibration: TemperatureScaling | ConformalIntervals

    @property
    def is_nearest(self) -> bool:
        return isinstance(self.learner, DiagonalAttention)

    def encode(self, rows: Table, model_name: str = "the model") -> Tensor:
        like = self.examples.x
        rows = matched(rows, self.given.rows, model_name)
        x = self.featurizer.transform(rows, Embedder(self.choices.device, self.given.vectors))
        x = x[:, : like.shape[1]]
        if not x.shape[1]:
            return like.new_zeros(len(x), 1)
        return torch.as_tensor(x if x.flags.writeable else x.copy()).to(like)

    def scores(self, x: Tensor) -> Tensor:
        """Calibrated logits, or the number in one column."""
        output = self._output(x)
        return (
            self.calibration(output) if isinstance(self.calibration, TemperatureScaling) else output
        )

    def _output(self, x: Tensor) -> Tensor:
        with torch.no_grad():
            return self.learner.predict(self.state, x.to(self._precision)).to(x.dtype)

    @cached_property
    def _precision(self) -> torch.dtype:
        return self.learner.dtype

    def winners(self, logits: Tensor) -> Tensor:
        """Ties, to within rounding, go by the examples' content and not by a label's spelling."""
        assert isinstance(self.calibration, TemperatureScaling)
        rounding = 1e-4 * self.calibration.temperature if self.is_nearest else 1e-9
        behind = logits < logits.amax(dim=-1, keepdim=True) - rounding
        return (self._tie_order + len(self._tie_order) * behind).argmin(dim=-1)

    @cached_property
    def _tie_order(self) -> Tensor:
        return self.examples.class_ranks()

    def predictions(self, scores: Tensor) -> NDArray[Any]:
        if self.classes is None:
            return to_numpy(scores[:, 0])
        return self.classes[to_numpy(self.winners(scores))]

    def interval(self, scores: Tensor, distances: Tensor, level: float) -> NDArray[Any]:
        assert isinstance(self.calibration, ConformalIntervals)
        half = self.calibration.half_widths(distances, level)[:, None]
        return to_numpy(torch.hstack([scores - half, scores + half]))

    def explain(self, x: Tensor, chosen: Tensor | None = None) -> Explanation:
        """Of the number, or of the `chosen` classes, which default to the predicted ones."""
        scores = self._output(x)
        direction, offset = torch.ones_like(scores), x.new_zeros(1)
        temperature: Tensor | float = 1.0
        if isinstance(self.calibration, TemperatureScaling):
            temperature, offset = self.calibration.line_at(scores)
            scores = temperature * scores + offset
            chosen = self.winners(scores) if chosen is None else chosen.to(x.device)
            direction = simplex_codes(chosen, scores.shape[1], x.dtype)
        size = max(256, _PAIRS_PER_STRIP // len(self.examples))
        with torch.no_grad():
            strips = [
                self.learner.attribute(self.state, *(part.to(self._precision) for part in strip))
                for strip in zip(x.split(size), (direction * temperature).split(size), strict=True)
            ]
        base, contributions = (torch.cat(parts).to(x.dtype) for parts in zip(*strips, strict=True))
        score, as_given = (direction * scores).sum(dim=-1), self.examples.rows.argsort()
        base = base + (direction * offset).sum(dim=-1)
        return Explanation(*map(to_numpy, (score, base, contributions[:, as_given])))

    def certify(self, x: Tensor) -> Tensor:
        if not self.is_nearest:
            raise InputError("Only learner='nearest' has a certificate.")
        margin = margins(x, self.examples.x, self.examples.target.unique(return_inverse=True)[1])
        # A class wins by a majority, but a number is exact only once its rivals are negligible.
        rival_weight = 1.0 if self.examples.n_classes else torch.finfo(x.dtype).eps
        return certified(
            margin, self.learner.spec.xi1, len(self.examples), rival_weight=rival_weight
        )


def to_numpy(tensor: Tensor) -> NDArray[Any]:
    return tensor.cpu().numpy()

"""Everything that a model can say of a batch of rows, each part computed when first asked for."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor

if TYPE_CHECKING:
    from nearshot.model.model import Model

_PAIRS_PER_STRIP = 2**22
_ROWS_PER_EXPLANATION = 512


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
    def __init__(self, model: "Model", x: Tensor) -> None:
        self.model, self.x = model, x
        self.target, self.calibration = model.examples.target, model.solution.calibration

    @_OnDemand
    @torch.no_grad()
    def outputs(self) -> Tensor:
        learner, state = self.model.solution.learner, self.model.solution.state
        return learner.predict(state, self.x.to(learner.dtype)).to(self.x.dtype)

    @_OnDemand
    def scores(self) -> Tensor:
        """Calibrated logits, or the number in one column."""
        return self.calibration(self.outputs)

    @_OnDemand
    def distances(self) -> Tensor:
        return self.model.familiarity.distances(self.x)

    def values(self) -> NDArray[Any]:
        return self.target.decode(self._decided())

    def uncertainty(self, level: float) -> dict[str, NDArray[Any]]:
        return self.target.uncertainty(self.scores, self.calibration, self.distances, level)

    def familiarity(self) -> NDArray[Any]:
        return to_numpy(self.model.familiarity(self.distances))

    def certified(self) -> NDArray[np.bool_]:
        model = self.model
        return to_numpy(model.recipe.certify(model.solution.learner, model.examples, self.x))

    @torch.no_grad()
    def explanation(self, of: NDArray[Any] | None = None) -> Explanation:
        """Of these values, one for each row; by default, of the predicted ones."""
        x, examples, solution = self.x, self.model.examples, self.model.solution
        y = self._decided() if of is None else torch.tensor(self.target.encode(of))
        direction = self.target.direction(y).to(x)
        slope, offset = self.calibration.line_at(self.outputs)
        size, dtype = max(256, _PAIRS_PER_STRIP // len(examples)), solution.learner.dtype
        strips = [
            solution.learner.attribute(solution.state, rows.to(dtype), toward.to(dtype))
            for rows, toward in zip(x.split(size), (direction * slope).split(size), strict=True)
        ]
        base, contributions = (torch.cat(parts).to(x.dtype) for parts in zip(*strips, strict=True))
        score, base = (direction * self.scores).sum(dim=-1), base + (direction * offset).sum(dim=-1)
        contributions = contributions[:, examples.positions.argsort()]
        return Explanation(*map(to_numpy, (score, base, contributions)))

    def columns(
        self, probabilities: bool = False, explain: int = 0, level: float = 0.9
    ) -> pl.DataFrame:
        """What `nearshot predict` adds to each row."""
        values = self.target.typed(self.values(), self.model.shown["label"])
        columns: dict[str, Any] = {"prediction": values, **self.uncertainty(level)}
        columns["familiarity"] = self.familiarity()
        if probabilities:
            chances = self.target.probabilities(self.scores)
            columns |= {f"p:{label}": column for label, column in chances.items()}
        if self.model.recipe.certifies:
            columns["certified"] = self.certified()
        if explain:
            parts = [Prediction(self.model, x) for x in self.x.split(_ROWS_PER_EXPLANATION)]
            strips = zip(*(part._strongest(explain) for part in parts), strict=True)
            examples, weights = (np.concatenate(found).T for found in strips)
            for rank, (rows, weight) in enumerate(zip(examples, weights, strict=True), 1):
                shown = self.model.shown[rows].insert_column(2, pl.Series("weight", weight))
                columns |= {f"evidence_{rank}_{part.name}": part for part in shown.get_columns()}
        return pl.DataFrame(columns)

    def _decided(self) -> Tensor:
        return self.target.decide(self.scores, self.calibration, self.model.examples.stratum_ranks)

    def _strongest(self, most: int) -> tuple[NDArray[Any], NDArray[Any]]:
        contributions = self.explanation().contributions
        by_content = to_numpy(self.model.examples.positions)
        strength = self.target.strength(contributions[:, by_content])
        examples = by_content[np.argsort(-strength, axis=1, kind="stable")[:, :most]]
        return examples, np.take_along_axis(contributions, examples, axis=1)


def to_numpy(tensor: Tensor) -> NDArray[Any]:
    return tensor.cpu().numpy()

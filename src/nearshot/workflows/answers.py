"""A model's answers, as the columns that `predict` adds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from torch import Tensor

from nearshot.data.table import Table
from nearshot.model.model import Fitted, to_numpy
from nearshot.workflows.provenance import with_texts
from nearshot.workflows.targets import typed_like

_ROWS_PER_EXPLANATION = 512


@dataclass(frozen=True)
class Answerer:
    fitted: Fitted
    probabilities: bool
    explain: int
    level: float

    def __call__(self, queries: Table) -> pl.DataFrame:
        fitted, x = self.fitted, self.fitted.encode(queries)
        scores, distances = fitted.scores(x), fitted.familiarity.distances(x)
        columns: dict[str, Any] = {"prediction": self._typed(fitted.predictions(scores))}
        if fitted.classes is None:
            columns["lower"], columns["upper"] = fitted.interval(scores, distances, self.level).T
        else:
            columns["confidence"] = to_numpy(scores.softmax(dim=-1).amax(dim=-1))
        columns["familiarity"] = to_numpy(fitted.familiarity(distances))
        if self.probabilities and fitted.classes is not None:
            chances = to_numpy(scores.softmax(dim=-1)).T
            columns |= {f"p:{label}": p for label, p in zip(fitted.classes, chances, strict=True)}
        if fitted.is_nearest:
            columns["certified"] = to_numpy(fitted.certify(x))
        return pl.DataFrame(columns | self._evidence(x) if self.explain else columns)

    def _typed(self, targets: NDArray[Any]) -> pl.Series:
        if self.fitted.classes is None or not isinstance(targets[0], str):
            return pl.Series(targets)
        return typed_like(targets.tolist(), self._shown["label"])

    @cached_property
    def _shown(self) -> pl.DataFrame:
        given = self.fitted.given
        numbered = pl.DataFrame({"row": np.arange(len(given.y)) + 1, "label": given.y.tolist()})
        return with_texts(
            given.provenance.shown if given.provenance else numbered,
            self.fitted.featurizer,
            given.rows,
        )

    def _evidence(self, x: Tensor) -> dict[str, Any]:
        strips = [self._strongest(strip) for strip in x.split(_ROWS_PER_EXPLANATION)]
        examples, weights = (np.concatenate(parts).T for parts in zip(*strips, strict=True))
        columns: dict[str, Any] = {}
        for rank, (rows, weight) in enumerate(zip(examples, weights, strict=True), 1):
            found = self._shown[rows].insert_column(2, pl.Series("weight", weight))
            columns |= {f"evidence_{rank}_{part.name}": part for part in found.get_columns()}
        return columns

    def _strongest(self, x: Tensor) -> tuple[NDArray[Any], NDArray[Any]]:
        """For a class, the examples that spoke most for it.

        For a number, those that moved it most.
        """
        contributions = self.fitted.explain(x).contributions
        strength = np.abs(contributions) if self.fitted.classes is None else contributions
        by_content = to_numpy(self.fitted.examples.rows)
        examples = by_content[
            np.argsort(-strength[:, by_content], axis=1, kind="stable")[:, : self.explain]
        ]
        return examples, np.take_along_axis(contributions, examples, axis=1)


def in_place(
    answers: list[pl.DataFrame], rows: list[NDArray[np.int64]], n_rows: int
) -> pl.DataFrame:
    """Each answer on its own row, and empty cells on the rest.

    A class that a group lacks has chance 0.
    """
    frame = pl.concat(answers, how="diagonal_relaxed").with_columns(
        pl.selectors.starts_with("p:").fill_null(0)
    )
    places = np.full(n_rows, len(frame))
    places[np.concatenate(rows)] = np.arange(len(frame))
    return frame.vstack(frame.clear(1))[places]

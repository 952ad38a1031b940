"""A learner conditioned on encoded examples: everything that answering a query needs."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from nearshot.analysis.certificate import certified, margins
from nearshot.encoders.embedder import Embedder
from nearshot.encoders.encoder import Vector
from nearshot.encoders.featurizer import Featurizer, Rows
from nearshot.errors import InputError
from nearshot.estimators.examples import Examples
from nearshot.estimators.familiarity import Familiarity, distances
from nearshot.learners.learner import AdditiveLearner, Attribution
from nearshot.learners.one_layer import DiagonalAttention

_PAIRS_PER_STRIP = 2**22


@dataclass(frozen=True)
class Fitted:
    rows: Rows
    vectors: dict[str, Vector]
    """The examples' embeddings, by content."""
    featurizer: Featurizer
    examples: Examples
    learner: AdditiveLearner
    state: Any
    familiarity: Familiarity

    @property
    def is_nearest(self) -> bool:
        return isinstance(self.learner, DiagonalAttention)

    def encode(self, rows: Rows) -> Tensor:
        like = self.examples.x
        x = self.featurizer.transform(rows, Embedder(str(like.device), self.vectors))
        x = x[:, : like.shape[1]]
        if not x.shape[1]:
            return like.new_zeros(len(x), 1)
        return torch.as_tensor(x if x.flags.writeable else x.copy()).to(like)

    def output(self, x: Tensor) -> Tensor:
        with torch.no_grad():
            return self.learner.predict(self.state, x)

    def distances(self, x: Tensor) -> Tensor:
        return distances(x, self.examples, self.featurizer.layout)

    def attribute(self, x: Tensor, direction: Tensor) -> Attribution:
        """With the examples back in the order in which they were given."""
        size = max(1, _PAIRS_PER_STRIP // len(self.examples))
        with torch.no_grad():
            strips = [
                self.learner.attribute(self.state, *strip)
                for strip in zip(x.split(size), direction.split(size), strict=True)
            ]
        base, contributions = (torch.cat(parts) for parts in zip(*strips, strict=True))
        return Attribution(base, contributions[:, self.examples.rows.argsort()])

    def certify(self, x: Tensor) -> Tensor:
        if not self.is_nearest:
            raise InputError("Only learner='nearest' has a certificate.")
        margin = margins(x, self.examples.x, self.examples.target.unique(return_inverse=True)[1])
        # A class wins by a majority, but a number is exact only once its rivals are negligible.
        rival_weight = 1.0 if self.examples.n_classes else torch.finfo(x.dtype).eps
        xi1 = self.learner.spec.xi1
        return certified(margin, xi1, len(self.examples), rival_weight=rival_weight)


def condition(learner: AdditiveLearner, examples: Examples) -> Any:
    """Solve in float64, then keep the learner and its state in the precision of the data."""
    state = learner.requires_grad_(False).condition(examples.context)
    learner.to(examples.x.dtype)
    return tree_map(lambda part: part.to(examples.x.dtype), state)

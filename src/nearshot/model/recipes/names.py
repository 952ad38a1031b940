"""What the classes' names say before any example does: the prior mean, and an anchor for each."""

from itertools import cycle
from typing import NamedTuple

import torch
from torch import Tensor

from nearshot.calibration.base import CalibrationPrior
from nearshot.core.specs import Settings
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.model.examples import Examples


class Trust(NamedTuple):
    names: float = 0.0
    """In a text's nearness to each name."""
    answers: float = 0.0
    """In what an instruction-tuned model answers."""
    shares: tuple[float, ...] = (1.0,)
    """Each encoder's part of the whole. A new fit makes them equal; a saved one may not."""

    @property
    def is_any(self) -> bool:
        return bool(self.names or self.answers)


class NamePrior(Settings):
    share: tuple[float, float] = (1.0, 2.0)
    """(a, b): nearness to a trusted name adds a + b/K times itself, with K classes."""
    centre_rows: float = 6.0
    """Nearness is measured from the examples' mean, with so many everyday texts among them."""
    even_rows: float = 4.0
    """The classes' frequencies start from so many examples, shared evenly."""
    unseen_rows: float = 10.0
    """A class with no example is thought as common as the others, up to so many examples."""

    def expecting(self, prior: CalibrationPrior, trust: Trust) -> CalibrationPrior:
        """The calibration must start from the frequencies that the prior mean does."""
        rows = self.model_dump(include={"even_rows", "unseen_rows"})
        return prior.model_copy(update=rows) if trust.is_any else prior

    def start(self, learner: FunctionalGD, examples: Examples, trust: Trust) -> None:
        """Set the prior mean."""
        context, layout, names = examples.context, examples.layout, examples.names
        if names is None or not trust.is_any:
            learner.start.set_linear_part(context.y.mean(dim=0))
            return
        n, weight = len(examples), names.new_zeros(names.mT.shape)
        usual, columns = torch.zeros_like(names[0]), len(layout.embeddings) // layout.n_encoders
        share = self.share[0] + self.share[1] / len(names)
        for place, (span, spread) in enumerate(zip(layout.embeddings, layout.spreads, strict=True)):
            own, encoder = slice(*span), place % layout.n_encoders
            size = trust.names * share * trust.shares[encoder] / spread / columns
            nearness = (names[:, own] - names[:, own].mean(dim=0)).mT
            weight[own] = examples.coder.class_values_to_codes(nearness) * size
            usual[own] = names.new_tensor(layout.centres[encoder]) if layout.centres else 0
        for span, answer in zip(layout.answers, cycle(layout.usual_answers)):
            codes = examples.coder.to_codes(examples.coder.encoded_classes().to(names.device))
            weight[slice(*span)] = codes * trust.answers / len(layout.answers)
            usual[slice(*span)] = names.new_tensor(answer)
        centre = (context.x.sum(dim=0) + self.centre_rows * usual) / (n + self.centre_rows)
        learner.start.set_linear_part(
            context.y.sum(dim=0) / (n + self.even_rows) - centre @ weight, weight
        )


def add_names(learner: FunctionalGD, examples: Examples, trust: Trust) -> None:
    """Each name is also one more example of its class."""
    if (names := examples.names) is not None and trust.names:
        codes = examples.coder.to_codes(examples.coder.encoded_classes().to(names.device))
        learner.add_anchors(names, codes, min(1, trust.names))


def agreement(examples: Examples, names: Tensor, most: int) -> float:
    """By how many standard errors the examples lie nearer to their own name than to the others."""
    x, names = map(examples.layout.select_distance_features, (examples.context.x[:most], names))
    x, names = x - x.mean(dim=0), names - names.mean(dim=0)
    each = zip(examples.layout.embeddings, examples.layout.spreads, strict=True)
    nearness = torch.stack([x[:, a:b] @ names[:, a:b].mT / spread for (a, b), spread in each]).sum(
        0
    )
    own = nearness[examples.coder.indicators(examples.y[:most])]
    return (own.sum() / max(1, len(own)) ** 0.5 / nearness.std().clamp_min(1e-12)).item()

"""What the names of the classes say about a text before any example does.

Each name is embedded like a text, and helps in two ways. The prior mean favours the classes whose
names lie near the text. Each name is also an *anchor*: one more example of its class. With no
examples, that is the whole model.
"""

from itertools import cycle
from typing import NamedTuple

import torch
from torch import Tensor

from nearshot.calibration.base import CalibrationPrior
from nearshot.core.specs import Settings
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.model.examples import Examples


class Trust(NamedTuple):
    """How far a model relies on the names of the classes. It is saved under these field names."""

    names: float = 0.0
    """The weight of a text's nearness to each class's name. 0 ignores it, and 1 is usual."""
    answers: float = 0.0
    """The weight of the probability that an instruction-tuned model gives each class."""
    shares: tuple[float, ...] = (1.0,)
    """Each encoder's fraction of the weight. A new fit makes them equal; a saved one may not."""

    @property
    def is_nonzero(self) -> bool:
        """Return whether the names count at all, by their embeddings or by a model's answers."""
        return bool(self.names or self.answers)


class NamePrior(Settings):
    """The settings of a prior mean that uses the classes' names, and the procedure that sets it."""

    share: tuple[float, float] = (1.0, 2.0)
    """(a, b): with K classes, nearness to a trusted name has the weight a + b/K."""
    centre_rows: float = 6.0
    """Nearness is measured from the examples' mean, with so many everyday texts among them."""
    even_rows: float = 4.0
    """The classes' frequencies are smoothed by so many imagined examples, shared evenly."""
    unseen_rows: float = 10.0
    """A class with no example is thought as common as the others, up to so many examples."""

    def match_class_frequencies(self, prior: CalibrationPrior, trust: Trust) -> CalibrationPrior:
        """Return a calibration's `prior`, set to smooth class frequencies as the prior mean does.

        If the names are not trusted, the prior mean smooths nothing, and `prior` is unchanged.
        """
        if not trust.is_nonzero:
            return prior
        smoothing = {"even_rows": self.even_rows, "unseen_rows": self.unseen_rows}
        return prior.model_copy(update=smoothing)

    def set_prior_mean(self, learner: FunctionalGD, examples: Examples, trust: Trust) -> None:
        """Set the learner's prior mean, in place, from the examples and any trusted class names.

        Without names it is the examples' mean code. With them it is linear in the features:
        f₀(x) = smoothed mean code + (x − centre) · weight.
        """
        context = examples.context
        if examples.class_name_features is None or not trust.is_nonzero:
            learner.start.set_linear_part(context.y.mean(dim=0))
            return
        weight, everyday_row = self._compute_name_weights(
            examples, examples.class_name_features, trust
        )
        n_examples = len(examples)
        feature_sum = context.x.sum(dim=0) + self.centre_rows * everyday_row
        centre = feature_sum / (n_examples + self.centre_rows)
        mean_code = context.y.sum(dim=0) / (n_examples + self.even_rows)
        learner.start.set_linear_part(mean_code - centre @ weight, weight)

    def _compute_name_weights(
        self, examples: Examples, names: Tensor, trust: Trust
    ) -> tuple[Tensor, Tensor]:
        """Compute the linear map from a row's features to what the class names say of that row.

        `names` holds the names' features: (class, feature). Return the map's weight,
        (feature, channel), and the mean features of everyday texts, (feature,).
        """
        layout = examples.layout
        weight = names.new_zeros(names.mT.shape)
        everyday_row = torch.zeros_like(names[0])

        n_columns = len(layout.embeddings) // layout.n_encoders
        strength = self.share[0] + self.share[1] / len(names)
        for index, (span, spread) in enumerate(zip(layout.embeddings, layout.spreads, strict=True)):
            block = slice(*span)
            encoder = index % layout.n_encoders
            scale = trust.names * strength * trust.shares[encoder] / spread / n_columns
            centred_names = names[:, block] - names[:, block].mean(dim=0)
            weight[block] = examples.coder.class_values_to_codes(centred_names.mT) * scale
            if layout.centres:
                everyday_row[block] = names.new_tensor(layout.centres[encoder])

        # An instruction-tuned model's probability for a class is a vote for that class's code.
        for span, usual_answer in zip(layout.answers, cycle(layout.usual_answers)):
            block = slice(*span)
            class_codes = _make_class_codes(examples, names.device)
            weight[block] = class_codes * trust.answers / len(layout.answers)
            everyday_row[block] = names.new_tensor(usual_answer)
        return weight, everyday_row


def add_name_anchors(learner: FunctionalGD, examples: Examples, trust: Trust) -> None:
    """Add each class's name to the learner, in place, as one more example of that class.

    A name weighs as much as it is trusted, up to the weight of a real example.
    """
    if examples.class_name_features is not None and trust.names:
        class_codes = _make_class_codes(examples, examples.class_name_features.device)
        learner.add_anchors(examples.class_name_features, class_codes, min(1, trust.names))


def measure_name_agreement(examples: Examples, names: Tensor, max_examples: int) -> float:
    """Return by how many standard errors examples lie nearer their own class's name than others.

    `names` holds the names' features: (class, feature). Only the first `max_examples` count.
    """
    layout = examples.layout
    x = layout.select_distance_features(examples.context.x[:max_examples])
    x = x - x.mean(dim=0)
    names = layout.select_distance_features(names)
    names = names - names.mean(dim=0)
    nearness_by_embedding = [
        x[:, start:end] @ names[:, start:end].mT / spread
        for (start, end), spread in zip(layout.embeddings, layout.spreads, strict=True)
    ]
    # Both sides are centred, so unrelated names would have a mean nearness of zero.
    nearness = torch.stack(nearness_by_embedding).sum(dim=0)
    to_own_name = nearness[examples.coder.indicators(examples.y[:max_examples])]
    z = to_own_name.sum() / max(1, len(to_own_name)) ** 0.5 / nearness.std().clamp_min(1e-12)
    return z.item()


def _make_class_codes(examples: Examples, device: torch.device) -> Tensor:
    """Return the code of each of the examples' classes, on `device`: (class, channel)."""
    return examples.coder.to_codes(examples.coder.encoded_classes().to(device))

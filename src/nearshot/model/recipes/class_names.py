"""What the names of the classes say about a text or an image, before any example does.

Each name is embedded like a text, or as an image's caption. The prior mean favours the classes
whose names lie near the row. For text, each name is also an *anchor*: one more example of its
class. With no examples, that is the whole model.
"""

from itertools import cycle
from typing import NamedTuple

import torch
from torch import Tensor

from nearshot.calibration.base import CalibrationPrior
from nearshot.core.specs import Settings
from nearshot.learners.functional_gd import KernelDescent
from nearshot.model.examples import Examples


class Trust(NamedTuple):
    """How far a model relies on what is not an example. It is saved under these field names."""

    names: float = 0.0
    """The weight of a text's nearness to each class's name. 0 ignores it, and 1 is usual."""
    answers: float = 0.0
    """The weight of the probability that an instruction-tuned model gives each class."""
    shares: tuple[float, ...] = (1.0,)
    """Each encoder's fraction of the weight. A new fit makes them equal; a saved one may not."""
    guesses: float = 0.0
    """The weight of the class that another model guesses."""

    @property
    def reads_names(self) -> bool:
        """Return whether the classes' names have any weight in predictions.

        They may count through a text's similarity to each name, or through a language model's
        choice among the names.
        """
        return bool(self.names or self.answers)

    @property
    def is_nonzero(self) -> bool:
        """Return whether names or guesses have any weight, and so can find a class alone."""
        return self.reads_names or bool(self.guesses)


class NamePrior(Settings):
    """The settings of a prior mean that uses the classes' names, and the procedure that sets it."""

    share: tuple[float, float] = (1.0, 2.0)
    """(a, b): with K classes, nearness to a trusted name has the weight a + b/K."""
    caption_share: float = 2.0
    """That weight for an image's nearness to a name, whatever the number of classes."""
    centre_rows: float = 6.0
    """Nearness is measured from the examples' mean, with this many everyday texts among them."""
    even_rows: float = 4.0
    """The classes' frequencies are smoothed by this many imagined examples, shared evenly."""
    caption_even_rows: float = 20.0
    """That number for images."""
    caption_bias_rows: float = 100.0
    """The calibration's `bias_rows` for images.

    A folder of examples seldom shows how common its classes are, and a bias toward the fuller ones
    would undo what the names get right.
    """
    unseen_rows: float = 10.0
    """A class with no example is thought as common as the others, up to this many examples."""
    rare_class: str | None = None
    """A class that rows are presumed not to have, however many of the examples have it.

    A search labels the likeliest rows first, so its examples say little of how common that is.
    """
    finds_to_drop_names: int = 10
    """With this many examples of `rare_class`, the names of the classes no longer guide a text.

    Among rows that were read for looking likely, a name such as "include" can seem useful when it
    is not, and it then hides the last finds.
    """

    def are_outgrown(self, examples: Examples) -> bool:
        """Return whether a search of texts has found enough rows to do without the names."""
        labels = examples.coder.labels.tolist()
        if self.rare_class not in labels or not examples.layout.has_text:
            return False
        return bool(
            examples.class_counts[labels.index(self.rare_class)] >= self.finds_to_drop_names
        )

    def match_class_frequencies(
        self, prior: CalibrationPrior, examples: Examples, trust: Trust
    ) -> CalibrationPrior:
        """Return the calibration's `prior`, with this object's pseudo-counts for class frequencies.

        A learner that uses the classes' names smooths the frequencies with those counts, so its
        calibration must do the same. If `trust` is zero, `prior` is unchanged.
        """
        if not trust.is_nonzero:
            return prior
        smoothing = {"even_rows": self._count_even_rows(examples), "unseen_rows": self.unseen_rows}
        if examples.layout.captioned:
            smoothing["bias_rows"] = self.caption_bias_rows
        return prior.model_copy(update=smoothing)

    def set_prior_mean(self, learner: KernelDescent, examples: Examples, trust: Trust) -> None:
        """Set, in place, the learner's prior mean: its output before any kernel term is added.

        It is the mean of the examples' target vectors, unless `trust` gives the classes' names some
        weight. Then it is linear in the features, and favours the classes whose names lie near the
        row: f₀(x) = smoothed mean target + (x − centre) · weight.
        """
        context = examples.context
        mean_code = self._choose_usual_code(examples, trust)
        if examples.class_name_features is None or not trust.reads_names:
            learner.start.set_linear_part(mean_code)
            return
        weight, everyday_row = self._compute_name_weights(
            examples, examples.class_name_features, trust
        )
        n_examples = len(examples)
        feature_sum = context.x.sum(dim=0) + self.centre_rows * everyday_row
        centre = feature_sum / (n_examples + self.centre_rows)
        if examples.layout.captioned:  # SigLIP learned its similarities with no centre.
            centre = torch.zeros_like(centre)
        learner.start.set_linear_part(mean_code - centre @ weight, weight)

    def _choose_usual_code(self, examples: Examples, trust: Trust) -> Tensor:
        """Return the target vector to expect of a row of which nothing is known: (channel,)."""
        codes = examples.context.y
        if self.rare_class is not None:
            is_other = [label != self.rare_class for label in examples.coder.labels.tolist()]
            return _make_class_codes(examples, codes.device)[is_other].mean(dim=0)
        if not trust.is_nonzero:
            return codes.mean(dim=0)
        return codes.sum(dim=0) / (len(examples) + self._count_even_rows(examples))

    def _count_even_rows(self, examples: Examples) -> float:
        """Return how many imagined examples, shared evenly, smooth the classes' frequencies."""
        return self.caption_even_rows if examples.layout.captioned else self.even_rows

    def _compute_name_weights(
        self, examples: Examples, names: Tensor, trust: Trust
    ) -> tuple[Tensor, Tensor]:
        """Compute the linear map that scores each class by how well its name matches a row.

        `names` holds the names' features, (class, feature), and `trust` scales the map. Return its
        weight, (feature, channel), and the mean features of a stock set of everyday texts,
        (feature,), which help to centre its input.
        """
        layout = examples.layout
        weight = names.new_zeros(names.mT.shape)
        everyday_row = torch.zeros_like(names[0])

        n_columns = len(layout.embeddings) // layout.n_encoders
        strength = self.share[0] + self.share[1] / len(names)
        shares = trust.shares
        if layout.captioned:  # The other image encoders have no vector for a name.
            strength = self.caption_share
            shares = (1 / len(layout.captioned),) * layout.n_encoders
        for index, (span, spread) in enumerate(zip(layout.embeddings, layout.spreads, strict=True)):
            block = slice(*span)
            encoder = index % layout.n_encoders
            scale = trust.names * strength * shares[encoder] / spread / n_columns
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


def add_name_anchors(learner: KernelDescent, examples: Examples, trust: Trust) -> None:
    """Add each class's name to the learner, in place, as one more example of that class.

    Such an extra example is called an anchor. Its weight is `trust.names`, up to 1, which is the
    weight of a real example. Nothing is added if that weight is 0, or `examples` hold no features
    of the names. Nor is it for images, since a caption lies far from every image.
    """
    if examples.class_name_features is not None and trust.names and examples.layout.has_text:
        class_codes = _make_class_codes(examples, examples.class_name_features.device)
        learner.add_anchors(examples.class_name_features, class_codes, min(1, trust.names))


def most_classes_have_examples(class_counts: list[int]) -> bool:
    """Return whether over half of the classes' counts of examples are above zero."""
    return 2 * class_counts.count(0) < len(class_counts)


def measure_name_agreement(examples: Examples, names: Tensor, max_examples: int) -> float:
    """Return a z-score for how much nearer examples lie to their own class's name than to others.

    Nearness is the similarity of embeddings. `names` holds the names' features: (class, feature).
    Only the first `max_examples` examples count.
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
    """Return the vector that the learner regresses on for each class: (class, channel)."""
    return examples.coder.to_codes(examples.coder.encoded_classes().to(device))

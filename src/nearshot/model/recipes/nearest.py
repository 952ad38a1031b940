"""The nearest-neighbour recipe: one sharp layer of softmax attention, with a certificate."""

import math

import torch
from torch import Tensor

from nearshot.calibration.base import CalibrationPrior
from nearshot.core.certificate import is_vote_certified, nearest_label_margins
from nearshot.core.neighbours import nearest_keys
from nearshot.core.specs import Shape
from nearshot.errors import InputError
from nearshot.features.layout import Layout
from nearshot.learners.learner import AdditiveLearner
from nearshot.learners.one_layer import DiagonalAttention
from nearshot.model.examples import Examples
from nearshot.model.recipes.default import Default
from nearshot.model.recipes.recipe import Recipe, Solution, Tuning
from nearshot.targets.classes import ClassCoder
from nearshot.targets.coder import LINK_OPTION, Coder, CodingOptions
from nearshot.targets.kind import TargetKind
from nearshot.targets.notation import Array
from nearshot.targets.ratings import RatingCoder


class Nearest(Recipe):
    """The recipe that `learner="nearest"` names, which gives a query its nearest example's label.

    The attention is as sharp as rounding allows, and `certify` proves where that is sharp enough.
    """

    class Spec(Recipe.Spec):
        """The sharpness of the attention, and a calibration that ignores class frequencies."""

        sharpness: tuple[float, float] = (1e6, 1e10)
        """The attention's sharpness, ξ₁, for points of unit size, in float32 and in float64.

        At these values, rounding still leaves a tie between examples about even.
        """
        calibration: CalibrationPrior = CalibrationPrior(frequency_sd=None, tie_margin=1e-4)

    spec: Spec
    name = "nearest"
    can_certify = True

    def build_coder(
        self,
        kind: TargetKind,
        y: Array,
        name: str,
        coding: CodingOptions,
        known: Coder | None = None,
    ) -> Coder:
        """Return the usual coder (the mapping of labels to tensors) for the target values `y`.

        It extends `known`, if given, and messages call the target `name`. Raise `InputError` if
        `kind` is a rating, or `coding` asks for a transform such as a logarithm. A learner that
        copies one example's label has no use for an order or a transform.
        """
        if coding.link not in ("auto", "identity"):
            raise InputError(
                LINK_OPTION, " cannot go with the nearest learner, which copies a value."
            )
        if issubclass(kind.coder, RatingCoder):
            raise InputError(
                "The nearest learner has no use for an order. Use it for classification."
            )
        return super().build_coder(kind, y, name, coding, known)

    def choose_for_features(self, x: Tensor) -> Recipe:
        """Return this recipe, or the default if all rows of `x` are equal, as none is nearest."""
        return self if (x != x[0]).any() else Default()

    def prepare_features(self, x: Tensor, layout: Layout) -> Tensor:
        """Return only the features of `x` in which distances are measured.

        Those are the columns' own features and the embeddings. Encoders' further outputs, such as a
        language model's hidden state, are dropped.
        """
        return layout.select_distance_features(x)

    def tune(self, examples: Examples) -> Tuning:
        """Build a softmax attention layer so sharp that it acts as a nearest-neighbour lookup.

        Its sharpness (its inverse temperature) is a large constant, divided by the examples' median
        squared distance from their centre.
        """
        x = examples.x[: self.spec.familiarity.most_held_out]
        # Medians, so that one far example does not blunt the vote among all the others.
        squared_radii = (x - x.median(dim=0).values).square().sum(dim=-1)
        spread = squared_radii[squared_radii > 0].median().item() if squared_radii.any() else 1.0
        float32_sharpness, float64_sharpness = self.spec.sharpness
        sharpness = float64_sharpness if x.dtype == torch.float64 else float32_sharpness
        spec = DiagonalAttention.Spec(xi1=sharpness / spread, euclidean=True)
        return Tuning(DiagonalAttention(spec, Shape(x.shape[1], channels=1)), len(examples))

    def condition(
        self, tuning: Tuning, examples: Examples, distances: Tensor, earlier: Solution | None = None
    ) -> Solution:
        """Store the examples as the attention's keys, and calibrate on leave-one-out 1-NN labels.

        Only the first `len(distances)` examples calibrate, and `distances` says how far each lies
        from the others. `earlier`, a previous solution, is ignored.
        """
        x = examples.x
        coder = examples.coder
        learner = DiagonalAttention(tuning.learner.spec, Shape(x.shape[1], coder.channels)).to(x)

        # An example's held-out output is the code of the nearest example that is not its copy.
        first = examples.first_of_group[: len(distances)]
        group = examples.group
        _, nearest = nearest_keys(x[first], x, query_group=group[first], key_group=group)
        held_out = examples.collect_held_out(coder.to_codes(examples.y[nearest]), distances)

        if held_out.usable.any():
            temperature_line = self.spec.column_temperature
        else:  # With K classes, this makes the predicted one K + 1 times as likely as any other.
            temperature_line = (math.log(coder.channels + 1), 0)
        prior = self.spec.make_calibration_prior(temperature_line, coder.channels)
        calibration = coder.calibrate(held_out, prior)
        state = learner.condition(examples.context_for(learner))
        return Solution(learner, state, calibration, held_out_outputs=held_out.outputs)

    def certify(self, learner: AdditiveLearner, examples: Examples, x: Tensor) -> Tensor:
        """Return whether each query in `x` provably gets the label of its nearest example.

        The learner is a softmax attention over the examples, which only approximates that rule. It
        is exact if every example with another label lies enough farther away to be outvoted.
        """
        _, label_ids = examples.y.unique(dim=0, return_inverse=True)
        margins = nearest_label_margins(x, examples.x, label_ids)
        # A class wins by a majority, but a number is exact only once its rivals are negligible.
        rival_weight = 1.0 if isinstance(examples.coder, ClassCoder) else torch.finfo(x.dtype).eps
        xi1 = learner.spec.xi1
        return is_vote_certified(margins, xi1, len(examples), rival_weight=rival_weight)

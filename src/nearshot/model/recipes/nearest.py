"""One sharp layer of softmax attention, which gives the 1-NN label and can certify it."""

import math

import torch
from torch import Tensor

from nearshot.calibration.base import CalibrationPrior
from nearshot.core.certificate import is_vote_certified, nearest_label_margins
from nearshot.core.neighbours import nearest_keys
from nearshot.core.specs import Shape
from nearshot.errors import InputError
from nearshot.features.layout import Layout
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
    class Spec(Recipe.Spec):
        sharpness: tuple[float, float] = (1e6, 1e10)
        """ξ₁ for points of unit size, in float32 and float64: rounding still leaves ties even."""
        calibration: CalibrationPrior = CalibrationPrior(frequency_sd=None, tie_margin=1e-4)

    name = "nearest"
    certifies = True

    def build_coder(
        self,
        kind: TargetKind,
        y: Array,
        name: str,
        coding: CodingOptions,
        known: Coder | None = None,
    ) -> Coder:
        if coding.link not in ("auto", "identity"):
            raise InputError(
                LINK_OPTION, " cannot go with the nearest learner, which copies a value."
            )
        if issubclass(kind.coder, RatingCoder):
            raise InputError(
                "The nearest learner has no use for an order. Use it for classification."
            )
        return super().build_coder(kind, y, name, coding, known)

    def suited_to(self, x: Tensor) -> Recipe:
        """Where all rows are alike, none is nearest."""
        return self if (x != x[0]).any() else Default()

    def view(self, x: Tensor, layout: Layout) -> Tensor:
        return layout.select_distance_features(x)

    def tune(self, examples: Examples) -> Tuning:
        x = examples.x[: self.spec.familiarity.most_held_out]
        # The median, so that one far example does not blunt the vote among all the others.
        sizes = (x - x.median(dim=0).values).square().sum(dim=-1)
        size = sizes[sizes > 0].median().item() if sizes.any() else 1.0
        xi1 = self.spec.sharpness[x.dtype == torch.float64] / size
        spec = DiagonalAttention.Spec(xi1=xi1, euclidean=True)
        return Tuning(DiagonalAttention(spec, Shape(x.shape[1], 1)), len(examples))

    def condition(
        self, tuning: Tuning, examples: Examples, distances: Tensor, earlier: Solution | None = None
    ) -> Solution:
        x, target, first = examples.x, examples.coder, examples.first_of_group[: len(distances)]
        learner = DiagonalAttention(tuning.learner.spec, Shape(x.shape[1], target.channels)).to(x)
        group = examples.group
        _, index = nearest_keys(x[first], x, query_group=group[first], key_group=group)
        held_out = examples.held_out(target.to_codes(examples.y[index]), distances)
        one_shot = (math.log(target.channels + 1), 0)
        line = self.spec.column_temperature if held_out.usable.any() else one_shot
        calibration = target.calibrate(held_out, self.spec.prior(line, target.channels))
        state = learner.condition(examples.context_for(learner))
        return Solution(learner, state, calibration, held_out=held_out.outputs)

    def certify(self, learner: DiagonalAttention, examples: Examples, x: Tensor) -> Tensor:
        margin = nearest_label_margins(
            x, examples.x, examples.y.unique(dim=0, return_inverse=True)[1]
        )
        # A class wins by a majority, but a number is exact only once its rivals are negligible.
        rival_weight = 1.0 if isinstance(examples.coder, ClassCoder) else torch.finfo(x.dtype).eps
        return is_vote_certified(margin, learner.spec.xi1, len(examples), rival_weight=rival_weight)

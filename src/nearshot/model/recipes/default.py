"""The default: kernel ridge regression, as one Newton step of functional gradient descent.

Embeddings get one learner, whose few settings are chosen by leave-one-out likelihood. Columns get
several that err in different ways, with automatic relevance determination. They form an ensemble.
"""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from nearshot.calibration.base import CalibrationPrior
from nearshot.calibration.temperature import TemperatureScaling
from nearshot.core.cores import parallel_map, threads_for
from nearshot.learners import newton
from nearshot.learners.ensemble import Ensemble
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.landmarks import LandmarkDescent, count_affordable_landmarks
from nearshot.learners.self_training import SelfTraining, confidence_matching_factor
from nearshot.model.examples import Examples
from nearshot.model.recipes.columns import ColumnTuner
from nearshot.model.recipes.embeddings import Choice, EmbeddingTuner, Grid
from nearshot.model.recipes.links import LinkChooser
from nearshot.model.recipes.names import Trust
from nearshot.model.recipes.recipe import MemberWeight, Recipe, Solution, Tuning
from nearshot.notices import Notice, notify
from nearshot.progress import collect_with_progress
from nearshot.targets.classes import ClassCoder
from nearshot.targets.coder import Coder
from nearshot.targets.numbers import NumberCoder
from nearshot.targets.ratings import RatingCoder


class LandmarksUsed(Notice):
    examples: int
    says = (
        "With {examples:,} examples, attention goes through landmark examples. That is an "
        "approximation, and makes explanations slower and less sharp."
    )
    severity = "routine"


def _has_classes(examples: Examples) -> bool:
    return isinstance(examples.coder, ClassCoder) and not isinstance(examples.coder, RatingCoder)


class Default(Recipe):
    class Spec(Recipe.Spec, ColumnTuner):
        embeddings: EmbeddingTuner = EmbeddingTuner()
        links: LinkChooser = LinkChooser()
        leaky_width: int = 2
        """Columns for each example, past which held-out outputs of a wide table refit the mean.

        Centred rows and labels both sum to zero, and so many columns let a held-out label be read
        off the sum of the others.
        """

        # Conditioning
        share_power: float = 4
        """A member's share is its held-out error to minus this power."""
        rows_per_power: int = 50
        most_exact: int = 5000
        """Exact conditioning is cubic in the examples. Past this many, landmarks are quicker."""
        landmarks: int = 3000
        """At least. There are more where they cost no more than the largest exact fit."""
        most_remembered: int = 1000
        """Past this many examples, the n² factor is kept only once some have been added."""
        self_training: SelfTraining = SelfTraining()

        # Calibration
        text_softening: tuple[float, float] = (0.7, 1.2)
        """One temperature is too sure of a large lead in text, and too unsure of a small one."""
        text_temperature_sd: float = 0.4
        one_shot_text_temperature: tuple[float, float] = (13, 0.3)
        one_shot_factor: float = 1.4
        """A lone example pulls the output less far than several do."""

    spec: Spec
    name = "auto"
    reads_names = True

    # Tuning

    def choose_link(self, examples: Examples) -> Coder:
        if not (isinstance(target := examples.coder, NumberCoder) and target.link):
            return target
        link = self.spec.links.choose(examples, self._probe)
        return target if link == target.link else type(target)(link)

    def _probe(self, examples: Examples) -> FunctionalGD:
        if examples.layout.embeddings and not examples.layout.n_plain:
            usual = {
                name: grid[0][0] for name, grid in self.spec.embeddings.grids(examples).items()
            }
            return self._built(examples, usual | {"trust": 0})
        return self.spec.column_learner(self.spec.links.probe, examples)[0]

    def tune(self, examples: Examples) -> Tuning:
        members, trust = [], Trust()
        if examples.layout.embeddings:
            member, trust = self._embedding_member(examples, self.spec.embeddings.grids(examples))
            members.append((member, MemberWeight()))
        if examples.layout.n_plain or not members:
            tuned = partial(self.spec.column_learner, examples=examples)
            work = 50 * len(examples) ** 3
            wanted = self.spec.members_for(examples)
            members += collect_with_progress(
                "Tuning", parallel_map(tuned, wanted, work), len(wanted)
            )
        learners, standings = zip(*members, strict=True)
        return Tuning(Ensemble.from_members(list(learners)), len(examples), trust, standings)

    def _embedding_member(
        self, examples: Examples, grids: dict[str, Grid]
    ) -> tuple[FunctionalGD, Trust]:
        tuner = self.spec.embeddings
        prior = self.spec.prior(self.spec.embedding_temperature, examples.coder.channels)
        best = tuner.search(examples, grids, self._built, prior)
        return self._built(examples, best), tuner.trust(examples, best)

    def _built(self, examples: Examples, choice: Choice) -> FunctionalGD:
        return self.spec.embeddings.learner(examples, choice)

    # Conditioning

    def condition(
        self, tuning: Tuning, examples: Examples, distances: Tensor, earlier: Solution | None = None
    ) -> Solution:
        tuned, context, merged = tuning.learner.members, examples.context, examples.merged()
        n, work = len(examples), (earlier and earlier.work) or [None] * len(tuned)
        merged = merged if n <= self.spec.most_exact else merged.take(slice(len(distances)))

        widest = max(self.spec.widest_with_own_scales, self.spec.leaky_width * n)
        is_leaky = examples.layout.n_plain > widest and len(merged.x) > 2

        def solved(place: int) -> tuple[FunctionalGD, Any, Tensor, newton.IncrementalFactor | None]:
            member = self.spec.embeddings.started(tuned[place], examples, tuning.trust, not place)
            if isinstance(member := self._sized(member, examples, len(tuned)), LandmarkDescent):
                routed = member.condition(context)
                return member, routed, member.leave_one_out(routed, merged), None
            is_kept = earlier or n <= self.spec.most_remembered
            if not is_kept and newton.count_linear_features(member) < n / 4:
                return member, *newton.condition_linear(member, context, examples.group), None
            state, held_out, factor = newton.condition(
                member, context, examples.group, work[place], refit_mean=is_leaky
            )
            return member, state, held_out, factor if is_kept else None

        added = n - len(work[0].solved) if work[0] else n
        each = parallel_map(solved, range(len(tuned)), added * n * (n + context.x.shape[1]))
        # One member has a bar of its own, if it is slow.
        found = collect_with_progress("Fitting", each, len(tuned)) if len(tuned) > 1 else each
        members, states, outputs, factors = map(list, zip(*found, strict=True))
        if n and merged.x[-1].equal(merged.x[0]) and (merged.x == merged.x[0]).all():
            # Nothing tells the rows apart, so each gets the mean, with or without itself.
            outputs = [context.y.mean(dim=0).expand_as(merged.y)] * len(members)

        learner, averaged = self._weighed(members, outputs, merged.y, tuning, examples)
        held_out_rows = examples.held_out(averaged, distances)
        prior = self._prior(examples, is_one_shot=not held_out_rows.usable.any())
        prior = self.spec.embeddings.names.expecting(prior, tuning.trust)
        calibration = examples.coder.calibrate(held_out_rows, prior)
        # Column scales were tuned on those very examples, and a pool's labels come from them.
        is_fair = not examples.layout.n_plain and examples.pool is None
        fair = held_out_rows.outputs if is_fair else None
        solution = Solution(learner, states, calibration, tuple(filter(None, factors)), fair)
        if examples.pool is not None:
            with threads_for((n + len(examples.pool)) ** 3):
                solution = self._self_trained(solution, examples, examples.pool)
        return self._in_precision_of(examples, solution)

    def _sized(self, learner: FunctionalGD, examples: Examples, sharing: int) -> FunctionalGD:
        """The learner itself or, for a large context, the same through landmarks."""
        if len(examples) <= self.spec.most_exact:
            return learner
        spec = self.spec
        affordable = count_affordable_landmarks(
            len(examples), spec.most_exact, spec.familiarity.most_held_out
        )
        landmarks = max(affordable, spec.landmarks // min(2, sharing))
        landmarks = int(
            min(landmarks, max(512, 2 * newton.count_linear_features(learner)))
        )  # To span them.
        return LandmarkDescent.from_exact(learner, min(landmarks, self.spec.most_exact))

    def _weighed(
        self,
        members: list[FunctionalGD],
        outputs: list[Tensor],
        codes: Tensor,
        tuning: Tuning,
        examples: Examples,
    ) -> tuple[Ensemble, Tensor]:
        """The ensemble and its held-out outputs, from those of its members."""
        shares, optimisms = zip(*(tuning.standings or [MemberWeight()] * len(members)), strict=True)
        tuned_part = min(1, tuning.n_examples / max(1, len(examples)))
        outputs = [
            output if optimism == 1 else codes.lerp(output, optimism**tuned_part)
            for output, optimism in zip(outputs, optimisms, strict=True)
        ]
        errors = torch.stack([(output - codes).square().mean().nan_to_num() for output in outputs])
        evidence = (errors + 1e-300).log() * -self._share_power(examples)
        learner = Ensemble.from_members(members, errors.new_tensor(shares).log() + evidence)
        return learner, learner.average(outputs)

    def _share_power(self, examples: Examples) -> float:
        spec, rows = self.spec, len(examples.first_of_group)
        if examples.layout.embeddings:
            return spec.share_power
        if _has_classes(examples):  # The members' errors differ too little to choose by.
            return 0
        # With few rows, held-out error is so noisy that it should hardly move the vote.
        return min(spec.share_power, rows / spec.rows_per_power)

    def _prior(self, examples: Examples, is_one_shot: bool) -> CalibrationPrior:
        spec, layout, channels = self.spec, examples.layout, examples.coder.channels
        if layout.has_text and not layout.n_plain:
            return spec.prior(
                spec.one_shot_text_temperature if is_one_shot else spec.embedding_temperature,
                channels,
                temperature_sd=spec.text_temperature_sd,
                softening=spec.text_softening,
            )
        line = spec.embedding_temperature if layout.embeddings else spec.column_temperature
        factor = spec.one_shot_factor if is_one_shot and layout.embeddings else 1
        # Column scales were tuned on the very examples that are held out.
        inflation = 1 + len(examples.first_of_group) ** -0.5 if layout.n_plain else 1
        return spec.prior(line, channels, factor, inflation=inflation)

    def self_trains(self, examples: Examples) -> bool:
        is_exact = len(examples) <= self.spec.most_exact
        has_embeddings = bool(examples.layout.embeddings)
        return is_exact and has_embeddings and _has_classes(examples)

    def _self_trained(self, solution: Solution, examples: Examples, pool: Tensor) -> Solution:
        learner, states, scaling = solution.learner, solution.state, solution.calibration
        assert isinstance(learner, Ensemble)
        assert isinstance(scaling, TemperatureScaling)
        pool, first = pool[: self.spec.self_training.most_rows], learner.members[0]
        before = scaling(learner.predict(states, pool))
        prior = self.spec.prior(self.spec.embedding_temperature, examples.coder.channels)
        self.spec.self_training.add_soft_anchors(first, examples.merged(), pool, prior.temperature)
        learner = Ensemble.from_members(learner.members, learner.log_shares)
        states = [first.condition(examples.context), *states[1:]]
        stretch = confidence_matching_factor(before, scaling(learner.predict(states, pool)))
        temperature, bias = scaling.temperature * stretch, scaling.bias * stretch
        scaling = replace(scaling, temperature=temperature, bias=bias)
        return solution._replace(learner=learner, state=states, calibration=scaling)

    def _in_precision_of(self, examples: Examples, solution: Solution) -> Solution:
        """Landmarks stay in float64: their coefficients are large, and cancel."""
        if len(examples) > self.spec.most_exact:
            notify(LandmarksUsed(len(examples)))
        elif examples.x.dtype != torch.float64:
            learner = copy.deepcopy(solution.learner).to(examples.x.dtype)
            state = learner.restore_state(
                examples.context_for(learner), learner.export_state(solution.state)
            )
            return solution._replace(learner=learner, state=state)
        return solution

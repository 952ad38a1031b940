"""The default recipe: kernel ridge regression, as one Newton step of functional gradient descent.

The learner is an ensemble, and each of its *members* is a kernel ridge regression on the labels'
codes. Embeddings of text or images get one member, whose few settings are chosen by leave-one-out
likelihood. Plain columns get several members that err in different ways, each with column scales
from automatic relevance determination.

`Default.tune` searches for those settings. `Default.condition` then solves each member in closed
form, which also gives every example's leave-one-out output. Those outputs set the members' shares
of the ensemble, and calibrate its confidence.
"""

import copy
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import torch
from torch import Tensor

from nearshot.calibration.base import Calibration, CalibrationPrior
from nearshot.calibration.temperature import TemperatureScaling
from nearshot.core.cores import parallel_map, threads_for
from nearshot.core.episodes import Context
from nearshot.features.layout import Span
from nearshot.learners import newton
from nearshot.learners.ensemble import Ensemble
from nearshot.learners.functional_gd import Expansion, KernelDescent
from nearshot.learners.heads import HeadSpec
from nearshot.learners.landmarks import LandmarkDescent, count_affordable_landmarks
from nearshot.learners.self_training import SelfTraining, confidence_matching_factor
from nearshot.model.examples import Examples
from nearshot.model.recipes.class_names import Trust
from nearshot.model.recipes.columns import ColumnTuner
from nearshot.model.recipes.embeddings import (
    ChosenSettings,
    EmbeddingTuner,
    Grid,
    compute_held_out_loss,
)
from nearshot.model.recipes.guess_prior import GuessTuner
from nearshot.model.recipes.links import LinkChooser
from nearshot.model.recipes.recipe import MemberWeight, Recipe, Solution, Tuning
from nearshot.model.recipes.words import WordTuner
from nearshot.notices import Notice, notify
from nearshot.progress import collect_with_progress
from nearshot.targets.classes import ClassCoder
from nearshot.targets.coder import Coder, HeldOut
from nearshot.targets.numbers import NumberCoder
from nearshot.targets.ratings import RatingCoder

_TUNING_COST_IN_SOLVES = 50
"""Roughly how many times n³ operations tuning takes. It only decides whether to use threads."""
_MIN_EXAMPLES_PER_LINEAR_FEATURE = 4
"""With more examples than this for each feature, a linear member is solved in feature space."""
_LANDMARKS_PER_LINEAR_FEATURE = 2
"""A linear member needs only enough landmarks to span its features."""
_MIN_LINEAR_LANDMARKS = 512


class LandmarksUsed(Notice):
    """There are too many examples for an exact solution, so the model is an approximation."""

    examples: int
    says = (
        "With {examples:,} examples, attention goes through landmark examples. That is an "
        "approximation, and makes explanations slower and less sharp."
    )
    severity = "routine"


class _SolvedMember(NamedTuple):
    """One member of the ensemble, conditioned on the examples."""

    learner: KernelDescent
    state: Expansion
    held_out_outputs: Tensor
    """The output for each group of copies when it is left out: (group, channel)."""
    factor: newton.IncrementalFactor | None = None
    """The factorised system, if it is kept so that examples can be added quickly."""


class Default(Recipe):
    """The recipe that `learner="auto"` names: an ensemble of kernel ridge regressions."""

    class Spec(Recipe.Spec, ColumnTuner):
        """Every constant of the default recipe. Those for plain columns come from `ColumnTuner`."""

        embeddings: EmbeddingTuner = EmbeddingTuner()
        words: WordTuner = WordTuner()
        guesses: GuessTuner = GuessTuner()
        links: LinkChooser = LinkChooser()
        leaky_width: int = 2
        """Past this many features an example, a wide table's held-out outputs refit the mean.

        Centred rows and labels both sum to zero, so that many features would otherwise let a
        held-out label be read off the sum of the others.
        """

        # Conditioning
        share_power: float = 4
        """A member's share is multiplied by its held-out squared error to minus this power."""
        rows_per_power: int = 50
        """With no embeddings, that power is at most the number of distinct examples over this."""
        text_boosts: tuple[float, ...] = (0, 1.5, 3, 4.5)
        """What may be added to the log share of the text's learner, beside other columns."""
        most_exact: int = 5000
        """The most examples to solve exactly, which takes cubic time. More go through landmarks."""
        landmarks: int = 3000
        """The fewest landmarks for a lone member. Each of several members gets half as many.

        There are more where they cost no more than the largest exact fit.
        """
        most_remembered: int = 1000
        """Past this many examples, the n² factor of a solve is kept only once some are added."""
        self_training: SelfTraining = SelfTraining()

        # Calibration
        text_softening: tuple[float, float] = (0.7, 1.2)
        """The prior's `softening` for text, which lets the temperature vary with a class's lead.

        One temperature is too sure of a large lead in text, and too unsure of a small one.
        """
        text_temperature_sd: float = 0.4
        """The prior's standard deviation of the log temperature, for text."""
        one_shot_text_temperature: tuple[float, float] = (13, 0.3)
        """(a, b) in the temperature a + b ln K, for text with no example that can be held out."""
        caption_temperature: tuple[float, float] = (9, 0.45)
        """(a, b) in that formula, for images that are compared with the classes' names."""
        one_shot_factor: float = 1.4
        """What multiplies the temperature of other embeddings, if no example can be held out.

        A lone example pulls the output less far than several do.
        """

    spec: Spec
    name = "auto"
    reads_class_names = True
    reads_guesses = True

    @property
    def rare_class(self) -> str | None:
        """Return the class that the prior mean presumes rows not to have, if there is one."""
        return self.spec.embeddings.names.rare_class

    # The two steps

    def tune(self, examples: Examples) -> Tuning:
        """Search for the settings of each kernel ridge learner in the ensemble.

        There is one learner for any embeddings of text or images, and several for any other
        columns, such as numbers and categories. The result holds the unfitted ensemble, the number
        of examples, the trust in class names, and each learner's starting weight.
        """
        members: list[tuple[KernelDescent, MemberWeight]] = []
        trust = Trust()
        if examples.layout.embeddings:
            grids = self.spec.embeddings.make_grids(examples)
            learner, trust = self._tune_embedding_member(examples, grids)
            members.append((learner, MemberWeight()))
        if examples.layout.n_plain or not members:
            members += self._tune_column_members(examples)
        learners, weights = zip(*members, strict=True)
        return Tuning(Ensemble.from_members(list(learners)), len(examples), trust, weights)

    def condition(
        self, tuning: Tuning, examples: Examples, distances: Tensor, earlier: Solution | None = None
    ) -> Solution:
        """Fit each tuned learner of the ensemble to the examples, weigh them, and calibrate.

        The weights and the calibration come from leave-one-out outputs. Any unlabelled rows then
        join by self-training. `distances` says how far each of the first examples, which calibrate,
        lies from the others. `earlier` is the solution from before the last examples were added, if
        any.
        """
        groups = self._select_held_out_groups(examples, n_calibrating=len(distances))
        members = self._solve_members(tuning, examples, groups, earlier)
        ensemble, held_out_outputs = self._weigh_members(
            members, groups.y, tuning, examples, distances
        )
        held_out = examples.collect_held_out(held_out_outputs, distances)
        calibration = self._calibrate(held_out, examples, tuning.trust)

        states = [member.state for member in members]
        if examples.unlabelled_features is not None:
            with threads_for((len(examples) + len(examples.unlabelled_features)) ** 3):
                ensemble, states, calibration = self._self_train(
                    ensemble, states, calibration, examples, examples.unlabelled_features
                )

        factors = tuple(member.factor for member in members if member.factor is not None)
        honest_outputs = held_out.outputs if _is_leave_one_out_honest(examples) else None
        solution = Solution(ensemble, states, calibration, factors, honest_outputs)
        return self._finish_solution(solution, examples)

    # Features that must earn their place

    def tries_words(self, examples: Examples) -> bool:
        """Return whether a head on words could get any weight with these examples of text."""
        return bool(examples.can_hold_out.any()) or not self.spec.words.is_optional

    def tune_words(self, tuning: Tuning, examples: Examples) -> Tuning | None:
        """Return `tuning` with a head on words in the text's member, or None if that is no help."""
        subset = self.spec.embeddings.select_search_subset(examples)

        def widen(weight: float) -> Tuning:
            """Return the tuning in which the head on words has this weight."""
            head = _make_linear_head(examples.layout.words, weight, packed=True)
            return _widen(tuning, examples, [head])

        def compute_loss(weight: float) -> float:
            """Return the held-out loss of the text's member, if the words have this weight."""
            return self._compute_loss(widen(weight), subset, n_members=1)

        weight = self.spec.words.search(compute_loss, len(subset))
        return widen(weight) if weight else None

    def tune_guesses(self, tuning: Tuning, examples: Examples) -> Tuning | None:
        """Return `tuning` with the guesses in every member, or None if they do not help."""
        subset = self.spec.embeddings.select_search_subset(examples)
        n_members = len(tuning.member_weights)

        def widen(trust: float, weight: float) -> Tuning:
            """Return the tuning with this trust in the guesses, and this weight for their head."""
            head = _make_linear_head(examples.layout.guesses, weight, packed=False)
            widened = _widen(tuning, examples, [head] * n_members)
            return widened._replace(trust=tuning.trust._replace(guesses=trust))

        def compute_loss(trust: float, weight: float) -> float:
            """Return the members' held-out loss with these two settings."""
            return self._compute_loss(widen(trust, weight), subset, n_members)

        tuner = self.spec.guesses
        if not examples.can_hold_out.any():
            return widen(tuner.trusts[0][0], tuner.head_weights[0][0])
        trust, weight = tuner.search(compute_loss)
        return widen(trust, weight) if trust or weight else None

    def _compute_loss(self, tuning: Tuning, examples: Examples, n_members: int) -> float:
        """Return the leave-one-out loss of the first `n_members` tuned members, in nats."""
        assert isinstance(tuning.learner, Ensemble)
        spec = self.spec
        learners = [
            spec.embeddings.build_with_prior_mean(
                member, examples, tuning.trust, has_anchors=index == 0
            )
            for index, member in enumerate(tuning.learner.members[:n_members])
        ]
        line = spec.embedding_temperature if examples.layout.embeddings else spec.column_temperature
        prior = spec.make_calibration_prior(line, examples.coder.channels)
        return compute_held_out_loss(learners, examples, prior, tuning.trust)

    # Choosing a link

    def choose_link(self, examples: Examples) -> Coder:
        """Return the coder (the mapping of labels to tensors) with the best link for a number.

        The link is the scale on which the number is learned: itself, its square root or its
        logarithm. If the target is not a number that is never negative, or the link does not
        change, return the examples' own coder.
        """
        coder = examples.coder
        if not (isinstance(coder, NumberCoder) and coder.link):
            return coder
        link = self.spec.links.choose(examples, self._build_link_probe)
        return coder if link == coder.link else type(coder)(link)

    def _build_link_probe(self, examples: Examples) -> KernelDescent:
        """Return a cheap learner with which to compare transforms of a numeric target.

        It stands in for the ensemble, and each transform, such as a logarithm, is judged by its
        held-out errors. For embeddings alone, it is not tuned at all.
        """
        if examples.layout.embeddings and not examples.layout.n_plain:
            grids = self.spec.embeddings.make_grids(examples)
            defaults = {name: grid[0][0] for name, grid in grids.items()}
            return self._build_learner(examples, defaults | {"trust": 0})
        learner, _ = self.spec.tune_column_member(self.spec.links.probe, examples)
        return learner

    # Tuning

    def _tune_embedding_member(
        self, examples: Examples, grids: dict[str, Grid]
    ) -> tuple[KernelDescent, Trust]:
        """Tune the ensemble's learner for embeddings, by trying each setting's values in `grids`.

        `grids` maps a setting's name to (value, penalty) pairs. Return the best learner, still
        unfitted, and how much weight it should give to the names of the classes.
        """
        tuner = self.spec.embeddings
        prior = self.spec.make_calibration_prior(
            self.spec.embedding_temperature, examples.coder.channels
        )
        best = tuner.search(examples, grids, self._build_learner, prior)
        return self._build_learner(examples, best), tuner.make_trust(examples, best)

    def _build_learner(self, examples: Examples, settings: ChosenSettings) -> KernelDescent:
        """Build a kernel ridge learner over the examples' embeddings, without fitting it yet.

        `settings` gives the kernels' weights and the ridge penalty by name, such as "decay".
        """
        return self.spec.embeddings.build_learner(examples, settings)

    def _tune_column_members(self, examples: Examples) -> list[tuple[KernelDescent, MemberWeight]]:
        """Tune the ensemble's learners for columns other than text and images, in parallel.

        Return each learner with its weight in the ensemble.
        """
        member_specs = self.spec.select_column_members(examples)
        tune_member = partial(self.spec.tune_column_member, examples=examples)
        operations = _TUNING_COST_IN_SOLVES * len(examples) ** 3
        members = parallel_map(tune_member, member_specs, operations)
        return collect_with_progress("Tuning", members, len(member_specs))

    # Solving the members

    def _needs_landmarks(self, examples: Examples) -> bool:
        """Return whether there are too many examples to solve the ridge regression exactly.

        It is then approximated by Nyström's method, through a subset of them called landmarks.
        """
        return len(examples) > self.spec.most_exact

    def _select_held_out_groups(self, examples: Examples, n_calibrating: int) -> Context:
        """Return the examples that get leave-one-out outputs, with copies merged into one row.

        That is all the merged rows, or only the first `n_calibrating` if there are too many
        examples to solve exactly.
        """
        groups = examples.merged_context()
        return groups.take(slice(n_calibrating)) if self._needs_landmarks(examples) else groups

    def _solve_members(
        self, tuning: Tuning, examples: Examples, groups: Context, earlier: Solution | None
    ) -> list[_SolvedMember]:
        """Fit each tuned learner of the ensemble to the examples, in parallel.

        Return a record for each: the learner, its fitted state, any reusable factorisation, and its
        leave-one-out outputs for `groups`, the examples with their copies merged. `earlier` is the
        solution from before the last examples were added, if there is one.
        """
        assert isinstance(tuning.learner, Ensemble)
        tuned_members = tuning.learner.members
        n_members = len(tuned_members)
        n_examples = len(examples)
        context = examples.context
        earlier_factors = earlier.factors if earlier else ()
        keeps_factor = earlier is not None or n_examples <= self.spec.most_remembered

        def solve(index: int) -> _SolvedMember:
            """Give the ensemble's learner at `index` a prior mean, and fit it to the examples."""
            learner = self.spec.embeddings.build_with_prior_mean(
                tuned_members[index], examples, tuning.trust, has_anchors=index == 0
            )
            learner = self._route_through_landmarks(learner, examples, n_members)
            factor = earlier_factors[index] if earlier_factors else None
            return self._solve_member(learner, examples, groups, factor, keeps_factor=keeps_factor)

        n_unsolved = n_examples - len(earlier_factors[0].solved) if earlier_factors else n_examples
        operations = n_unsolved * n_examples * (n_examples + context.x.shape[1])
        solving = parallel_map(solve, range(n_members), operations)
        if n_members > 1:
            members = collect_with_progress("Fitting", solving, n_members)
        else:  # A lone member shows a progress bar of its own, if it is slow.
            members = list(solving)

        if n_examples and _are_all_rows_equal(groups.x):
            # Nothing tells the rows apart, so each gets the mean label, with or without itself.
            mean = context.y.mean(dim=0).expand_as(groups.y)
            return [member._replace(held_out_outputs=mean) for member in members]
        return members

    def _solve_member(
        self,
        learner: KernelDescent,
        examples: Examples,
        groups: Context,
        earlier_factor: newton.IncrementalFactor | None,
        *,
        keeps_factor: bool,
    ) -> _SolvedMember:
        """Fit one learner of the ensemble to the examples, by the solver that suits it.

        The result holds the learner, its fitted state, and its leave-one-out outputs for `groups`,
        the examples with their copies merged. `earlier_factor` is its factorised kernel matrix from
        before the last examples were added, if that is known. With `keeps_factor`, an exact solver
        returns the factor for all the examples, to speed up adding more.
        """
        context = examples.context
        if isinstance(learner, LandmarkDescent):
            landmark_state = learner.condition(context)
            outputs = learner.leave_one_out(landmark_state, examples.group, len(groups.x))
            return _SolvedMember(learner, landmark_state, outputs)

        max_features = len(examples) / _MIN_EXAMPLES_PER_LINEAR_FEATURE
        if not keeps_factor and newton.count_linear_features(learner) < max_features:
            state, outputs = newton.condition_linear(learner, context, examples.group)
            return _SolvedMember(learner, state, outputs)

        max_width = max(self.spec.widest_with_own_scales, self.spec.leaky_width * len(examples))
        mean_leaks_labels = examples.layout.n_plain > max_width and len(groups.x) > 2
        state, outputs, factor = newton.condition(
            learner, context, examples.group, earlier_factor, refit_mean=mean_leaks_labels
        )
        return _SolvedMember(learner, state, outputs, factor if keeps_factor else None)

    def _route_through_landmarks(
        self, learner: KernelDescent, examples: Examples, n_members: int
    ) -> KernelDescent:
        """Return `learner`, or its Nyström approximation if there are too many examples to solve.

        The approximation uses the kernels of only some examples, the landmarks. `n_members` is the
        size of the learner's ensemble, since each of several learners gets fewer landmarks.
        """
        if not self._needs_landmarks(examples):
            return learner
        spec = self.spec
        n_affordable = count_affordable_landmarks(
            len(examples), spec.most_exact, spec.familiarity.most_held_out
        )
        n_wanted = max(n_affordable, spec.landmarks // min(2, n_members))
        # This is infinite unless all the heads are linear.
        n_spanning = _LANDMARKS_PER_LINEAR_FEATURE * newton.count_linear_features(learner)
        n_useful = max(_MIN_LINEAR_LANDMARKS, n_spanning)
        return LandmarkDescent.from_exact(learner, int(min(n_wanted, n_useful, spec.most_exact)))

    # Weighing the members

    def _weigh_members(
        self,
        members: list[_SolvedMember],
        codes: Tensor,
        tuning: Tuning,
        examples: Examples,
        distances: Tensor,
    ) -> tuple[Ensemble, Tensor]:
        """Join the fitted learners in an ensemble that favours those with small held-out errors.

        `tuning` gives their starting weights, and corrects their errors for optimism. `codes` holds
        the true target vectors that their held-out outputs are compared with, a row for each group
        of copies. `distances` is as for `condition`. Return the ensemble, and its own held-out
        outputs, which have the shape of `codes`: (group, channel).
        """
        weights = tuning.member_weights or [MemberWeight()] * len(members)
        # Held-out errors are too small only on the examples that tuning saw.
        tuned_fraction = min(1, tuning.n_examples / max(1, len(examples)))
        outputs = []
        for member, weight in zip(members, weights, strict=True):
            output = member.held_out_outputs
            if weight.optimism != 1:  # Stretch each error, by moving the output from its code.
                output = codes.lerp(output, weight.optimism**tuned_fraction)
            outputs.append(output)

        errors = torch.stack([(output - codes).square().mean().nan_to_num() for output in outputs])
        log_evidence = (errors + 1e-300).log() * -self._choose_share_power(examples)
        log_prior = errors.new_tensor([weight.share for weight in weights]).log()
        learners = [member.learner for member in members]
        log_shares = log_prior + log_evidence
        if examples.layout.has_text and examples.layout.n_plain and has_unordered_classes(examples):
            log_shares = self._raise_text_share(log_shares, outputs, examples, distances)
        ensemble = Ensemble.from_members(learners, log_shares)
        return ensemble, ensemble.average(outputs)

    def _raise_text_share(
        self, log_shares: Tensor, outputs: list[Tensor], examples: Examples, distances: Tensor
    ) -> Tensor:
        """Return `log_shares`, with the text's learner raised as far as held-out likelihood gains.

        A text moves the outputs only a little, even where it decides the class. So squared error
        favours a column that is often wrong over a text that is seldom wrong. `outputs` holds each
        learner's held-out outputs, the text's first.
        """
        prior = self._choose_calibration_prior(examples, is_one_shot=False)
        stacked = torch.stack(outputs, dim=-1)
        is_text = torch.arange(len(outputs), device=log_shares.device) == 0

        def compute_loss(candidate: Tensor) -> float:
            """Return the held-out loss of the ensemble with these log shares, in nats."""
            held_out = examples.collect_held_out(stacked @ candidate.softmax(dim=0), distances)
            return examples.coder.held_out_loss(held_out, prior)

        candidates = [log_shares + boost * is_text for boost in self.spec.text_boosts]
        return min(candidates, key=compute_loss)

    def _choose_share_power(self, examples: Examples) -> float:
        """Return the exponent p by which held-out errors sway the weights in the ensemble.

        Each learner's weight is divided by its held-out mean squared error to the power p. At 0,
        the learners keep the weights that tuning gave them. It is the spec's `share_power` if there
        are embeddings. Otherwise it is 0 for unordered classes, and for other targets grows with
        the number of distinct examples, up to `share_power`.
        """
        if examples.layout.embeddings:
            return self.spec.share_power
        if has_unordered_classes(examples):  # The members' errors differ too little to choose by.
            return 0
        # With few rows, held-out error is so noisy that it should hardly move the vote.
        n_distinct = len(examples.first_of_group)
        return min(self.spec.share_power, n_distinct / self.spec.rows_per_power)

    # Calibrating

    def _calibrate(self, held_out: HeldOut, examples: Examples, trust: Trust) -> Calibration:
        """Fit the map from the ensemble's outputs to logits or intervals, on held-out outputs.

        `trust` is the weight given to the classes' names. If it is not zero, the classes'
        frequencies are smoothed.
        """
        prior = self._choose_calibration_prior(examples, is_one_shot=not held_out.usable.any())
        prior = self.spec.embeddings.names.match_class_frequencies(prior, examples, trust)
        return examples.coder.calibrate(held_out, prior)

    def _choose_calibration_prior(
        self, examples: Examples, *, is_one_shot: bool
    ) -> CalibrationPrior:
        """Return the prior over the calibration's temperature that suits the examples' features.

        Text alone, images with names, other embeddings, and columns with no embedding each have
        their own. `is_one_shot` says that no example can be held out, as when each class has one.
        """
        spec = self.spec
        layout = examples.layout
        n_channels = examples.coder.channels
        if layout.has_text and not layout.n_plain:
            return spec.make_calibration_prior(
                spec.one_shot_text_temperature if is_one_shot else spec.embedding_temperature,
                n_channels,
                temperature_sd=spec.text_temperature_sd,
                softening=spec.text_softening,
            )
        if layout.captioned and examples.class_name_features is not None:
            return spec.make_calibration_prior(spec.caption_temperature, n_channels)
        line = spec.embedding_temperature if layout.embeddings else spec.column_temperature
        factor = spec.one_shot_factor if is_one_shot and layout.embeddings else 1
        # Column scales were tuned on the very examples that are held out.
        inflation = 1 + len(examples.first_of_group) ** -0.5 if layout.n_plain else 1
        return spec.make_calibration_prior(line, n_channels, factor, inflation=inflation)

    # Learning from unlabelled rows

    def can_self_train(self, examples: Examples) -> bool:
        """Return whether a fit on these examples can also learn from unlabelled rows.

        It can if the rows have embeddings, the task is ordinary classification (not ratings or sets
        of labels), and the examples are few enough to solve the ridge regression exactly.
        """
        if self._needs_landmarks(examples) or not examples.layout.embeddings:
            return False
        return has_unordered_classes(examples)

    def _self_train(
        self,
        ensemble: Ensemble,
        states: list[Expansion],
        calibration: Calibration,
        examples: Examples,
        pool: Tensor,
    ) -> tuple[Ensemble, list[Expansion], Calibration]:
        """Add the unlabelled rows `pool`, with predicted soft labels, as further examples.

        `pool` holds their features, and is cut to a maximum number of rows. Only the ensemble's
        learner for embeddings gets them, and it is changed in place. `states` holds each learner's
        fitted coefficients. Return the new ensemble, the new states, and the calibration, rescaled
        so that the mean confidence on the pool stays as it was.
        """
        assert isinstance(calibration, TemperatureScaling)
        self_training = self.spec.self_training
        pool = pool[: self_training.most_rows]
        logits_before = calibration(ensemble.predict(states, pool))

        member = ensemble.members[0]
        prior = self.spec.make_calibration_prior(
            self.spec.embedding_temperature, examples.coder.channels
        )
        self_training.add_soft_anchors(member, examples.merged_context(), pool, prior.temperature)
        # The ensemble's spec must count the new anchors.
        ensemble = Ensemble.from_members(ensemble.members, ensemble.log_shares)
        states = [member.condition(examples.context), *states[1:]]

        logits_after = calibration(ensemble.predict(states, pool))
        factor = confidence_matching_factor(logits_before, logits_after)
        rescaled = replace(
            calibration,
            temperature=calibration.temperature * factor,
            bias=calibration.bias * factor,
        )
        return ensemble, states, rescaled

    # Finishing

    def _finish_solution(self, solution: Solution, examples: Examples) -> Solution:
        """Convert a float64 solution to the precision of the examples' features.

        If there were too many examples to solve exactly, leave it in float64, and tell the user
        that it is an approximation. Its coefficients are then large and cancel, which float32 would
        spoil.
        """
        if self._needs_landmarks(examples):
            notify(LandmarksUsed(len(examples)))
            return solution
        if examples.x.dtype == torch.float64:
            return solution
        learner = copy.deepcopy(solution.learner).to(examples.x.dtype)
        context = examples.context_for(learner)
        state = learner.restore_state(context, learner.export_state(solution.state))
        return solution._replace(learner=learner, state=state)


def has_unordered_classes(examples: Examples) -> bool:
    """Return whether each example has one class, and the classes are not a rating's levels."""
    return isinstance(examples.coder, ClassCoder) and not isinstance(examples.coder, RatingCoder)


def _make_linear_head(span: Span | None, weight: float, *, packed: bool) -> HeadSpec | None:
    """Return the settings of a linear head on a `span` of features, or None if `weight` is 0."""
    return HeadSpec(kernel="linear", packed=packed, weight=weight, span=span) if weight else None


def _widen(tuning: Tuning, examples: Examples, heads: list[HeadSpec | None]) -> Tuning:
    """Return `tuning` for examples with further features. Its first members each gain a head."""
    assert isinstance(tuning.learner, Ensemble)
    members = [
        newton.build_wider_learner(member, examples.x.shape[1], head)
        for member, head in zip_longest(tuning.learner.members, heads)
    ]
    return tuning._replace(learner=Ensemble.from_members(members))


def _are_all_rows_equal(x: Tensor) -> bool:
    """Return whether every row of the matrix `x`, which must have some, equals the first."""
    # Comparing just two rows nearly always settles it.
    return x[-1].equal(x[0]) and bool((x == x[0]).all())


def _is_leave_one_out_honest(examples: Examples) -> bool:
    """Return whether these examples' leave-one-out outputs are as hard a test as new rows are.

    They are not if there are columns other than text and images, whose scales were tuned on those
    very examples. Nor are they if there are unlabelled rows, whose soft labels come from the
    examples.
    """
    return not examples.layout.n_plain and examples.unlabelled_features is None

"""The default recipe's member for embeddings: its heads, and the search for its few settings.

Few examples can tell little about settings. So each setting has a short grid of values, and moves
from its default only if the leave-one-out likelihood gains more than that value's *cost*, which
acts as its negative log prior. The settings are:

- "trust": how far to rely on a row's nearness to the names of the classes.
- "answers": how far to rely on the class that an instruction-tuned model names.
- "state": the weight of the head over that model's hidden state.
- "opening": the weight of the heads over a text's opening words.
- "decay": the ridge penalty.
"""

import math
from collections.abc import Callable, Sequence

import torch

from nearshot.calibration.base import CalibrationPrior
from nearshot.core.cores import parallel_map
from nearshot.core.specs import Settings, Shape
from nearshot.features.layout import Layout, Span
from nearshot.learners import newton
from nearshot.learners.functional_gd import KernelDescent
from nearshot.learners.heads import HeadSpec
from nearshot.model.examples import Examples
from nearshot.model.recipes.class_names import (
    NamePrior,
    Trust,
    add_name_anchors,
    measure_name_agreement,
    most_classes_have_examples,
)
from nearshot.model.recipes.guess_prior import add_guesses_to_prior_mean
from nearshot.targets.coder import HeldOut

Grid = tuple[tuple[float, float], ...]
"""A setting's possible values, the default first, each paired with its cost in nats."""
ChosenSettings = dict[str, float]
"""One value for each setting, under the names that the module's docstring lists."""
LearnerBuilder = Callable[[Examples, ChosenSettings], KernelDescent]

_OFF: Grid = ((0, 0),)
"""The grid of a setting that stays at zero."""
_MIN_EXAMPLES_PER_NAME_TO_CHECK = 3
"""With fewer examples a class, their agreement with the classes' names is not tested."""
_MIN_SEARCHED_PER_CLASS = 10
"""A search on a subset takes this many examples of a class, even if it must leave classes out."""
_MIN_STATE_VARIANCE = 0.01
"""A floor on the total variance of the hidden states, which keeps it safe to divide by."""


class EmbeddingTuner(Settings, validate_default=True):
    """The settings of the member for embeddings, and the procedures that build and tune it."""

    sharpness: float = 1.5
    """The scale of the kernel on embeddings, if none is of text."""
    text_sharpness: float = 2
    """The scale of the kernel for text, before it is divided by the encoder's variance."""
    name_trusts: Grid = ((1, 0), (2, 0.25), (0.25, 3), (0, 4))
    """The grid of the setting "trust"."""
    caption_trusts: Grid = ((1, 0), (0.25, 0.5), (0, 0.5))
    """That grid for images. It stops at 1: more scores well held out, but is worse on new rows."""
    unseen_cost: float = 6
    """For images, the extra cost of a trust under 1, which loses any class that has no example."""
    opening_weights: Grid = ((0.3, 0), (0, 2), (0.1, 1), (1, 2), (3, 4))
    """The grid of the setting "opening"."""
    one_shot_opening: float = 0.1
    """The value of "opening" when no example can be held out."""
    decays: Grid = ((0.05, 0), (0.3, 0.5), (1.5, 0.5))
    """The grid of the setting "decay"."""
    caption_decays: Grid = ((0.5, 0), (0.1, 1))
    """That grid for images that are compared with the classes' names.

    One picture is a far noisier guide to its class than a name is, so it should correct less.
    """
    early_caption_decay: float = 3
    """The decay for images until most classes have an example.

    It is high, since the few classes with examples would otherwise attract the others' images.
    """
    names: NamePrior = NamePrior()
    answer_trusts: Grid = ((0.15, 0), (0, 1), (0.5, 1))
    """The grid of the setting "answers"."""
    state_weights: Grid = ((3, 0), (1, 3), (0, 4))
    """The grid of the setting "state"."""
    state_sharpness: float = 0.25
    """The kernel on hidden states has twice this scale, divided by the states' variance."""
    name_check: tuple[float, float] = (2, 2.5)
    """(z, c): examples should favour their own class's name by z standard errors.

    For each standard error that they fall short, any trust in the names costs c more nats.
    """
    most_searched: int = 800
    """About the most examples that the search looks at."""
    enough_to_see_noise: int = 30
    """With fewer examples a class, choosing the weight decay does not repay its cost."""

    # Searching

    def make_grids(self, examples: Examples) -> dict[str, Grid]:
        """Return, by name, each setting's values that are worth trying on these examples.

        Each value is paired with its cost, a negative log prior, and the default comes first. If no
        example can be held out, each setting has just one value. The setting "trust", the weight of
        the classes' names, is left for `search` to add.
        """
        layout = examples.layout
        n_strata = examples.coder.n_strata
        can_see_noise = n_strata == 1 or len(examples) >= self.enough_to_see_noise * n_strata
        decays = self._make_decay_grid(examples)
        grids = {
            "answers": self.answer_trusts if layout.answers else _OFF,
            "state": self.state_weights if layout.states else _OFF,
            "opening": self.opening_weights if layout.openings else _OFF,
            "decay": decays if can_see_noise else decays[:1],
        }
        if examples.can_hold_out.any():
            return grids
        # A lone example, held out, is found by its name alone, which says nothing of the heads.
        defaults = {name: grid[:1] for name, grid in grids.items()}
        return defaults | {"state": _OFF, "opening": ((self.one_shot_opening, 0),)}

    def search(
        self,
        examples: Examples,
        grids: dict[str, Grid],
        build: LearnerBuilder,
        prior: CalibrationPrior,
    ) -> ChosenSettings:
        """Return the settings, of those tried, with the least leave-one-out loss plus costs.

        The result maps each setting's name to its value. `grids` maps a name to (value, cost)
        pairs, the default first, and a cost is a negative log prior. This is one pass of coordinate
        descent: over the weight of the classes' names, and then over each of `grids` in turn.
        `build` makes the learner for some settings, and `prior` is for the calibration under which
        its loss is measured, on about `most_searched` examples at most.
        """
        grids = {"trust": self._make_trust_grid(examples)} | grids
        costs = {name: dict(grid) for name, grid in grids.items()}
        values_by_setting = {name: list(cost_of_value) for name, cost_of_value in costs.items()}
        best = {name: values[0] for name, values in values_by_setting.items()}
        if not len(examples) or all(len(values) == 1 for values in values_by_setting.values()):
            return best
        subset = self.select_search_subset(examples)

        def compute_objective(settings: ChosenSettings) -> float:
            """Return the settings' negative log prior plus their leave-one-out loss, in nats."""
            trust = self.make_trust(subset, settings)
            learner = self.build_with_prior_mean(build(subset, settings), subset, trust)
            cost = sum(costs[name][value] for name, value in settings.items())
            return cost + compute_held_out_loss([learner], subset, prior, trust)

        best_objective = compute_objective(best)
        operations = len(subset) ** 2 * subset.x.shape[1]
        for name, values in values_by_setting.items():
            candidates = [best | {name: value} for value in values[1:]]
            objectives = parallel_map(compute_objective, candidates, operations)
            for candidate, objective in zip(candidates, objectives, strict=True):
                if objective < best_objective:
                    best = candidate
                    best_objective = objective
        return best

    def _make_decay_grid(self, examples: Examples) -> Grid:
        """Return the weight decays that suit these examples, each with its cost."""
        if not examples.layout.captioned or examples.class_name_features is None:
            return self.decays
        if most_classes_have_examples(examples.class_counts.tolist()):
            return self.caption_decays
        return ((self.early_caption_decay, 0),)

    def _make_trust_grid(self, examples: Examples) -> Grid:
        """Return the weights for the classes' names that are worth trying, each with its cost.

        A cost is a penalty on the search's loss. Given a few examples a class, any weight above 0
        costs more unless the examples lie clearly nearer to their own class's name than to the
        others. With few classes, held-out loss alone is too noisy to catch swapped names. With no
        names, only 0 is tried. If a class has no example, only weights of 1 or more are, unless
        most classes of images have one. If no example can be held out, none above 1 is.
        """
        if examples.class_name_features is None or self.names.are_outgrown(examples):
            return _OFF
        grid = self.caption_trusts if examples.layout.captioned else self.name_trusts
        if not examples.can_hold_out.any():  # Names would seem to do all the work.
            grid = tuple((trust, cost) for trust, cost in grid if trust <= 1)
        # Nothing but its name can find a class with no example.
        counts = examples.class_counts.tolist()
        if 0 in counts:
            if examples.layout.captioned and most_classes_have_examples(counts):
                return tuple((trust, cost + self.unseen_cost * (trust < 1)) for trust, cost in grid)
            return tuple((trust, cost) for trust, cost in grid if trust >= 1)
        if len(examples) < _MIN_EXAMPLES_PER_NAME_TO_CHECK * len(examples.class_name_features):
            return grid
        required_agreement, cost_per_standard_error = self.name_check
        agreement = measure_name_agreement(
            examples, examples.class_name_features, self.most_searched
        )
        penalty = cost_per_standard_error * max(0, required_agreement - agreement)
        return tuple((trust, cost + penalty if trust else cost) for trust, cost in grid)

    def select_search_subset(self, examples: Examples) -> Examples:
        """Return the examples to tune the settings on: all, or a subset of about `most_searched`.

        A subset may leave whole classes out, since a few classes with enough examples each say
        more about the settings than a few examples of every class.
        """
        if len(examples) <= self.most_searched:
            return examples
        n_strata = examples.coder.n_strata
        max_per_stratum = max(_MIN_SEARCHED_PER_CLASS, self.most_searched // n_strata)
        is_within_quota = examples.group_ranks_in_stratum() < max_per_stratum
        # Strata are taken in order of their ranks, until the subset is full.
        ranks = examples.stratum_ranks[examples.strata]
        sizes = ranks[is_within_quota].bincount(minlength=n_strata)
        is_stratum_taken = sizes.cumsum(0) - sizes < self.most_searched
        return examples.take(is_within_quota & is_stratum_taken[ranks])

    # Building a learner

    def make_trust(self, examples: Examples, settings: ChosenSettings) -> Trust:
        """Return how far the model is to rely on the classes' names, under the chosen `settings`.

        The result weighs a text's similarity to each name by the setting "trust", shared equally
        among the encoders of `examples`, and a language model's choice among the names by
        "answers".
        """
        n_encoders = examples.layout.n_encoders
        shares = tuple(1 / n_encoders for _ in range(n_encoders))
        return Trust(float(settings["trust"]), float(settings.get("answers", 0)), shares)

    def build_learner(self, examples: Examples, settings: ChosenSettings) -> KernelDescent:
        """Build an unfitted kernel ridge learner, with a kernel for each block of encoder features.

        A block is an embedding, the vector of a text's opening words, or a language model's hidden
        state. One whose weight is 0 gets no kernel. Only the kernels and the ridge penalty are set,
        from `settings`. `build_with_prior_mean` adds the rest.
        """
        layout = examples.layout
        sharpness = self.text_sharpness if layout.has_text else self.sharpness
        n_columns = len(layout.embeddings) // layout.n_encoders
        encoder_shares = self.make_trust(examples, settings).shares
        embedding_weights = [share / n_columns for share in encoder_shares] * n_columns

        # Each block of features has its span, its head's weight, and what divides the sharpness.
        blocks: list[tuple[Span, float, float]] = list(
            zip(layout.embeddings, embedding_weights, layout.spreads, strict=True)
        )
        for span in layout.openings:
            blocks.append((span, settings["opening"] / len(layout.openings), 1))
        if settings["state"]:
            for span in layout.states:
                states = examples.context.x[:, slice(*span)]
                variance = states.var(dim=0).sum().clamp_min(_MIN_STATE_VARIANCE).item()
                spread = variance * sharpness / self.state_sharpness / 2
                blocks.append((span, settings["state"] / len(layout.states), spread))

        heads = [
            _make_sphere_head(span, weight, sharpness / spread)
            for span, weight, spread in blocks
            if weight
        ]
        shape = Shape(examples.x.shape[1], channels=1)
        return newton.build_ridge_learner(heads, settings["decay"], shape).to(examples.x.device)

    def build_with_prior_mean(
        self, tuned: KernelDescent, examples: Examples, trust: Trust, *, has_anchors: bool = True
    ) -> KernelDescent:
        """Build a learner with the kernel of `tuned`, and a prior mean for these examples.

        The prior mean favours the classes whose names resemble a row's text, and the one that is
        guessed, with the weights that `trust` gives. With `has_anchors`, each name with any weight
        is also added as an example of its class. `tuned` is left unchanged.
        """
        learner = newton.build_learner_sharing_kernel(tuned, examples.coder.channels)
        self.names.set_prior_mean(learner, examples, trust)
        add_guesses_to_prior_mean(learner, examples, trust.guesses)
        if has_anchors:
            add_name_anchors(learner, examples, trust)
        return learner


def make_embedding_heads(template: HeadSpec, layout: Layout) -> list[HeadSpec]:
    """Return the settings of a head (a term in a learner's kernel) for each embedding in `layout`.

    Each is a copy of `template` that reads one embedding's features. Its scale is divided by the
    variance of its encoder's vectors, and its weight by the number of encoders.
    """
    weight = template.weight / max(1, layout.n_encoders)
    return [
        template.model_copy(
            update={"weight": weight, "span": span, "scale": template.scale / spread}
        )
        for span, spread in zip(layout.embeddings, layout.spreads, strict=True)
    ]


def _make_sphere_head(span: Span, weight: float, scale: float) -> HeadSpec:
    """Return the settings of the kernel `weight` · exp(λ⟨q, k⟩ − λ), where λ is `scale`.

    q and k are two rows' features in the range `span`, which must be unit vectors. For those it is
    an RBF kernel, at the price of a bare matrix product.
    """
    return HeadSpec(kernel="exponential", scale=scale, weight=weight * math.exp(-scale), span=span)


def compute_held_out_loss(
    learners: Sequence[KernelDescent], examples: Examples, prior: CalibrationPrior, trust: Trust
) -> float:
    """Return the learners' leave-one-out negative log likelihood on the examples, in nats.

    Their outputs are averaged, and calibrated under `prior`. Copies count once. A class's only
    example counts only if `trust` gives the classes' names or the guesses some weight.
    """
    groups = examples.merged_context()
    first = examples.first_of_group
    by_learner = [
        newton.condition(learner, groups, examples.group[first])[1] for learner in learners
    ]
    outputs = torch.stack(by_learner).mean(dim=0)
    # Without its only example a class can still be found by its name or a guess, but nothing else.
    usable = examples.can_hold_out[first] | bool(trust.names or trust.guesses)
    held_out = HeldOut(outputs, examples.y[first], groups.y, usable, examples.class_counts)
    return examples.coder.held_out_loss(held_out, prior)

"""The default's learner for embeddings: its heads, and the search for its few settings."""

import math
from collections.abc import Callable

from nearshot.calibration.base import CalibrationPrior
from nearshot.core.cores import parallel_map
from nearshot.core.specs import Settings, Shape
from nearshot.features.layout import Layout
from nearshot.learners import newton
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.heads import HeadSpec
from nearshot.model.examples import Examples
from nearshot.model.recipes.names import NamePrior, Trust, add_names, agreement
from nearshot.targets.coder import HeldOut

Grid = tuple[tuple[float, float], ...]
"""A setting's values, the default first, each with the evidence in nats that it needs."""
Choice = dict[str, float]
_OFF: Grid = ((0, 0),)
Build = Callable[[Examples, Choice], FunctionalGD]


class EmbeddingTuner(Settings, validate_default=True):
    sharpness: float = 1.5
    text_sharpness: float = 2
    """Over the spread of each encoder's vectors."""
    name_trusts: Grid = ((1, 0), (2, 0.25), (0.25, 3), (0, 4))
    opening_weights: Grid = ((0.3, 0), (0, 2), (0.1, 1), (1, 2), (3, 4))
    one_shot_opening: float = 0.1
    decays: Grid = ((0.05, 0), (0.3, 0.5), (1.5, 0.5))
    names: NamePrior = NamePrior()
    answer_trusts: Grid = ((0.15, 0), (0, 1), (0.5, 1))
    state_weights: Grid = ((3, 0), (1, 3), (0, 4))
    state_sharpness: float = 0.25
    """Over the variance of the examples' states."""
    name_check: tuple[float, float] = (2, 2.5)
    """Standard errors by which examples must favour their own name; nats for each they lack."""
    most_searched: int = 800
    enough_to_see_noise: int = 30
    """With fewer examples a class, choosing the weight decay does not repay its cost."""

    def grids(self, examples: Examples) -> dict[str, Grid]:
        layout, n_strata = examples.layout, examples.coder.n_strata
        sees_noise = n_strata == 1 or len(examples) >= self.enough_to_see_noise * n_strata
        grids = {
            "answers": self.answer_trusts if layout.answers else _OFF,
            "state": self.state_weights if layout.states else _OFF,
            "opening": self.opening_weights if layout.openings else _OFF,
            "decay": self.decays if sees_noise else self.decays[:1],
        }
        if examples.can_hold_out.any():
            return grids
        # A lone example, held out, is found by its name alone, which says nothing of the heads.
        fixed = {"state": _OFF, "opening": ((self.one_shot_opening, 0),)}
        return {name: grid[:1] for name, grid in grids.items()} | fixed

    def search(
        self, examples: Examples, grids: dict[str, Grid], build: Build, prior: CalibrationPrior
    ) -> Choice:
        """The trust in names, and then each of these settings in turn."""
        grids = {"trust": self._trusts(examples)} | grids
        costs = {name: dict(grid) for name, grid in grids.items()}
        best = {name: next(iter(values)) for name, values in costs.items()}
        if not len(examples) or all(len(values) == 1 for values in costs.values()):
            return best
        sample = self._sample(examples)

        def cost(choice: Choice) -> float:
            learner = build(sample, choice)
            learner = self.started(learner, sample, self.trust(sample, choice))
            price = sum(costs[name][value] for name, value in choice.items())
            return price + self._held_out_loss(learner, sample, prior)

        least, work = cost(best), len(sample) ** 2 * sample.x.shape[1]
        for name, values in costs.items():
            rivals = [best | {name: value} for value in list(values)[1:]]
            found = parallel_map(cost, rivals, work)
            for rival, its in zip(rivals, found, strict=True):
                if its < least:
                    best, least = rival, its
        return best

    def trust(self, examples: Examples, choice: Choice) -> Trust:
        n_encoders = examples.layout.n_encoders
        shares = tuple(1 / n_encoders for _ in range(n_encoders))
        return Trust(float(choice["trust"]), float(choice.get("answers", 0)), shares)

    def _trusts(self, examples: Examples) -> Grid:
        """Trust costs more unless examples lie clearly nearer to their own name than to the others.

        With few classes, held-out loss alone is too noisy to catch names that are swapped.
        """
        if examples.names is None:
            return _OFF
        trusts = self.name_trusts
        if not examples.can_hold_out.any():  # Names would seem to do all the work.
            trusts = tuple(pair for pair in trusts if pair[0] <= 1)
        if not examples.counts.all():  # Nothing but its name can find such a class.
            return tuple(pair for pair in trusts if pair[0] >= 1)
        if len(examples) < 3 * len(examples.names):
            return trusts
        needed, price = self.name_check
        penalty = price * max(0, needed - agreement(examples, examples.names, self.most_searched))
        return tuple((trust, cost + penalty * bool(trust)) for trust, cost in trusts)

    def _sample(self, examples: Examples) -> Examples:
        """Few classes with enough examples each say more about the settings than a few of all."""
        most, n_strata = self.most_searched, examples.coder.n_strata
        if len(examples) <= most:
            return examples
        keep = examples.places_in_stratum() < max(10, most // n_strata)
        ranks = examples.stratum_ranks[examples.strata]
        sizes = ranks[keep].bincount(minlength=n_strata)
        return examples.take(keep & (sizes.cumsum(0) - sizes < most)[ranks])

    def learner(self, examples: Examples, choice: Choice) -> FunctionalGD:
        # exp(λ⟨q, k⟩ − λ) is the RBF kernel on the sphere, at the price of a bare matrix product.
        layout = examples.layout
        sharpness = self.text_sharpness if layout.has_text else self.sharpness
        columns = len(layout.embeddings) // layout.n_encoders
        shares = [share / columns for share in self.trust(examples, choice).shares] * columns
        parts = list(zip(layout.embeddings, shares, layout.spreads, strict=True))
        parts += [(span, choice["opening"] / len(layout.openings), 1) for span in layout.openings]
        for span in layout.states if choice["state"] else ():
            spread = examples.context.x[:, slice(*span)].var(dim=0).sum().clamp_min(0.01).item()
            blunted = spread * sharpness / self.state_sharpness / 2
            parts.append((span, choice["state"] / len(layout.states), blunted))
        heads = [
            HeadSpec(kernel="exponential", scale=scale, weight=share * math.exp(-scale), span=span)
            for span, share, spread in parts
            if share and (scale := sharpness / spread)
        ]
        shape = Shape(examples.x.shape[1], 1)
        return newton.build_ridge_learner(heads, choice["decay"], shape).to(examples.x.device)

    def _held_out_loss(
        self, learner: FunctionalGD, examples: Examples, prior: CalibrationPrior
    ) -> float:
        """Copies count once, as they are one piece of evidence."""
        merged, first, target = examples.merged(), examples.first_of_group, examples.coder
        outputs = newton.condition(learner, merged, examples.group[first])[1]
        # Without its only example a class can still be found by its name, but by nothing else.
        usable = examples.can_hold_out[first] | (learner.spec.anchors > 0)
        held_out = HeldOut(outputs, examples.y[first], merged.y, usable, examples.counts)
        return target.held_out_loss(held_out, prior)

    def started(
        self, tuned: FunctionalGD, examples: Examples, trust: Trust, has_anchors: bool = True
    ) -> FunctionalGD:
        learner = newton.build_learner_sharing_kernel(tuned, examples.coder.channels)
        self.names.start(learner, examples, trust)
        if has_anchors:
            add_names(learner, examples, trust)
        return learner


def heads_like(head: HeadSpec, layout: Layout) -> list[HeadSpec]:
    """One for each embedding, as sharp as its encoder needs. The encoders share the weight."""
    shared = {"weight": head.weight / max(1, layout.n_encoders)}
    return [
        head.model_copy(update=shared | {"span": span, "scale": head.scale / spread})
        for span, spread in zip(layout.embeddings, layout.spreads, strict=True)
    ]

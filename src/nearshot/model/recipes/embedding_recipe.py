"""The default learner for text and images: a few settings, chosen by leave-one-out."""

import math

import torch
from torch import Tensor

from nearshot.core.calibration import TemperatureScaling, default_temperature
from nearshot.core.likelihoods import simplex_codes
from nearshot.core.specs import Shape
from nearshot.features.featurizer import Layout
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.heads import HeadSpec
from nearshot.learners.newton import leave_one_out, newton_learner
from nearshot.model.examples import Examples

CHOICES: dict[str, dict[float, float]] = {
    "trust": {1: 0, 0.2: 1.5, 0: 2},
    "opening": {0.3: 0, 0: 1.5, 0.1: 0.5, 1: 0.5, 3: 1.5},
    "decay": {0.05: 0, 0.3: 0.5, 1.5: 0.5},
}
"""Each setting's values, the default first, and the evidence in nats that each other one needs."""
NAME_START = 0.5
"""How much a text's similarity to a fully trusted name adds to f₀."""
_SHARPNESS = 1.5
_MOST_ROWS = 800
_ENOUGH_TO_SEE_NOISE = 30
"""With fewer examples a class, choosing the weight decay does not repay its cost."""


def embedding_member(
    examples: Examples, layout: Layout, names: Tensor | None, pretrained: FunctionalGD | None = None
) -> FunctionalGD:
    """`names` holds the features of the class names. Each setting is tried in turn."""
    unused = {"trust": names is None, "opening": not layout.openings}
    choices = {
        name: {0.0: 0.0} if unused.get(name) else costs
        for name, costs in CHOICES.items()
        if name == "trust" or not pretrained
    }

    if not pretrained and len(examples) < _ENOUGH_TO_SEE_NOISE * (examples.n_classes or 0):
        choices["decay"] = {0.05: 0}
    if names is not None:
        doubt = _doubt_about_names(examples, layout, names)
        choices["trust"] = {
            trust: cost + doubt * bool(trust) for trust, cost in choices["trust"].items()
        }

    def build(examples: Examples, trust: float, **settings: float) -> FunctionalGD:
        shape = Shape(examples.x.shape[1], examples.n_classes or 1)
        learner = _like(pretrained, shape) if pretrained else _fresh(layout, shape, **settings)
        learner.to(examples.x.device).start.set(examples.y.mean(dim=0))
        if names is not None and trust:
            _add_names(learner, examples, layout, names, trust)
        return learner

    sample = _sample(examples)

    def cost(settings: dict[str, float]) -> float:
        prior = sum(choices[name][value] for name, value in settings.items())
        return prior + _held_out_loss(build(sample, **settings), sample)

    best = {name: next(iter(costs)) for name, costs in choices.items()}
    least = cost(best) if any(len(costs) > 1 for costs in choices.values()) else 0
    for name, costs in choices.items():
        for value in list(costs)[1:]:
            if (found := cost(trial := best | {name: value})) < least:
                best, least = trial, found
    return build(examples, **best)


def _fresh(layout: Layout, shape: Shape, *, opening: float, decay: float) -> FunctionalGD:
    # exp(λ⟨q, k⟩ − λ) is the RBF kernel on the sphere, at the price of a bare matrix product.
    weight = math.exp(-_SHARPNESS) / len(layout.embeddings)
    spans = [(span, weight) for span in layout.embeddings]
    spans += [(span, weight * opening) for span in layout.openings if opening]
    heads = [HeadSpec(kernel="exponential", scale=_SHARPNESS, weight=w, span=s) for s, w in spans]
    return newton_learner(heads, decay, shape)


def _like(pretrained: FunctionalGD, shape: Shape) -> FunctionalGD:
    """The pretrained heads and weight decay, for another number of classes."""
    learner = newton_learner(pretrained.spec.heads, float(pretrained.decay), shape)
    learner.head_list.load_state_dict(pretrained.head_list.state_dict())
    return learner


def _add_names(
    learner: FunctionalGD, examples: Examples, layout: Layout, names: Tensor, trust: float
) -> None:
    """Names count twice: as one more example of each class, and as the function to start from."""
    learner.add_anchors(
        names, simplex_codes(torch.arange(len(names), device=names.device), len(names)), trust
    )
    directions = torch.zeros_like(names.mT)
    plain = layout.without_openings(names - names.mean(dim=0)).mT
    directions[: len(plain)] = plain * (trust * NAME_START / len(layout.embeddings))
    learner.start.set(
        examples.y.mean(dim=0) - examples.context.x.mean(dim=0) @ directions, directions
    )


def _doubt_about_names(examples: Examples, layout: Layout, names: Tensor) -> float:
    """In nats: none if examples lie clearly nearer to their own class's name than to the others.

    With few classes, held-out loss alone is too noisy to catch names that are swapped.
    """
    if len(examples) < 3 * len(names):
        return 0
    x, names = (layout.without_openings(part.double()) for part in (examples.x[:_MOST_ROWS], names))
    nearness = (x - x.mean(dim=0)) @ (names - names.mean(dim=0)).mT
    own = nearness.gather(1, examples.target[:_MOST_ROWS, None])
    standard_errors = own.mean() * len(own) ** 0.5 / nearness.std().clamp_min(1e-12)
    return 2 * max(0, 0.5 - standard_errors.item())


def _held_out_loss(learner: FunctionalGD, examples: Examples) -> float:
    """In nats. Copies count once, as they are one piece of evidence."""
    merged = examples.merged()
    outputs = leave_one_out(learner, merged)
    if examples.n_classes is None:
        return len(outputs) / 2 * math.log((outputs - merged.y).square().mean().item() + 1e-300)
    labels = examples.target[examples.first_of_group]
    # Without its only example a class can still be found by its name, but by nothing else.
    judged = examples.can_hold_out[examples.first_of_group] | (learner.spec.anchors > 0)
    counts = examples.target.bincount(minlength=examples.n_classes).double().clamp_min(1)
    default = default_temperature(examples.n_classes, embeddings=True)
    _, loss = TemperatureScaling.fit(
        outputs[judged], labels[judged], counts / counts.sum(), default
    )
    return loss + (~judged).sum().item() * math.log(examples.n_classes)


def _sample(examples: Examples) -> Examples:
    """Few classes with enough examples each say more about the settings than a few of all."""
    if len(examples) <= _MOST_ROWS:
        return examples
    each = max(10, _MOST_ROWS // (examples.n_classes or 1))
    keep = examples.places_in_class() < each
    if examples.n_classes:
        ranks = examples.class_ranks()[examples.target]
        sizes = ranks[keep].bincount(minlength=examples.n_classes)
        keep &= (sizes.cumsum(0) - sizes < _MOST_ROWS)[ranks]
    return examples.take(keep)

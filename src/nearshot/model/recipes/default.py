"""Choosing the learner for a set of examples, and what it says about each when held out."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from nearshot.core.neighbours import nearest_keys
from nearshot.core.specs import Shape
from nearshot.features.featurizer import Layout
from nearshot.learners.ensemble import Ensemble
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.landmarks import LandmarkDescent
from nearshot.learners.learner import AdditiveLearner
from nearshot.learners.newton import leave_one_out
from nearshot.learners.one_layer import DiagonalAttention
from nearshot.model.examples import Examples
from nearshot.model.familiarity import MOST_HELD_OUT
from nearshot.model.recipes.embedding_recipe import embedding_member
from nearshot.model.recipes.table_recipe import MEMBERS, table_member
from nearshot.progress import progress

MOST_EXACT = 5000
"""Exact conditioning is cubic in the examples. Past this many, landmarks are quicker."""
_LANDMARKS = 3000
_SHARPNESS = {torch.float64: 1e10, torch.float32: 1e6}
"""ξ₁ for points of unit size: as sharp as it can be while rounding still leaves ties even."""


class Choice(NamedTuple):
    learner: AdditiveLearner
    held_out: Tensor
    """The output at each of the first examples, from a context without it or its copies."""
    state: Any = None
    """The conditioned state, if finding the held-out outputs took that already."""
    optimism: float = 1.0
    """How much larger real errors are, since the settings were chosen on these same examples."""


def choose_default(examples: Examples, layout: Layout, names: Tensor | None) -> Choice:
    members = [embedding_member(examples, layout, names)] if layout.embeddings else []
    if layout.n_plain or not members:
        with progress("Fitting", len(MEMBERS)) as advance:
            for member in MEMBERS:
                members.append(table_member(member, examples, layout))
                advance(1)
    # With classes, or few rows, held-out error is so noisy that an even vote does better.
    trust = 4 if layout.embeddings else 0 if examples.n_classes else min(4, len(examples) / 50)
    choice = _ensemble(members, examples, trust)
    return choice._replace(optimism=1 + len(examples) ** -0.5) if layout.n_plain else choice


def choose_pretrained(
    examples: Examples, layout: Layout, names: Tensor | None, pretrained: FunctionalGD
) -> Choice:
    return _ensemble([embedding_member(examples, layout, names, pretrained)], examples, 0)


def _ensemble(members: list[FunctionalGD], examples: Examples, trust: float) -> Choice:
    """Each member's share is its held-out error to the power −trust."""
    merged = examples.merged()
    members, state = [sized_for(member, examples, len(members)) for member in members], None
    if is_large(examples):
        context, merged = examples.context, merged.take(slice(MOST_HELD_OUT))
        state = [member.condition(context) for member in members]
        outputs = [
            m.leave_one_out(s, merged)
            for m, s in zip(members, state, strict=True)
            if isinstance(m, LandmarkDescent)
        ]
    else:
        outputs = [leave_one_out(member, merged) for member in members]
    if (merged.x == merged.x[:1]).all():
        # Nothing tells the rows apart, so each gets the mean, with or without itself.
        outputs = [examples.y.mean(dim=0).expand_as(merged.y)] * len(members)
    errors = torch.stack([(output - merged.y).square().mean() for output in outputs])
    ensemble = Ensemble.of(members, (errors + 1e-300).log() * -trust)
    return Choice(ensemble, ensemble.average(outputs)[examples.group[:MOST_HELD_OUT]], state)


def is_large(examples: Examples) -> bool:
    return len(examples) > MOST_EXACT


def sized_for(learner: FunctionalGD, examples: Examples, sharing: int = 1) -> FunctionalGD:
    """The learner itself or, for a large context, the same through landmarks."""
    if not is_large(examples):
        return learner
    landmarks = _LANDMARKS if sharing == 1 else _LANDMARKS // 2
    if all(head.spec.kernel == "linear" for head in learner.heads):
        landmarks = min(
            landmarks, max(512, 2 * examples.x.shape[1])
        )  # Enough to span the features.
    return LandmarkDescent.like(learner, min(landmarks, MOST_EXACT))


def choose_nearest(examples: Examples) -> Choice:
    x, y, first = examples.x, examples.y, slice(MOST_HELD_OUT)
    # The median, so that one far example does not blunt the vote among all the others.
    sizes = (x[first] - x[first].median(dim=0).values).square().sum(dim=-1)
    size = sizes[sizes > 0].median().item() if sizes.any() else 1.0
    spec = DiagonalAttention.Spec(xi1=_SHARPNESS[x.dtype] / size, euclidean=True)
    _, index = nearest_keys(
        x[first], x, query_group=examples.group[first], key_group=examples.group
    )
    learner = DiagonalAttention(spec, Shape(x.shape[1], y.shape[1]))
    return Choice(learner.to(x.device), y[index])

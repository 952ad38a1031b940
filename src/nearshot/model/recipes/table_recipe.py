"""The default learner for columns: three descents that err in different ways."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from nearshot.core.episodes import Context
from nearshot.core.kernels import KernelName
from nearshot.core.specs import Shape
from nearshot.features.featurizer import Layout
from nearshot.learners.ard import tune
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.heads import HeadSpec
from nearshot.learners.newton import Solved, evidence_gradient, held_out_gradient, newton_learner
from nearshot.model.examples import Examples

_WIDEST_FOR_L1 = 128  # The L1 distance is no matrix product, so it is slow on wide tables.
_WIDEST_WITH_OWN_SCALES = 256


class Member(NamedTuple):
    kernels: tuple[KernelName, ...]
    gradient: Callable[[Solved], Tensor]
    column_doubt: float
    """Prior standard deviation of the logarithm of each column's scale."""
    warp: bool = True


MEMBERS = (
    Member(("laplace",), held_out_gradient, 0.3),
    Member(("laplacian", "linear"), evidence_gradient, 0.5),
    Member(("linear",), evidence_gradient, 0.5, warp=False),
)


def table_member(member: Member, examples: Examples, layout: Layout) -> FunctionalGD:
    context = examples.merged()
    plain = context.x[:, : max(1, layout.n_plain)]
    is_wide = plain.shape[1] > _WIDEST_FOR_L1
    kernels: list[KernelName] = [
        "rbf" if is_wide and k == "laplacian" else k for k in member.kernels
    ]
    is_narrow = 0 < layout.n_plain <= _WIDEST_WITH_OWN_SCALES
    heads = [
        HeadSpec(
            kernel=kernel,
            scale=starting_scale(kernel, plain),
            bounded=kernel == "linear",
            weight=1 / len(kernels),
            span=(0, plain.shape[1]),
            columns=layout.scales if is_narrow and member.column_doubt else None,
            warp=is_narrow and member.warp,
        )
        for kernel in kernels
    ]
    heads += [HeadSpec(scale=0.75, weight=0.5, span=span) for span in layout.embeddings]
    learner = newton_learner(heads, 0.1, Shape(context.x.shape[1], context.y.shape[1]))
    learner.to(context.x.device)
    for head in learner.heads:
        head.fit(examples.x)

    # The answer is linear in the labels, so settings found at unit size hold at any.
    mean = examples.y.mean(dim=0)
    if (size := (examples.y - mean).square().mean().sqrt()) > 0 and len(context.x) > 2:
        standard = Context(context.x, (context.y - mean) / size, context.weight)
        tune(learner, standard, member.gradient, member.column_doubt)
    learner.start.set(mean)
    return learner


def starting_scale(kernel: KernelName, x: Tensor) -> float:
    """A scale at which two typical rows have a kernel value near one half."""
    spreads = x.std(dim=0, correction=0)
    variance = spreads.square().sum().item() or 1.0
    match kernel:
        case "laplacian":
            return 0.5 / (spreads.sum().item() or 1.0)
        case "laplace":
            return float(0.5 / variance**0.5)
        case _:
            return (0.32 if kernel == "rbf" else 0.64) / variance

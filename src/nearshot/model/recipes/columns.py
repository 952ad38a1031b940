"""The default's learners for columns: their heads, and the search for their settings."""

from nearshot.core.episodes import Context
from nearshot.core.kernels import KernelName
from nearshot.core.specs import Settings, Shape
from nearshot.learners import newton
from nearshot.learners.ard import Search, determine_relevance, starting_scale
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.heads import HeadSpec
from nearshot.model.examples import Examples
from nearshot.model.recipes.embeddings import heads_like


class ColumnMember(Settings):
    kernels: tuple[KernelName, ...]
    search: Search = Search()
    warp: bool = True


class ColumnTuner(Settings):
    """A base of the default's spec, since saved models name these settings at its top level."""

    members: tuple[ColumnMember, ...] = (
        ColumnMember(kernels=("laplace",), search=Search(objective="leave-one-out", column_sd=0.3)),
        ColumnMember(kernels=("laplacian", "linear")),
        ColumnMember(kernels=("linear",), warp=False),
    )
    column_decay: float = 0.1
    text_head: HeadSpec = HeadSpec(scale=0.75, weight=0.5)
    widest_for_l1: int = 128
    """The L1 distance is no matrix product, so it is slow on wide tables."""
    widest_with_own_scales: int = 256

    def column_learner(self, member: ColumnMember, examples: Examples) -> FunctionalGD:
        layout, context = examples.layout, examples.merged()
        plain = context.x[:, : max(1, layout.n_plain)]
        is_wide = plain.shape[1] > self.widest_for_l1
        is_narrow = 0 < layout.n_plain <= self.widest_with_own_scales
        stand_ins: dict[KernelName, KernelName] = {"laplacian": "rbf"} if is_wide else {}
        kernels = [stand_ins.get(kernel, kernel) for kernel in member.kernels]
        heads = [
            HeadSpec(
                kernel=kernel,
                scale=starting_scale(kernel, plain),
                bounded=kernel == "linear",
                weight=1 / len(kernels),
                span=(0, plain.shape[1]),
                columns=layout.scales if is_narrow and member.search.column_sd else None,
                warp=is_narrow and member.warp,
            )
            for kernel in kernels
        ]
        heads += heads_like(self.text_head, layout)
        shape = Shape(context.x.shape[1], context.y.shape[1])
        learner = newton.newton_learner(heads, self.column_decay, shape).to(context.x.device)
        for head in learner.heads:
            head.fit(examples.x)

        # The answer is linear in the labels, so settings found at unit size hold at any.
        mean = examples.context.y.mean(dim=0)
        if (size := (examples.context.y - mean).square().mean().sqrt()) > 0 and len(context.x) > 2:
            standard = Context(context.x, (context.y - mean) / size, context.weight)
            determine_relevance(learner, standard, member.search)
        return learner

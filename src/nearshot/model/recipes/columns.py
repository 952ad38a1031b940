"""The default's learners for columns: their heads, and the search for their settings."""

import copy
import math

from torch import Tensor

from nearshot.core.episodes import Context
from nearshot.core.kernels import KernelName
from nearshot.core.specs import Settings, Shape
from nearshot.features.layout import Layout
from nearshot.learners import newton
from nearshot.learners.ard import RelevanceSearch, determine_relevance, initial_kernel_scale
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.heads import Head, HeadSpec
from nearshot.learners.screening import column_gains
from nearshot.model.examples import Examples, folds_by_content
from nearshot.model.recipes.embeddings import heads_like
from nearshot.model.recipes.recipe import MemberWeight
from nearshot.targets.numbers import NumberCoder
from nearshot.targets.ratings import RatingCoder


class ColumnMember(Settings):
    kernels: tuple[KernelName, ...]
    search: RelevanceSearch = RelevanceSearch()
    warp: bool = True
    screening: float = 0.0
    """A column's scale starts from the gain of its best cut, to this power."""
    share: float = 1.0
    """Of the ensemble, before any held-out error is seen."""

    def shape(self, head: Head, context: Context, earlier: Tensor | float = 0) -> Tensor | float:
        """Screen the columns, and return what that adds to the log scales in place of `earlier`."""
        added: Tensor | float = 0
        if self.screening and head.log_column_scales is not None:
            gains = column_gains(Context(context.x[:, head.span], context.y), head.columns)
            added = self.screening * gains.log()
            head.log_column_scales.data += added - earlier
        return added


class ColumnTuner(Settings):
    """A base of the default's spec, since saved models name these settings at its top level."""

    members: tuple[ColumnMember, ...] = (
        ColumnMember(
            kernels=("laplace",),
            search=RelevanceSearch(column_sd=0.3, channel_power=0.75),
            screening=0.25,
        ),
        ColumnMember(
            kernels=("laplacian",),
            search=RelevanceSearch(rate=0.3, column_sd=0.4, sparse=True, channel_power=1),
            screening=0.5,
            share=1.5,
        ),
        ColumnMember(kernels=("linear",), warp=False),
    )
    number_members: tuple[ColumnMember, ...] = (
        ColumnMember(
            kernels=("laplace",), search=RelevanceSearch(objective="leave-one-out", column_sd=0.3)
        ),
        ColumnMember(
            kernels=("laplacian", "linear"),
            search=RelevanceSearch(rate=0.3, column_sd=0.4, sparse=True),
            screening=0.25,
            share=2,
        ),
        ColumnMember(kernels=("linear",), warp=False),
    )
    """For a number, whose few large values would sway a bolder screening."""
    column_decay: float = 0.1
    text_head: HeadSpec = HeadSpec(scale=0.75, weight=0.5)
    widest_for_l1: int = 128
    """The L1 distance is no matrix product, so it is slow on wide tables."""
    widest_with_own_scales: int = 256
    """Past so many columns, nothing is warped, and scales are screened but not searched."""
    most_levels: int = 1024
    """The same for the features, of which a category has one for each level."""
    screened_rows: tuple[int, int] = (100, 2000)
    """Between these, as many as keep rows × features × channels within the next."""
    screened_numbers: int = 2**24
    optimism_rows: int = 400
    optimism_folds: int = 4
    rows_without_optimism: int = 30
    """For each feature and channel. With so many, one row hardly shapes a head."""

    def members_for(self, examples: Examples) -> list[ColumnMember]:
        is_number = isinstance(examples.coder, NumberCoder | RatingCoder)
        return list(self.number_members if is_number else self.members)

    def column_learner(
        self, member: ColumnMember, examples: Examples
    ) -> tuple[FunctionalGD, MemberWeight]:
        layout, context = examples.layout, examples.merged()
        heads = self._heads(member, examples) + heads_like(self.text_head, layout)
        shape = Shape(context.x.shape[1], context.y.shape[1])
        learner = newton.build_ridge_learner(heads, self.column_decay, shape).to(context.x.device)

        # The answer is linear in the labels, so settings found at unit size hold at any.
        mean = examples.context.y.mean(dim=0)
        size = (examples.context.y - mean).square().mean().sqrt()
        can_search = size > 0 and len(context.x) > 2
        standard = Context(context.x, (context.y - mean) / size, context.weight)
        (fewest, most), added = self.screened_rows, []
        affordable = self.screened_numbers // max(1, layout.n_plain * shape.channels)
        screened = standard.take(slice(min(most, max(fewest, affordable))))
        for head in learner.heads[: len(member.kernels)]:
            head.fit(examples.x)
            added.append(member.shape(head, screened) if can_search else 0)
            head.log_scale.data.fill_(
                math.log(initial_kernel_scale(head.spec.kernel, head(context.x)))
            )
        if not can_search:
            return learner, MemberWeight(member.share)
        fixed = {} if self._is_narrow(layout) else {"column_sd": 0}
        determine_relevance(learner, standard, member.search.model_copy(update=fixed))
        return learner, MemberWeight(member.share, self._optimism(member, learner, screened, added))

    def _optimism(
        self,
        member: ColumnMember,
        learner: FunctionalGD,
        screened: Context,
        added: list[Tensor | float],
    ) -> float:
        """How many times larger held-out errors are when a row has no part in shaping the heads.

        With about as many columns as rows, screening can make noise look like signal.
        """
        n, judged = len(screened.x), screened.take(slice(self.optimism_rows))
        plenty = self.rows_without_optimism * (learner.heads[0].span.stop + learner.shape.channels)
        if not (member.screening and self.optimism_folds <= n < plenty):
            return 1.0
        seen = newton.solve(learner, judged).held_out_errors
        unseen, other = seen.clone(), copy.deepcopy(learner)
        folds = folds_by_content(screened.x, self.optimism_folds)
        for fold in range(self.optimism_folds):
            rest, own = screened.take(folds != fold), folds[: len(seen)] == fold
            if len(rest.x) < 2:
                continue
            each = zip(other.heads, added, strict=False)
            added = [member.shape(head, rest, earlier) for head, earlier in each]
            unseen[own] = newton.solve(other, judged).held_out_errors[own]
        return max(1.0, float(unseen.norm() / seen.norm().clamp_min(1e-12)))

    def _is_narrow(self, layout: Layout) -> bool:
        has_few = len(set(layout.scales)) <= self.widest_with_own_scales
        return has_few and 0 < layout.n_plain <= self.most_levels

    def _heads(self, member: ColumnMember, examples: Examples) -> list[HeadSpec]:
        layout = examples.layout
        width, is_narrow = layout.n_plain, self._is_narrow(layout)
        stand_ins: dict[KernelName, KernelName] = {"laplacian": "laplace"}
        has_scales = width and (member.screening or (is_narrow and member.search.column_sd))
        return [
            HeadSpec(
                kernel=stand_ins.get(kernel, kernel) if width > self.widest_for_l1 else kernel,
                bounded=kernel == "linear",
                weight=1 / len(member.kernels),
                span=(0, max(1, width)),
                columns=layout.scales if has_scales else None,
                warp=is_narrow and member.warp,
            )
            for kernel in member.kernels
        ]

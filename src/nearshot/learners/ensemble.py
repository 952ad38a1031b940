"""A weighted average of several `KernelDescent` learners that see the same examples."""

from collections.abc import Callable, Sequence
from functools import reduce

import torch
from pydantic import Field, SerializeAsAny
from torch import Tensor, nn

from nearshot.core.episodes import Context
from nearshot.core.specs import Settings, Shape
from nearshot.learners.functional_gd import Expansion, KernelDescent, fold_learners
from nearshot.learners.landmarks import LandmarkDescent
from nearshot.learners.learner import (
    AdditiveLearner,
    Attribution,
    Contributions,
    Similarity,
    float64_parameter,
)

_CLASS_OF_SPEC: dict[type[KernelDescent.Spec], type[KernelDescent]] = {
    KernelDescent.Spec: KernelDescent,
    LandmarkDescent.Spec: LandmarkDescent,
}


class Ensemble(AdditiveLearner):
    """A learner whose output is a weighted mean of the outputs of several kernel learners.

    Those members are built from `spec.members` for the feature and label widths in `shape`, unless
    existing ones are passed as `members`. Their weights, `shares`, are trainable and start equal.
    The ensemble's state is a list of the members' states.
    """

    class Spec(Settings):
        """The settings of each member."""

        members: tuple[SerializeAsAny[KernelDescent.Spec] | LandmarkDescent.Spec, ...] = Field(
            default=(KernelDescent.Spec(),), min_length=1
        )

    spec: Spec

    def __init__(self, spec: Spec, shape: Shape, members: Sequence[KernelDescent] = ()) -> None:
        super().__init__(spec, shape)
        if not members:
            members = [
                _CLASS_OF_SPEC[type(member_spec)](member_spec, shape)
                for member_spec in spec.members
            ]
        self.member_list = nn.ModuleList(members)
        self.log_shares = float64_parameter(torch.zeros(len(spec.members)))

    @classmethod
    def from_members(
        cls, members: list[KernelDescent], log_shares: Tensor | None = None
    ) -> "Ensemble":
        """Build an ensemble of existing learners, weighted by the softmax of `log_shares`.

        The learners are not copied. Without `log_shares`, they count equally.
        """
        spec = cls.Spec(members=tuple(member.spec for member in members))
        ensemble = cls(spec, members[0].shape, members)
        if log_shares is not None:
            ensemble.log_shares = float64_parameter(log_shares)
        return ensemble

    @property
    def members(self) -> list[KernelDescent]:
        """Return the learners that are averaged, as a typed list."""
        return [member for member in self.member_list if isinstance(member, KernelDescent)]

    @property
    def shares(self) -> Tensor:
        """Return the members' weights in the average, which sum to 1: (member,)."""
        return self.log_shares.softmax(dim=0)

    def condition(self, context: Context) -> list[Expansion]:
        """Condition every member on the examples, and return their states in order."""
        return [member.condition(context) for member in self.members]

    def predict(self, state: list[Expansion], x: Tensor) -> Tensor:
        """Return the weighted mean of the members' outputs for the queries `x`.

        `state` holds each member's fit to the examples, from `condition`.
        """
        outputs = [
            member.predict(member_state, x)
            for member, member_state in zip(self.members, state, strict=True)
        ]
        return self.average(outputs)

    def average(self, outputs: list[Tensor]) -> Tensor:
        """Return the mean of `outputs`, one from each member, weighted by the members' shares."""
        if len(outputs) == 1:
            return outputs[0]
        return torch.stack(outputs, dim=-1) @ self.shares

    def make_fast_predictor(self, state: list[Expansion]) -> Callable[[Tensor], Tensor]:
        """Return a quick, gradient-free function from queries to outputs, for this fitted `state`.

        The members' weights and scales are multiplied into their keys and values in advance. If
        some member's form does not allow that (see `can_fold`), the function just calls `predict`.
        """
        if not all(member.can_fold for member in self.members):
            return super().make_fast_predictor(state)
        return fold_learners(self.members, state, self.shares.tolist())

    def attribute_to_examples(
        self, state: list[Expansion], x: Tensor, direction: Tensor
    ) -> Attribution:
        """Split each query's score, ⟨`direction`, output⟩, into a base and a term for each example.

        `direction` is (query, channel), such as a class's one-hot vector. The result is the
        weighted sum of the members' own splits: `base`, (query,), and `contributions`,
        (query, example).
        """
        # A generator, so that the members' (query, example) matrices are not all held at once.
        attributions = (
            member.attribute_to_examples(member_state, x, direction * share)
            for member, member_state, share in zip(self.members, state, self.shares, strict=True)
        )
        base, contributions = next(attributions)
        for attribution in attributions:
            base = base + attribution.base
            contributions.add_(attribution.contributions)
        return Attribution(base, contributions)

    def attribute_to_features(
        self,
        state: list[Expansion],
        x: Tensor,
        reference: Tensor,
        direction: Tensor,
        n_features: int,
    ) -> Tensor | None:
        """Split the change in each query's score from a `reference` row among the features.

        The score is ⟨`direction`, output⟩, such as one class's output. The result is the weighted
        sum of the members' splits, for the first `n_features` features: (query, n_features). It is
        None if any member has no exact split.
        """
        total = x.new_zeros(len(x), n_features)
        for member, member_state, share in zip(self.members, state, self.shares, strict=True):
            attributions = member.attribute_to_features(
                member_state, x, reference, direction * share, n_features
            )
            if attributions is None:
                return None
            total += attributions
        return total

    def bind_contributions(
        self, state: list[Expansion], x: Tensor, direction: Tensor
    ) -> Contributions:
        """Return a function that gives any of the terms of `attribute_to_examples`, on demand."""
        if not isinstance(self.members[0], LandmarkDescent):
            # Each member would hold all its terms, where their sum will do.
            return super().bind_contributions(state, x, direction)
        functions = [
            member.bind_contributions(member_state, x, direction * share)
            for member, member_state, share in zip(self.members, state, self.shares, strict=True)
        ]
        return lambda *chosen: reduce(Tensor.add_, (function(*chosen) for function in functions))

    def bind_similarity(self, examples: Tensor) -> Similarity:
        """Return a function for the members' weighted similarity of queries to these `examples`.

        A member's similarity is the sum of its nonlinear kernels. Members with none are left out,
        and if none remains, the function gives minus the Euclidean distance.
        """
        weighted = [
            (member.bind_similarity(examples), share)
            for member, share in zip(self.members, self.shares.tolist(), strict=True)
            if member.similarity_heads
        ]
        if not weighted:
            return super().bind_similarity(examples)
        return lambda x, chosen: reduce(
            Tensor.add_, (similarity(x, chosen).mul_(share) for similarity, share in weighted)
        )

    def export_state(self, state: list[Expansion]) -> dict[str, Tensor]:
        """Return the tensors to save from each member's fitted state, keyed as "0/coefficients".

        The number before the slash is the member's index.
        """
        tensors = {}
        for index, (member, member_state) in enumerate(zip(self.members, state, strict=True)):
            for name, tensor in member.export_state(member_state).items():
                tensors[f"{index}/{name}"] = tensor
        return tensors

    def restore_state(self, context: Context, solution: dict[str, Tensor]) -> list[Expansion]:
        """Rebuild every member's fitted state for the examples `context`, without fitting again.

        `solution` holds the tensors that `export_state` returned.
        """
        member_solutions: list[dict[str, Tensor]] = [{} for _ in self.members]
        for key, tensor in solution.items():
            index, _, name = key.partition("/")
            member_solutions[int(index)][name] = tensor
        return [
            member.restore_state(context, member_solution)
            for member, member_solution in zip(self.members, member_solutions, strict=True)
        ]

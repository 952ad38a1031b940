"""Several descents side by side on the same examples, their outputs averaged."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from pydantic import Field, SerializeAsAny
from torch import Tensor, nn

from nearshot.core.episodes import Context
from nearshot.core.specs import Settings, Shape
from nearshot.learners.functional_gd import FunctionalGD, fold
from nearshot.learners.landmarks import LandmarkDescent
from nearshot.learners.learner import AdditiveLearner, Attribution, parameter


class Ensemble(AdditiveLearner):
    """In transformer terms: groups of heads that each write to their own part of the token."""

    class Spec(Settings):
        members: tuple[SerializeAsAny[FunctionalGD.Spec] | LandmarkDescent.Spec, ...] = Field(
            default=(FunctionalGD.Spec(),), min_length=1
        )

    def __init__(self, spec: Spec, shape: Shape, members: Sequence[FunctionalGD] = ()) -> None:
        super().__init__(spec, shape)
        kinds = {FunctionalGD.Spec: FunctionalGD, LandmarkDescent.Spec: LandmarkDescent}
        built = members or [kinds[type(member)](member, shape) for member in spec.members]
        self.member_list = nn.ModuleList(built)
        self.log_shares = parameter(torch.zeros(len(spec.members)))

    @classmethod
    def of(cls, members: list[FunctionalGD], log_shares: Tensor | None = None) -> "Ensemble":
        ensemble = cls(cls.Spec(members=tuple(m.spec for m in members)), members[0].shape, members)
        if log_shares is not None:
            ensemble.log_shares = parameter(log_shares)
        return ensemble

    @property
    def members(self) -> list[FunctionalGD]:
        return [member for member in self.member_list if isinstance(member, FunctionalGD)]

    def condition(self, context: Context) -> list[Any]:
        return [member.condition(context) for member in self.members]

    def solution(self, state: list[Any]) -> dict[str, Tensor]:
        each = enumerate(zip(self.members, state, strict=True))
        return {f"{i}/{name}": part for i, (m, s) in each for name, part in m.solution(s).items()}

    def resume(self, context: Context, solution: dict[str, Tensor]) -> list[Any]:
        own: list[dict[str, Tensor]] = [{} for _ in self.members]
        for key, part in solution.items():
            own[int(key.partition("/")[0])][key.partition("/")[2]] = part
        return [m.resume(context, parts) for m, parts in zip(self.members, own, strict=True)]

    def predict(self, state: list[Any], x: Tensor) -> Tensor:
        return self.average([m.predict(s, x) for m, s in zip(self.members, state, strict=True)])

    def folded(self, state: list[Any]) -> Callable[[Tensor], Tensor]:
        if not all(member.can_fold for member in self.members):
            return super().folded(state)
        return fold(self.members, state, self.log_shares.softmax(dim=0).tolist())

    def attribute(self, state: list[Any], x: Tensor, direction: Tensor) -> Attribution:
        each = zip(self.members, state, self.log_shares.softmax(dim=0), strict=True)
        parts = (member.attribute(own, x, direction * share) for member, own, share in each)
        base, contributions = next(parts)
        for part in parts:
            base, contributions = base + part.base, contributions.add_(part.contributions)
        return Attribution(base, contributions)

    def credit(
        self, state: list[Any], x: Tensor, reference: Tensor, direction: Tensor, width: int
    ) -> Tensor | None:
        total = x.new_zeros(len(x), width)
        for one, own, share in zip(
            self.members, state, self.log_shares.softmax(dim=0), strict=True
        ):
            if (part := one.credit(own, x, reference, direction * share, width)) is None:
                return None
            total += part
        return total

    def likeness(self, x: Tensor, examples: Tensor) -> Tensor:
        each = zip(self.members, self.log_shares.softmax(dim=0), strict=True)
        parts = [one.likeness(x, examples).mul_(share) for one, share in each if one.local_heads]
        return sum(parts[1:], parts[0]) if parts else super().likeness(x, examples)

    def average(self, outputs: list[Tensor]) -> Tensor:
        if len(outputs) == 1:
            return outputs[0]
        return torch.stack(outputs, dim=-1) @ self.log_shares.softmax(dim=0)

"""Newton's step for a large context, with attention routed through a few landmark examples.

f is confined to the span of the landmarks' kernels (Nyström's approximation), but every example
still pulls on it. Time is linear in the examples, and a query attends to the landmarks alone.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple, Self

import torch
from pydantic import PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from nearshot.core.episodes import Context
from nearshot.learners.functional_gd import Expansion, FunctionalGD
from nearshot.learners.learner import Attribution
from nearshot.progress import progress

_ROWS_PER_STRIP = 1024


class Routed(NamedTuple):
    landmarks: Expansion
    root: Tensor
    """R in RᵀR = (Σ wᵢkᵢkᵢᵀ + μK)⁻¹, where kᵢ holds example i's kernel with each landmark.

    The inverse itself would lose twice as many digits.
    """
    context: Context


class LandmarkDescent(FunctionalGD):
    """The landmarks are the anchors and the first examples, so their order should be random."""

    class Spec(FunctionalGD.Spec):
        landmarks: PositiveInt = 1000
        weight_decay: PositiveFloat = 0.1
        preconditioner: PositiveFloat | Literal["decay"] | None = "decay"

        @model_validator(mode="after")
        def _check(self) -> Self:
            kind = (self.layers, self.form, self.likelihood, self.preconditioner)
            if kind != (1, "rkhs", "gaussian", "decay"):
                raise ValueError(
                    'landmarks need one Gaussian RKHS layer, with preconditioner = "decay"'
                )
            return self

    @classmethod
    def like(cls, exact: FunctionalGD, landmarks: int) -> "LandmarkDescent":
        learner = cls(cls.Spec(**exact.spec.model_dump(), landmarks=landmarks), exact.shape)
        learner.load_state_dict(exact.state_dict(), assign=True)
        return learner

    def condition(self, context: Context) -> Routed:
        x, keys = self._landmarks(context)
        among = self.attention_matrix(x, keys)
        system, pull = self.decay * among, torch.zeros_like(context.y[..., :1, :])
        with progress("Fitting", context.x.shape[-2]) as advance:
            for kernels, residuals, weight in self._strips(context, keys):
                weighted = kernels * weight.sqrt()
                system = system + gram(weighted)
                pull = pull + weighted.mT @ (residuals * weight.sqrt())
                advance(kernels.shape[-2])
        # Landmarks may repeat one another, or outnumber a linear kernel's dimensions.
        size = system.diagonal(dim1=-2, dim2=-1).sum(dim=-1)[..., None, None]
        identity = torch.eye(x.shape[-2]).to(x)
        factor = torch.linalg.cholesky(system + (1e-13 * size + 1e-100) * identity)
        root = torch.linalg.solve_triangular(factor, identity, upper=False).contiguous()
        return Routed(Expansion(keys, root.mT @ (root @ pull) * self.step_sizes[0]), root, context)

    def predict(self, state: Routed, x: Tensor) -> Tensor:
        return super().predict(state.landmarks, x)

    def attribute(self, state: Routed, x: Tensor, direction: Tensor) -> Attribution:
        """A term is an example's residual from f₀, times its weight by way of the landmarks."""
        keys = state.landmarks.keys
        reach = self.attention_matrix(x, keys) @ state.root.mT @ state.root * self.step_sizes[0]
        terms = [
            (reach @ kernels.mT) * (direction @ (residuals * weight).mT)
            for kernels, residuals, weight in self._strips(state.context, keys)
        ]
        return self._attribution(x, direction, torch.cat(terms, dim=-1))

    def leave_one_out(self, state: Routed, rows: Context) -> Tensor:
        """For rows of the context, merged with their copies: the output at each without it."""
        kernels = self.attention_matrix(rows.x, state.landmarks.keys)
        own = (kernels @ state.root.mT).square().sum(dim=-1)
        own = own if rows.weight is None else own * rows.weight
        return rows.y - (rows.y - self.predict(state, rows.x)) / (1 - own).clamp_min(1e-6)[:, None]

    def solution(self, state: Routed) -> dict[str, Tensor]:
        return {"coefficients": state.landmarks.coefficients, "root": state.root}

    def resume(self, context: Context, solution: dict[str, Tensor]) -> Routed:
        landmarks = Expansion(self._landmarks(context)[1], solution["coefficients"])
        return Routed(landmarks, solution["root"], context)

    def _landmarks(self, context: Context) -> tuple[Tensor, list[Tensor]]:
        x = self.with_anchors(context.take(slice(self.spec.landmarks)))[0]
        return x, [head(x) for head in self.heads]

    def _strips(
        self, context: Context, keys: list[Tensor]
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for start in range(0, context.x.shape[-2], _ROWS_PER_STRIP):
            x, y, weight = self.with_anchors(context.take(slice(start, start + _ROWS_PER_STRIP)))
            rows = slice(self.spec.anchors if start else 0, None)
            x, y, weight = x[..., rows, :], y[..., rows, :], weight[..., rows, :]
            yield self.attention_matrix(x, keys), y - self.start(x), weight


def gram(rows: Tensor) -> Tensor:
    """rowsᵀ·rows, computing each block below the diagonal once."""
    if (half := rows.shape[-1] // 2) < 256:
        return rows.mT @ rows
    left, right = rows[..., :half], rows[..., half:]
    across = right.mT @ left
    top = torch.cat([gram(left), across.mT], dim=-1)
    return torch.cat([top, torch.cat([across, gram(right)], dim=-1)], dim=-2)

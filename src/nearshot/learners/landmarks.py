"""Newton's step for a large context, with attention routed through a few landmark examples.

f is confined to the span of the landmarks' kernels (Nyström's approximation), but every example
still pulls on it. Time is linear in the examples, and a query attends to the landmarks alone.
"""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, Self

import torch
from pydantic import PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from nearshot.core.cores import threads_for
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
        to_landmarks, work = self._kernels(keys), context.x.shape[-2] * x.shape[-2] ** 2
        system, pull = self.decay * to_landmarks(x), torch.zeros_like(context.y[..., :1, :])
        with progress("Fitting", context.x.shape[-2]) as advance, threads_for(work):
            for kernels, residuals, weight in self._strips(context, to_landmarks):
                weighted = kernels * weight.sqrt()
                add_gram(system, weighted)
                pull = pull + weighted.mT @ (residuals * weight.sqrt())
                advance(kernels.shape[-2])
        # Landmarks may repeat one another, or outnumber a linear kernel's dimensions.
        diagonal = system.diagonal(dim1=-2, dim2=-1)
        diagonal += 1e-13 * diagonal.sum(dim=-1, keepdim=True) + 1e-100
        with threads_for(work):
            system, identity = torch.linalg.cholesky(system), torch.eye(x.shape[-2]).to(x)
            root = torch.linalg.solve_triangular(system, identity, upper=False).contiguous()
        return Routed(Expansion(keys, root.mT @ (root @ pull) * self.step_sizes[0]), root, context)

    def predict(self, state: Routed, x: Tensor) -> Tensor:
        return super().predict(state.landmarks, x)

    def attribute(self, state: Routed, x: Tensor, direction: Tensor) -> Attribution:
        """A term is an example's residual from f₀, times its weight by way of the landmarks."""
        to_landmarks, done = self._kernels(state.landmarks.keys), 0
        reach = to_landmarks(x) @ state.root.mT @ state.root * self.step_sizes[0]
        terms = x.new_empty(len(x), self.spec.anchors + len(state.context.x))
        for kernels, residuals, weight in self._strips(state.context, to_landmarks):
            votes = direction @ (residuals * weight).mT
            terms[:, done : (done := done + len(kernels))] = (reach @ kernels.mT).mul_(votes)
        return self._attribution(x, direction, terms)

    def expansion(self, state: Routed) -> Expansion:
        return state.landmarks

    def leave_one_out(self, state: Routed, rows: Context) -> Tensor:
        """For rows of the context, merged with their copies: the output at each without it."""
        with threads_for(len(rows.x) * state.root.numel()):
            kernels = self._kernels(state.landmarks.keys)(rows.x)
            own = (kernels @ state.root.mT).square_().sum(dim=-1)
        errors = rows.y - self.start(rows.x) - kernels @ state.landmarks.coefficients
        own = own if rows.weight is None else own * rows.weight
        return rows.y - errors / (1 - own).clamp_min(1e-6)[:, None]

    def solution(self, state: Routed) -> dict[str, Tensor]:
        return {"coefficients": state.landmarks.coefficients, "root": state.root}

    def resume(self, context: Context, solution: dict[str, Tensor]) -> Routed:
        landmarks = Expansion(self._landmarks(context)[1], solution["coefficients"])
        return Routed(landmarks, solution["root"], context)

    def _landmarks(self, context: Context) -> tuple[Tensor, list[Tensor]]:
        x = self.with_anchors(context.take(slice(self.spec.landmarks)))[0]
        return x, [head(x) for head in self.heads]

    def _strips(
        self, context: Context, to_landmarks: Callable[[Tensor], Tensor]
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for start in range(0, context.x.shape[-2], _ROWS_PER_STRIP):
            x, y, weight = self.with_anchors(context.take(slice(start, start + _ROWS_PER_STRIP)))
            rows = slice(self.spec.anchors if start else 0, None)
            x, y, weight = x[..., rows, :], y[..., rows, :], weight[..., rows, :]
            yield to_landmarks(x), y - self.start(x), weight


def landmarks_for(n_examples: int, most_exact: int, held_out: int) -> int:
    """How many landmarks cost as much as the exact solution for `most_exact` examples does."""
    counts = torch.arange(100, most_exact + 100, 100).double()
    # The Gram matrix, the held-out examples, and the factor with its inverse.
    operations = (1.5 * n_examples + 2 * held_out + 2 * counts) * counts**2
    return 100 * int((operations <= 2 / 3 * most_exact**3).sum())


def add_gram(total: Tensor, rows: Tensor) -> None:
    """Add rowsᵀ·rows, computing each block below the diagonal once."""
    if (half := rows.shape[-1] // 2) < 256:
        total += rows.mT @ rows
        return
    left, right = rows[..., :half], rows[..., half:]
    total[..., half:, :half] += (across := right.mT @ left)
    total[..., :half, half:] += across.mT
    add_gram(total[..., :half, :half], left)
    add_gram(total[..., half:, half:], right)

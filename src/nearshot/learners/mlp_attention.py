"""An MLP and then linear attention (Oko et al. 2024): f(x) = ⟨Γ · mean(yᵢ φ(xᵢ)), φ(x)⟩."""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor

from nearshot.core.attention import attend
from nearshot.core.episodes import Context
from nearshot.core.kernels import Kernel
from nearshot.core.specs import Settings, Shape
from nearshot.learners.learner import Learner, parameter


class MlpAttention(Learner):
    class Spec(Settings):
        width: PositiveInt = 256
        gamma: float = 1e-3
        """Γ starts diagonal, with entries ±γ."""
        attention: Literal["linear", "softmax"] = "linear"

    def __init__(self, spec: Spec, shape: Shape) -> None:
        super().__init__(spec, shape)
        rows = torch.randn(spec.width, shape.dim, dtype=torch.float64)
        self.weight = parameter(rows / rows.norm(dim=-1, keepdim=True))
        self.bias = parameter(torch.empty(spec.width).uniform_(-1, 1))
        self.gamma = parameter(spec.gamma * torch.randn(spec.width).sign().double().diag())

    def features(self, x: Tensor) -> Tensor:
        return (x @ self.weight.mT + self.bias).relu()

    def condition(self, context: Context) -> Context:
        return Context(self.features(context.x), context.y)

    def predict(self, state: Context, x: Tensor) -> Tensor:
        asked = self.features(x) @ self.gamma
        if self.spec.attention == "softmax":
            return attend(
                asked, state.x, state.y, kernel=Kernel("exponential"), normalize=True
            ).value
        values = state.y / state.y.shape[-2]
        return attend(asked, state.x, values, kernel=Kernel("linear"), normalize=False).value

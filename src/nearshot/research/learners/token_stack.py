"""The stack of attention layers behind functional gradient descent, with every matrix free.

A token is (x, w_y, E[w|f], f). In each layer one head attends to the examples, a second attends
to the token itself alone, and cross-attention then reads the class embeddings. At the
construction they add the step to f, erase the old expectation and write the new one.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from nearshot.core.attention import attend
from nearshot.core.episodes import Context
from nearshot.core.kernels import Kernel, KernelName
from nearshot.core.specs import Settings, Shape
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.learner import Learner, parameter


class TokenStack(Learner):
    class Spec(Settings):
        layers: PositiveInt = 1
        latent: PositiveInt = 5
        kernel: KernelName = "exponential"
        normalize: bool = True

    def __init__(self, spec: Spec, shape: Shape) -> None:
        super().__init__(spec, shape)
        size, latent = shape.dim + 3 * spec.latent, spec.latent

        def matrices(rows: int, columns: int, gain: float = 1.0) -> nn.Parameter:
            return parameter(torch.randn(spec.layers, rows, columns) * gain / rows**0.5)

        self.embeddings = parameter(torch.randn(shape.channels, latent))
        self.query, self.key = matrices(size, shape.dim, 0.5), matrices(size, shape.dim, 0.5)
        self.value, self.output = matrices(size, latent), matrices(latent, size, 0.3)
        self.own_value, self.own_output = matrices(size, latent), matrices(latent, size, 0.1)
        self.cross_query, self.cross_key = matrices(size, latent), matrices(latent, latent, 0.5)
        self.cross_value, self.cross_output = matrices(latent, latent), matrices(latent, size, 0.1)

    @classmethod
    def constructed(cls, descent: Learner) -> "TokenStack":
        """The weights at which the stack computes exactly what `descent` does."""
        if not (isinstance(descent, FunctionalGD) and descent.spec.latent):
            raise ValueError("the construction is of gradient descent with class embeddings")
        spec, (head,) = descent.spec, descent.heads
        normalize = spec.form == "nadaraya-watson"
        settings = {"layers": spec.layers, "latent": spec.latent, "kernel": head.spec.kernel}
        stack = cls(cls.Spec(**settings, normalize=normalize), descent.shape)
        sizes = [descent.shape.dim, *[spec.latent] * 3]
        x, label, expectation, f = torch.eye(sum(sizes), dtype=torch.float64).split(sizes, dim=1)
        is_distance_to_the_first_power = head.spec.kernel in ("laplace", "laplacian")
        root = head.log_scale.exp() ** (1 if is_distance_to_the_first_power else 0.5)
        identity = torch.eye(spec.latent)
        weights = {
            "embeddings": descent.likelihood.embeddings,
            "query": x * root,
            "key": x * root,
            "value": label - expectation,
            "output": head.weight * descent.step_sizes[:, :, None] * f.mT,
            "own_value": expectation,
            "own_output": -expectation.mT,
            "cross_query": f,
            "cross_key": identity,
            "cross_value": identity,
            "cross_output": expectation.mT,
        }
        for name, weight in weights.items():
            getattr(stack, name).data.copy_(weight)
        return stack

    def condition(self, context: Context) -> list[tuple[Tensor, Tensor]]:
        """Each layer's keys and values."""
        labels = (context.y + 1 / self.shape.channels) @ self.embeddings
        tokens, state = self._tokens(context.x, labels), []
        for layer in range(self.spec.layers):
            state.append((tokens @ self.key[layer], tokens @ self.value[layer]))
            if layer + 1 < self.spec.layers:
                tokens = self._layer(layer, tokens, *state[-1])
        return state

    def predict(self, state: list[tuple[Tensor, Tensor]], x: Tensor) -> Tensor:
        tokens = self._tokens(x, x.new_zeros(*x.shape[:-1], self.spec.latent))
        for layer, (keys, values) in enumerate(state):
            tokens = self._layer(layer, tokens, keys, values)
        return tokens[..., -self.spec.latent :] @ self.embeddings.mT

    def layer_states(self, context: Context, x: Tensor) -> list[Tensor]:
        state = self.condition(context)
        return [self.predict(state[:depth], x) for depth in range(1, len(state))]

    @property
    def effective_weights(self) -> Tensor:
        """The first layer's query-key matrix on x. At the construction it is λI."""
        return (self.query[0] @ self.key[0].mT)[: self.shape.dim, : self.shape.dim]

    def _tokens(self, x: Tensor, labels: Tensor) -> Tensor:
        expectation = self.embeddings.mean(dim=0).expand_as(labels)
        return torch.cat([x, labels, expectation, torch.zeros_like(labels)], dim=-1)

    def _layer(self, layer: int, tokens: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        kernel, normalize = Kernel(self.spec.kernel), self.spec.normalize
        step = attend(tokens @ self.query[layer], keys, values, kernel=kernel, normalize=normalize)
        change = step.value if normalize else step.value / keys.shape[-2]
        own = tokens @ self.own_value[layer] @ self.own_output[layer]
        tokens = tokens + change @ self.output[layer] + own
        classes = self.embeddings @ self.cross_key[layer], self.embeddings @ self.cross_value[layer]
        read = attend(
            tokens @ self.cross_query[layer], *classes, kernel=Kernel("exponential"), normalize=True
        )
        return tokens + read.value @ self.cross_output[layer]

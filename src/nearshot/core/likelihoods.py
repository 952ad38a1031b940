"""Likelihoods: how a latent function explains labels, and the residual that is left."""

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn


def simplex_codes(
    labels: Int[Tensor, "*rows"], n_classes: int, dtype: torch.dtype = torch.float64
) -> Float[Tensor, "*rows classes"]:
    """u_c = e_c − 1/K: centred, and equally far from one another."""
    codes = labels.new_full((*labels.shape, n_classes), -1 / n_classes, dtype=dtype)
    return codes.scatter_(-1, labels[..., None].long(), 1 - 1 / n_classes)


class Likelihood(nn.Module):
    def output(self, latent: Tensor) -> Tensor:
        """What the learner reports: the mean, or the logits."""
        raise NotImplementedError

    def residual(self, labels: Tensor, latent: Tensor) -> Tensor:
        """The gradient of log p(labels | latent) with respect to the latent value."""
        raise NotImplementedError

    def residual_slope(self, n_channels: int) -> Tensor:
        """The derivative of the residual with respect to the latent value, at zero."""
        return -torch.eye(n_channels, dtype=torch.float64)


class Gaussian(Likelihood):
    """Labels are the latent value plus noise. With simplex codes it classifies too."""

    def output(self, latent: Tensor) -> Tensor:
        return latent

    def residual(self, labels: Tensor, latent: Tensor) -> Tensor:
        return labels - latent


class Categorical(Likelihood):
    """p(c | x) = softmax_c ⟨w_c, f(x)⟩, with labels given as simplex codes.

    Without `embeddings`, w_c is the simplex code itself, for any number of classes.
    """

    def __init__(self, embeddings: Float[Tensor, "classes latent"] | None = None) -> None:
        super().__init__()
        self.embeddings = None if embeddings is None else nn.Parameter(embeddings)

    def output(self, latent: Tensor) -> Tensor:
        if self.embeddings is None:
            return latent - latent.mean(dim=-1, keepdim=True)
        return latent @ self.embeddings.mT

    def residual(self, labels: Tensor, latent: Tensor) -> Tensor:
        surprise = labels + 1 / labels.shape[-1] - self.output(latent).softmax(dim=-1)
        return surprise if self.embeddings is None else surprise @ self.embeddings

    def residual_slope(self, n_channels: int) -> Tensor:
        codes = simplex_codes(torch.arange(n_channels), n_channels)
        codes = codes if self.embeddings is None else codes.to(self.embeddings) @ self.embeddings
        return -codes.mT @ codes / n_channels

"""Likelihoods: how a latent function f explains the labels.

Functional gradient descent moves f along the *residual* at each example, which is the gradient of
log p(label | f(x)) with respect to f(x). A likelihood supplies that residual, and turns f(x) into
the learner's output.
"""

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn


def simplex_codes(
    labels: Int[Tensor, "*rows"], n_classes: int, dtype: torch.dtype = torch.float64
) -> Float[Tensor, "*rows classes"]:
    """Return each class index's simplex code: its one-hot vector minus 1/`n_classes`.

    The codes are the corners of a regular simplex, centred on zero and equally far apart.
    """
    codes = labels.new_full((*labels.shape, n_classes), -1 / n_classes, dtype=dtype)
    return codes.scatter_(-1, labels[..., None].long(), 1 - 1 / n_classes)


class Likelihood(nn.Module):
    """The base class for models of a label, given the latent function's value at its row."""

    def output(self, latent: Tensor) -> Tensor:
        """Turn the fitted function's raw values, `latent`, into predicted means or class logits.

        `latent` is (..., latent), and the result is (..., channel). Subclasses implement this.
        """
        raise NotImplementedError

    def residual(self, labels: Tensor, latent: Tensor) -> Tensor:
        """Return the gradient of log p(`labels` | `latent`) with respect to `latent`.

        `labels` is (..., channel), and the result has the shape of `latent`. Subclasses implement
        this.
        """
        raise NotImplementedError

    def residual_slope(self, n_channels: int) -> Tensor:
        """Return the Jacobian of the residual with respect to the fitted function's value f, at 0.

        The residual is the gradient of log p(label | f), for labels of width `n_channels`. The
        result is (latent, latent). This default is −I, which holds for the Gaussian likelihood.
        """
        return -torch.eye(n_channels, dtype=torch.float64)


class Gaussian(Likelihood):
    """Labels are the latent value plus normal noise. With simplex codes, it classifies too."""

    def output(self, latent: Tensor) -> Tensor:
        """Return the fitted function's value, `latent`, unchanged: it is the predicted mean."""
        return latent

    def residual(self, labels: Tensor, latent: Tensor) -> Tensor:
        """Return the `labels` minus their predicted means, `latent`."""
        return labels - latent


class Categorical(Likelihood):
    """Softmax classification, p(c | x) = softmax_c ⟨w_c, f(x)⟩, of labels given as simplex codes.

    The rows of `embeddings` are the starting values of the class vectors w_c, which are then
    trained. Without them, w_c is the class's simplex code, and any number of classes will do.
    """

    def __init__(self, embeddings: Float[Tensor, "classes latent"] | None = None) -> None:
        super().__init__()
        self.embeddings = None if embeddings is None else nn.Parameter(embeddings)

    def output(self, latent: Tensor) -> Tensor:
        """Return each class's logit: the inner product of the class's embedding with `latent`.

        Without learned embeddings, a class's embedding is its one-hot vector minus 1/K, for K
        classes.
        """
        if self.embeddings is None:
            return latent - latent.mean(dim=-1, keepdim=True)
        return latent @ self.embeddings.mT

    def residual(self, labels: Tensor, latent: Tensor) -> Tensor:
        """Return the gradient of the softmax log likelihood of `labels` with respect to `latent`.

        That is the true class's embedding, less the mean embedding under the predicted
        probabilities. `labels` holds one-hot vectors minus 1/K, for K classes.
        """
        one_hot = labels + 1 / labels.shape[-1]
        errors = one_hot - self.output(latent).softmax(dim=-1)
        return errors if self.embeddings is None else errors @ self.embeddings

    def residual_slope(self, n_channels: int) -> Tensor:
        """Return the Hessian of the softmax log likelihood in the latent value, at zero.

        All the `n_channels` classes are equally likely there, so it is minus the covariance of
        their embeddings: (latent, latent).
        """
        centred = simplex_codes(torch.arange(n_channels), n_channels)
        if self.embeddings is not None:
            centred = centred.to(self.embeddings) @ self.embeddings
        return -centred.mT @ centred / n_channels

"""Unlabelled rows join the context, with soft labels that they give one another."""

import math

import torch
from torch import Tensor

from nearshot.core.calibration import default_temperature
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.newton import solve
from nearshot.model.examples import Examples

MOST_UNLABELLED = 2000
_ROUNDS = 5
_NOISE = 1.0
"""A soft label's variance, where the kernel's own is 1."""
_BALANCE_RESISTANCE = 2.0
"""0 would force the pool's classes to be as common as the examples'; infinity would not try."""


def adapt(learner: FunctionalGD, examples: Examples, pool: Tensor) -> None:
    """Add the pool to the learner's anchors.

    Each round relabels a row from the examples and the other rows, never from itself, so an early
    mistake cannot confirm itself.
    """
    context, n_classes = examples.merged(), examples.y.shape[1]
    known = solve(learner, context)
    across = learner.attention_matrix(
        pool, [head(learner.with_anchors(context)[0]) for head in learner.heads]
    )
    start = learner.start(pool) + across @ known.coefficients
    # What the examples leave unexplained of the pool's similarities.
    residual = learner.attention_matrix(pool, [head(pool) for head in learner.heads])
    noise = _NOISE * torch.eye(len(pool)).to(pool)
    inverse = torch.cholesky_inverse(
        torch.linalg.cholesky(residual - across @ known.inverse @ across.mT + noise)
    )

    shares = examples.y.mean(dim=0) + 1 / n_classes
    output = start
    for _ in range(_ROUNDS):
        labels = (
            _balanced(default_temperature(n_classes, embeddings=True) * output, shares)
            - 1 / n_classes
        )
        output = labels - inverse @ (labels - start) / inverse.diagonal()[:, None]
    learner.add_anchors(pool, labels, float(learner.decay) / _NOISE)


def _balanced(logits: Tensor, shares: Tensor) -> Tensor:
    """Probabilities, nudged so that no class swallows the others. A small pool says too little."""
    resistance = _BALANCE_RESISTANCE + 2 * len(shares) / len(logits)
    bias = torch.zeros_like(shares)
    for _ in range(10):
        excess = ((logits + bias).softmax(dim=-1).mean(dim=0) / shares).log()
        bias = bias - (excess + resistance * bias) / (1 + resistance)
    return (logits + bias).softmax(dim=-1)


def matching_stretch(logits: Tensor, confidence: float) -> float:
    """The factor that gives these logits this mean confidence.

    Soft labels were made from the examples, so no example can be held out from them. Keeping the
    confidence that the pool had before is honest, and usually a little modest.
    """

    from scipy import optimize

    def excess(log_factor: float) -> float:
        return (logits * math.exp(log_factor)).softmax(dim=-1).amax(
            dim=-1
        ).mean().item() - confidence

    return math.exp(optimize.brentq(excess, -4, 4)) if excess(-4) < 0 < excess(4) else 1.0

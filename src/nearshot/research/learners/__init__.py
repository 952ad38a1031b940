"""Learners that only research uses: baselines, and larger transformers to compare with.

Importing any of them adds them all to the catalogue `LEARNERS`, so a checkpoint always records its
learner under the name that run files use.
"""

from nearshot.learners.catalogue import LEARNERS
from nearshot.research.learners import baselines
from nearshot.research.learners.causal_transformer import CausalTransformer
from nearshot.research.learners.linear_attention import LinearAttention
from nearshot.research.learners.prompt_network import PromptNetwork
from nearshot.research.learners.token_stack import TokenStack
from nearshot.research.learners.transformer import Transformer

__all__ = ["LEARNERS"]

LEARNERS.update(
    {
        "token-stack": TokenStack,
        "transformer": Transformer,
        "causal-transformer": CausalTransformer,
        "linear-attention": LinearAttention,
        "prompt-network": PromptNetwork,
        "knn": baselines.NearestNeighbours,
        "kernel-smoother": baselines.KernelSmoother,
        "ridge": baselines.Ridge,
        "lasso": baselines.Lasso,
        "kernel-ridge": baselines.KernelRidge,
        "logistic-regression": baselines.LogisticRegression,
        "gradient-descent": baselines.GradientDescent,
    }
)

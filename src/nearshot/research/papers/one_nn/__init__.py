"""Softmax attention learns one-nearest-neighbour, for two classes (Li et al. 2024).

docs/research/one-nn.md gives the method and the results.
"""

from nearshot.research.papers.one_nn import claims, experiments, figures
from nearshot.research.papers.one_nn.experiments import OneNNSizes
from nearshot.research.papers.paper import Paper, Scale

_UNCONFIRMED_NOTE = (
    "The paper's N and d, and its shifted test set, could not be confirmed against its text."
)

PAPER = Paper(
    title="One layer of softmax attention learns one-nearest-neighbour",
    source="Li et al. 2024, One-Layer Transformer Provably Learns One-Nearest Neighbor In Context "
    "(arXiv 2411.10830).",
    scales={
        "quick": Scale(
            sizes=OneNNSizes(
                lengths=(16, 32),
                dims=(8,),
                seeds=3,
                sgd_steps=2000,
                adam_steps=2500,
                flow_steps=1500,
            ),
            differences="Two of the six settings of N and d, with shorter runs. "
            f"{_UNCONFIRMED_NOTE}",
        ),
        "full": Scale(sizes=OneNNSizes(), differences=f"Nothing is shrunk. {_UNCONFIRMED_NOTE}"),
    },
    experiments=experiments.EXPERIMENTS,
    claims=claims.CLAIMS,
    figures=figures.FIGURES,
)

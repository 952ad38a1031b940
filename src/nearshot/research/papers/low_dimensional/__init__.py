"""Pretraining finds the low-dimensional subspace that the targets depend on (Oko et al. 2024).

docs/research/low-dimensional.md gives the method and the results.
"""

from nearshot.research.papers.low_dimensional import claims, experiments, figures
from nearshot.research.papers.low_dimensional.experiments import LowDimensionalSizes
from nearshot.research.papers.paper import Paper, Scale
from nearshot.training.algorithm_one import AlgorithmOne

_SHRUNK_NOTE = (
    "The paper's run does not fit a CPU. The MLP has 256 units for its 8,000; the gradient step "
    "uses about a million examples for its 10⁹, with many queries in each prompt; and the "
    "transformers have one or two layers and under 20,000 parameters for its GPT-2's 22M."
)

PAPER = Paper(
    title="Pretraining finds a low-dimensional subspace",
    source="Oko, Song, Suzuki and Wu 2024, Pretrained Transformer Efficiently Learns "
    "Low-Dimensional Target Functions In-Context (arXiv 2411.02544).",
    scales={
        "quick": Scale(
            sizes=LowDimensionalSizes(
                problems=((16, 2), (32, 2), (64, 2), (32, 4)),
                lengths=(8, 16, 32, 64, 128, 256),
                baseline_lengths=(128,),
                seeds=3,
                test_prompts=64,
                algorithm=AlgorithmOne(first_prompts=300, second_prompts=600),
                joint_steps=600,
                transformer_dims=(32,),
                transformer_steps=400,
            ),
            differences=f"{_SHRUNK_NOTE} This scale also has no r = 8, baselines at one prompt "
            "length, 3 seeds and short training.",
            too_small_for=frozenset({"transformer", "transformer-with-mlp", "joint-training"}),
        ),
        "full": Scale(sizes=LowDimensionalSizes(), differences=_SHRUNK_NOTE),
    },
    experiments=experiments.EXPERIMENTS,
    claims=claims.CLAIMS,
    figures=figures.FIGURES,
)

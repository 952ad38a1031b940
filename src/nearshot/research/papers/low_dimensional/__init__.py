"""Pretraining finds a low-dimensional subspace."""

from nearshot.research.papers.low_dimensional import claims, experiments, figures
from nearshot.research.papers.low_dimensional.experiments import Sizes
from nearshot.research.papers.paper import Paper, Scale
from nearshot.training.algorithm_one import AlgorithmOne

_SHRUNK = (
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
            Sizes(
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
            f"{_SHRUNK} This scale also has no r = 8, baselines at one prompt length, 3 seeds and "
            "short training.",
            frozenset({"transformer", "transformer-with-mlp", "joint-training"}),
        ),
        "full": Scale(Sizes(), _SHRUNK),
    },
    experiments=experiments.ALL,
    claims=claims.ALL,
    figures=figures.ALL,
)

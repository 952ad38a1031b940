"""Attention layers as functional gradient descent."""

from nearshot.papers.functional_gd import claims, experiments, figures, images
from nearshot.papers.functional_gd.experiments import Sizes
from nearshot.papers.paper import Paper, Scale

_IMAGES = (
    "ImageNet and VGG are replaced by scikit-learn's digits, or by the given folder and "
    "dinov2-small."
)

PAPER = Paper(
    title="Attention layers are steps of functional gradient descent",
    source="Wang, Cheng, Henao and Carin, Functional Gradients and Generalizations for Transformer "
    "In-Context Learning; and On Understanding Attention-Based In-Context Learning for Categorical "
    "Data (arXiv 2405.17248).",
    scales={
        "quick": Scale(
            Sizes(
                depths=(1, 2, 3),
                prompts=(512, 2048),
                seeds=2,
                steps=150,
                draws=2,
                free_steps=200,
                longest_steps=200,
                test_prompts=256,
            ),
            f"Up to 3 layers and 2,048 prompts, with 2 seeds and short runs. {_IMAGES}",
            frozenset({"free-catches-up", "one-layer", "stationary", "linear-approximation"}),
        ),
        "full": Scale(
            Sizes(),
            "The tasks, depths and numbers of prompts are the paper's. Training is 350 to 4,000 "
            "steps of Adam with 3 seeds, and the free model is stopped at its best validation "
            f"loss. {_IMAGES}",
        ),
    },
    experiments=(*experiments.ALL, images.images),
    claims=claims.ALL,
    figures=figures.ALL,
)

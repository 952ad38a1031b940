"""Attention layers are steps of functional gradient descent (Wang, Cheng, Henao and Carin).

docs/research/functional-gd.md gives the method and the results.
"""

from nearshot.research.papers.functional_gd import claims, experiments, figures, images
from nearshot.research.papers.functional_gd.experiments import FunctionalGDSizes
from nearshot.research.papers.paper import Paper, Scale

_IMAGES_NOTE = (
    "ImageNet and VGG are replaced by scikit-learn's digits under uneven light, or by the "
    "given folder and the middle layer of dinov2-small."
)

PAPER = Paper(
    title="Attention layers are steps of functional gradient descent",
    source="Wang, Cheng, Henao and Carin, Functional Gradients and Generalizations for Transformer "
    "In-Context Learning; and On Understanding Attention-Based In-Context Learning for Categorical "
    "Data (arXiv 2405.17248).",
    scales={
        "quick": Scale(
            sizes=FunctionalGDSizes(
                depths=(1, 2, 3),
                prompts=(2048,),
                steps=120,
                draws=0,
                settling_steps=150,
                image_classes=15,
                free_steps=150,
                longest_steps=150,
                test_prompts=1024,
            ),
            differences=f"Up to 3 layers and 2,048 prompts, with short runs. {_IMAGES_NOTE}",
            too_small_for=frozenset(
                {
                    "free-catches-up",
                    "one-layer",
                    "constrained-beats-free",
                    "stationary",
                    "linear-approximation",
                    "images",
                }
            ),
        ),
        "full": Scale(
            sizes=FunctionalGDSizes(),
            differences="The tasks, depths and numbers of prompts are the paper's. Training is "
            "400 to 4,000 steps of Adam with 3 seeds, and the free model is stopped at its best "
            f"validation loss. {_IMAGES_NOTE}",
        ),
    },
    experiments={**experiments.EXPERIMENTS, "images": images.run_images},
    claims=claims.CLAIMS,
    figures=figures.FIGURES,
)

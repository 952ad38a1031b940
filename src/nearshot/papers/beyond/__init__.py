"""Questions that the papers leave open.

Each module holds their experiments, answers and figures.
"""

from nearshot.papers.beyond import descent, neighbours, representations, transfer
from nearshot.papers.beyond.sizes import Sizes
from nearshot.papers.paper import Paper, Scale

_MODULES = (neighbours, descent, representations, transfer)
_QUESTIONS = [question for module in _MODULES for question in module.QUESTIONS]

PAPER = Paper(
    title="Beyond the papers",
    source="Nine questions that the four papers leave open. Each claim is our guess at the answer, "
    "so a claim that fails is an answer too.",
    scales={
        "quick": Scale(
            Sizes(seeds=2, effort=0.35, image_classes=10),
            "Runs are a third as long as at full scale, with 2 seeds.",
            frozenset(
                {
                    "knn-vote",
                    "free-weights",
                    "task-diversity",
                    "softmax-subspace",
                    "finite-bandwidth",
                }
            ),
        ),
        "full": Scale(Sizes(), "All models are small, and are trained with Adam."),
    },
    experiments=[question.experiment for question in _QUESTIONS],
    claims=[question.answer for question in _QUESTIONS],
    figures=[question.figure for question in _QUESTIONS],
)

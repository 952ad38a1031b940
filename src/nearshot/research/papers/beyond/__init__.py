"""Questions that the four papers leave open, each with our hypothesis as a claim to check.

Each module holds the experiments, claims and figures of a few related questions.
docs/research/beyond.md gives the results.
"""

from nearshot.research.papers.beyond import (
    descent,
    free_weights,
    language_models,
    neighbours,
    query_shift,
    representations,
    transfer,
)
from nearshot.research.papers.beyond.sizes import BeyondSizes
from nearshot.research.papers.paper import Paper, Scale

_MODULES = (
    neighbours,
    descent,
    free_weights,
    representations,
    query_shift,
    transfer,
    language_models,
)
_QUESTIONS = [question for module in _MODULES for question in module.QUESTIONS]

PAPER = Paper(
    title="Beyond the papers",
    source="Questions that the four papers leave open. Each claim is our guess at the answer, "
    "so a claim that fails is an answer too.",
    scales={
        "quick": Scale(
            sizes=BeyondSizes(
                seeds=3,
                effort=0.33,
                image_classes=10,
                vote_layers=(2,),
                vote_steps=1000,
                pools=(8, 512),
                language_models=(),
            ),
            differences="Runs are a third as long as at full scale, with 3 seeds, fewer settings "
            "and no language model.",
            too_small_for=frozenset(
                {
                    "knn-vote",
                    "query-shift",
                    "free-weights",
                    "task-diversity",
                    "softmax-subspace",
                    "finite-bandwidth",
                }
            ),
        ),
        "full": Scale(
            sizes=BeyondSizes(),
            differences="All models are small, and are trained with Adam from 6 seeds.",
        ),
    },
    experiments={question.name: question.run for question in _QUESTIONS},
    claims=[question.check for question in _QUESTIONS],
    figures=[question.figure for question in _QUESTIONS],
)

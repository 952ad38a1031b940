"""What does a real language model do with the examples in its prompt?

Each model classifies pairs of numbers, and its answers are compared with those of candidate
algorithms. A model's *findings* are the JSON form of that analysis.
"""

from typing import Any

from matplotlib.figure import Figure

from nearshot.errors import NearshotError
from nearshot.notices import Skipped, notify
from nearshot.research.analysis.language_models import identify_language_model
from nearshot.research.papers.beyond.open_question import OpenQuestion
from nearshot.research.papers.beyond.sizes import BeyondSizes
from nearshot.research.papers.claims import Claim, ClaimVerdict, combine_verdicts
from nearshot.research.papers.paper import Lab, PaperFigure, Results
from nearshot.research.reports.language_model import draw_findings

_CANDIDATES_THAT_IGNORE_INPUTS = ("constant", "mean", "recency")


def run_language_models(lab: Lab[BeyondSizes]) -> dict[str, Any]:
    """Have each language model classify pairs of numbers from examples, and analyse its answers.

    Return, by the model's name, a JSON analysis that includes the known algorithm that its answers
    match ("best", or None), its "accuracy" and its "bias". A default model that cannot be used is
    skipped with a notice. If the user named the model, the error is raised.
    """
    findings_by_model = {}
    for name in lab.language_models or lab.sizes.language_models:
        try:
            findings_by_model[name] = identify_language_model(name, seed=lab.seed).as_json()
        except NearshotError as error:
            if lab.language_models:
                raise
            notify(Skipped(name, str(error)))
    return findings_by_model


def check_language_models(results: Results) -> Claim:
    """Check that each language model runs a known learning algorithm, and beats a majority vote.

    Its answers on few-shot prompts must match those of a candidate algorithm that uses the inputs,
    such as 1-NN. A majority vote answers with the commonest label in the prompt. The claim is
    inconclusive if no model ran.
    """
    findings_by_model = results["language_models"]
    descriptions = [
        f"{name}: {_describe_findings(findings)}" for name, findings in findings_by_model.items()
    ]
    return Claim(
        id="language-models",
        claim="On prompts of numbers, a small language model runs one of the learning algorithms.",
        expected="A candidate that uses the inputs is named, and the model beats a majority vote",
        measured=". ".join(descriptions) if descriptions else "No language model was asked",
        verdict=combine_verdicts(
            _judge_findings(findings) for findings in findings_by_model.values()
        ),
    )


def _describe_findings(findings: dict[str, Any]) -> str:
    """Return as text the algorithm that one language model resembles, its accuracy and biases.

    `findings` is the JSON analysis of its few-shot answers. The biases are its leanings towards the
    labels that are frequent in the prompt, the last example's label, and the nearest example's.
    """
    named = findings["best"] or "none"
    (nearest,) = (row for row in findings["table"] if row["candidate"] == findings["nearest"])
    accuracies = {name: score["value"] for name, score in findings["accuracy"].items()}
    biases = ", ".join(
        f"{name} {100 * score['value']:+.1f}" for name, score in findings["bias"].items()
    )
    return (
        f"{named}; the nearest, {findings['nearest']}, explains {nearest['predictions']:.0%}. "
        f"Accuracy {accuracies['model']:.3f}, against {accuracies['majority vote']:.3f} for a "
        f"majority vote and {accuracies['1-NN']:.3f} for 1-NN. Biases, in points: {biases}"
    )


def _judge_findings(findings: dict[str, Any]) -> ClaimVerdict:
    """Return the verdict on whether one language model runs a learning algorithm.

    `findings` compares the model's few-shot answers with those of candidate algorithms. The verdict
    fails unless they match one that uses the inputs, and not just the labels. It then holds if the
    model's interval for accuracy lies wholly above a majority vote's, and is otherwise
    inconclusive.
    """
    if findings["best"] is None or findings["best"] in _CANDIDATES_THAT_IGNORE_INPUTS:
        return "fails"
    accuracy = findings["accuracy"]
    beats_vote = accuracy["model"]["low"] > accuracy["majority vote"]["high"]
    return "holds" if beats_vote else "inconclusive"


def draw_language_models(results: Results) -> Figure | None:
    """Draw how well known algorithms match each language model's answers, and its accuracy.

    A third panel shows how much each position in the prompt sways it. Return None if no model ran.
    """
    findings_by_model = results["language_models"]
    return draw_findings(findings_by_model) if findings_by_model else None


QUESTIONS = (
    OpenQuestion(
        name="language_models",
        run=run_language_models,
        check=check_language_models,
        figure=PaperFigure(
            name="language_model_answers",
            draw=draw_language_models,
            caption="Pairs of numbers on either side of a line: what explains each model's "
            "answers, how often they are right, and what each example weighs. Intervals are 95%, "
            "over prompts.",
        ),
    ),
)

"""What does a real language model do with the examples in its prompt?"""

from typing import Any

from matplotlib.figure import Figure

from nearshot.errors import NearshotError
from nearshot.notices import Skipped, notify
from nearshot.research.analysis.language_models import question
from nearshot.research.papers.beyond.sizes import Question
from nearshot.research.papers.claims import Claim, Verdict, every
from nearshot.research.papers.paper import Lab, Results
from nearshot.research.reports.language_model import draw_findings


def language_models(lab: Lab) -> dict[str, Any]:
    found = {}
    for name in lab.language_models or lab.sizes.language_models:
        try:
            found[name] = question(name, seed=lab.seed).as_json()
        except NearshotError as error:
            if lab.language_models:
                raise
            notify(Skipped(name, str(error)))
    return found


def language_answer(results: Results) -> Claim:
    told, verdicts = [], list[Verdict]()
    for name, found in results["language_models"].items():
        (nearest,) = (row for row in found["table"] if row["candidate"] == found["nearest"])
        ours, vote, neighbour, *_ = found["accuracy"].values()
        biases = ", ".join(f"{key} {100 * one['value']:+.1f}" for key, one in found["bias"].items())
        told.append(
            f"{name}: {found['best'] or 'none'}; the nearest, {found['nearest']}, explains "
            f"{nearest['predictions']:.0%}. Accuracy {ours['value']:.3f}, against "
            f"{vote['value']:.3f} for a majority vote and {neighbour['value']:.3f} for 1-NN. "
            f"Biases, in points: {biases}"
        )
        is_named = found["best"] not in (None, "constant", "mean", "recency")
        beats_vote: Verdict = "holds" if ours["low"] > vote["high"] else "inconclusive"
        verdicts.append(beats_vote if is_named else "fails")
    return Claim(
        "language-models",
        "On prompts of numbers, a small language model runs one of the learning algorithms.",
        "A candidate that uses the inputs is named, and the model beats a majority vote",
        ". ".join(told) or "No language model was asked",
        every(verdicts),
    )


def language_model_answers(results: Results) -> Figure | None:
    """Pairs of numbers on either side of a line: what explains each model's answers, how often they
    are right, and what each example weighs. Intervals are 95%, over prompts.
    """
    return draw_findings(found) if (found := results["language_models"]) else None


QUESTIONS = (Question(language_models, language_answer, language_model_answers),)

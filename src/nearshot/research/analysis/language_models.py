"""What does a language model do with the examples in its prompt?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nearshot.core.episodes import Episode
from nearshot.core.scores import Score
from nearshot.core.specs import Shape
from nearshot.progress import counted
from nearshot.research.analysis import algorithms, prompting
from nearshot.research.analysis.candidates import candidates_for
from nearshot.research.analysis.causal_lm import CausalLM
from nearshot.research.analysis.fitting import Answered, centred
from nearshot.research.analysis.identification import Identification
from nearshot.research.analysis.probes import Model, Probe, as_model, resamples
from nearshot.research.analysis.prompting import Prompts
from nearshot.research.analysis.ranking import Ranking
from nearshot.research.learners.baselines import LogisticRegression, NearestNeighbours

_FEWEST_PROMPTS, _MOST_PROMPTS = 30, 240
_TOKENS = 60_000
"""How many to read by default: about two minutes for a model of 135M weights on two cores."""
_NEED_FIXED_AXES = ("lasso", "preconditioned-gd")
NO_EXAMPLES = "no-examples"


@dataclass(frozen=True)
class Findings:
    identification: Identification
    model: str
    prompts: str
    """How many, and of what."""
    sample: str
    accuracy: dict[str, Score]
    """The model's, and that of others on the same prompts."""
    bias: dict[str, Score]
    """A label's gain in probability: from each example of it, and more from the last or nearest."""
    by_position: list[Score]
    """The same gain from the example at each place."""
    on_labels: float
    """The share of its probability that went to any label."""

    def as_json(self) -> dict[str, Any]:
        found = self.identification.as_json() | vars(self)
        del found["identification"]
        for part in ("accuracy", "bias"):
            found[part] = {name: score._asdict() for name, score in found[part].items()}
        return found | {"by_position": [score._asdict() for score in self.by_position]}


def question(
    name: str,
    labelled: dict[str, str] | None = None,
    *,
    count: int | None = None,
    n_context: int = 12,
    symbols: bool = False,
    tolerance: float = 0.05,
    seed: int = 0,
) -> Findings:
    """On prompts of numbers, or of the labelled texts."""
    model, most = CausalLM(name), count or _MOST_PROMPTS
    if labelled is None:
        prompts = prompting.of_numbers(most, n_context, seed)
    else:
        prompts = prompting.of_texts(model, labelled, most, n_context, seed, symbols=symbols)
    prompts = prompts if count else prompts.part(slice(_affordable(model, prompts)))
    for index in range(len(prompts.inputs)):
        model.check_room(max(prompts.words(index), key=len))
    choices = [model.first_token(prompting.CUE, f" {label}") for label in prompts.names]

    def ask(with_examples: bool) -> Tensor:
        places = range(len(prompts.inputs))
        texts = (prompts.words(index, with_examples=with_examples) for index in places)
        each = (model.next_token(one, choices) for one in texts)
        return torch.stack(counted("Asking the model", each, len(places)))

    alone = ask(False) if prompts.names_have_meaning else None
    return explain(name, prompts, ask(True), alone, tolerance)


def _affordable(model: CausalLM, prompts: Prompts) -> int:
    """Return how many prompts fit the default budget of tokens.

    Queries are padded to the longest, and are asked again alone if the names have meaning.
    """
    costs, readings = [], 1 if model.shares_starts else prompting.QUERIES
    for index in range(10):
        query = max(map(len, map(model.tokens, prompts.words(index, with_examples=False))))
        queries = prompting.QUERIES * query * (1 + prompts.names_have_meaning)
        costs.append(readings * len(model.tokens(prompts.words(index)[0])) + queries)
    return max(_FEWEST_PROMPTS, int(_TOKENS / np.mean(costs)))


@torch.no_grad()
def explain(
    name: str, prompts: Prompts, chances: Tensor, alone: Tensor | None, tolerance: float
) -> Findings:
    """From the labels' probabilities, with the examples and without: (prompt, query, label).

    Candidates are fitted on a third of the prompts, and judged on the rest. A fixed leaning
    towards some label is no part of what they must explain.
    """
    episode, answers, third = prompts.episode, _codes(chances), len(chances) // 3
    fitting, test = (prompts.part(rows).episode for rows in (slice(third), slice(third, None)))
    own: dict[str, Model] = {}
    others = _peers(episode)
    if alone is not None:
        others[NO_EXAMPLES] = prior = _codes(alone)
        own[NO_EXAMPLES] = lambda asked: prior[:third] if asked is fitting else prior[third:]
    candidates = candidates_for(fitting, True, own=own)
    ranking = Ranking.of(
        [candidate for candidate in candidates if candidate.name not in _NEED_FIXED_AXES],
        Answered(fitting, answers[:third], up_to_scale=True),
        {"predictions": Probe.of_answers(centred(answers[third:]), test)},
        tolerance,
    )
    accuracy = {key: _accuracy(one, episode) for key, one in ({"model": answers} | others).items()}
    y, n = episode.context.y, episode.context.y.shape[1]
    effects = _effects(answers, [y.sum(dim=1, keepdim=True), y[:, -1:], others["1-NN"]])
    bias = dict(zip(("frequency", "recency", "nearness"), effects, strict=True))
    on_labels = chances.sum(dim=-1).mean().item()
    summary = f"{ranking.verdict()} {_summary(accuracy, bias, on_labels)}"
    return Findings(
        Identification.of(ranking, ranking.named, summary),
        model=name,
        prompts=f"{len(y)} prompts of {n} examples: {prompts.about}",
        sample=prompts.words(0)[0],
        accuracy=accuracy,
        bias=bias,
        by_position=_effects(answers, list(y.split(1, dim=1))),
        on_labels=on_labels,
    )


def _codes(chances: Tensor) -> Tensor:
    return chances / chances.sum(dim=-1, keepdim=True) - 1 / chances.shape[-1]


def _peers(episode: Episode) -> dict[str, Tensor]:
    shape = Shape(episode.query_x.shape[-1], episode.query_y.shape[-1])
    logistic = LogisticRegression(LogisticRegression.Spec(alpha=0.1), shape)
    return {
        "majority vote": algorithms.mean(episode, 1),
        "1-NN": as_model(NearestNeighbours(NearestNeighbours.Spec(), shape))(episode),
        "logistic regression": as_model(logistic)(episode),
    }


def _accuracy(answers: Tensor, episode: Episode) -> Score:
    right = (answers.argmax(dim=-1) == episode.query_y.argmax(dim=-1)).double().mean(dim=1)
    return _score(resamples(len(right)) @ right.numpy() / len(right))


def _effects(answers: Tensor, causes: list[Tensor]) -> list[Score]:
    """Least squares on them all together, with an intercept for each label."""
    columns = [cause.expand_as(answers) for cause in (*causes, answers)]
    rows = torch.stack(list(map(centred, columns)), dim=-1).flatten(1, 2).numpy()
    moments = np.tensordot(resamples(len(rows)), rows.mT @ rows, 1)
    slopes = np.linalg.pinv(moments[:, :-1, :-1], rtol=1e-10) @ moments[:, :-1, -1:]
    return [_score(each) for each in slopes[..., 0].T]


def _score(resampled: np.ndarray) -> Score:
    return Score(float(resampled[0]), *np.quantile(resampled[1:], [0.025, 0.975]).tolist())


def _summary(accuracy: dict[str, Score], bias: dict[str, Score], on_labels: float) -> str:
    frequency, recency, nearness = (f"{100 * score.value:+.1f}" for score in bias.values())
    ours, vote, nearest, *_ = (f"{score.value:.0%}" for score in accuracy.values())
    told = (
        f"It gets {ours} right, where a majority vote gets {vote} and 1-NN {nearest}. Each example "
        f"of a label moves that label's probability by {frequency} points, the last example by a "
        f"further {recency}, and the nearest by a further {nearness}."
    )
    if on_labels < 0.5:
        told += f" But only {on_labels:.0%} of its probability goes to the labels at all."
    return told

"""Identification for a language model: what it does with the labelled examples in its prompt."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nearshot.core.episodes import Episode
from nearshot.core.scores import Score
from nearshot.core.specs import Shape
from nearshot.progress import collect_with_progress
from nearshot.research.analysis import algorithms, prompting
from nearshot.research.analysis.candidates import candidates_for
from nearshot.research.analysis.causal_lm import CausalLM
from nearshot.research.analysis.fitting import ImitationTarget, centre
from nearshot.research.analysis.identification import Identification, build_identification
from nearshot.research.analysis.probes import (
    LOWER_QUANTILE,
    UPPER_QUANTILE,
    Bootstrapped,
    Predictor,
    Probe,
    as_predictor,
    bootstrap_counts,
)
from nearshot.research.analysis.prompting import QUERIES_PER_PROMPT, TextPrompts
from nearshot.research.analysis.ranking import Ranking
from nearshot.research.learners.baselines import LogisticRegression, NearestNeighbours

_FEWEST_PROMPTS = 30
_MOST_PROMPTS = 240
_TOKEN_BUDGET = 60_000
"""How many tokens to read by default: about two minutes for 135M weights on two cores."""
_N_PROMPTS_TO_ESTIMATE_COST = 10
_NEED_FIXED_AXES = ("lasso", "preconditioned-gd")
"""Candidates that are not tried, because each prompt's text vectors have a basis of their own."""
_ZERO_SHOT = "no-examples"
"""The reported name of the same model when it is shown each query alone."""
_LOW_PROBABILITY_ON_LABELS = 0.5
"""The summary warns if less of the model's probability than this goes to the labels."""


@dataclass(frozen=True)
class LanguageModelFindings:
    """The algorithm that a language model's few-shot predictions match, its accuracy and biases."""

    identification: Identification
    model: str
    """The model's name or folder."""
    prompts: str
    """A phrase that says how many prompts there were, and of what."""
    sample: str
    """The text of one prompt, as the model read it."""
    accuracy: dict[str, Score]
    """The accuracy of the model, and then of each baseline on the same prompts."""
    bias: dict[str, Score]
    """A label's gain in probability: from each example of it, and more from the last or nearest."""
    by_position: list[Score]
    """A label's gain in probability if the example at each position in the prompt has it."""
    on_labels: float
    """The mean share of the model's next-token probability that went to any of the labels."""

    def as_json(self) -> dict[str, Any]:
        """Return these findings as one dictionary that `json.dumps` accepts.

        The fields of `identification`, which names the algorithm that the model acts as, are merged
        in at the top level.
        """
        fields = self.identification.as_json() | vars(self)
        del fields["identification"]
        fields["accuracy"] = {name: score._asdict() for name, score in self.accuracy.items()}
        fields["bias"] = {name: score._asdict() for name, score in self.bias.items()}
        fields["by_position"] = [score._asdict() for score in self.by_position]
        return fields


def identify_language_model(
    model_name: str,
    label_by_text: dict[str, str] | None = None,
    *,
    count: int | None = None,
    n_context: int = 12,
    symbols: bool = False,
    tolerance: float = 0.05,
    seed: int = 0,
) -> LanguageModelFindings:
    """Give a language model few-shot prompts, and find which classical algorithm it predicts like.

    Parameters
    ----------
    model_name
        A causal language model's name on Hugging Face, or its folder.
    label_by_text
        Texts to fill the prompts with, and their labels. Without them, prompts hold numbers.
    count
        The number of prompts. The default is as many as fit a budget of tokens, from 30 to 240.
    n_context
        The number of examples in each prompt.
    symbols
        Replace the names of the texts' labels with letters.
    tolerance
        The share of the model's variance that a candidate may miss and still be named.
    seed
        The random seed for the prompts.
    """
    model = CausalLM(model_name)
    n_sampled = count or _MOST_PROMPTS
    if label_by_text is None:
        prompts = prompting.sample_number_prompts(n_sampled, n_context, seed)
    else:
        prompts = prompting.sample_text_prompts(
            model, label_by_text, n_sampled, n_context, seed, symbols=symbols
        )
    if not count:
        prompts = prompts.take(slice(_count_affordable_prompts(model, prompts)))
    for index in range(len(prompts.inputs)):
        model.check_length(max(prompts.render(index), key=len))

    zero_shot = None
    if prompts.names_have_meaning:
        zero_shot = _label_probabilities(model, prompts, with_examples=False)
    few_shot = _label_probabilities(model, prompts, with_examples=True)
    return analyse_probabilities(model_name, prompts, few_shot, zero_shot, tolerance)


def _count_affordable_prompts(model: CausalLM, prompts: TextPrompts) -> int:
    """Return how many prompts fit the default budget of tokens, judging by the first few.

    The estimate counts each query as long as its prompt's longest. It counts queries twice if the
    classes have real names and not letters, since the model then also reads each query without the
    examples. The result is at least `_FEWEST_PROMPTS`.
    """
    context_readings = 1 if model.can_share_prefix else QUERIES_PER_PROMPT
    query_readings = 2 if prompts.names_have_meaning else 1
    costs = []
    for index in range(_N_PROMPTS_TO_ESTIMATE_COST):
        queries = prompts.render(index, with_examples=False)
        longest_query = max(len(model.tokenize(query)) for query in queries)
        query_tokens = QUERIES_PER_PROMPT * longest_query
        context_tokens = len(model.tokenize(prompts.render(index)[0]))
        costs.append(context_readings * context_tokens + query_readings * query_tokens)
    return max(_FEWEST_PROMPTS, int(_TOKEN_BUDGET / np.mean(costs)))


def _label_probabilities(model: CausalLM, prompts: TextPrompts, *, with_examples: bool) -> Tensor:
    """Return the probability of each label's first token after each query: (prompt, query, label).

    Unless `with_examples` is true, the model is shown each query alone.
    """
    token_ids = prompting.label_tokens(model, prompts.class_names)
    n_prompts = len(prompts.inputs)
    probabilities = (
        model.next_token_probabilities(
            prompts.render(index, with_examples=with_examples), token_ids
        )
        for index in range(n_prompts)
    )
    return torch.stack(collect_with_progress("Asking the model", probabilities, n_prompts))


@torch.no_grad()
def analyse_probabilities(
    model_name: str,
    prompts: TextPrompts,
    few_shot: Tensor,
    zero_shot: Tensor | None,
    tolerance: float,
) -> LanguageModelFindings:
    """Find the classical algorithm that a language model predicts like, its accuracy and biases.

    `few_shot` holds the labels' probabilities after it saw the examples, and `zero_shot`, if any,
    those without the examples. Both are (prompt, query, label). The biases are towards frequent,
    recent and nearby examples' labels. `tolerance` is the share of the variance of the model's
    predictions that an algorithm may leave unexplained and still count as a match.
    """
    episode = prompts.episode
    labels = episode.context.y
    n_prompts, n_context, _ = labels.shape
    predictions = _to_simplex_codes(few_shot)
    baselines = _predict_with_baselines(episode)
    if zero_shot is not None:
        baselines[_ZERO_SHOT] = _to_simplex_codes(zero_shot)

    ranking = _rank_candidates(prompts, predictions, baselines.get(_ZERO_SHOT), tolerance)
    accuracy = {
        name: _accuracy(outputs, episode)
        for name, outputs in ({"model": predictions} | baselines).items()
    }
    regressors = {
        "frequency": labels.sum(dim=1, keepdim=True),
        "recency": labels[:, -1:],
        "nearness": baselines["1-NN"],
    }
    bias = dict(zip(regressors, _regress(predictions, list(regressors.values())), strict=True))
    on_labels = few_shot.sum(dim=-1).mean().item()
    summary = f"{ranking.verdict()} {_describe_behaviour(accuracy, bias, on_labels)}"
    return LanguageModelFindings(
        build_identification(ranking, ranking.winners, summary),
        model=model_name,
        prompts=f"{n_prompts} prompts of {n_context} examples: {prompts.description}",
        sample=prompts.render(0)[0],
        accuracy=accuracy,
        bias=bias,
        by_position=_regress(predictions, list(labels.split(1, dim=1))),
        on_labels=on_labels,
    )


def _rank_candidates(
    prompts: TextPrompts, predictions: Tensor, zero_shot: Tensor | None, tolerance: float
) -> Ranking:
    """Rank classical algorithms by how well they imitate a language model's `predictions`.

    They are fitted on a third of the prompts, and scored on the rest. Those in `_NEED_FIXED_AXES`
    are left out. The others' outputs may be shifted and rescaled, so they need not explain a fixed
    leaning towards some label. The model's own `zero_shot` predictions, if there are any, are
    ranked as one more algorithm. One that leaves more than the share `tolerance` of the variance
    unexplained does not count as a match.
    """
    n_fitting = len(predictions) // 3
    fitting_prompts = prompts.take(slice(n_fitting)).episode
    test_prompts = prompts.take(slice(n_fitting, None)).episode
    extra: dict[str, Predictor] = {}
    if zero_shot is not None:
        # A candidate with no settings is only ever given one of these two episodes.
        extra[_ZERO_SHOT] = lambda episode: (
            zero_shot[:n_fitting] if episode is fitting_prompts else zero_shot[n_fitting:]
        )
    candidates = candidates_for(fitting_prompts, classifies=True, extra=extra)
    return Ranking.fit(
        [candidate for candidate in candidates if candidate.name not in _NEED_FIXED_AXES],
        ImitationTarget(fitting_prompts, predictions[:n_fitting], up_to_scale=True),
        {"predictions": Probe.from_predictions(centre(predictions[n_fitting:]), test_prompts)},
        tolerance,
    )


def _to_simplex_codes(probabilities: Tensor) -> Tensor:
    """Return K labels' probabilities rescaled to sum to 1 and then less 1/K, so they sum to 0."""
    return probabilities / probabilities.sum(dim=-1, keepdim=True) - 1 / probabilities.shape[-1]


def _predict_with_baselines(episode: Episode) -> dict[str, Tensor]:
    """Return the predictions of a majority vote, 1-NN and logistic regression, by those names.

    Each is (prompt, query, label). The vote is not hard: it is the mean of the prompt's labels.
    """
    shape = Shape(episode.query_x.shape[-1], episode.query_y.shape[-1])
    one_neighbour = NearestNeighbours(NearestNeighbours.Spec(), shape)
    logistic = LogisticRegression(LogisticRegression.Spec(alpha=0.1), shape)
    return {
        "majority vote": algorithms.mean_label(episode, scale=1),
        "1-NN": as_predictor(one_neighbour)(episode),
        "logistic regression": as_predictor(logistic)(episode),
    }


def _accuracy(predictions: Tensor, episode: Episode) -> Score:
    """Return the share of queries whose top class is the true one, with a bootstrap interval."""
    is_right = predictions.argmax(dim=-1) == episode.query_y.argmax(dim=-1)
    by_prompt = is_right.double().mean(dim=1).numpy()
    n_prompts = len(by_prompt)
    return _to_score(bootstrap_counts(n_prompts) @ by_prompt / n_prompts)


def _regress(predictions: Tensor, regressors: list[Tensor]) -> list[Score]:
    """Regress `predictions` on all the `regressors` at once, and return the slopes with intervals.

    Each regressor broadcasts to (prompt, query, label). There is an intercept for each label, and
    one slope for each regressor, in order, with a 95% bootstrap interval over prompts.
    """
    columns = [centre(column.expand_as(predictions)) for column in (*regressors, predictions)]
    design = torch.stack(columns, dim=-1).flatten(1, 2).numpy()
    # A resample's normal equations are a weighted sum of each prompt's. The predictions are the
    # last column.
    moments = np.tensordot(bootstrap_counts(len(design)), design.mT @ design, axes=1)
    slopes = np.linalg.pinv(moments[:, :-1, :-1], rtol=1e-10) @ moments[:, :-1, -1:]
    return [_to_score(slope) for slope in slopes[..., 0].T]


def _to_score(bootstrapped: Bootstrapped) -> Score:
    """Return a statistic with its 95% bootstrap interval.

    `bootstrapped` holds the statistic at index 0, and then its value in each bootstrap resample.
    """
    low, high = np.quantile(bootstrapped[1:], [LOWER_QUANTILE, UPPER_QUANTILE]).tolist()
    return Score(float(bootstrapped[0]), low, high)


def _describe_behaviour(
    accuracy: dict[str, Score], bias: dict[str, Score], on_labels: float
) -> str:
    """Return sentences on a language model's accuracy and biases, for the report's summary.

    `accuracy` is by predictor: the model and its baselines. `bias` holds how much a label's
    probability gains from being frequent, last or nearest among the examples. A warning is added if
    `on_labels`, the share of next-token probability that goes to any label, is under a half.
    """
    points = {name: f"{100 * score.value:+.1f}" for name, score in bias.items()}
    right = {name: f"{score.value:.0%}" for name, score in accuracy.items()}
    text = (
        f"It gets {right['model']} right, where a majority vote gets {right['majority vote']} and "
        f"1-NN {right['1-NN']}. Each example of a label moves that label's probability by "
        f"{points['frequency']} points, the last example by a further {points['recency']}, and "
        f"the nearest by a further {points['nearness']}."
    )
    if on_labels < _LOW_PROBABILITY_ON_LABELS:
        text += f" But only {on_labels:.0%} of its probability goes to the labels at all."
    return text

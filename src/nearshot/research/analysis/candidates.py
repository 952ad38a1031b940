"""The list of classical algorithms that a model is compared with, and their search ranges."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from torch import Tensor

from nearshot.core.episodes import Episode
from nearshot.core.specs import Shape
from nearshot.errors import InputError
from nearshot.progress import progress_bar
from nearshot.research.analysis import algorithms
from nearshot.research.analysis.fitting import (
    Candidate,
    ConstantCandidate,
    Imitation,
    ImitationTarget,
    MemoriserCandidate,
    PreconditionedCandidate,
)
from nearshot.research.analysis.probes import Predictor, as_predictor
from nearshot.research.learners import LEARNERS
from nearshot.wording import format_list

TRIVIAL_CANDIDATES = ("constant", "mean")
"""The candidates that learn nothing of how labels depend on inputs."""
ITERATIVE_CANDIDATES = ("gradient-descent", "newton", "preconditioned-gd", "functional-gd")
"""The candidates that have a number of `steps` among their settings."""

_STEP_COUNTS = (1, 2, 3, 4, 5, 6, 8, 12)
_MOST_NEIGHBOURS = 40
_SIGN_FORMS: tuple[dict[str, list[int]], ...] = ({}, {"negated": [1]})
"""The options for a candidate as it is, and with the opposite sign."""
_LATER_FORM_PENALTY = 1.02
"""A later form of an algorithm wins only if its loss, times this, is under an earlier form's."""


def candidates_for(
    episode: Episode,
    *,
    classifies: bool,
    pool: Tensor | None = None,
    extra: Mapping[str, Predictor] | None = None,
) -> list[Candidate]:
    """Return the classical algorithms to compare a model with on a task, the simplest first.

    Several candidates may share a name, as forms of one algorithm.

    Parameters
    ----------
    episode
        Prompts from the task. The sizes of their inputs and labels set the search ranges.
    classifies
        Whether the labels are classes, and not numbers.
    pool
        The weights of the linear functions that the model was trained on, if they are known.
    extra
        Further predictors by name. They have no settings, and follow the trivial candidates.
    """
    extra = extra or {}
    trivial = _trivial_candidates(classifies=classifies)
    nontrivial = _nontrivial_candidates(episode, classifies=classifies, pool=pool)
    taken_names = set(extra) & {candidate.name for candidate in trivial + nontrivial}
    if taken_names:
        raise InputError(
            f"{format_list(taken_names)} is a built-in candidate. Give yours another name."
        )
    added = [Candidate(name, predictor, uses_inputs=False) for name, predictor in extra.items()]

    unsuited = set()
    if not classifies:
        unsuited.add("logistic-regression")
    if classifies or episode.context.y.shape[-1] > 1:
        unsuited.add("memoriser")
    return [
        candidate for candidate in trivial + added + nontrivial if candidate.name not in unsuited
    ]


def fit_candidates(candidates: list[Candidate], target: ImitationTarget) -> dict[str, Imitation]:
    """Tune each candidate algorithm to imitate a model, and return the best fit for each name.

    `target` holds prompts and the model's predictions for them. Candidates with the same name are
    variants of one algorithm, and a later one replaces an earlier only if its loss is 2% lower. A
    fit holds the tuned settings, and a predictor that uses them.
    """
    best: dict[str, Imitation] = {}
    with progress_bar("Fitting candidates", len(candidates)) as advance:
        for candidate in candidates:
            imitation = candidate.fit(target)
            earlier = best.get(candidate.name)
            if earlier is None or (
                _LATER_FORM_PENALTY * target.loss(imitation.predict) < target.loss(earlier.predict)
            ):
                best[candidate.name] = imitation
            advance(1)
    return {
        name: imitation._replace(predict=target.rescale(imitation.predict))
        for name, imitation in best.items()
    }


def _trivial_candidates(*, classifies: bool) -> list[Candidate]:
    """Return the candidate algorithms that ignore the inputs: a constant, and the mean label.

    The mean of a prompt's labels comes scaled and negated and, if `classifies`, also as a hard and
    a soft majority vote.
    """
    scaled_mean = Candidate(
        "mean", algorithms.mean_label, ranges={"scale": (0.01, 10)}, preferred=[{"scale": 1.0}]
    )
    candidates = [
        ConstantCandidate("constant", lambda episode, value: value.expand_as(episode.query_y)),
        *(replace(scaled_mean, options=form) for form in _SIGN_FORMS),
    ]
    if classifies:
        candidates += [
            Candidate("mean", algorithms.majority_vote, options={"hard": [1]}),
            Candidate("mean", algorithms.soft_vote, ranges={"sharpness": (0.3, 1000)}),
        ]
    return [replace(candidate, uses_inputs=False) for candidate in candidates]


def _nontrivial_candidates(
    episode: Episode, *, classifies: bool, pool: Tensor | None
) -> list[Candidate]:
    """Return the built-in algorithms to compare a model with, other than a constant or a mean.

    They come simplest first, and include k-NN, ridge regression and gradient descent. The ranges in
    which their settings are searched are scaled to the inputs and labels of `episode`. `pool` holds
    the weights of the linear functions that the model was trained on, if they are known, for the
    algorithm that only recalls those functions. With `classifies` and several label channels,
    kernel gradient descent also gets log-loss variants.
    """
    x, y = episode.context.x, episode.context.y
    n_context, dim = x.shape[-2:]
    input_power = x.square().mean().item()
    input_norm = math.sqrt(input_power * dim)
    label_scale = y.square().mean().sqrt().item()
    l1_scale = math.sqrt(input_power) * label_scale
    l2_scale = n_context * input_power
    bandwidths = (0.1 * input_norm, 10 * input_norm)

    recency = Candidate(
        "recency",
        algorithms.recency_weighted_mean,
        ranges={"decay": (1e-3, 1)},
        special_cases=["mean"],
        uses_inputs=False,
    )
    return [
        *(replace(recency, options=form) for form in _SIGN_FORMS),
        _baseline_candidate(
            "knn",
            options={"k": range(1, min(n_context, _MOST_NEIGHBOURS) + 1)},
            special_cases=["mean"],
        ),
        _baseline_candidate(
            "ridge", ranges={"alpha": (1e-4 * l2_scale, 100 * l2_scale)}, preferred=[{"alpha": 0.0}]
        ),
        _baseline_candidate(
            "kernel-smoother",
            ranges={"bandwidth": (0.01 * input_norm, 10 * input_norm)},
            special_cases=["mean"],
        ),
        _baseline_candidate(
            "logistic-regression", ranges={"alpha": (1e-3 * l2_scale, 10 * l2_scale)}
        ),
        _baseline_candidate("lasso", ranges={"alpha": (1e-3 * l1_scale, 2 * l1_scale)}),
        _baseline_candidate(
            "gradient-descent",
            ranges={"learning_rate": (1e-3 / input_power, 3 / input_power)},
            options={"steps": (*range(1, 11), 12, 15, 20, 30, 50)},
        ),
        _baseline_candidate("kernel-ridge", ranges={"bandwidth": bandwidths, "alpha": (1e-5, 30)}),
        Candidate(
            "newton",
            algorithms.iterative_newton,
            # Half the scale and one more step is nearly the same, so a factor of two covers all.
            ranges={"scale": (0.95, 1.999)},
            options={"steps": range(1, 17)},
        ),
        *_functional_descent_candidates(
            bandwidths, n_context, has_class_channels=classifies and y.shape[-1] > 1
        ),
        PreconditionedCandidate(
            "preconditioned-gd",
            algorithms.preconditioned_descent,
            options={"steps": _STEP_COUNTS[:-1]},
            special_cases=["gradient-descent", "ridge"],
        ),
        Candidate(
            "preconditioned-gd",
            algorithms.damped_descent,
            ranges={"learning_rate": (0.02, 4), "damping": (1e-3 * input_power, 10 * input_power)},
            options={"steps": _STEP_COUNTS[:4]},
            special_cases=["gradient-descent", "ridge"],
        ),
        MemoriserCandidate(
            "memoriser",
            algorithms.pool_posterior_mean,
            ranges={"noise": (0.01 * label_scale, 10 * label_scale)},
            special_cases=["constant", "ridge"],
            pool=pool,
        ),
    ]


def _baseline_candidate(
    name: str,
    *,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    options: Mapping[str, Sequence[float]] | None = None,
    preferred: Sequence[Mapping[str, float]] = (),
    special_cases: Sequence[str] = (),
) -> Candidate:
    """Return the baseline learner registered as `name`, as an algorithm to compare a model with.

    `ranges` bounds its continuous settings, and `options` lists the values of its discrete ones.
    `preferred` settings win if they fit about as well as the best. `special_cases` names the
    simpler algorithms that it can reduce to.
    """

    def run_baseline(episode: Episode, **settings: float) -> Tensor:
        """Build the baseline learner with `settings`, and return its predictions for `episode`."""
        learner_class = LEARNERS[name]
        shape = Shape(episode.query_x.shape[-1], episode.query_y.shape[-1])
        learner = learner_class(learner_class.Spec(**settings), shape)
        return as_predictor(learner)(episode)

    return Candidate(name, run_baseline, ranges or {}, options or {}, preferred, special_cases)


def _functional_descent_candidates(
    bandwidths: tuple[float, float], n_context: int, *, has_class_channels: bool
) -> list[Candidate]:
    """Return the variants of kernel gradient descent, as algorithms to compare a model with.

    They differ in the kernel and in whether it is normalised. `bandwidths` is the range to search,
    and `n_context`, the number of examples in a prompt, bounds the learning rate. If labels have an
    entry for each class (`has_class_channels`), each variant is also tried with the log loss.
    """
    forms = [{}, {"normalised": [1]}, {"normalised": [1], "dot_product": [1]}]
    if has_class_channels:
        forms += [form | {"categorical": [1]} for form in forms]
    candidates = []
    for form in forms:
        highest_rate = 30 if "normalised" in form else 10 * n_context
        candidates.append(
            Candidate(
                "functional-gd",
                algorithms.functional_descent,
                ranges={"learning_rate": (0.02, highest_rate), "bandwidth": bandwidths},
                options={"steps": _STEP_COUNTS, **form},
                special_cases=["mean", "kernel-smoother"],
            )
        )
    return candidates

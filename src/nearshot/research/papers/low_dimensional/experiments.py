"""The experiments of the paper on low-dimensional targets.

In each prompt the target depends on x only through ⟨β, x⟩, and β lies in one subspace of rank r,
which is fixed across prompts. A *problem* is a choice of d and r. The paper's model is an MLP and
then linear attention with a matrix Γ. Its Algorithm 1 takes one gradient step on the MLP's weights,
and then fits Γ by ridge regression. *Alignment* is the share of those weights' energy that lies in
the subspace. A *risk* is each seed's mean "squared" and "absolute" error at one prompt length.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import torch

from nearshot.core.episodes import Episode
from nearshot.core.specs import Settings
from nearshot.learners.heads import HeadSpec
from nearshot.learners.learner import Learner
from nearshot.learners.mlp_attention import MlpAttention
from nearshot.learners.newton import build_ridge_learner
from nearshot.research.analysis.subspace import subspace_alignment
from nearshot.research.learners.prompt_network import PromptNetwork
from nearshot.research.learners.transformer import Transformer
from nearshot.research.papers.controls import ABSOLUTE_ERROR, SQUARED_ERROR, Scores, score_learners
from nearshot.research.papers.paper import Lab, PaperSizes, make_factory
from nearshot.research.tasks.single_index import SingleIndex
from nearshot.training.algorithm_one import AlgorithmOne
from nearshot.training.scoring import compute_outputs, evaluate_squared_error
from nearshot.training.task import make_generator

Risk = dict[str, list[float]]
"""Each seed's mean "squared" and "absolute" error, at one prompt length."""

TRAINING_CONTEXT = 128
"""The prompt length N that models are trained for, and at which controls are measured."""

_N_QUERY = 64
"""Queries in each test prompt, and in each training prompt outside Algorithm 1."""

_BASE_DIM = 32
"""Above this d, Algorithm 1's gradient step gets more prompts, in proportion to d."""

_MAX_TRANSFORMER_SEEDS = 3


class LowDimensionalSizes(Settings):
    """How large the experiments on low-dimensional targets are. The defaults are the full scale."""

    problems: tuple[tuple[int, int], ...] = ((16, 2), (32, 2), (64, 2), (32, 4), (32, 8))
    """The pairs of d and r on which Algorithm 1 and the baselines run."""
    lengths: tuple[int, ...] = (8, 16, 32, 64, 128, 256, 512, 1024)
    """The prompt lengths at which pretrained models are tested."""
    baseline_lengths: tuple[int, ...] = (16, 32, 64, 128, 256, 512)
    """The prompt lengths at which the baselines are tuned and tested."""
    seeds: int = 4
    test_prompts: int = 96
    """Test prompts for each seed."""
    algorithm: AlgorithmOne = AlgorithmOne()
    """Algorithm 1's settings up to d = 32. Beyond, its gradient step gets more prompts."""
    joint_steps: int = 1000
    """Steps of SGD on all the weights together."""
    transformer_dims: tuple[int, ...] = (16, 32, 64)
    """The values of d at which transformers are trained, all with r = 2."""
    transformer_steps: int = 2000


class SizesWithTestPrompts(PaperSizes, Protocol):
    """Any sizes that also set the number of test prompts, so that `train_jointly` can use them."""

    @property
    def test_prompts(self) -> int:
        """Return how many test prompts each seed is scored on."""


class _AlgorithmOneModels(NamedTuple):
    """One seed's model under Algorithm 1, with the two controls that share its starting weights."""

    untrained: MlpAttention
    without_step: MlpAttention
    """With Γ fitted, but without the gradient step on the MLP."""
    trained: MlpAttention


def format_problem(dim: int, rank: int) -> str:
    """Return the key under which results hold a problem, such as "d = 32, r = 2".

    d is the inputs' dimension, and r the rank of the subspace that the targets depend on.
    """
    return f"d = {dim}, r = {rank}"


def _sample_test_sets(
    lab: Lab[SizesWithTestPrompts], task: SingleIndex, n_context: int
) -> list[Episode]:
    """Sample each seed's test prompts of length `n_context`, the same for every method."""
    return lab.sample_test_sets(
        task, n_prompts=lab.sizes.test_prompts, n_context=n_context, n_query=_N_QUERY
    )


def _measure_risk(
    lab: Lab[SizesWithTestPrompts], task: SingleIndex, learners: Sequence[Learner], n_context: int
) -> Risk:
    """Return each seed's mean squared and absolute error, on test prompts of length `n_context`.

    `learners` has one learner for each seed. The keys are "squared" and "absolute", and each list
    has one error for each learner.
    """
    test_sets = _sample_test_sets(lab, task, n_context)
    # Transformers have fewer seeds than there are test sets.
    errors = [
        compute_outputs(learner, test_set) - test_set.query_y
        for learner, test_set in zip(learners, test_sets, strict=False)
    ]
    return {
        "squared": [error.square().mean().item() for error in errors],
        "absolute": [error.abs().mean().item() for error in errors],
    }


def _score_with_controls(
    lab: Lab[SizesWithTestPrompts],
    task: SingleIndex,
    learners: Sequence[Learner],
    controls: dict[str, list[Learner]],
) -> dict[str, Scores]:
    """Return the "squared" and "absolute" test errors of each seed's learner, and of baselines.

    `controls` holds each baseline's learner for each seed, by name. The prompts have 128 examples.
    The best possible score is that of the labels' noise, which no predictor can remove.
    """
    test_sets = _sample_test_sets(lab, task, TRAINING_CONTEXT)[: len(learners)]
    noise = task.spec.noise
    return {
        "squared": score_learners(SQUARED_ERROR, learners, test_sets, controls, best=noise**2),
        "absolute": score_learners(ABSOLUTE_ERROR, learners, test_sets, controls, best=noise),
    }


def run_algorithm_one(lab: Lab[LowDimensionalSizes]) -> dict[str, Any]:
    """Pretrain an MLP followed by linear attention, by the paper's Algorithm 1.

    That takes one gradient step on the MLP, and then fits the attention by ridge regression.
    Results are under keys such as "d = 32, r = 2": the input dimension, and the rank of the
    subspace that the targets depend on. They hold the share of the MLP weights' squared norm in
    that subspace "before" and "after", the test errors by prompt length ("risk"), and the "squared"
    and "absolute" error beside baselines'.
    """
    results = {}
    for dim, rank in lab.sizes.problems:
        task = SingleIndex(dim=dim, rank=rank)
        by_seed = [_fit_algorithm_one(lab, task, seed) for seed in lab.list_seeds(lab.sizes.seeds)]
        trained = [models.trained for models in by_seed]
        controls: dict[str, list[Learner]] = {
            "untrained": [models.untrained for models in by_seed],
            "fit without the step": [models.without_step for models in by_seed],
        }
        results[format_problem(dim, rank)] = {
            "before": [
                subspace_alignment(models.untrained.weight, task.subspace) for models in by_seed
            ],
            "after": [
                subspace_alignment(models.trained.weight, task.subspace) for models in by_seed
            ],
            "risk": {n: _measure_risk(lab, task, trained, n) for n in lab.sizes.lengths},
            **_score_with_controls(lab, task, trained, controls),
        }
    return results


def _fit_algorithm_one(
    lab: Lab[LowDimensionalSizes], task: SingleIndex, seed: int
) -> _AlgorithmOneModels:
    """Return one seed's model pretrained by the paper's Algorithm 1, with two to compare it to.

    The algorithm takes one gradient step on the model's MLP, and then fits its attention matrix by
    ridge regression. The three models are untrained, fitted without the step, and fully trained.
    """
    n_prompts = lab.sizes.algorithm.first_prompts * max(_BASE_DIM, task.shape.dim) // _BASE_DIM
    algorithm = lab.sizes.algorithm.model_copy(update={"first_prompts": n_prompts})
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        untrained = MlpAttention(MlpAttention.Spec(), task.shape).float()
    without_step = copy.deepcopy(untrained)
    trained = copy.deepcopy(untrained)
    algorithm.train_features(trained, task, make_generator(seed, 1))
    for learner in (without_step, trained):
        algorithm.fit_attention(learner, task, make_generator(seed, 2))
    return _AlgorithmOneModels(untrained, without_step, trained)


def run_baselines(lab: Lab[LowDimensionalSizes]) -> dict[str, Any]:
    """Test kernel ridge and a two-layer network, which learn from each prompt alone.

    Return their test errors by problem (the inputs' dimension, and the rank of the subspace that
    the targets depend on), then by method, then by prompt length. Each length holds every seed's
    mean "squared" and "absolute" error, for the settings that did best on validation prompts.
    """
    results = {}
    for dim, rank in lab.sizes.problems:
        task = SingleIndex(dim=dim, rank=rank)
        results[format_problem(dim, rank)] = {
            "kernel ridge": _tune_and_test(lab, task, _iter_kernel_ridges),
            "two-layer network": _tune_and_test(lab, task, _iter_networks),
        }
    return results


def _tune_and_test(
    lab: Lab[LowDimensionalSizes],
    task: SingleIndex,
    iter_candidates: Callable[[SingleIndex], Iterator[Learner]],
) -> dict[int, Risk]:
    """Return, by prompt length, the test errors of the best baseline from `iter_candidates`.

    `iter_candidates(task)` yields the learners to compare. For each length, the one with the least
    squared error on validation prompts is tested. Its mean "squared" and "absolute" errors are
    listed for each seed's test prompts.
    """
    risks = {}
    for n_context in lab.sizes.baseline_lengths:
        validation = lab.sample_prompts(task, n_prompts=8, n_context=n_context, n_query=256, key=99)
        best = min(iter_candidates(task), key=partial(evaluate_squared_error, episode=validation))
        risks[n_context] = _measure_risk(lab, task, [best] * lab.sizes.seeds, n_context)
    return risks


def _iter_kernel_ridges(task: SingleIndex) -> Iterator[Learner]:
    """Yield kernel ridge regression at each kernel scale and weight decay that tuning tries."""
    for scale in (0.05, 0.15, 0.5, 1.5):
        for decay in (1e-4, 1e-3, 1e-2, 0.1, 1):
            yield build_ridge_learner([HeadSpec(scale=scale / task.shape.dim)], decay, task.shape)


def _iter_networks(task: SingleIndex) -> Iterator[Learner]:
    """Yield a two-layer network that fits each prompt, at each weight decay that tuning tries."""
    for decay in (0.002, 0.01, 0.04, 0.15, 0.5):
        yield PromptNetwork(PromptNetwork.Spec(weight_decay=decay), task.shape)


def train_jointly(
    lab: Lab[SizesWithTestPrompts],
    name: str,
    task: SingleIndex,
    spec: MlpAttention.Spec,
    **plan_settings: Any,
) -> dict[str, Any]:
    """Train a model's MLP and its attention together by gradient descent, as the run `name`.

    Return the final "squared" and "absolute" error beside baselines', and two curves as
    (seed, step), with their "steps". One is the squared "error". The other is the "alignment": the
    share of the MLP weights' squared norm in the subspace of the inputs that the targets depend on.
    `spec` configures the model, and `plan_settings` are further fields of the training `Plan`.
    """
    monitoring_prompts = lab.sample_prompts(
        task, n_prompts=48, n_context=TRAINING_CONTEXT, n_query=_N_QUERY
    )

    def measure(learner: Learner) -> dict[str, float]:
        """Return the learner's "alignment", and its squared "error" on a fixed batch of prompts.

        Alignment is the share of the MLP weights' squared norm that lies in the subspace of the
        inputs that the targets depend on.
        """
        return {
            "alignment": subspace_alignment(learner.get_parameter("weight"), task.subspace),
            "error": evaluate_squared_error(learner, monitoring_prompts),
        }

    run = lab.train(
        name,
        lambda seed: MlpAttention(spec, task.shape),
        task,
        measure=measure,
        n_context=TRAINING_CONTEXT,
        n_query=_N_QUERY,
        batch=16,
        clip=1,
        **plan_settings,
    )
    return {
        **_score_with_controls(lab, task, run.learners, {"untrained": run.untrained_learners}),
        "steps": list(run.snapshots),
        "alignment": run.metric_curves("alignment"),
        "error": run.metric_curves("error"),
    }


def run_joint_training(lab: Lab[LowDimensionalSizes]) -> dict[str, Any]:
    """Train an MLP and the attention after it together, by many steps of SGD.

    The task is regression on targets that depend on a subspace of rank 2 in 32 dimensions. Return
    the "steps"; the squared "error" and the "alignment" (the share of the MLP weights' squared norm
    in that subspace), each as (seed, step); and the final "squared" and "absolute" error beside
    baselines'.
    """
    return train_jointly(
        lab,
        "joint",
        SingleIndex(dim=32),
        MlpAttention.Spec(width=64, gamma=0.3),
        steps=lab.sizes.joint_steps,
        optimizer="sgd",
        learning_rate=3,
        weight_decay=0.001,
        schedule="cosine",
    )


def run_plain_transformer(lab: Lab[LowDimensionalSizes]) -> dict[str, Any]:
    """Train a two-layer transformer with no MLP before its first attention, and return its errors.

    Under keys such as "d = 32, r = 2", for input dimension d, the results hold the test errors by
    prompt length ("risk"), and the "squared" and "absolute" error beside baselines'. The first
    attention sees the raw tokens, so the model needs the second layer to use any learned features.
    """
    return _train_transformers(lab, "plain", layers=2, first_mlp=False)


def run_transformer_with_mlp(lab: Lab[LowDimensionalSizes]) -> dict[str, Any]:
    """Train a one-layer transformer that starts with an MLP, and return its test errors.

    It is trained and tested at each of the input dimensions in `lab.sizes.transformer_dims`. Under
    keys such as "d = 32, r = 2", for input dimension d, the results hold the test errors by prompt
    length ("risk"), and the "squared" and "absolute" error beside baselines'.
    """
    return _train_transformers(lab, "mlp", layers=1)


def _train_transformers(
    lab: Lab[LowDimensionalSizes], variant: str, **settings: Any
) -> dict[str, Any]:
    """Train a transformer at each input dimension, and return its test errors.

    At most three seeds are trained. `settings` are fields of `Transformer.Spec`, and `variant` goes
    into the names of the saved runs. Under keys such as "d = 32, r = 2", the results hold the
    errors at each prompt length up to the longest in training ("risk"), and the "squared" and
    "absolute" error beside baselines'.
    """
    lengths = [n for n in lab.sizes.lengths if n <= TRAINING_CONTEXT]
    results = {}
    for dim in lab.sizes.transformer_dims:
        task = SingleIndex(dim=dim)
        run = lab.train(
            f"transformer-{variant}-{dim}",
            make_factory(Transformer, task, width=32, **settings),
            task,
            seeds=lab.list_seeds(lab.sizes.seeds)[:_MAX_TRANSFORMER_SEEDS],
            steps=lab.sizes.transformer_steps,
            n_context=TRAINING_CONTEXT,
            shortest_context=32,
            n_query=_N_QUERY,
            batch=16,
            learning_rate=0.01,
            weight_decay=0.1,
            schedule="cosine",
            clip=1,
        )
        results[format_problem(dim, rank=2)] = {
            "risk": {n: _measure_risk(lab, task, run.learners, n) for n in lengths},
            **_score_with_controls(lab, task, run.learners, {"untrained": run.untrained_learners}),
        }
    return results


EXPERIMENTS = {
    "algorithm_one": run_algorithm_one,
    "baselines": run_baselines,
    "joint_training": run_joint_training,
    "transformer": run_plain_transformer,
    "transformer_with_mlp": run_transformer_with_mlp,
}

"""What is run."""

import copy
from collections.abc import Iterable
from functools import partial
from typing import Any

import torch

from nearshot.core.episodes import Episode
from nearshot.core.specs import Settings
from nearshot.learners.heads import HeadSpec
from nearshot.learners.learner import Learner
from nearshot.learners.mlp_attention import MlpAttention
from nearshot.learners.newton import newton_learner
from nearshot.research.analysis.subspace import alignment
from nearshot.research.learners.prompt_network import PromptNetwork
from nearshot.research.learners.transformer import Transformer
from nearshot.research.papers.controls import ABSOLUTE_ERROR, SQUARED_ERROR, Scores, scores
from nearshot.research.papers.paper import Lab, builder
from nearshot.research.tasks.single_index import SingleIndex
from nearshot.training.algorithm_one import AlgorithmOne
from nearshot.training.scoring import outputs, squared_error
from nearshot.training.task import seeded


class Sizes(Settings):
    problems: tuple[tuple[int, int], ...] = ((16, 2), (32, 2), (64, 2), (32, 4), (32, 8))
    """Pairs of d and r."""
    lengths: tuple[int, ...] = (8, 16, 32, 64, 128, 256, 512, 1024)
    baseline_lengths: tuple[int, ...] = (16, 32, 64, 128, 256, 512)
    seeds: int = 4
    test_prompts: int = 96
    algorithm: AlgorithmOne = AlgorithmOne()
    """At d = 32 and below. The gradient step gets more prompts in proportion to a larger d."""
    joint_steps: int = 1000
    transformer_dims: tuple[int, ...] = (16, 32, 64)
    transformer_steps: int = 2000


def problem_name(dim: int, rank: int) -> str:
    return f"d = {dim}, r = {rank}"


def _tests(lab: Lab, task: SingleIndex, length: int) -> list[Episode]:
    """Every method meets the same prompts."""
    return lab.tests(task, lab.sizes.test_prompts, length, 64)


def _risks(
    lab: Lab, task: SingleIndex, length: int, learners: list[Learner]
) -> dict[str, list[float]]:
    pairs = zip(learners, _tests(lab, task, length), strict=False)
    errors = [outputs(learner, test) - test.query_y for learner, test in pairs]
    return {
        "squared": [error.square().mean().item() for error in errors],
        "absolute": [error.abs().mean().item() for error in errors],
    }


def _beside_controls(
    lab: Lab, task: SingleIndex, learners: list[Learner], controls: dict[str, list[Learner]]
) -> dict[str, Scores]:
    """At N = 128. No predictor can do better than the labels' noise."""
    tests, noise = _tests(lab, task, 128)[: len(learners)], task.spec.noise
    return {
        "squared": scores(SQUARED_ERROR, learners, tests, controls, noise**2),
        "absolute": scores(ABSOLUTE_ERROR, learners, tests, controls, noise),
    }


def algorithm_one(lab: Lab) -> dict[str, Any]:
    found = {}
    for dim, rank in lab.sizes.problems:
        task = SingleIndex(dim=dim, rank=rank)
        each = [_one_seed(lab, task, seed) for seed in lab.seeds(lab.sizes.seeds)]
        untrained, skipped, trained = map(list, zip(*each, strict=True))
        controls = {"untrained": untrained, "fit without the step": skipped}
        found[problem_name(dim, rank)] = {
            "before": [alignment(learner.weight, task.subspace) for learner in untrained],
            "after": [alignment(learner.weight, task.subspace) for learner in trained],
            "risk": {n: _risks(lab, task, n, trained) for n in lab.sizes.lengths},
            **_beside_controls(lab, task, trained, controls),
        }
    return found


def _one_seed(lab: Lab, task: SingleIndex, seed: int) -> tuple[Any, Any, Any]:
    """The model as it starts, with only Γ fitted, and after the whole algorithm."""
    algorithm = lab.sizes.algorithm
    prompts = algorithm.first_prompts * max(32, task.shape.dim) // 32
    algorithm = algorithm.model_copy(update={"first_prompts": prompts})
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        untrained = MlpAttention(MlpAttention.Spec(), task.shape).float()
    skipped, trained = copy.deepcopy(untrained), copy.deepcopy(untrained)
    algorithm.step_on_features(trained, task, seeded(seed, 1))
    for learner in (skipped, trained):
        algorithm.fit_attention(learner, task, seeded(seed, 2))
    return untrained, skipped, trained


def baselines(lab: Lab) -> dict[str, Any]:
    """Each is tuned afresh for every d, r and prompt length, on prompts of its own."""
    found: dict[str, Any] = {}
    for dim, rank in lab.sizes.problems:
        task = SingleIndex(dim=dim, rank=rank)
        for name, candidates in (
            ("kernel ridge", _kernel_ridges),
            ("two-layer network", _networks),
        ):
            risks = found.setdefault(problem_name(dim, rank), {}).setdefault(name, {})
            for n in lab.sizes.baseline_lengths:
                validation = lab.episodes(task, 8, n, 256, key=99)
                best = min(candidates(task), key=partial(squared_error, episode=validation))
                risks[n] = _risks(lab, task, n, [best] * lab.sizes.seeds)
    return found


def _kernel_ridges(task: SingleIndex) -> Iterable[Learner]:
    for scale in (0.05, 0.15, 0.5, 1.5):
        for decay in (1e-4, 1e-3, 1e-2, 0.1, 1):
            yield newton_learner([HeadSpec(scale=scale / task.shape.dim)], decay, task.shape)


def _networks(task: SingleIndex) -> Iterable[Learner]:
    for decay in (0.002, 0.01, 0.04, 0.15, 0.5):
        yield PromptNetwork(PromptNetwork.Spec(weight_decay=decay), task.shape)


def train_jointly(
    lab: Lab, name: str, task: SingleIndex, spec: MlpAttention.Spec, **plan: Any
) -> dict[str, Any]:
    test = lab.episodes(task, 48, 128, 64)

    def measure(learner: Learner) -> dict[str, float]:
        share = alignment(learner.get_parameter("weight"), task.subspace)
        return {"alignment": share, "error": squared_error(learner, test)}

    plan |= {"n_context": 128, "n_query": 64, "batch": 16, "clip": 1}
    run = lab.train(name, lambda seed: MlpAttention(spec, task.shape), task, measure, **plan)
    found = _beside_controls(lab, task, run.learners, {"untrained": run.untrained})
    return (
        found | {"steps": list(run.snapshots)} | {m: run.curve(m) for m in ("alignment", "error")}
    )


def joint_training(lab: Lab) -> dict[str, Any]:
    plan = {"optimizer": "sgd", "learning_rate": 3, "weight_decay": 0.001, "schedule": "cosine"}
    spec = MlpAttention.Spec(width=64, gamma=0.3)
    return train_jointly(
        lab, "joint", SingleIndex(dim=32), spec, steps=lab.sizes.joint_steps, **plan
    )


def transformer(lab: Lab) -> dict[str, Any]:
    """Its first attention sees the raw tokens, so it needs a second layer to use any features."""
    return _transformers(lab, "plain", layers=2, first_mlp=False)


def transformer_with_mlp(lab: Lab) -> dict[str, Any]:
    return _transformers(lab, "mlp", layers=1)


def _transformers(lab: Lab, name: str, **settings: Any) -> dict[str, Any]:
    found = {}
    for dim in lab.sizes.transformer_dims:
        task = SingleIndex(dim=dim)
        build = builder(Transformer, task, width=32, **settings)
        plan = {"n_context": 128, "shortest_context": 32, "n_query": 64, "batch": 16, "clip": 1}
        descent = {"learning_rate": 0.01, "weight_decay": 0.1, "schedule": "cosine"}
        length = {"steps": lab.sizes.transformer_steps, "seeds": lab.seeds(lab.sizes.seeds)[:3]}
        run = lab.train(f"transformer-{name}-{dim}", build, task, None, **plan, **descent, **length)
        lengths = [n for n in lab.sizes.lengths if n <= 128]
        found[problem_name(dim, 2)] = {
            "risk": {n: _risks(lab, task, n, run.learners) for n in lengths},
            **_beside_controls(lab, task, run.learners, {"untrained": run.untrained}),
        }
    return found


ALL = (algorithm_one, baselines, joint_training, transformer, transformer_with_mlp)

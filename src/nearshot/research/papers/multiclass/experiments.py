"""What is run."""

from collections import defaultdict
from typing import Any

import torch

from nearshot.core.certificate import certified, margins, published_error_bound
from nearshot.core.episodes import Episode
from nearshot.core.specs import Settings
from nearshot.learners.decoding import argmax_head, rounding_head
from nearshot.research.papers.paper import Lab
from nearshot.research.papers.sphere_runs import (
    MARGIN,
    findings,
    layer,
    on_family,
    train_layer,
    variant,
)
from nearshot.research.tasks.sphere import Sphere
from nearshot.training.losses import LOSSES
from nearshot.training.scoring import accuracy, outputs, squared_error

N = 16
NOISES = (1, 2, 3)


class Sizes(Settings):
    haste: int = 10
    """Steps are this many times fewer than the paper's, and larger."""
    digit_haste: int = 1
    """The same, for the experiments whose digits the paper reports."""
    most_seeds: int = 8
    prompts: int = 100_000


def _task(classes: int) -> Sphere:
    return Sphere(labels="simplex", classes=classes)


def _plan(lab: Lab, steps: int, seeds: int, haste: int) -> dict[str, Any]:
    seeds = min(seeds, lab.sizes.most_seeds)
    return {"steps": steps // haste, "learning_rate": 0.05 * haste, "seeds": lab.seeds(seeds)}


def _train(lab: Lab, name: str, classes: int, n: int = N, **plan: Any) -> dict[str, Any]:
    task = _task(classes)
    return findings(lab, train_layer(lab, name, layer(task), task, n, **plan), task)


def scaling(lab: Lab) -> dict[str, Any]:
    """The ratio of sampled losses, ten times over on independent prompts."""
    points = ((2, 5), (1, 2), (3, 6), (5, 8))

    def losses(task: Sphere, key: int) -> torch.Tensor:
        batches = (lab.episodes(task, lab.sizes.prompts // 10, N, key=key + i) for i in range(10))
        return torch.tensor(
            [[squared_error(on_family(task, *p), batch) for p in points] for batch in batches]
        )

    binary = losses(Sphere(), 0)
    ratios = {k: (losses(_task(k), 10 * k) / binary).T.tolist() for k in (2, 3, 4, 5, 7, 10)}
    return {str(p): {k: ratio[i] for k, ratio in ratios.items()} for i, p in enumerate(points)}


def convergence(lab: Lab) -> dict[int, Any]:
    plan = _plan(lab, 100_000, 8, lab.sizes.haste)
    return {n: _train(lab, f"length-{n}", 3, n, **plan) for n in (16, 32, 64)}


def shift(lab: Lab) -> dict[int, Any]:
    return {
        k: _train(lab, f"shift-{k}", k, **_plan(lab, 60_000, 6, lab.sizes.haste)) for k in (3, 5)
    }


def class_count(lab: Lab) -> dict[int, Any]:
    plan = _plan(lab, 50_000, 4, lab.sizes.haste)
    return {k: _train(lab, f"classes-{k}", k, **plan) for k in (2, 3, 5, 10)}


def noisy_start(lab: Lab) -> dict[int, Any]:
    """All noise levels train as one batch: a seed's remainder picks its level."""
    task, plan = _task(3), _plan(lab, 40_000, 6, lab.sizes.digit_haste)
    plan["seeds"] = [len(NOISES) * seed + i for seed in plan["seeds"] for i in range(len(NOISES))]
    run = train_layer(
        lab, "noisy", lambda seed: layer(task, noise=NOISES[seed % len(NOISES)])(seed), task, **plan
    )
    return {
        noise: findings(lab, run, task, slice(i, None, len(NOISES)))["final_shifted"]
        for i, noise in enumerate(NOISES)
    }


def losses(lab: Lab) -> dict[str, Any]:
    plan = _plan(lab, 40_000, 3, lab.sizes.digit_haste)
    return {loss: _train(lab, loss, 3, loss=loss, **plan) for loss in LOSSES}


def heads(lab: Lab) -> dict[str, Any]:
    """Simplex codes with argmax, against whole numbers with rounding, at the same weights."""
    found: dict[str, Any] = {"argmax": {}, "rounding": {}}
    for k in (2, 3, 5, 10):
        codes, numbers = _task(k), variant(_task(k), labels="integer")
        found["argmax"][k], found["rounding"][k] = [], []
        for key in range(4):
            episode = lab.episodes(codes, 2000, N, key=key)
            found["argmax"][k].append(accuracy(on_family(codes, 10, 15), episode))
            episode = lab.episodes(numbers, 2000, N, key=key)
            right = rounding_head(outputs(on_family(numbers, 10, 15), episode)) == rounding_head(
                episode.query_y
            )
            found["rounding"][k].append(right.float().mean().item())
    return found


def bounds(lab: Lab) -> dict[str, Any]:
    task = _task(3)
    shifted, uniform = (
        lab.episodes(t, 2000, N).to(torch.float64) for t in (variant(task, margin=MARGIN), task)
    )
    shifted_margins, uniform_margins = _margins(shifted), _margins(uniform)
    found: dict[str, list[Any]] = defaultdict(list)
    for xi1 in (1, 2, 4, 8, 16, 32, 64, 128):
        found["xi1"].append(xi1)
        for name, xi2 in (("claimed", 15 / 7 * xi1), ("trained", 0.9 * xi1)):
            errors = (outputs(on_family(task, xi1, xi2), shifted) - shifted.query_y).norm(dim=-1)[
                :, 0
            ]
            bound = published_error_bound(shifted_margins, xi1, xi2, N)
            found[f"{name}_error"].append(errors.mean().item())
            found[f"{name}_bound"].append(bound.mean().item())
            found["bound_broken"].append(int((errors > bound + 1e-12).sum()))
        answers = argmax_head(outputs(on_family(task, xi1, 0.9 * xi1), uniform))
        right = (answers == argmax_head(uniform.query_y))[:, 0]
        proven = certified(uniform_margins, xi1, N)
        published = published_error_bound(uniform_margins, xi1, 0.9 * xi1, N) < 0.5
        for name, hits in (("right", right), ("certified", proven), ("published", published)):
            found[name].append(hits.float().mean().item())
        found["certified_but_wrong"].append(int((proven & ~right).sum()))
    return found


def _margins(episode: Episode) -> torch.Tensor:
    prompts = zip(episode.query_x, episode.context.x, argmax_head(episode.context.y), strict=True)
    return torch.cat([margins(*prompt) for prompt in prompts])


ALL = (scaling, convergence, shift, class_count, noisy_start, losses, heads, bounds)

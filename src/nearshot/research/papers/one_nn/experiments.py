"""What is run."""

import math
from itertools import product
from typing import Any

import numpy as np
import torch

from nearshot.core.specs import Settings
from nearshot.research.analysis.population import gradient_flow, population_loss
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
from nearshot.training.losses import square
from nearshot.training.scoring import squared_error

N, DIM = 16, 8
_FLOW_RATE = 0.5


class Sizes(Settings):
    lengths: tuple[int, ...] = (16, 32, 64)
    dims: tuple[int, ...] = (8, 16)
    seeds: int = 4
    sgd_steps: int = 4000
    adam_steps: int = 5000
    flow_steps: int = 6000
    last_flow_step: float = 1e9
    landscape_points: int = 25


def random_start(lab: Lab) -> dict[str, Any]:
    found = {}
    for n, dim in product(lab.sizes.lengths, lab.sizes.dims):
        task = Sphere(dim=dim)
        plan = {"steps": lab.sizes.sgd_steps, "learning_rate": 4}
        run = train_layer(
            lab, f"random-{n}-{dim}", layer(task, start="random"), task, n, prompts=10_000, **plan
        )
        numbers = lab.episodes(variant(task, margin=MARGIN, labels="normal"), 4000, n)
        errors = [squared_error(learner, numbers) for learner in run.learners]
        found[f"N = {n}, d = {dim}"] = findings(lab, run, task) | {"normal_error": errors}
    return found


def adam(lab: Lab) -> dict[str, Any]:
    task = Sphere(dim=DIM)
    plan = {"steps": lab.sizes.adam_steps, "schedule": "cosine"}
    run = train_layer(
        lab, "adam", layer(task, start="random"), task, optimizer="adam", learning_rate=0.1, **plan
    )
    return findings(lab, run, task) | {"weight": run.weights["weight"][0].tolist()}


def paper_start(lab: Lab) -> dict[str, Any]:
    """SGD on the whole of W, from the paper's start and a noisy one, and the flow for the first."""
    task, found = Sphere(dim=DIM), {}
    plan = {"steps": lab.sizes.flow_steps, "learning_rate": _FLOW_RATE}
    for name, noise in (("exact", 0), ("noisy", 0.5)):
        run = train_layer(lab, f"start-{name}", layer(task, noise=noise), task, **plan)
        found[name] = findings(lab, run, task)
    steps = np.array(found["exact"]["steps"])
    predicted = gradient_flow(steps, sigma=3, learning_rate=_FLOW_RATE, n_context=N, dim=DIM)
    return found | {"flow": predicted.tolist()}


def family(lab: Lab) -> dict[str, Any]:
    """How far the mean gradient lies from the family, and from the quadrature's, in standard
    errors.
    """
    task, found = Sphere(dim=DIM), {}
    for point in ((0.0, 3.0), (2.0, 3.0), (10.0, 9.0)):
        learner = on_family(task, *point)
        gradients = []
        for key in range(100):
            episode = lab.episodes(task, 1000, N, key=key).to(torch.float64)
            loss = square(learner(episode.context, episode.query_x), episode.query_y)
            gradients.append(torch.autograd.grad(loss, learner.weight)[0])
        xi = torch.tensor(point, requires_grad=True)
        slope = torch.autograd.grad(population_loss(*xi, n_context=N, dim=DIM), xi)[0].tolist()
        gaps = torch.stack(gradients) - on_family(task, slope[0] / DIM, slope[1]).weight.detach()
        found[str(point)] = (gaps.mean(dim=0).abs() / (gaps.std(dim=0) / 10 + 1e-9)).max().item()
    return found


def long_flow(lab: Lab) -> dict[str, Any]:
    steps = np.logspace(0, math.log10(lab.sizes.last_flow_step), 46)
    a = (2 * N * math.sqrt(DIM)) ** (-2 / (DIM - 3))
    least_sigma = 3 * math.log(2 * N**4 * DIM / a)
    found: dict[str, Any] = {"steps": steps.tolist(), "least_sigma": least_sigma}
    task = Sphere(dim=DIM, margin=MARGIN)
    shifted = lab.episodes(task, 4000, N).to(torch.float64)
    for sigma in (3, 50):
        xi = gradient_flow(steps, sigma=sigma, learning_rate=0.05, n_context=N, dim=DIM)
        losses = [population_loss(*point, n_context=N, dim=DIM) for point in xi]
        errors = [squared_error(on_family(task, *point), shifted) for point in xi]
        found[str(sigma)] = {"xi": xi.tolist(), "loss": losses, "shifted_error": errors}
    return found


def landscape(lab: Lab) -> dict[str, Any]:
    grid = np.linspace(-4, 20, lab.sizes.landscape_points).tolist()
    loss = [[population_loss(xi1, xi2, n_context=4, dim=4) for xi1 in grid] for xi2 in grid]
    return {"grid": grid, "loss": loss}


ALL = (random_start, adam, paper_start, family, long_flow, landscape)

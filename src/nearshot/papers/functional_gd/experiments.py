"""What is run on synthetic tasks."""

from collections.abc import Callable
from typing import Any

import torch

from nearshot.core.episodes import Episode
from nearshot.core.likelihoods import simplex_codes
from nearshot.core.specs import Settings
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.heads import HeadSpec
from nearshot.learners.learner import Learner
from nearshot.learners.newton import newton_learner
from nearshot.learners.token_stack import TokenStack
from nearshot.papers.paper import Lab, builder
from nearshot.tasks.gaussian_process import GaussianProcess
from nearshot.tasks.latent_classes import Bumps, Quadrants
from nearshot.tasks.task import Task
from nearshot.training.run import Run
from nearshot.training.scoring import accuracy, loss, outputs, squared_error

BUMPS, LENGTH, PROMPTS = Bumps(), 125, 2048
Build = Callable[[int], Learner]


class Sizes(Settings):
    depths: tuple[int, ...] = (1, 2, 3, 4, 5, 6)
    prompts: tuple[int, ...] = (512, 2048, 8192, 32768)
    seeds: int = 3
    steps: int = 350
    draws: int = 10
    free_steps: int = 400
    longest_steps: int = 4000
    test_prompts: int = 1024


def constrained(task: Task, layers: int, **settings: Any) -> Callable[[int], FunctionalGD]:
    """Softmax attention. Only the step sizes, the kernel's scale and the embeddings are trained."""
    usual = {"latent": 5, "step_size": 3 / layers, "heads": [HeadSpec(kernel="exponential")]}
    usual |= {"layers": layers, "form": "nadaraya-watson", "likelihood": "categorical"}
    spec = FunctionalGD.Spec.model_validate(usual | settings)

    def build(seed: int) -> FunctionalGD:
        learner = FunctionalGD(spec, task.shape)
        learner.heads[0].log_weight.requires_grad_(False)
        return learner

    return build


def loss_on(learner: Learner, episode: Episode) -> float:
    return loss(learner, episode, "cross-entropy")


def fit(lab: Lab, name: str, build: Build, task: Task = BUMPS, **plan: Any) -> Run:
    sizes = {"steps": lab.sizes.steps, "n_context": LENGTH, "prompts": PROMPTS, "batch": 32}
    descent = {"loss": "cross-entropy", "learning_rate": 0.08, "schedule": "cosine", "clip": 1}
    plan = {**sizes, **descent, "reports": 1, **plan}
    validation = lab.episodes(task, 128, plan["n_context"], 8, key=1)
    return lab.train(
        name, build, task, lambda learner: {"validation": loss_on(learner, validation)}, **plan
    )


def accuracies(lab: Lab, run: Run, task: Task = BUMPS) -> list[float]:
    """Each seed's test accuracy, at the report where its validation loss was least."""
    test = lab.episodes(task, lab.sizes.test_prompts, run.plan.n_context, 10)
    return [accuracy(run.best("validation", index), test) for index in range(len(run.starts))]


def _fit_free(lab: Lab, layers: int, prompts: int, steps: int) -> Run:
    plan: dict[str, Any] = {"prompts": prompts, "steps": steps, "learning_rate": 0.01, "reports": 8}
    return fit(
        lab, f"free-{layers}-{prompts}-{steps}", builder(TokenStack, BUMPS, layers=layers), **plan
    )


def _fit_exact(lab: Lab, layers: int, prompts: int = PROMPTS) -> Run:
    return fit(lab, f"exact-{layers}-{prompts}", constrained(BUMPS, layers), prompts=prompts)


def construction(lab: Lab) -> dict[str, float]:
    """The stack at its construction, against steps that autograd takes on the log-likelihood."""
    x, y, *queries = lab.episodes(BUMPS, 8, LENGTH, 4).to(torch.float64).tensors
    episode, found = Episode.of(x, simplex_codes(y.argmax(dim=-1), y.shape[-1]), *queries), {}
    for layers in lab.sizes.depths:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(lab.seed)
            descent = constrained(BUMPS, layers)(0)
            descent.step_sizes.data.uniform_(0.5, 1.5)
        gap = outputs(TokenStack.constructed(descent), episode) - _descend_by_autograd(
            descent, episode
        )
        found[str(layers)] = gap.abs().max().item()
    return found


def _descend_by_autograd(descent: FunctionalGD, episode: Episode) -> torch.Tensor:
    x, labels = episode.context.x, episode.context.y > 0
    smoother = (torch.cat([x, episode.query_x], dim=1) @ x.mT).softmax(dim=-1)
    embeddings = descent.get_parameter("likelihood.embeddings").detach()
    f = x.new_zeros(*smoother.shape[:2], embeddings.shape[1])
    for step_size in descent.step_sizes.detach():
        at_examples = f[:, :LENGTH].requires_grad_()
        likelihood = (at_examples @ embeddings.mT).log_softmax(dim=-1)[labels].sum()
        f = f + step_size * (smoother @ torch.autograd.grad(likelihood, at_examples)[0])
    return f[:, LENGTH:] @ embeddings.mT


def depth(lab: Lab) -> dict[str, Any]:
    found: dict[str, Any] = {"exact": {}, "linearised": {}, "free": {}}
    for layers in lab.sizes.depths:
        found["exact"][layers] = accuracies(lab, _fit_exact(lab, layers))
        linearised = constrained(BUMPS, layers, linearised=True)
        found["linearised"][layers] = accuracies(lab, fit(lab, f"linearised-{layers}", linearised))
        found["free"][layers] = accuracies(
            lab, _fit_free(lab, layers, PROMPTS, lab.sizes.free_steps)
        )
    return found


def draws(lab: Lab) -> list[float]:
    """One layer's accuracy under other draws of the task's class embeddings."""
    tasks = [Bumps(embedding_seed=draw) for draw in range(1, lab.sizes.draws + 1)]
    runs = [
        fit(lab, f"draw-{i}", constrained(task, 1), task, seeds=lab.seeds(1))
        for i, task in enumerate(tasks, 1)
    ]
    return [accuracies(lab, run, task)[0] for run, task in zip(runs, tasks, strict=True)]


def prompt_count(lab: Lab) -> dict[str, Any]:
    found: dict[str, Any] = {"exact": {}, "free": {}}
    for prompts in lab.sizes.prompts:
        found["exact"][prompts] = accuracies(lab, _fit_exact(lab, 2, prompts))
        steps = min(lab.sizes.longest_steps, max(lab.sizes.free_steps, prompts // 6))
        found["free"][prompts] = accuracies(lab, _fit_free(lab, 2, prompts, steps))
    return found


def stationarity(lab: Lab) -> dict[str, Any]:
    """Train the construction on fresh prompts, then free every matrix and train on."""
    plan = {"prompts": None, "n_query": 16, "steps": 2 * lab.sizes.steps}
    start = fit(lab, "stationary-start", constrained(BUMPS, 2), **plan)
    stacks = dict(zip(start.plan.seeds, map(TokenStack.constructed, start.learners), strict=True))
    run = fit(lab, "stationary-free", stacks.__getitem__, **plan, learning_rate=0.002, reports=6)
    test = lab.episodes(BUMPS, lab.sizes.test_prompts, LENGTH, 10)
    seeds = range(len(stacks))
    losses = [
        [loss_on(run.learner(index, step), test) for step in run.snapshots] for index in seeds
    ]
    return {"steps": list(run.snapshots), "loss": losses}


def quadrants(lab: Lab) -> dict[int, Any]:
    task = Quadrants()
    heads = [HeadSpec(kernel="exponential", scale=4)]
    found = {}
    for layers in lab.sizes.depths[:3]:
        build = constrained(task, layers, heads=heads)
        run = fit(lab, f"quadrants-{layers}", build, task, n_context=100)
        found[layers] = accuracies(lab, run, task)
    return found


def regression(lab: Lab) -> dict[str, Any]:
    task, found = GaussianProcess(), {}
    test = lab.episodes(task, lab.sizes.test_prompts, 32, 8)
    plan = {"steps": lab.sizes.steps, "n_context": 32, "n_query": 8, "batch": 32, "clip": 1}
    for layers in lab.sizes.depths:
        build = builder(FunctionalGD, task, layers=layers, step_size=2)
        run = lab.train(
            f"process-{layers}", build, task, **plan, schedule="cosine", learning_rate=0.1
        )
        found[layers] = [squared_error(learner, test) for learner in run.learners]
    posterior_mean = newton_learner(
        [HeadSpec(scale=task.spec.scale)], task.spec.noise**2, task.shape
    )
    return {"by_depth": found, "posterior_mean": squared_error(posterior_mean, test)}


ALL = (construction, depth, draws, prompt_count, stationarity, quadrants, regression)

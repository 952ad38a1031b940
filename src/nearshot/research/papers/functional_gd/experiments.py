"""What is run on synthetic tasks."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.utils import parameters_to_vector

from nearshot.core.episodes import Episode
from nearshot.core.likelihoods import simplex_codes
from nearshot.core.specs import Settings
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.heads import HeadSpec
from nearshot.learners.learner import Learner
from nearshot.learners.newton import newton_learner
from nearshot.research.learners.token_stack import TokenStack
from nearshot.research.papers.controls import ACCURACY, SQUARED_ERROR, Scores, run_scores, scores
from nearshot.research.papers.paper import Lab, builder
from nearshot.research.tasks.gaussian_process import GaussianProcess
from nearshot.research.tasks.latent_classes import Bumps, LatentClasses, Quadrants
from nearshot.training.losses import cross_entropy
from nearshot.training.run import Run
from nearshot.training.scoring import loss, outputs
from nearshot.training.task import Task

LENGTH, PROMPTS = 125, 2048
Build = Callable[[int], Learner]


class Sizes(Settings):
    depths: tuple[int, ...] = (1, 2, 3, 4, 5, 6)
    prompts: tuple[int, ...] = (512, 2048, 8192, 32768)
    seeds: int = 3
    steps: int = 600
    draws: int = 10
    free_steps: int = 400
    longest_steps: int = 4000
    settling_steps: int = 2100
    test_prompts: int = 8192
    image_steps: int = 600
    image_classes: int = 60


def bumps(lab: Lab) -> Bumps:
    return Bumps(embeddings=lab.embeddings)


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


def fit(lab: Lab, name: str, build: Build, task: Task, **plan: Any) -> Run:
    sizes = {"steps": lab.sizes.steps, "n_context": LENGTH, "prompts": PROMPTS, "batch": 32}
    descent = {"loss": "cross-entropy", "learning_rate": 0.08, "schedule": "cosine", "clip": 1}
    plan = {**sizes, **descent, "reports": 1, **plan}
    validation = lab.episodes(task, 128, plan["n_context"], 8, key=1)
    return lab.train(
        name, build, task, lambda learner: {"validation": loss_on(learner, validation)}, **plan
    )


def accuracies(lab: Lab, run: Run, task: LatentClasses, scale: float = 1) -> Scores:
    """Each seed's, at the report where its validation loss was least.

    The untrained vote weighs labels by the kernel that training starts from, with no embeddings.
    """
    seeds = len(run.starts)
    tests = lab.tests(task, lab.sizes.test_prompts, run.plan.n_context, 10, seeds)
    vote = constrained(task, 1, latent=None, heads=[HeadSpec(kernel="exponential", scale=scale)])
    votes: list[Learner] = [vote(0).float()] * seeds
    controls = {"untrained": run.untrained, "untrained vote": votes}
    learners = [run.best("validation", index) for index in range(seeds)]
    return scores(ACCURACY, learners, tests, controls, task.best_accuracy())


def _free(lab: Lab, layers: int, prompts: int, steps: int) -> Scores:
    plan: dict[str, Any] = {"prompts": prompts, "steps": steps, "learning_rate": 0.01, "reports": 8}
    build = builder(TokenStack, task := bumps(lab), layers=layers)
    return accuracies(lab, fit(lab, f"free-{layers}-{prompts}-{steps}", build, task, **plan), task)


def _constrained(lab: Lab, layers: int, prompts: int = PROMPTS, linearised: bool = False) -> Scores:
    name, task = f"{'linearised' if linearised else 'exact'}-{layers}-{prompts}", bumps(lab)
    build = constrained(task, layers, linearised=linearised)
    return accuracies(lab, fit(lab, name, build, task, prompts=prompts), task)


def construction(lab: Lab) -> dict[str, float]:
    """The stack at its construction, against steps that autograd takes on the log-likelihood."""
    x, y, *queries = lab.episodes(bumps(lab), 8, LENGTH, 4).to(torch.float64).tensors
    episode, found = Episode.of(x, simplex_codes(y.argmax(dim=-1), y.shape[-1]), *queries), {}
    for layers in lab.sizes.depths:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(lab.seed)
            descent = constrained(bumps(lab), layers)(0)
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
    depths = lab.sizes.depths
    return {
        "exact": {layers: _constrained(lab, layers) for layers in depths},
        # With one layer there is nothing to approximate.
        "linearised": {layers: _constrained(lab, layers, linearised=True) for layers in depths[1:]},
        "free": {layers: _free(lab, layers, PROMPTS, lab.sizes.free_steps) for layers in depths},
    }


def draws(lab: Lab) -> dict[str, Any]:
    """One layer's accuracy under other draws of the task's class embeddings."""
    others = []
    for draw in range(1, lab.sizes.draws + 1):
        task = Bumps(embedding_seed=draw)
        run = fit(lab, f"draw-{draw}", constrained(task, 1), task, seeds=lab.seeds(1))
        others += accuracies(lab, run, task)["trained"]
    return {"others": others, "given": lab.embeddings is not None}


def prompt_count(lab: Lab) -> dict[str, Any]:
    found: dict[str, Any] = {"exact": {}, "free": {}}
    for prompts in lab.sizes.prompts:
        found["exact"][prompts] = _constrained(lab, 2, prompts)
        steps = min(lab.sizes.longest_steps, max(lab.sizes.free_steps, prompts // 6))
        found["free"][prompts] = _free(lab, 2, prompts, steps)
    return found


def stationarity(lab: Lab) -> dict[str, Any]:
    """Train the construction on fresh prompts, then free every matrix and train on."""
    task, plan = bumps(lab), {"prompts": None, "n_query": 16, "steps": lab.sizes.settling_steps}
    start = fit(lab, "stationary-start", constrained(task, 2), task, **plan)
    stacks = dict(zip(start.plan.seeds, map(TokenStack.constructed, start.learners), strict=True))
    gradients = {
        name: [_gradient_norm(lab, learner, task) for learner in learners]
        for name, learners in (
            ("free", stacks.values()),
            ("constrained", start.learners),
            ("untrained", map(TokenStack.constructed, start.untrained)),
        )
    }
    plan |= {"learning_rate": 0.002, "reports": 6}
    run = fit(lab, "stationary-free", stacks.__getitem__, task, **plan)
    losses = [
        [loss_on(run.learner(index, step), test) for step in run.snapshots]
        for index, test in enumerate(lab.tests(task, lab.sizes.test_prompts, LENGTH, 10))
    ]
    found = {"steps": list(run.snapshots), "loss": losses, "gradient": gradients}
    return found | {"construction": accuracies(lab, start, task)}


def _gradient_norm(lab: Lab, learner: Learner, task: Task) -> float:
    """Of the population loss. Products between independent batches hold no sampling noise."""
    learner, each = copy.deepcopy(learner).float().requires_grad_(), []
    for key in range(100, 104 + lab.sizes.test_prompts // 128):
        value = learner.training_loss(lab.episodes(task, 64, LENGTH, 32, key=key), cross_entropy)
        each.append(parameters_to_vector(torch.autograd.grad(value, list(learner.parameters()))))
    products = (gradients := torch.stack(each)) @ gradients.mT
    across = (products.sum() - products.trace()) / (len(each) * (len(each) - 1))
    return across.clamp_min(0).sqrt().item()


def quadrants(lab: Lab) -> dict[int, Any]:
    task, found = Quadrants(), {}
    for layers in lab.sizes.depths[:3]:
        build = constrained(task, layers, heads=[HeadSpec(kernel="exponential", scale=4)])
        run = fit(lab, f"quadrants-{layers}", build, task, n_context=100)
        found[layers] = accuracies(lab, run, task, scale=4)
    return found


def regression(lab: Lab) -> dict[int, Scores]:
    task, found = GaussianProcess(), {}
    tests = lab.tests(task, lab.sizes.test_prompts, 32, 8)
    plan = {"steps": lab.sizes.steps, "n_context": 32, "n_query": 8, "batch": 32, "clip": 1}
    for layers in lab.sizes.depths:
        build = builder(FunctionalGD, task, layers=layers, step_size=2)
        run = lab.train(
            f"process-{layers}", build, task, **plan, schedule="cosine", learning_rate=0.1
        )
        found[layers] = run_scores(SQUARED_ERROR, run, tests, posterior_mean(task))
    return found


def posterior_mean(task: GaussianProcess) -> Learner:
    return newton_learner([HeadSpec(scale=task.spec.scale)], task.spec.noise**2, task.shape)


ALL = (construction, depth, draws, prompt_count, stationarity, quadrants, regression)

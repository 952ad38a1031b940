"""The one training loop. Seeds train side by side, as one more batch axis."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from torch import Tensor

from nearshot.errors import NearshotError
from nearshot.files.atomic import make_folder
from nearshot.learners.learner import Learner
from nearshot.progress import progress
from nearshot.training.batches import Batches
from nearshot.training.objective import Objective
from nearshot.training.plan import Plan
from nearshot.training.run import CHECKPOINT, Run, Weights
from nearshot.training.task import Task
from nearshot.training.team import current_team

Measure = Callable[[Learner], Mapping[str, float]]
_SECONDS_BETWEEN_SAVES = 10.0


class DivergedError(NearshotError):
    def __init__(self, message: str, run: Run) -> None:
        super().__init__(message)
        self.run = run


def train(
    build: Callable[[int], Learner],
    task: Task,
    plan: Plan,
    *,
    task_name: str | None = None,
    measure: Measure | None = None,
    folder: Path | None = None,
) -> Run:
    """Train `build(seed)` for each seed.

    With a folder, save as it goes and resume what is there. A checkpoint records the task under
    `task_name`, which by default is the name of its class.
    """
    plan.check_against(task)
    about = {
        "task": task_name or type(task).__name__,
        "task_settings": task.spec.model_dump(mode="json"),
    }
    run = Run.start(build, plan, about)
    if folder and (make_folder(folder) / CHECKPOINT).exists():
        run.resume(folder)
    if (team := current_team()).size > 1:
        team.agree_on(run.step, plan.batch)
        folder = folder if team.leads else None
    if not run.snapshots:
        _report(run, measure)
    if run.parameters and run.step < plan.steps:
        _descend(run, Batches(task, plan), measure, folder)
    if folder:
        run.save(folder)
    return run


def _descend(run: Run, batches: Batches, measure: Measure | None, folder: Path | None) -> None:
    plan, parameters = run.plan, run.parameters
    optimizer, team = _optimizer(run), current_team()
    objective, reports = Objective(run), set(plan.report_steps)
    saved_at, last_good = time.monotonic(), _copy(run.weights)

    with progress("Training", plan.steps) as advance, torch.enable_grad():
        advance(run.step)
        while run.step < plan.steps:
            optimizer.zero_grad()
            losses, statistics = objective(*team.share(batches[run.step]))
            losses.sum().backward()
            losses = losses.detach()
            grads = [value.grad for value in parameters if value.grad is not None]
            team.average([losses, *grads, *filter(torch.is_floating_point, statistics.values())])
            norms = torch.cat([grad.reshape(len(losses), -1) for grad in grads], dim=1).norm(dim=1)
            if not (losses + norms).isfinite().all():
                raise _diverged(run, last_good, losses, norms, folder)
            last_good = _copy(run.weights)

            if folder and time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                run.optimizer_state = optimizer.state_dict()["state"]
                run.save(folder)
                saved_at = time.monotonic()
            if plan.clip:
                shrink = (plan.clip / norms).clamp_max(1)
                for grad in grads:
                    grad.movedim(0, -1).mul_(shrink)
            optimizer.param_groups[0]["lr"] = plan.rate_at(run.step)
            optimizer.step()
            run.weights |= statistics
            run.step, run.loss_sums = run.step + 1, run.loss_sums + losses
            if run.step in reports:
                _report(run, measure)
            advance(1)
    run.optimizer_state = {}


def _optimizer(run: Run) -> torch.optim.Optimizer:
    kind = torch.optim.AdamW if run.plan.optimizer == "adam" else torch.optim.SGD
    optimizer = kind(run.parameters, run.plan.learning_rate, weight_decay=run.plan.weight_decay)
    optimizer.load_state_dict(optimizer.state_dict() | {"state": run.optimizer_state})
    return optimizer


def _report(run: Run, measure: Measure | None) -> None:
    steps = run.step - max(run.snapshots, default=0)
    run.snapshots[run.step] = _copy(run.weights)
    for index, seed in enumerate(run.plan.seeds):
        row: dict[str, float] = {"step": run.step, "seed": seed}
        if steps:
            row["loss"] = run.loss_sums[index].item() / steps
        if measure:
            with torch.no_grad():
                row |= measure(run.learner(index))
        run.history.append(row)
    run.loss_sums = torch.zeros(())


def _copy(weights: Weights) -> Weights:
    return {name: value.detach().clone() for name, value in weights.items()}


def _diverged(
    run: Run, last_good: Weights, losses: Tensor, norms: Tensor, folder: Path | None
) -> DivergedError:
    """Go back to the last weights whose loss and gradient were finite, and keep them."""
    index = int((~(losses + norms).isfinite()).nonzero()[0])
    what = "gradient" if losses[index].isfinite() else "loss"
    seed = run.plan.seeds[index]
    message = f"Training diverged at step {run.step}: the {what} of seed {seed} is not finite."
    run.step, run.weights = max(0, run.step - 1), last_good
    run.snapshots = {step: kept for step, kept in run.snapshots.items() if step <= run.step}
    run.history = [row for row in run.history if row["step"] <= run.step]
    if folder:
        run.save(folder)
        message += f" The last good state, from step {run.step}, is in {folder / CHECKPOINT}."
    return DivergedError(f"{message} Lower the learning rate, or set clip.", run)

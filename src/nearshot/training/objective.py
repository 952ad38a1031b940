"""Every seed's loss on its own batch."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from nearshot.core.attention import fits_one_tile
from nearshot.core.episodes import Episode
from nearshot.training.losses import LOSSES
from nearshot.training.run import Run, Weights
from nearshot.training.task import seeded
from nearshot.training.team import current_team


class Objective:
    """Seeds are one more batch axis, unless the learner has a part that `vmap` cannot batch."""

    def __init__(self, run: Run) -> None:
        self._run, self._module = run, _Loss(run)
        # Frozen parameters and buffers may differ between seeds too.
        states = [start.state_dict() for start in run.starts]
        distinct = dict([*run.starts[0].named_parameters(), *run.starts[0].named_buffers()])
        self._has_ties = bool(states[0].keys() - distinct.keys())
        frozen = [name for name in states[0] if name in distinct and name not in run.weights]
        self._fixed = {name: torch.stack([state[name] for state in states]) for name in frozen}
        self._statistics = [name for name, value in run.weights.items() if not value.requires_grad]
        self._batches_seeds = len(run.starts) > 1 and not self._statistics

    def __call__(self, *batch: Tensor) -> tuple[Tensor, Weights]:
        """The losses, and the running statistics as this batch would leave them."""
        weights = self._run.weights | self._fixed
        if self._batches_seeds and fits_one_tile(max(part.shape[-2] for part in batch)):
            try:
                return vmap(self._one)(weights, *batch)[0], {}
            except RuntimeError:  # Dropout, an LSTM or a branch. A real fault is raised below.
                self._batches_seeds = False
        found = []
        for index, seed in enumerate(self._run.plan.seeds):
            own = {name: value[index] for name, value in weights.items()}
            own |= {name: own[name].clone() for name in self._statistics}
            with self._randomness(seed):
                found.append(self._one(own, *(part[index] for part in batch)))
        losses, moved = zip(*found, strict=True)
        return torch.stack(losses), {
            name: torch.stack([one[name].detach() for one in moved]) for name in self._statistics
        }

    def _one(self, weights: Weights, *batch: Tensor) -> tuple[Tensor, Weights]:
        named = {f"learner.{name}": value for name, value in weights.items()}
        loss = functional_call(self._module, named, Episode.of(*batch), tie_weights=self._has_ties)
        return loss, {name: named[f"learner.{name}"] for name in self._statistics}

    @contextmanager
    def _randomness(self, seed: int) -> Iterator[None]:
        """Dropout depends on the seed and the step alone, so a resumed run is the same run."""
        device = torch.device(self._run.plan.device)
        key = seeded(seed, self._run.step, current_team().rank, 0).initial_seed()
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            (torch.default_generator if device.type == "cpu" else torch).manual_seed(key)
            yield


class _Loss(nn.Module):
    """`functional_call` can only call a module's `forward`."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.learner, self.loss = copy.deepcopy(run.starts[0]).train(), LOSSES[run.plan.loss]

    def forward(self, episode: Episode) -> Tensor:
        return self.learner.training_loss(episode, self.loss)

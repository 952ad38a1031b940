"""Computing the training loss of every seed, each with its own weights and its own batch."""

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
from nearshot.training.task import make_generator
from nearshot.training.team import current_team


class TrainingObjective:
    """A function from a batch to the loss of each seed of `run`, at the run's current weights.

    `run` trains one model for each random seed. Their frozen weights are stacked on construction,
    and the models are computed together by `vmap`. They are computed one by one if there is only
    one, if a prompt has over 1,024 examples or queries, or if the learner has running statistics or
    a part that `vmap` cannot batch.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._module = _LossModule(run)

        # A tensor that two layers share is in the state under both names, but is listed here once.
        first_learner = run.initial_learners[0]
        unique_names = {name for name, _ in first_learner.named_parameters()}
        unique_names |= {name for name, _ in first_learner.named_buffers()}
        states = [learner.state_dict() for learner in run.initial_learners]
        self._has_tied_weights = any(name not in unique_names for name in states[0])

        # Frozen parameters and constant buffers may differ between seeds too.
        self._frozen_weights = {
            name: torch.stack([state[name] for state in states])
            for name in states[0]
            if name in unique_names and name not in run.weights
        }
        self._statistic_names = [
            name for name, tensor in run.weights.items() if not tensor.requires_grad
        ]
        self._can_vmap = len(run.initial_learners) > 1 and not self._statistic_names

    def __call__(self, *batch: Tensor) -> tuple[Tensor, Weights]:
        """Return the loss on `batch` of each seed's model, and the updated running statistics.

        `batch` is context x, context y, query x and query y, each with the seeds on its first axis.
        The statistics are buffers such as batch normalisation's, as they are after the forward
        pass. They are copies, so the buffers that the run holds are not changed.
        """
        weights = self._run.weights | self._frozen_weights
        if self._can_vmap and fits_one_tile(max(tensor.shape[-2] for tensor in batch)):
            try:
                losses, _ = vmap(self._compute_one_seed)(weights, *batch)
            except RuntimeError:  # Dropout, an LSTM or a branch. A real fault is raised below.
                self._can_vmap = False
            else:
                return losses, {}
        return self._compute_seeds_in_turn(weights, *batch)

    def _compute_seeds_in_turn(self, weights: Weights, *batch: Tensor) -> tuple[Tensor, Weights]:
        """Return each seed's loss and updated running statistics, by a plain loop over the seeds.

        `weights` maps names to the models' tensors, and `batch` is context x, context y, query x
        and query y. The statistics are buffers such as batch normalisation's, by name. All tensors,
        both given and returned, have the seeds on their first axis.
        """
        losses = []
        statistics_by_seed = []
        for seed_index, seed in enumerate(self._run.plan.seeds):
            seed_weights = {name: tensor[seed_index] for name, tensor in weights.items()}
            for name in self._statistic_names:
                seed_weights[name] = seed_weights[name].clone()  # The forward pass changes it.
            seed_batch = [tensor[seed_index] for tensor in batch]
            with self._seed_global_generator(seed):
                loss, statistics = self._compute_one_seed(seed_weights, *seed_batch)
            losses.append(loss)
            statistics_by_seed.append(statistics)
        stacked_statistics = {
            name: torch.stack([statistics[name].detach() for statistics in statistics_by_seed])
            for name in self._statistic_names
        }
        return torch.stack(losses), stacked_statistics

    def _compute_one_seed(self, weights: Weights, *batch: Tensor) -> tuple[Tensor, Weights]:
        """Return the scalar loss of one seed's `weights` on its `batch`, and its new statistics.

        `batch` is context x, context y, query x and query y. The statistics are the running
        buffers, such as batch normalisation's, after the forward pass.
        """
        module_state = {f"learner.{name}": tensor for name, tensor in weights.items()}
        loss = functional_call(
            self._module, module_state, Episode.of(*batch), tie_weights=self._has_tied_weights
        )
        statistics = {name: module_state[f"learner.{name}"] for name in self._statistic_names}
        return loss, statistics

    @contextmanager
    def _seed_global_generator(self, seed: int) -> Iterator[None]:
        """Seed PyTorch's global generator from `seed` and the current step, for the `with` block.

        Dropout then depends only on those two and the process's rank, so a resumed run repeats an
        uninterrupted one exactly. The generator's state is restored afterwards.
        """
        device = torch.device(self._run.plan.device)
        # The last number makes this key longer than those of the batches, and so distinct.
        step_seed = make_generator(seed, self._run.step, current_team().rank, 0).initial_seed()
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            if device.type == "cpu":
                torch.default_generator.manual_seed(step_seed)
            else:
                torch.manual_seed(step_seed)
            yield


class _LossModule(nn.Module):
    """A copy of a run's learner, in training mode, wrapped so that `forward` returns its loss.

    The learner is the first seed's untrained one, and the loss is the one that `run.plan` names.
    The wrapper is needed because `functional_call` can only call a module's `forward`.
    """

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.learner = copy.deepcopy(run.initial_learners[0]).train()
        self.loss = LOSSES[run.plan.loss]

    def forward(self, episode: Episode) -> Tensor:
        """Return the learner's training loss on `episode`, as a scalar."""
        return self.learner.training_loss(episode, self.loss)

"""What a model is asked, and how far two sets of answers agree."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nearshot.core.episodes import Episode
from nearshot.errors import InputError
from nearshot.learners.learner import Learner
from nearshot.training.scoring import evaluating, outputs
from nearshot.training.shifts import other_class
from nearshot.training.task import Task, seeded

Model = Callable[[Episode], Tensor]
_RESAMPLES = 500
_FLAT = 0.025**2
"""Of the labels' variance. Answers that vary less are as good as constant."""


def prompts(task: Task, count: int, n_context: int, *key: int) -> Episode:
    n_query = 1 if getattr(task.spec, "margin", None) else 12
    return task.sample(count, n_context, n_query, generator=seeded(*key, count)).to(torch.float64)


def as_codes(scores: Tensor, learner: Learner) -> Tensor:
    return scores.softmax(dim=-1) - 1 / scores.shape[-1] if learner.gives_logits else scores


def as_model(predict: Learner | Callable[..., Tensor], name: str = "The function") -> Model:
    """Answers in float64, in the shape and the units of the targets."""

    def model(episode: Episode) -> Tensor:
        if isinstance(predict, Learner):
            return as_codes(outputs(predict, episode.to(torch.float64)), predict)
        mode = evaluating(predict) if isinstance(predict, nn.Module) else nullcontext()
        # Gradients stay on, since a function may train something of its own on each prompt.
        with torch.enable_grad(), mode:
            answers = predict(*(part.float().clone() for part in episode.tensors[:3]))
        try:
            answers = torch.as_tensor(answers).detach().cpu().double()
        except (TypeError, ValueError, RuntimeError) as error:
            kind = type(answers).__name__
            raise InputError(f"{name} returned a {kind}, not a tensor or array.") from error
        if answers.shape != episode.query_y.shape:
            raise InputError(
                f"{name} returned the shape {tuple(answers.shape)}, but (prompts, queries, "
                f"channels) is {tuple(episode.query_y.shape)}."
            )
        labels = episode.context.y
        are_codes = labels.shape[-1] > 1 and labels.sum(dim=-1).abs().max() < 1e-4
        # Probabilities and one-hot answers then compare with the candidates' simplex codes.
        return answers - answers.mean(dim=-1, keepdim=True) if are_codes else answers

    return model


@dataclass(frozen=True)
class Sensitivity:
    """Each answer's change when one label changes: (prompt, example, query, channel).

    The change is a large one, to another class or by a standard deviation, so that it needs no
    gradient and is not drowned by noise in the answers.
    """

    episode: Episode
    classifies: bool

    @property
    def moved(self) -> Tensor:
        y = self.episode.context.y
        return other_class(y) if self.classifies else y + y.std()

    def __call__(self, model: Model) -> Tensor:
        x, y, queries, targets = self.episode.tensors
        n = x.shape[1]
        variants = torch.where(
            torch.eye(n, dtype=torch.bool)[..., None], self.moved[:, None], y[:, None]
        )
        x, queries, targets = (part.repeat_interleave(n, dim=0) for part in (x, queries, targets))
        after = model(Episode.of(x, variants.flatten(0, 1), queries, targets))
        return after.unflatten(0, (-1, n)) - model(self.episode)[:, None]


@dataclass(frozen=True)
class Probe:
    """One kind of question, with the model's answers to it."""

    ask: Callable[[Model], Tensor]
    observed: Tensor
    spread: Tensor
    """The squares that there are to explain, summed over each prompt."""
    usual: Tensor
    """Their size for answers that move as much as the labels do."""
    noise: Tensor | float = 0.0
    """Those that the model's own randomness adds."""

    @classmethod
    def of_answers(cls, answers: Tensor, episode: Episode) -> "Probe":
        usual = (
            _deviations(episode.context.y).mean() / episode.context.y.shape[1] * answers.shape[1]
        )
        return cls(lambda model: model(episode), answers, _deviations(answers), usual)

    @classmethod
    def of_sensitivity(cls, model: Model, episode: Episode, classifies: bool) -> "Probe":
        ask = Sensitivity(episode, classifies)
        observed, (n, m) = ask(model), (episode.context.y.shape[1], episode.query_y.shape[1])
        usual = _squares(ask.moved - episode.context.y).mean() * m / n**2
        return cls(ask, observed, _squares(observed), usual, _squares(observed - ask(model)) / 2)

    @property
    def is_flat(self) -> bool:
        return bool(self.spread.mean() < _FLAT * self.usual)

    def missed_by(self, imitation: Model) -> NDArray[np.float64]:
        """The share missed, and then its resamples."""
        misses = _squares(self.observed - self.ask(imitation)) - self.noise
        # Or an exact constant's rounding errors would be all that there is to explain.
        return _ratios(misses, self.spread + 1e-12 * self.usual).clip(0)


def unexplained(answers: Tensor, imitation: Tensor) -> NDArray[np.float64]:
    """The share of the answers' variance that the imitation misses, and then its resamples."""
    return _ratios(_squares(answers - imitation), _deviations(answers))


@lru_cache(maxsize=4)
def resamples(n_prompts: int) -> NDArray[np.float64]:
    """How often each prompt counts: once, and then in each resample. They are always the same."""
    chances = np.full(n_prompts, 1 / n_prompts)
    counts = np.random.default_rng(0).multinomial(n_prompts, chances, _RESAMPLES)
    return np.vstack([np.ones(n_prompts), counts])


def _ratios(misses: Tensor, sizes: Tensor) -> NDArray[np.float64]:
    """A ratio of sums, so one product does what SciPy's bootstrap would loop over."""
    counts = resamples(len(sizes))
    return np.asarray(counts @ misses.numpy() / np.maximum(counts @ sizes.numpy(), 1e-100))


def _squares(values: Tensor) -> Tensor:
    return values.nan_to_num(1e30).clamp(-1e30, 1e30).square().flatten(1).sum(dim=1)


def _deviations(answers: Tensor) -> Tensor:
    return _squares(answers - answers.nanmean(dim=(0, 1)))

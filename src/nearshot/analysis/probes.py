"""What a model is asked, and how far two sets of answers agree."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.core.episodes import Episode
from nearshot.errors import InputError
from nearshot.learners.learner import Learner
from nearshot.tasks.shifts import other_class
from nearshot.training.scoring import outputs

Model = Callable[[Episode], Tensor]
_RESAMPLES = 500


def as_model(predict: Learner | Callable[..., Tensor]) -> Model:
    """Answers in float64, in the shape and the units of the targets."""

    def model(episode: Episode) -> Tensor:
        if isinstance(predict, Learner):
            found = outputs(predict, episode.to(torch.float64))
            return found.softmax(dim=-1) - 1 / found.shape[-1] if predict.gives_logits else found
        # Gradients stay on, since a function may train something of its own on each prompt.
        with torch.enable_grad():
            answers = predict(*(part.float().clone() for part in episode.tensors[:3]))
        try:
            answers = torch.as_tensor(answers).detach().cpu().double()
        except (TypeError, ValueError, RuntimeError) as error:
            kind = type(answers).__name__
            raise InputError(f"The function returned a {kind}, not a tensor or array.") from error
        if answers.shape != episode.query_y.shape:
            raise InputError(
                f"The function returned the shape {tuple(answers.shape)}, but (prompts, queries, "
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


def unexplained(answers: Tensor, imitation: Tensor) -> NDArray[np.float64]:
    """The share of the answers' mean square that the imitation misses, then its resamples.

    Prompts are resampled whole, and alike for every imitation, so that two can be compared.
    It is a ratio of sums, so one product does what SciPy's bootstrap would loop over.
    """
    misses, sizes = (
        part.nan_to_num(1e30).clamp(-1e30, 1e30).square().flatten(1).sum(dim=1).numpy()
        for part in (answers - imitation, answers)
    )
    counts = np.random.default_rng(0).multinomial(
        len(sizes), np.full(len(sizes), 1 / len(sizes)), _RESAMPLES
    )
    counts = np.vstack([np.ones(len(sizes)), counts])
    return np.asarray(counts @ misses / np.maximum(counts @ sizes, 1e-300))

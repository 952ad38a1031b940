"""Picking rows one after another, each the one that would teach most about the doubtful rows.

A row's doubt falls exponentially with its margin, which is how far the model is from giving another
answer. The rules weigh each row by its doubt, and need only a kernel between the rows.
docs/how-it-works/labelling.md has the formulas.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from nearshot.data.table import Table
from nearshot.labelling.row_keys import RowIndices, draw_uniform
from nearshot.labelling.teaching.pool import Pool
from nearshot.labelling.teaching.similarity import compute_kernel
from nearshot.model.model import Model

_DOUBT_DECAY = 3.0
"""A row's doubt is exp(−this × its margin / the typical margin)."""
_MIN_DOUBT = 1e-12
_NOISE_VARIANCE = 0.3
"""The noise in a label, as the Gaussian process assumes it. The kernel's own variance is 1."""
_MAX_LABELLED_ROWS = 2000
"""Beyond about this many labelled rows, the kernel includes only every second one, and so on."""
_MIN_TRUST_TO_MEND_GUESSES = 0.25
"""With this much trust in another model's guesses, a model mostly repeats them."""
_SAMPLE_SALT = 2
_SALT_PER_LABEL = 7919
"""A prime by which the salt moves on with each label, so that each shortlist is a fresh sample."""


class Herding:
    """Uncertainty herding (Bae et al.): bring the doubtful rows nearer to a labelled one.

    It scores rows to label by how much they would raise the others' coverage, which is a row's
    largest similarity to any labelled row. `kernel` is the square matrix of the similarities
    between rows. Its first `n_candidates` rows may be picked, and the others are labelled.
    """

    def __init__(self, kernel: Tensor, n_candidates: int) -> None:
        self._kernel = kernel[:n_candidates, :n_candidates].clone()
        to_labelled = kernel[:n_candidates, n_candidates:]
        # A column of zeros gives a coverage of 0 when no row is labelled.
        self._coverage = pad(to_labelled, (1, 0)).amax(dim=1)

    def gains(self, weights: Tensor) -> Tensor:
        """Return how much a label on each candidate would raise the candidates' total coverage.

        A candidate row's coverage is its largest similarity to any labelled row. `weights` say how
        much each candidate counts in the total.
        """
        return weights @ (self._kernel - self._coverage[:, None]).clamp_min_(0)

    def observe(self, index: int) -> None:
        """Count the candidate at `index` as labelled, which raises the coverage of rows like it.

        A row's coverage is its largest similarity to any labelled row.
        """
        self._coverage = self._coverage.maximum(self._kernel[index])


class VarianceReduction:
    """A-optimal design: lower a Gaussian process's variance at the doubtful rows.

    It scores rows to label by how much a noisy label would lower that variance. `kernel` is the
    square matrix of the prior covariances between rows. Its first `n_candidates` rows may be
    picked, and the others are labelled.
    """

    def __init__(self, kernel: Tensor, n_candidates: int) -> None:
        prior = kernel[:n_candidates, :n_candidates]
        cross = kernel[n_candidates:, :n_candidates]
        noise = _NOISE_VARIANCE * torch.eye(len(kernel) - n_candidates)
        among_labelled = kernel[n_candidates:, n_candidates:] + noise
        self._covariance = prior - cross.mT @ torch.linalg.solve(among_labelled, cross)

    def gains(self, weights: Tensor) -> Tensor:
        """Return how much a label on each candidate would lower the candidates' total variance.

        The variance is that of a Gaussian process at the candidate rows. `weights` say how much
        each candidate counts in the total.
        """
        return weights @ self._covariance.square() / (self._covariance.diagonal() + _NOISE_VARIANCE)

    def observe(self, index: int) -> None:
        """Count the row at `index` as labelled, by conditioning the Gaussian process on it."""
        row = self._covariance[index]
        self._covariance = self._covariance - row.outer(row) / (row[index] + _NOISE_VARIANCE)


class LeastSure(Herding):
    """Take the doubtful rows themselves, unless one just like them has been labelled.

    This suits a model that mostly repeats another's guesses. It is in doubt where a row's content
    speaks against its guess, so those rows are the guesses' likeliest mistakes.
    """

    def gains(self, weights: Tensor) -> Tensor:
        """Return each candidate's own weight, lowered as far as a labelled row resembles it."""
        return weights * (1 - self._coverage)


_RULES: dict[str, type[Herding | VarianceReduction]] = {
    "herding": Herding,
    "variance-reduction": VarianceReduction,
}


class Shortlist:
    """A sample of the unlabelled rows, from which the next ones to label are picked.

    It holds at most `size` of `rows`, which are positions in `pool`. `margins` says how far
    `model`, if there is one, is from another prediction for each. `labelled` holds the rows that
    have labels, and picks tend to be unlike those. Rows with small margins are likelier to be in
    the sample. Each is weighted by the inverse of that probability, so that the sample stands for
    all the rows.
    """

    def __init__(
        self,
        pool: Pool,
        model: Model | None,
        rows: RowIndices,
        margins: NDArray[np.float64],
        labelled: list[Table],
        size: int,
    ) -> None:
        """Sample at most `size` of the pool's `rows` as candidates to label, favouring unsure ones.

        `margins` says, for each of `rows`, how far the `model` is from predicting something else.
        `labelled` holds the rows that have labels already, or soon will.
        """
        is_distinct = pool.mask_distinct_rows(rows, labelled, model)
        if is_distinct.any():
            rows, margins = rows[is_distinct], margins[is_distinct]
        n_labelled = sum(map(len, labelled))
        self._typical_margin = _typical_margin(margins)
        salt = _SAMPLE_SALT + pool.options.seed + _SALT_PER_LABEL * n_labelled
        sample, self._inclusion_probabilities = _sample_by_weight(
            self._compute_doubts(margins), draw_uniform(pool.keys[rows], salt), size
        )
        self.rows = rows[sample]
        """The positions in the pool of the shortlisted rows."""
        self.margins = margins[sample]
        """The margin of each of those rows. A caller may write a later model's margins here."""
        self._is_unlabelled = np.ones(len(self.rows), dtype=bool)

        step = 1 + n_labelled // _MAX_LABELLED_ROWS
        thinned = [table.take(slice(None, None, step)) for table in labelled]
        kernel = compute_kernel(pool, [pool.table.take(self.rows), *thinned], model)
        rule_name = pool.options.kind.selection_rule
        rule = _RULES[rule_name] if pool.has_only_embeddings(model) else VarianceReduction
        # Herding picks such rows anyway, but the other rule goes by variance more than by doubt.
        trusts_guesses = model and model.tuning.trust.guesses >= _MIN_TRUST_TO_MEND_GUESSES
        if trusts_guesses and rule is VarianceReduction:
            rule = LeastSure
            self._inclusion_probabilities[:] = 1  # Each row stands only for itself.
        self._rule = rule(kernel, len(self.rows))

    def best_indices(self, n: int) -> RowIndices:
        """Return the indices in `rows` of at most `n` unlabelled rows that would each teach most.

        The best comes first. Each is judged as if it were the next to be labelled, so they may be
        alike.
        """
        doubts = self._compute_doubts(self.margins)
        weights = doubts / self._inclusion_probabilities * self._is_unlabelled
        gains = self._rule.gains(torch.tensor(weights).float())
        order = np.argsort(-gains.numpy(), kind="stable")
        return order[self._is_unlabelled[order]][:n]

    def mark_labelled(self, rows: RowIndices | int) -> None:
        """Count the rows at these positions in the pool as labelled, if they are shortlisted."""
        is_newly_labelled = np.isin(self.rows, rows) & self._is_unlabelled
        for index in np.flatnonzero(is_newly_labelled).tolist():
            self._is_unlabelled[index] = False
            self._rule.observe(index)

    def pick(self, n: int) -> list[int]:
        """Return the pool positions of at most `n` rows to label, and count them as labelled.

        Each is the best one given those before it, so they differ from each other.
        """
        picked: list[int] = []
        while len(picked) < n:
            best = self.best_indices(1)
            if not len(best):
                break
            row = int(self.rows[best[0]])
            self.mark_labelled(row)
            picked.append(row)
        return picked

    def _compute_doubts(self, margins: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return a weight for each row that is higher the less sure the model is of it.

        `margins` says how far the model is from predicting something else. The weight is 1 at a
        margin of zero, and decays exponentially.
        """
        return np.exp(-_DOUBT_DECAY * margins / self._typical_margin) + _MIN_DOUBT


def _typical_margin(margins: NDArray[np.float64]) -> float:
    """Return a non-zero scale for these margins: their median, or else their mean, or else 1.

    A margin is how far the model is from predicting something else for a row.
    """
    return float(np.median(margins)) or float(margins.mean()) or 1.0


def _sample_by_weight(
    weights: NDArray[np.float64], uniforms: NDArray[np.float64], size: int
) -> tuple[RowIndices, NDArray[np.float64]]:
    """Draw at most `size` items without replacement, the heavier ones more often.

    `uniforms` has a random number between 0 and 1 for each item. Return the indices of the drawn
    items, and the probability that each had of being drawn.
    """
    # Each item arrives after an exponential time, at a rate that is its weight. The first to arrive
    # are taken, so an item is in the sample if it beats the first one that is left out.
    arrival_times = -np.log(uniforms) / weights
    order = arrival_times.argsort()
    sample = order[:size]
    deadline = arrival_times[order[size]] if size < len(weights) else np.inf
    return sample, -np.expm1(-deadline * weights[sample])

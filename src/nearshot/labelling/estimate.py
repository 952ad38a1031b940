"""How right the answers for the unlabelled rows are, judging by the random rows alone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearshot.core import promises
from nearshot.data.targets.target import Array
from nearshot.evaluation.cross_validation import OURS
from nearshot.labelling.draws import confirmed_since, is_miss
from nearshot.labelling.guesses import Checked
from nearshot.labelling.label_file import Entry

_SHARE_LEVEL = 0.9


@dataclass(frozen=True)
class Estimate:
    checked: Checked
    goal: float
    tolerance: float | None
    is_open: Array
    """Which rows it speaks of: those that say something and have no label."""
    places: Array
    """Of the random rows among the held-out answers."""
    right: Array
    confidence: Array
    confirmed_since: Array
    """For each random row, how many guesses were confirmed in review after it was drawn."""
    skipped: int

    @classmethod
    def of(
        cls,
        checked: Checked,
        entries: Mapping[int, Entry],
        sample: list[int],
        is_blank: Array,
        goal: float,
        tolerance: float | None,
    ) -> "Estimate":
        guesses, held = checked.guesses, checked.held
        skipped = [row for row in sample if is_miss(entries[row])]
        places = np.flatnonzero(np.isin(checked.rows, sample) & ~np.isin(checked.rows, skipped))
        right, confidence = np.zeros(0, dtype=bool), np.ones(len(places))
        if held:
            truth, predicted = held.truth[places], held.predictions[OURS][places]
            right = held.target.are_right(truth, predicted, tolerance)
            confidence = held.assessed.get("confidence", np.ones(len(held.truth)))[places]
        drawn = [entries[row] for row in [*checked.rows[places].tolist(), *skipped]]
        return cls(
            checked,
            goal,
            tolerance,
            ~is_blank & ~np.isin(np.arange(len(is_blank)), guesses.lesson.rows),
            places,
            np.pad(right, (0, len(skipped))),
            np.append(confidence, np.where(guesses.is_known, guesses.confidence, 1)[skipped]),
            confirmed_since(drawn, guesses.lesson.entries),
            len(skipped),
        )

    @property
    def sample(self) -> int:
        return len(self.right)

    @cached_property
    def interval(self) -> tuple[float, float, float]:
        """The accuracy, and its ends. Each holds with 90% certainty, whenever one stops."""
        hits, n = int(self.right.sum()), self.sample
        lower, missed = promises.least_accuracy_ever(np.array([hits, n - hits]), n)
        errors = np.array([1 - hits / n if n else 0.5, 1 - lower]) * self.thinning()
        accuracy, lower = (1 - errors).clip(0, 1).tolist()
        return accuracy, lower, float(1 - missed)

    def thinning(self, n_rows: int | None = None) -> float:
        """How much commoner mistakes are among so many rows, now that right answers have left.

        Confirming the surest answers leaves the same mistakes among fewer rows.
        """
        n_rows = max(1, int(self.is_open.sum()) if n_rows is None else n_rows)
        return float(1 / np.mean(n_rows / (n_rows + self.confirmed_since))) if self.sample else 1.0

    @cached_property
    def accepted(self) -> Array:
        """For each row, whether it can go unchecked at the goal."""
        guesses = self.checked.guesses
        taken = self.is_open & guesses.is_known
        if self.interval[1] >= self.goal:
            return taken
        while taken.any():
            needed = 1 - (1 - self.goal) / self.thinning(int(taken.sum()))
            least = math.inf
            if self.sample:
                least = promises.acceptance_threshold(self.confidence, self.right, needed, True)
            fewer = taken & (guesses.confidence >= least)
            is_settled = not self.confirmed_since.any() or fewer.sum() == taken.sum()
            taken = fewer
            if is_settled:
                break
        return taken | guesses.is_copied

    @cached_property
    def shares(self) -> dict[str, tuple[float, float, float]]:
        """Of all the rows. As in `Audit.shares`, chosen rows count as answers and set bounds."""
        guesses, held = self.checked.guesses, self.checked.held
        kind, n_open = guesses.model.options.kind, int(self.is_open.sum())
        if not (kind.has_labels and held and len(self.places) > 1):
            return {}
        labels = guesses.model.examples.target.labels.tolist()
        has = kind.memberships(guesses.model.given.y, labels)
        is_drawn = np.zeros(len(has), dtype=bool)
        is_drawn[held.positions[self.places]] = True
        chances = has.astype(float)
        chances[held.positions] = held.chances_of(labels)
        found = np.tile(has[is_drawn | (not n_open)].sum(axis=0), (3, 1)).astype(float)
        if n_open:
            n_known = max(1, int(np.delete(guesses.is_known, guesses.lesson.rows).sum()))
            n = n_open + int((~is_drawn).sum())
            means = (guesses.total * n_open / n_known + chances[~is_drawn].sum(axis=0)) / n
            sample = chances[is_drawn], has[is_drawn]
            found += n * np.array(
                promises.corrected_shares(means, n, *sample, _SHARE_LEVEL, has[~is_drawn])
            )
        return dict(zip(labels, map(tuple, (found / (n_open + len(has))).T.tolist()), strict=True))

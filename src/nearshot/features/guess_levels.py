"""Another model's guesses as features: an indicator for each class, and for each other answer."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nearshot.core.specs import Settings
from nearshot.data.guess_matching import GuessMatch, find_matcher, fold_guess

_MAX_OTHER_ANSWERS = 500


class GuessLevels(Settings):
    """The answers that a model tells apart among the guesses. Each is one feature."""

    classes: tuple[str, ...]
    """The classes, as text. A guess that names one sets its feature."""
    others: tuple[str, ...]
    """The examples' guesses that name no class, such as codes or a blank, as they are folded."""
    separators: str = ""
    """The characters between the classes of a guess, if it may name several."""

    @classmethod
    def fit(cls, guesses: Sequence[str], classes: Sequence[str], separators: str) -> Self:
        """Find the answers that the examples' `guesses` have besides the `classes`."""
        matcher = find_matcher(tuple(classes), separators)
        unmatched = {guess for guess in set(guesses) if not matcher.match(guess).indices}
        counts = Counter(fold_guess(guess) for guess in guesses if guess in unmatched)
        commonest_first = sorted(counts, key=lambda answer: (-counts[answer], answer))
        others = tuple(commonest_first[:_MAX_OTHER_ANSWERS])
        return cls(classes=tuple(classes), others=others, separators=separators)

    @property
    def width(self) -> int:
        """Return the number of features."""
        return len(self.classes) + len(self.others)

    def find_unknown(self, guesses: Sequence[str]) -> list[str]:
        """Return, sorted, those of the `guesses` that say something, but set no feature."""
        matcher = find_matcher(self.classes, self.separators)
        return sorted(
            guess
            for guess in guesses
            if matcher.match(guess) == GuessMatch(is_certain=False)
            and fold_guess(guess) not in self.others
        )

    def read(self, guesses: Sequence[str]) -> NDArray[np.float64]:
        """Return the indicators of some guesses: (rows, `width`). An unknown guess sets none."""
        matcher = find_matcher(self.classes, self.separators)
        index_of_other = {answer: i for i, answer in enumerate(self.others, len(self.classes))}
        row_by_guess = {guess: row for row, guess in enumerate(set(guesses))}
        indicators = np.zeros((len(row_by_guess), self.width))
        for guess, row in row_by_guess.items():
            indices = list(matcher.match(guess).indices)
            if not indices and fold_guess(guess) in index_of_other:
                indices = [index_of_other[fold_guess(guess)]]
            indicators[row, indices] = 1
        return indicators[[row_by_guess[guess] for guess in guesses]]

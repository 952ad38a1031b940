"""How accurate a column of another model's guesses is, and which classes it confuses."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.core.scores import score_proportion
from nearshot.data.cells import format_cell, format_cells
from nearshot.data.guess_matching import find_matcher, fold_guess
from nearshot.targets.notation import Array, Notation
from nearshot.wording import format_count, format_list, quote

_MAX_CONFUSIONS = 10
_MAX_LISTED = 3
_MIN_ROWS_TO_LEARN_MEANING = 2

Memberships = NDArray[np.bool_]
"""Which classes each of some rows has: (rows, classes)."""


class Confusion(NamedTuple):
    """A kind of mistake that the guesses make."""

    guess: str
    label: str
    rows: int


@dataclass(frozen=True)
class GuessReport:
    """How good a column of guesses is. `Labelling.guess_report` returns one.

    Attributes
    ----------
    summary : str
        The accuracy, its interval and the commonest mistakes, in sentences.
    accuracy : float or None
        The estimated share of the guesses that is right. Rows with no guess are left out. It is
        None while there is too little to go by.
    interval : tuple of (float, float), or None
        Where the true share lies. It is None until random rows have been labelled.
    confusions : list of Confusion
        The ten commonest mistakes, each with its `guess`, the right `label`, and its `rows`.
    meanings : dict of str to str
        The class that each guess was taken for, where the two differ by more than case or
        punctuation. An empty one means that the guess names no class, and so counts as wrong.
    n_blank : int
        The number of rows with no guess.
    """

    summary: str
    accuracy: float | None
    interval: tuple[float, float] | None
    confusions: list[Confusion]
    meanings: dict[str, str]
    n_blank: int


class ReadGuesses:
    """Some rows' guesses, each read as the classes that it names.

    `guesses` has a cell for each row, and `notation` says how labels hold the `classes`. `values`
    are the labels, or the best predictions, of the rows at the positions `rows`. A guess that is
    spelled like no class, such as a code, is read as the class that most of its rows have, unless
    another guess names that class. So "unsure" does not pass for the commonest class.
    """

    def __init__(
        self,
        guesses: pl.Series,
        notation: Notation,
        classes: Sequence[object],
        rows: Array,
        values: Array,
    ) -> None:
        self.column = guesses.name
        self._notation = notation
        self._classes = classes
        self._names = tuple(map(format_cell, classes))
        cells = format_cells(guesses)
        index_by_answer = {answer: i for i, answer in enumerate(dict.fromkeys(cells))}
        self._answers = list(index_by_answer)
        self._answer_of_row = np.array([index_by_answer[cell] for cell in cells], dtype=int)
        self.has_guess = np.array([bool(cell.strip()) for cell in cells], dtype=bool)

        matcher = find_matcher(self._names, notation.guess_separators)
        self._named = np.zeros((len(self._answers), len(classes)), dtype=bool)
        self._is_spelled = np.zeros(len(self._answers), dtype=bool)
        """Whether each distinct answer is blank, or surely names its classes."""
        for index, answer in enumerate(self._answers):
            match = matcher.match(answer)
            self._named[index, list(match.indices)] = True
            self._is_spelled[index] = match.is_certain
        self._learn_meanings(rows, notation.memberships(values, classes))

    def _learn_meanings(self, rows: Array, truth: Memberships) -> None:
        """Read each answer that is spelled like no class as the one that most of its rows have."""
        folded_answers, folded_of_answer = np.unique(
            [fold_guess(answer) for answer in self._answers], return_inverse=True
        )
        is_in_doubt = ~self._is_spelled[self._answer_of_row[rows]]
        folded_of_row = folded_of_answer[self._answer_of_row[rows[is_in_doubt]]]
        n_rows = np.bincount(folded_of_row, minlength=len(folded_answers))
        is_taken = self._named[self._is_spelled].any(axis=0)
        for folded in np.argsort(-n_rows, kind="stable").tolist():
            if n_rows[folded] < _MIN_ROWS_TO_LEARN_MEANING or is_taken.all():
                return
            counts = truth[is_in_doubt][folded_of_row == folded].sum(axis=0)
            is_this = folded_of_answer == folded
            is_likely = ~is_taken & (counts >= max(_MIN_ROWS_TO_LEARN_MEANING, counts.max() / 2))
            resembled = self._named[is_this].any(axis=0)
            if is_likely.any() and not (resembled & (counts >= counts.max() / 2)).any():
                self._named[is_this] = np.arange(len(counts)) == (counts * is_likely).argmax()
            is_taken |= self._named[is_this].any(axis=0)

    def are_right(self, rows: Array, values: Array) -> NDArray[np.bool_]:
        """Return whether each of these `rows` has a guess, which names exactly its `values`."""
        truth = self._notation.memberships(values, self._classes)
        named = self._named[self._answer_of_row[rows]]
        return np.asarray((named == truth).all(axis=1) & named.any(axis=1))

    def build_report(
        self,
        rows: Array,
        values: Array,
        accuracy: float | None,
        interval: tuple[float, float] | None,
        *,
        level: float,
        n_blank: int,
    ) -> GuessReport:
        """Return the report for an `accuracy` and its `interval` at this `level`.

        The mistakes are counted against the `values` of these `rows`.
        """
        confusions = self._count_confusions(rows, values)
        meanings = {
            self._answers[index]: self._name_classes(self._named[index])
            for index in np.argsort(-np.bincount(self._answer_of_row), kind="stable").tolist()
            if not self._is_spelled[index]
        }
        sentences = [self._describe_accuracy(accuracy, interval, level)]
        if n_blank:
            sentences.append(f"That leaves out {format_count(n_blank, 'row')} with no guess.")
        if confusions:
            mistakes = [
                f"{quote(guess)} for {quote(label)} ({format_count(n_rows, 'row')})"
                for guess, label, n_rows in confusions[:_MAX_LISTED]
            ]
            sentences.append(f"The commonest mistakes are {'; '.join(mistakes)}.")
        sentences += _describe_meanings(meanings)
        return GuessReport(" ".join(sentences), accuracy, interval, confusions, meanings, n_blank)

    def _describe_accuracy(
        self, accuracy: float | None, interval: tuple[float, float] | None, level: float
    ) -> str:
        """Return a sentence on how accurate the guesses are, and on how sure that is."""
        subject = "The guesses" + ("" if self.column == "guesses" else f" in {quote(self.column)}")
        if accuracy is None:
            return f"{subject} cannot be judged yet."
        if interval is None:
            return (
                f"{subject} look about {accuracy:.0%} right, going by the model. That is rough "
                "until random rows have been checked."
            )
        lower, upper = interval
        if lower == upper:
            return f"{subject} are {accuracy:.1%} right."
        ends = f"{np.floor(100 * lower):.0f}% to {np.ceil(100 * upper):.0f}%"
        return f"{subject} are {accuracy:.0%} right ({level:.0%} interval: {ends})."

    def _count_confusions(self, rows: Array, values: Array) -> list[Confusion]:
        """Return the commonest pairs of a wrong guess and the right value, among these `rows`."""
        is_wrong = self.has_guess[rows] & ~self.are_right(rows, values)
        truth = self._notation.memberships(values[is_wrong], self._classes)
        guesses = [
            self._name_classes(named) or answer
            for named, answer in zip(self._named, self._answers, strict=True)
        ]
        counts = Counter(
            (guesses[answer], self._name_classes(memberships))
            for answer, memberships in zip(self._answer_of_row[rows[is_wrong]], truth, strict=True)
        )
        ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        return [Confusion(*pair, n_rows) for pair, n_rows in ranked[:_MAX_CONFUSIONS]]

    def _name_classes(self, memberships: Memberships) -> str:
        """Return the names of the classes that one row has, joined by "|"."""
        return "|".join(self._names[index] for index in np.flatnonzero(memberships))


def _describe_meanings(meanings: dict[str, str]) -> list[str]:
    """Return sentences on the guesses that were taken for a class, and those that name none."""
    readings = [f"{quote(guess)} as {quote(name)}" for guess, name in meanings.items() if name]
    unknown = [guess for guess, name in meanings.items() if not name]
    sentences = []
    if readings:
        others = ", and so on" if len(readings) > _MAX_LISTED else ""
        sentences.append(f"It reads {', '.join(readings[:_MAX_LISTED])}{others}.")
    if unknown:
        sentences.append(f"These name no class, and count as wrong: {format_list(unknown, 5)}.")
    return sentences


def report_on_labelled_rows(
    guesses: pl.Series, notation: Notation, known_classes: Sequence[object], truth: Array
) -> GuessReport:
    """Judge the `guesses` of a random sample of rows against their labels, with a 95% interval."""
    rows = np.arange(len(truth))
    classes = sorted({*known_classes, *notation.labels_in(truth)}, key=format_cell)
    read = ReadGuesses(guesses, notation, classes, rows, truth)
    hits = read.are_right(rows, truth)[read.has_guess]
    accuracy = interval = None
    if len(hits):
        accuracy, lower, upper = score_proportion(hits)
        interval = (lower, upper)
    n_blank = len(rows) - len(hits)
    return read.build_report(rows, truth, accuracy, interval, level=0.95, n_blank=n_blank)

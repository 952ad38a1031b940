"""How accurate a column of another model's guesses is, and which classes it confuses."""

from collections import Counter
from collections.abc import Mapping, Sequence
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
_MIN_ROWS_TO_LEARN_CODE = 2
_MAX_CODES = 1000
_MAX_NAMED_SHARE_AMONG_CODES = 0.02
"""A column of codes may have this share of guesses that happen to be spelled like a class."""
_NON_ANSWERS = frozenset(
    ["", "?", "-", "n/a", "na", "nan", "null", "none", "unknown", "unsure", "unclear", "error"]
)
"""Guesses by which a model declines to answer. They are never taken for a class."""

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

    `guesses` has a cell for each row, and `notation` says how labels hold the `classes`. `aliases`
    gives the class for each further name, such as that of a class which was merged away. A guess
    that names no class counts as any `fallback` class, unless it is no answer, as "unsure" is not.
    """

    def __init__(
        self,
        guesses: pl.Series,
        notation: Notation,
        classes: Sequence[object],
        aliases: Mapping[str, str],
        fallback: str | None = None,
    ) -> None:
        self.column = guesses.name
        self._notation = notation
        self._classes = classes
        self._names = tuple(map(format_cell, classes))
        self._has_learned_codes = False
        cells = format_cells(guesses)
        index_by_answer = {answer: i for i, answer in enumerate(dict.fromkeys(cells))}
        self._answers = list(index_by_answer)
        self._answer_of_row = np.array([index_by_answer[cell] for cell in cells], dtype=int)
        self.has_guess = np.array([bool(cell.strip()) for cell in cells], dtype=bool)

        class_by_name = dict(aliases) | {name: name for name in self._names}
        columns = [self._names.index(name) for name in class_by_name.values()]
        matcher = find_matcher(tuple(class_by_name), notation.guess_separators)
        self._named = np.zeros((len(self._answers), len(classes)), dtype=bool)
        """Which classes each distinct answer names."""
        self._is_spelled = np.zeros(len(self._answers), dtype=bool)
        """Whether each distinct answer is blank, or surely names those."""
        for index, answer in enumerate(self._answers):
            match = matcher.match(answer)
            self._named[index, [columns[i] for i in match.indices]] = True
            self._is_spelled[index] = match.is_certain
        if fallback is not None and self._named.any():
            is_answer = np.array([fold_guess(text) not in _NON_ANSWERS for text in self._answers])
            names_none = ~self._named.any(axis=1)
            self._named[names_none & is_answer, self._names.index(fallback)] = True

    def learn_codes(self, rows: Array, values: Array) -> None:
        """If the guesses are all codes, or in another language, pair each with a class.

        `values` are the labels, or the best predictions, of these `rows`. The answer and the class
        that share the most rows are paired first. Nothing is learned if the guesses name classes,
        since an answer such as "unsure" would then be credited with one.
        """
        names_class = self._named[self._answer_of_row[self.has_guess]].any(axis=1)
        codes = sorted({fold_guess(answer) for answer in self._answers} - _NON_ANSWERS)
        if not 1 < len(codes) <= _MAX_CODES or names_class.mean() > _MAX_NAMED_SHARE_AMONG_CODES:
            return
        is_code = np.array(list(map(fold_guess, self._answers)))[:, None] == np.array(codes)
        n_by_answer = np.zeros(self._named.shape)
        np.add.at(
            n_by_answer,
            self._answer_of_row[rows],
            self._notation.memberships(values, self._classes),
        )
        n_shared = is_code.T @ n_by_answer
        while n_shared.max(initial=0) >= _MIN_ROWS_TO_LEARN_CODE:
            code, column = np.unravel_index(n_shared.argmax(), n_shared.shape)
            self._named[is_code[:, code]] = np.arange(len(self._names)) == column
            n_shared[code] = n_shared[:, column] = 0
            self._has_learned_codes = True

    def are_right(self, rows: Array, values: Array) -> NDArray[np.bool_]:
        """Return whether each of these `rows` has a guess, which names exactly its `values`."""
        truth = self._notation.memberships(values, self._classes)
        answers = self._answer_of_row[rows]
        named = self._named[answers]
        is_understood = self.has_guess[rows] & (self._is_spelled[answers] | named.any(axis=1))
        return np.asarray(is_understood & (named == truth).all(axis=1))

    def build_report(
        self,
        rows: Array,
        values: Array,
        accuracy: float | None,
        interval: tuple[float, float] | None,
        *,
        level: float,
        caveat: str,
        n_blank: int,
    ) -> GuessReport:
        """Return the report for an `accuracy` and its `interval` at this `level`.

        The mistakes are counted against the `values` of these `rows`. `caveat` says why there is
        no interval, if there is none.
        """
        confusions = self._count_confusions(rows, values)
        meanings = {
            self._answers[index]: self._name_classes(self._named[index])
            for index in np.argsort(-np.bincount(self._answer_of_row), kind="stable").tolist()
            if not self._is_spelled[index]
        }
        sentences = [self._describe_accuracy(accuracy, interval, level)]
        if accuracy is not None and interval is None:
            sentences.append(caveat)
        if accuracy is not None and self._has_learned_codes:
            sentences.append("None is spelled like a class, so each is taken for its best fit.")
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
            return f"{subject} look about {accuracy:.0%} right."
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
    guesses: pl.Series,
    notation: Notation,
    known_classes: Sequence[object],
    truth: Array,
    *,
    is_random: bool = True,
) -> GuessReport:
    """Judge some rows' `guesses` by their labels, with a 95% interval if the rows are random."""
    rows = np.arange(len(truth))
    classes = sorted({*known_classes, *notation.labels_in(truth)}, key=format_cell)
    read = ReadGuesses(guesses, notation, classes, aliases={})
    read.learn_codes(rows, truth)
    hits = read.are_right(rows, truth)[read.has_guess]
    accuracy = interval = None
    if len(hits):
        accuracy, lower, upper = score_proportion(hits)
        interval = (lower, upper) if is_random else None
    caveat = "But the labelled rows were not picked at random, so that says little of the others."
    n_blank = len(rows) - len(hits)
    return read.build_report(
        rows, truth, accuracy, interval, level=0.95, caveat=caveat, n_blank=n_blank
    )

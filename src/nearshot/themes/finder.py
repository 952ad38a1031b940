"""The `ThemeFinder`, which takes some rows of text from their cells to a codebook."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nearshot.data import limits
from nearshot.data.cells import fold_loosely, normalise_text
from nearshot.data.codebook import EXAMPLE_COLUMNS, Codebook
from nearshot.data.readable import readable_text
from nearshot.encoders.language import ENGLISH, detect_languages
from nearshot.errors import InputError
from nearshot.targets.labels import phrase_class
from nearshot.themes.describing import write_descriptions
from nearshot.themes.empty_answers import mask_empty_answers
from nearshot.themes.gaps import rank_missed_groups
from nearshot.themes.grouping import Groups, GroupTree
from nearshot.themes.naming import choose_names
from nearshot.themes.phrases import PhraseIndex
from nearshot.themes.space import Cells, Embed, TextSpace, Vectors, find_centres
from nearshot.themes.vocabulary import collect_vocabularies
from nearshot.wording import format_count, shorten

MAX_GROUPED_TEXTS = 6000
"""How many texts are grouped. Any others then join the group whose centre is nearest."""
MIN_TEXTS = 6
"""The fewest different answers in which to look for themes."""
EMPTY_ANSWERS_NAME = "no comment"

_EMPTY_ANSWERS_DESCRIPTION = "nothing, none, n/a, no opinion, don't know"
_MAX_COPIES = 5
"""An answer that many people gave counts up to this often, so that it can be a theme alone."""
_MAX_TYPICAL_LENGTH = 300
_MAX_SIMILARITY_OF_TYPICAL = 0.85
_MIN_LABELS_TO_COVER = 2
_TEXTS_AT_ONCE = 5000
_TEXTS_FOR_LANGUAGE = 100

Positions = NDArray[np.int64]


@dataclass(frozen=True)
class Theme:
    """A group of rows that say much the same, in words for a codebook."""

    name: str
    description: str
    rows: Positions
    """The positions of its rows."""
    typical_texts: list[str]


@dataclass(frozen=True)
class _Answer:
    """One text, and the rows that have it but for case, spacing or a final full stop."""

    cells: Cells
    text: str
    """What a person reads of the cells."""
    rows: list[int]


class ThemeFinder:
    """The themes of some `rows` of text, at any number of themes.

    `embed` runs the encoders. The results depend on the rows and on `seed`, which picks the texts
    to group if there are very many, and not on the rows' order. Raise an `InputError` if there are
    too few different texts.
    """

    def __init__(self, rows: Sequence[Cells], embed: Embed, seed: int = 0) -> None:
        answers = _collect_answers(rows, seed)
        self.n_blank = len(rows) - sum(len(answer.rows) for answer in answers)
        """How many of the rows have no text."""
        is_empty = mask_empty_answers([answer.text for answer in answers], embed)
        self._empty_answers = [answers[index] for index in np.flatnonzero(is_empty)]
        self._answers = [answers[index] for index in np.flatnonzero(~is_empty)]
        if len(self._answers) < MIN_TEXTS:
            raise InputError(
                f"Themes need at least {MIN_TEXTS} different texts that say something, and there "
                f"are only {len(self._answers)}."
            )
        copies = [min(_MAX_COPIES, len(answer.rows).bit_length()) for answer in self._answers]
        self._answer_of_point = np.arange(len(copies)).repeat(copies)[:MAX_GROUPED_TEXTS]
        """A *point* is one of the vectors that are grouped. This holds each one's answer."""
        _, self._first_points = np.unique(self._answer_of_point, return_index=True)
        self._n_grouped = len(self._first_points)
        self._space = TextSpace(
            embed, [answer.cells for answer in self._answers[: self._n_grouped]]
        )
        self._points = self._space.rows[self._answer_of_point]
        self._tree = GroupTree(self._points, self._first_points)

    @property
    def best_count(self) -> int:
        """Return the number of themes that suits the texts best."""
        return self._tree.best_count

    @property
    def max_count(self) -> int:
        """Return the most themes that can be asked for, at most one for each text."""
        return min(self._n_grouped, limits.THEMES.maximum)

    def propose(self, count: int | None = None) -> list[Theme]:
        """Return `count` themes, or as many as suit the texts, with the largest first."""
        if count is not None and count > self.max_count:
            texts = format_count(self._n_grouped, "different text")
            raise InputError(f"There cannot be {count:,} themes in {texts}.")
        groups = self._tree.cut(count or self.best_count)
        by_size = np.argsort(-np.bincount(groups), kind="stable").tolist()
        themes = self._describe(groups, by_size, {})
        return sorted(themes, key=lambda theme: -len(theme.rows))

    def find_missing(
        self, codebook: Codebook, labels: Mapping[int, Sequence[str]], limit: int | None = None
    ) -> list[Theme]:
        """Return the themes that a codebook misses, up to any `limit`, the worst missed first.

        `labels` holds the classes of any labelled rows, by position. A group whose labels agree is
        not missed, whatever that class is called.
        """
        classes = {str(name): phrase_class(name, text) for name, text in codebook.items()}
        count = max(self.best_count, len(classes) + 1)
        groups = self._tree.cut(min(count, self.max_count))
        wordings = self._space.join(self._space.embed_texts(list(classes.values())))
        ranked = rank_missed_groups(self._points, groups, wordings)
        missed = [group for group in ranked if not self._has_agreed_class(groups == group, labels)]
        return self._describe(groups, missed[:limit], classes)

    def collect_empty_answers(self) -> Theme | None:
        """Return the rows that say nothing as one theme, or None if there are none."""
        if not self._empty_answers:
            return None
        commonest = sorted(self._empty_answers, key=lambda answer: -len(answer.rows))
        texts = [
            shorten(answer.text, _MAX_TYPICAL_LENGTH)
            for answer in commonest[: len(EXAMPLE_COLUMNS)]
        ]
        return Theme(EMPTY_ANSWERS_NAME, _EMPTY_ANSWERS_DESCRIPTION, _list_rows(commonest), texts)

    def _has_agreed_class(
        self, is_member: NDArray[np.bool_], labels: Mapping[int, Sequence[str]]
    ) -> bool:
        """Return whether several of some points' labelled rows, and most, share a class."""
        answers = [self._answers[index] for index in np.unique(self._answer_of_point[is_member])]
        given = [labels[row] for answer in answers for row in answer.rows if row in labels]
        n_agreeing = max(Counter(name for names in given for name in names).values(), default=0)
        return n_agreeing >= _MIN_LABELS_TO_COVER and 2 * n_agreeing > len(given)

    def _describe(
        self, groups: Groups, wanted: list[int], classes: Mapping[str, str]
    ) -> list[Theme]:
        """Return a theme for each `wanted` one of the points' `groups`, in that order.

        Their wordings must tell them from some `classes`, which cover the other groups.
        """
        if not wanted:
            return []
        centres = find_centres(self._points, groups)
        names, descriptions = self._put_into_words(groups, centres, wanted, classes)
        group_of_answer = self._assign_answers(groups, centres)
        themes = []
        for group, name, description in zip(wanted, names, descriptions, strict=True):
            indices = np.flatnonzero(group_of_answer == group)
            rows = _list_rows([self._answers[index] for index in indices])
            typical = self._pick_typical_texts(indices[indices < self._n_grouped], centres[group])
            themes.append(Theme(name, description or ", ".join(typical), rows, typical))
        return [theme for theme in themes if len(theme.rows)]

    def _put_into_words(
        self, groups: Groups, centres: Vectors, wanted: list[int], classes: Mapping[str, str]
    ) -> tuple[list[str], list[str]]:
        """Return the names of the `wanted` groups, and their descriptions."""
        space, phrases = self._space, self._phrases
        members = [np.flatnonzero(groups == group) for group in wanted]
        vocabularies = collect_vocabularies(space, phrases, members, centres[wanted])
        wanted_first = np.vstack([centres[wanted], np.delete(centres, wanted, axis=0)])
        taken_names = [*classes, EMPTY_ANSWERS_NAME]
        names = choose_names(vocabularies, wanted_first, phrases.function_words, taken_names)

        codes = np.zeros(len(centres), np.int64)
        if classes:
            class_vectors = space.join(space.embed_texts(list(classes.values())))
            codes = len(wanted) + (centres @ class_vectors.T).argmax(axis=1)
        codes[wanted] = range(len(wanted))
        embeddings = [block[self._answer_of_point] for block in space.row_embeddings]
        wordings = [*names, *classes.values()]
        return names, write_descriptions(space, embeddings, codes[groups], wordings, vocabularies)

    @cached_property
    def _phrases(self) -> PhraseIndex:
        """Return the phrases of the points' texts."""
        texts = [self._answers[index].text for index in self._answer_of_point]
        languages = list(filter(None, detect_languages(texts[:_TEXTS_FOR_LANGUAGE])))
        is_english = 2 * languages.count(ENGLISH) >= len(languages)
        return PhraseIndex(texts, self._points, is_english=is_english)

    def _assign_answers(self, groups: Groups, centres: Vectors) -> Groups:
        """Return each answer's group: that of its point, or else that of the nearest centre."""
        assigned = [groups[self._first_points]]
        for start in range(self._n_grouped, len(self._answers), _TEXTS_AT_ONCE):
            rows = [answer.cells for answer in self._answers[start : start + _TEXTS_AT_ONCE]]
            assigned.append((self._space.place_rows(rows) @ centres.T).argmax(axis=1))
        return np.concatenate(assigned)

    def _pick_typical_texts(self, indices: Positions, centre: Vectors) -> list[str]:
        """Return a few of the answers at `indices` that lie near `centre` and differ in wording."""
        vectors = self._space.rows[indices]
        scores = vectors @ centre
        texts = []
        for _ in range(min(len(EXAMPLE_COLUMNS), len(indices))):
            best = scores.argmax()
            texts.append(shorten(self._answers[indices[best]].text, _MAX_TYPICAL_LENGTH))
            scores -= vectors @ vectors[best] > _MAX_SIMILARITY_OF_TYPICAL
            scores[best] = -np.inf
        return texts


def _collect_answers(rows: Sequence[Cells], seed: int) -> list[_Answer]:
    """Return the distinct texts of the rows that are not blank, in a random order.

    It is the order in which drawing rows at random would meet them, and comes from their content.
    """
    rows_by_key = defaultdict[str, list[int]](list)
    for position, cells in enumerate(rows):
        rows_by_key[fold_loosely(_read(cells))].append(position)
    rows_by_key.pop("", None)

    def draw_arrival_time(key: str) -> float:
        """Return an exponential waiting time, whose rate is the text's number of rows."""
        digest = hashlib.blake2b(f"{seed} {key}".encode(), digest_size=6).digest()
        uniform = (int.from_bytes(digest) + 0.5) / 2**48
        return -math.log(uniform) / len(rows_by_key[key])

    answers = []
    for key in sorted(rows_by_key, key=draw_arrival_time):
        spellings = Counter(rows[position] for position in rows_by_key[key])
        cells = tuple(filter(str.strip, max(sorted(spellings), key=spellings.__getitem__)))
        answers.append(_Answer(cells, _read(cells), rows_by_key[key]))
    return answers


def _read(cells: Cells) -> str:
    """Return what a person reads in a row's cells, as one line."""
    texts = (normalise_text(readable_text(cell)) for cell in cells)
    return " · ".join(filter(None, texts))


def _list_rows(answers: Sequence[_Answer]) -> Positions:
    """Return the positions of all the rows that have these answers, in order."""
    return np.array(sorted(row for answer in answers for row in answer.rows), dtype=np.int64)

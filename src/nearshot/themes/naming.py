"""Choosing a short name for each group of texts."""

from collections.abc import Collection, Sequence

import numpy as np

from nearshot.data.cells import fold_loosely
from nearshot.themes.phrases import Phrase
from nearshot.themes.space import Vectors
from nearshot.themes.vocabulary import Vocabulary

PAIR_JOINER = " & "

# A phrase's score is its similarity to the group's centre, changed by these amounts.
_RIVAL_WEIGHT = 0.5
"""It loses this much of its similarity to the nearest other group."""
_SHARE_WEIGHT = 0.2
"""It gains this much of the root of the share of the group's texts that have it."""
_TWO_WORD_GAIN = 0.03
_TOPIC_GAIN = 0.15
_SINGLE_USE_COST = 0.15
_PROPER_NAME_COST = 0.1
_SENTENCE_COST = 0.1
"""It loses this much if it reads as a piece of a sentence, like "long do transfers"."""
_LINKING_WORDS = frozenset({"a", "an", "and", "for", "my", "of", "to"})

_PAIR_GAIN = 1.25
"""Two phrases make one name only if they fit the group this many times as well as the first."""
_MAX_SIMILARITY_IN_PAIR = 0.4
_MAX_PAIR_LENGTH = 28
_N_SECONDS_TRIED = 10


def choose_names(
    vocabularies: Sequence[Vocabulary],
    centres: Vectors,
    function_words: Collection[str],
    taken_names: Collection[str],
) -> list[str]:
    """Return a name for each group: a phrase that lies near its centre and far from the others.

    `centres` holds the centres of the groups that have `vocabularies`, and then any others. The
    names differ from each other and from `taken_names`. An earlier group has the first choice.
    """
    taken = set(map(fold_loosely, taken_names))
    names = []
    for group, vocabulary in enumerate(vocabularies):
        similarities = vocabulary.vectors @ centres.T
        fits = similarities[:, group]
        rivalry = np.delete(similarities, group, axis=1).max(axis=1, initial=0)
        style = [_score_style(phrase, function_words) for phrase in vocabulary.phrases]
        ranked = np.argsort(_RIVAL_WEIGHT * rivalry - fits - style, kind="stable").tolist()
        names.append(_pick_name(vocabulary, ranked, fits, taken))
        taken.add(fold_loosely(names[-1]))
    return names


def _score_style(phrase: Phrase, function_words: Collection[str]) -> float:
    """Return how much a phrase gains or loses as a name, whatever it means."""
    score: float = _SHARE_WEIGHT * phrase.share**0.5
    if len(phrase.terms) == 2:
        score += _TWO_WORD_GAIN
    if phrase.is_topic:
        score += _TOPIC_GAIN
    if phrase.n_texts == 1:
        score -= _SINGLE_USE_COST
    if phrase.is_proper_name:
        score -= _PROPER_NAME_COST
    if any(word in function_words and word not in _LINKING_WORDS for word in phrase.terms):
        score -= _SENTENCE_COST
    return score


def _pick_name(vocabulary: Vocabulary, ranked: list[int], fits: Vectors, taken: set[str]) -> str:
    """Return the best of the `ranked` phrases that is not `taken`.

    `fits` holds each phrase's similarity to the group. A group that no one phrase covers may get
    two, as in "food & drink".
    """
    phrases, vectors, _ = vocabulary
    free = [index for index in ranked if fold_loosely(phrases[index].text) not in taken]
    if not free:
        numbered = (f"{phrases[ranked[0]].text} {number}" for number in range(2, len(taken) + 3))
        return next(name for name in numbered if fold_loosely(name) not in taken)

    first = free[0]
    for second in free[1 : 1 + _N_SECONDS_TRIED]:
        pair = phrases[first].text + PAIR_JOINER + phrases[second].text
        similarity = max(0, vectors[first] @ vectors[second])
        pair_fit = (fits[first] + fits[second]) / np.sqrt(2 + 2 * similarity)
        if (
            pair_fit > _PAIR_GAIN * abs(fits[first])
            and similarity < _MAX_SIMILARITY_IN_PAIR
            and phrases[second].n_texts != 1
            and len(pair) <= _MAX_PAIR_LENGTH
            and set(phrases[first].terms).isdisjoint(phrases[second].terms)
            and fold_loosely(pair) not in taken
        ):
            return pair
    return phrases[first].text

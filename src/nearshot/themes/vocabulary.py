"""The phrases with which each group of texts may be put into words, with their embeddings."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearshot.themes.phrases import Phrase, PhraseIndex
from nearshot.themes.space import TextSpace, Vectors

_PHRASES_IN_ALL = 2400
"""About how many phrases are embedded, however many groups share them."""
_MIN_PHRASES = 20
_MAX_PHRASES = 150
_TOPICS_PER_GROUP = 4
_MIN_RELATIVE_FIT = 0.3
"""A phrase must be this similar to its group, beside the group's best and beside its own best."""
_MIN_RELATIVE_FIT_OF_TOPIC = 0.65
_COMMON_TOPICS = """
    access, accounts, advertising, animals, appointments, arts, atmosphere, billing, bookings,
    business, cancellations, care, careers, children, cleanliness, climate, comfort, communication,
    complaints, conflict, crime, crowding, culture, customer service, damage, delays, delivery,
    design, ease of use, economy, education, elections, energy, entertainment, environment,
    equipment, facilities, family, faults, films, finance, food, geography, health, history,
    housing, information, internet, law, location, login, management, markets, medicine, music,
    nature, noise, opening hours, packaging, parking, pay, payments, performance, politics, praise,
    price, privacy, quality, refunds, reliability, religion, research, returns, safety, science,
    security, shopping, software, space, speed, sport, staff, subscriptions, teaching, technology,
    television, training, transport, travel, waiting times, war, weather, website, work, workload,
    world news
"""
"""These can name a broad group of English texts, which seldom spell out what they are about."""


class Vocabulary(NamedTuple):
    """The phrases of one group."""

    phrases: list[Phrase]
    vectors: Vectors
    """Where each lies in the space of the texts."""
    embeddings: Vectors
    """The encoders' embeddings of each, side by side."""

    def take(self, indices: list[int]) -> "Vocabulary":
        """Return a vocabulary of the phrases at these indices."""
        phrases = [self.phrases[index] for index in indices]
        return Vocabulary(phrases, self.vectors[indices], self.embeddings[indices])


def collect_vocabularies(
    space: TextSpace,
    index: PhraseIndex,
    members: Sequence[NDArray[np.int64]],
    centres: Vectors,
) -> list[Vocabulary]:
    """Return each group's key phrases and, if the texts are English, the common topics nearest it.

    `members` holds the positions of each group's texts in `index`, and `centres` their centres.
    """
    limit = int(np.clip(_PHRASES_IN_ALL // len(members), _MIN_PHRASES, _MAX_PHRASES))
    phrase_lists = [index.list_key_phrases(rows, limit) for rows in members]
    all_topics = [" ".join(topic.split()) for topic in _COMMON_TOPICS.split(",")]
    topics = [Phrase(topic, tuple(topic.split()), is_topic=True) for topic in all_topics]
    phrases = [*topics, *(phrase for phrases in phrase_lists for phrase in phrases)]
    embeddings = space.embed_texts([phrase.text for phrase in phrases])
    whole = Vocabulary(phrases, space.join(embeddings), np.hstack(embeddings))

    vocabularies = []
    starts = np.cumsum([len(topics), *map(len, phrase_lists)]).tolist()
    all_fits = centres @ whole.vectors.T
    for fits, (start, end) in zip(all_fits, pairwise(starts), strict=True):
        by_fit = np.argsort(-fits[: len(topics)], kind="stable")
        indices = by_fit[:_TOPICS_PER_GROUP].tolist()
        if start < end:
            best_fit = max(0, fits[start:end].max())
            is_near = fits >= _MIN_RELATIVE_FIT * all_fits.max(axis=0).clip(min=best_fit)
            own = [i for i in range(start, end) if is_near[i] or fits[i] == fits[start:end].max()]
            near_topics = [i for i in indices if fits[i] >= _MIN_RELATIVE_FIT_OF_TOPIC * best_fit]
            indices = [*own, *near_topics] if index.is_english else own
        index_by_terms = {phrases[index].terms: index for index in indices}
        vocabularies.append(whole.take(list(index_by_terms.values())))
    return vocabularies

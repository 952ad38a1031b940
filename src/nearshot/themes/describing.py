"""Writing descriptions from which a model with no examples finds each group of texts again.

Such a model gives a text the class whose wording, "name: description", it lies nearest. A list of
the commonest words does that poorly. So descriptions change a phrase or two at a time. Each draft
is embedded and kept only if the texts are then coded more as they were grouped.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from nearshot.encoders.encoder import scale_to_unit_length
from nearshot.encoders.everyday_texts import EVERYDAY_TEXTS
from nearshot.targets.labels import phrase_class
from nearshot.themes.grouping import Groups
from nearshot.themes.naming import PAIR_JOINER
from nearshot.themes.space import TextSpace, Vectors
from nearshot.themes.vocabulary import Vocabulary

_DRAFTS_IN_ALL = 1000
"""About how many descriptions are embedded, however many groups share them."""
_MIN_ROUNDS = 6
_MAX_ROUNDS = 22
_MAX_DRAFTS_PER_ROUND = 10
_CENTRAL_PHRASES = 3
_MIN_PHRASES = 4
_MAX_PHRASES = 20
_CENTRE_WEIGHT = 0.5
"""In choosing phrases, how much nearness to a group's centre counts beside mending its mistakes."""
_OPENING_CENTRE_WEIGHT = 5
_OPENING_DRAFTS = 2
_COST_OF_A_TRY = 0.5
"""How far a phrase falls in the ranking each time that it is tried, in standard deviations."""
_MIN_GAIN = 0.2
"""A longer description must lower the cross-entropy, summed over the texts, by this much."""
_MIN_SPREAD = 0.02
_SHARPNESSES = np.geomspace(2, 64, 11, dtype=np.float32)


def write_descriptions(
    space: TextSpace,
    embeddings: list[Vectors],
    groups: Groups,
    names: Sequence[str],
    vocabularies: Sequence[Vocabulary],
) -> list[str]:
    """Return a description of each group, which is a list of phrases from its vocabulary.

    `embeddings` holds each encoder's embeddings of the texts, and `groups` their groups. The groups
    that have `vocabularies` come first. `names` has the name of each of those, and then the whole
    wording of any other class that they must be told from.
    """
    coding = _Coding(space, embeddings, groups, names)
    n_groups = len(vocabularies)
    n_rounds = int(np.clip(_DRAFTS_IN_ALL // n_groups, _MIN_ROUNDS, _MAX_ROUNDS))
    n_drafts = int(np.clip(_DRAFTS_IN_ALL // (n_groups * n_rounds), 1, _MAX_DRAFTS_PER_ROUND))
    draft_size = 1 if 2 * n_rounds >= _MAX_ROUNDS else 2
    writers = [
        _Description(name, vocabulary, draft_size)
        for name, vocabulary in zip(names, vocabularies, strict=False)
    ]
    for round_number in range(n_rounds):
        # The first phrases are for a person to know the theme by, so they are its most central.
        is_opening = round_number * draft_size < _CENTRAL_PHRASES
        directions = coding.find_directions(
            _OPENING_CENTRE_WEIGHT if is_opening else _CENTRE_WEIGHT
        )
        n_wanted = min(n_drafts, _OPENING_DRAFTS) if is_opening else n_drafts
        drafts = [writer.draft(directions[group], n_wanted) for group, writer in enumerate(writers)]
        wordings = [
            phrase_class(writer.name, writer.spell(draft))
            for writer, own_drafts in zip(writers, drafts, strict=True)
            for draft in own_drafts
        ]
        if not wordings:
            break
        starts = np.cumsum(list(map(len, drafts[:-1])), dtype=int)
        for group, candidates in enumerate(
            np.split(np.hstack(space.embed_texts(wordings)), starts)
        ):
            if not len(candidates):
                continue
            best, is_better = coding.pick_wording(group, candidates)
            if is_better or len(writers[group].chosen) < _MIN_PHRASES:
                coding.set_wording(group, candidates[best])
                writers[group].chosen = drafts[group][best]
    return [writer.spell(writer.chosen) for writer in writers]


class _Description:
    """The description of the group called `name`, as a list of indices into its `vocabulary`.

    A draft adds `draft_size` phrases.
    """

    def __init__(self, name: str, vocabulary: Vocabulary, draft_size: int) -> None:
        self.name = name
        self.chosen: list[int] = []
        self._vocabulary = vocabulary
        self._draft_size = draft_size
        self._n_tries = np.zeros(len(vocabulary.phrases))
        self._n_drafts = 0

    def spell(self, indices: list[int]) -> str:
        """Return the description that lists the phrases at these indices."""
        return ", ".join(self._vocabulary.phrases[index].text for index in indices)

    def draft(self, direction: Vectors, n_drafts: int) -> list[list[int]]:
        """Return up to `n_drafts` changes of the description, by phrases that lie in `direction`.

        Each adds phrases at the end, or puts them in place of an earlier one. A phrase that was
        tried in vain gives way to others.
        """
        gains = self._vocabulary.embeddings @ direction
        gains = gains - _COST_OF_A_TRY * gains.std() * self._n_tries
        in_name = self.name.split(PAIR_JOINER)
        unused = [
            index
            for index in np.argsort(-gains, kind="stable").tolist()
            if index not in self.chosen and self._vocabulary.phrases[index].text not in in_name
        ]
        best = unused[: n_drafts * self._draft_size]
        self._n_tries[best] += 1
        drafts = []
        for start in range(min(n_drafts, len(best))):
            added = best[start::n_drafts]
            self._n_drafts += 1
            n_chosen = len(self.chosen)
            if n_chosen >= _MAX_PHRASES or (n_chosen >= _MIN_PHRASES and start % 2):
                place = self._n_drafts // 2 % n_chosen
                drafts.append([*self.chosen[:place], *added, *self.chosen[place + 1 :]])
            else:
                drafts.append([*self.chosen, *added])
        return drafts


class _Coding:
    """How a model with no examples would code some texts, as the classes' wordings change.

    It follows the prior mean in `model/recipes/class_names.py`: a class's score is the inner
    product of its wording's embedding with the text's, measured from the mean of everyday texts.
    """

    def __init__(
        self, space: TextSpace, embeddings: list[Vectors], groups: Groups, wordings: Sequence[str]
    ) -> None:
        origins = [block.mean(axis=0) for block in space.embed_texts(EVERYDAY_TEXTS)]
        scaled = [
            (block - origin) / max(_MIN_SPREAD, 1 - origin @ origin) / len(origins)
            for block, origin in zip(embeddings, origins, strict=True)
        ]
        self._texts = np.hstack(scaled)
        self._is_member = groups[:, None] == np.arange(len(wordings))
        self._scores = self._texts @ np.hstack(space.embed_texts(wordings)).T
        self._sharpness = 1.0
        self._weights = np.ones_like(self._scores)
        """Each text's unnormalised probability of each class."""
        self._offsets = np.zeros(len(groups))
        centred = self._texts - self._texts.mean(axis=0)
        self._centres = scale_to_unit_length(self._is_member.T.astype(np.float32) @ centred)

    def find_directions(self, centre_weight: float) -> Vectors:
        """Return the direction in which each wording should move. This starts a round of drafts."""
        own_scores = self._scores[self._is_member].sum()
        losses = [logsumexp(s * self._scores, axis=1).sum() - s * own_scores for s in _SHARPNESSES]
        self._sharpness = _SHARPNESSES[np.argmin(losses)]
        logits = self._sharpness * self._scores.astype(float)
        self._offsets = logits.max(axis=1)
        self._weights = np.exp(logits - self._offsets[:, None])
        mistakes = self._is_member - self._weights / self._weights.sum(axis=1, keepdims=True)
        gradients = mistakes.T.astype(np.float32) @ self._texts
        return scale_to_unit_length(gradients) + centre_weight * self._centres

    def pick_wording(self, group: int, candidates: Vectors) -> tuple[int, bool]:
        """Return which of some embedded wordings for `group` codes best, and if it beats the last.

        The measure is the cross-entropy of the texts' groups.
        """
        scores = np.column_stack([self._texts @ candidates.T, self._scores[:, group]])
        logits = self._sharpness * scores - self._offsets[:, None]
        others = (self._weights.sum(axis=1) - self._weights[:, group]).clip(min=0)
        losses = np.log(others[:, None] + np.exp(logits)).sum(axis=0)
        losses -= logits[self._is_member[:, group]].sum(axis=0)
        best = int(losses[:-1].argmin())
        return best, bool(losses[best] < losses[-1] - _MIN_GAIN)

    def set_wording(self, group: int, embedding: Vectors) -> None:
        """Give `group` the wording that has this `embedding`."""
        self._scores[:, group] = self._texts @ embedding
        self._weights[:, group] = np.exp(self._sharpness * self._scores[:, group] - self._offsets)

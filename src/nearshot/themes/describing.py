"""Writing descriptions from which a model with no examples finds each group of texts again.

Such a model gives a text the class whose wording, "name: description", it lies nearest. A list of
the commonest words does that poorly. So descriptions grow a few phrases at a time, and each draft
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

_DRAFTS_IN_ALL = 1500
"""About how many descriptions are embedded, however many groups share them."""
_MIN_ROUNDS = 8
_MAX_ROUNDS = 22
_MAX_DRAFTS_PER_ROUND = 10
_CENTRAL_PHRASES = 3
_MIN_PHRASES = 4
_MAX_PHRASES = 16
_CENTRE_WEIGHT = 0.8
"""In choosing phrases, how much nearness to a group's centre counts beside mending its mistakes."""
_OPENING_CENTRE_WEIGHT = 5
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
    draft_size = 1 if n_rounds >= _MAX_PHRASES else 2
    chosen: list[list[int]] = [[] for _ in vocabularies]
    unused = [
        [
            i
            for i, phrase in enumerate(vocabulary.phrases)
            if phrase.text not in name.split(PAIR_JOINER)
        ]
        for name, vocabulary in zip(names, vocabularies, strict=False)
    ]

    def spell(group: int, added: Sequence[int] = ()) -> str:
        """Return a group's description, with the phrases at the indices `added` at its end."""
        return ", ".join(vocabularies[group].phrases[i].text for i in [*chosen[group], *added])

    for round_number in range(n_rounds):
        # The first phrases are for a person to know the theme by, so they are its most central.
        is_opening = round_number * draft_size < _CENTRAL_PHRASES
        directions = coding.find_directions(
            _OPENING_CENTRE_WEIGHT if is_opening else _CENTRE_WEIGHT
        )
        drafts = {
            group: _list_additions(
                vocabularies[group],
                unused[group],
                directions[group],
                min(n_drafts, 2) if is_opening else n_drafts,
                draft_size,
            )
            for group in range(n_groups)
            if unused[group] and len(chosen[group]) < _MAX_PHRASES
        }
        wordings = [phrase_class(names[g], spell(g, added)) for g in drafts for added in drafts[g]]
        if not wordings:
            break
        draft_embeddings = iter(np.hstack(space.embed_texts(wordings)))
        for group, additions in drafts.items():
            candidates = np.array([next(draft_embeddings) for _ in additions])
            best, is_better = coding.pick_wording(group, candidates)
            if is_better or len(chosen[group]) < _MIN_PHRASES:
                coding.set_wording(group, candidates[best])
                chosen[group] += additions[best]
            unused[group] = [index for index in unused[group] if index not in additions[best]]
    return [spell(group) for group in range(n_groups)]


def _list_additions(
    vocabulary: Vocabulary, unused: list[int], direction: Vectors, n_drafts: int, size: int
) -> list[list[int]]:
    """Deal the `unused` phrases that lie most in `direction` into `n_drafts` sets of `size`."""
    gains = vocabulary.embeddings[unused] @ direction
    best = [unused[i] for i in np.argsort(-gains, kind="stable")[: n_drafts * size]]
    return [best[start::n_drafts] for start in range(min(n_drafts, len(best)))]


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

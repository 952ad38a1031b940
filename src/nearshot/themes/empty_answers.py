"""Telling the answers that say nothing, such as "n/a" or "no comment", from those that do."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nearshot.data.cells import fold_case
from nearshot.themes.space import Embed

_MAX_LENGTH = 50
"""No longer answer is taken to say nothing."""
_MAX_EMBEDDED_LENGTH = 32
_MIN_SIMILARITY = 0.86
"""How near a stock answer a text must be. "No parking" and "not good" stay well below it."""
_BATCH = 1000
_WORD = re.compile(r"[^\W\d_]+")
_NEGATIONS = frozenset(
    """
    no none nothing nope nah nil not cannot cant dont na nan null idk dunno unsure nc
    nein nichts nix keine rien non aucun aucune ras nada ninguno ninguna não nenhum nenhuma niente
    nessuno nulla nee niets geen nvt nej inget nic brak yok hayır нет ничего 无 無 没有 沒有 なし
    特になし 없음 없습니다 لا
    """.split()  # noqa: SIM905
)
_FILLERS = frozenset(
    """
    a add additional all am any anything applicable at can come comes coment comment comments do
    else for further have i idea im in know mind moment much now of opinion other particular prefer
    really say springs suggestion suggestions sure thank thanks that the think to you
    """.split()  # noqa: SIM905
)
"""Words that may stand round a negation, as in "nothing that I can think of, thanks"."""
_IDIOMS = re.compile(
    r"ka|keineangaben?|weissnicht|sansavis|rienàsignaler|没有?意见|暂无|特にありません|모르겠.{1,3}"
    r"|(no|none|nothing|not)(rightnow|atthistime)"
)
"""Other whole answers that say nothing, without their spaces and punctuation."""
_MASHED_KEYS = re.compile(r"([a-z])\1*|(asdf?|sdf|qwer|zxc|jkl|xyz)[asdfghjklqwertyzxcv]{0,8}")
_STOCK_ANSWERS = [
    "Nothing",
    "None",
    "No",
    "No comment",
    "No comments",
    "No opinion",
    "No idea",
    "No suggestions",
    "Nothing to add",
    "Nothing to say",
    "Nothing to report",
    "Nothing in particular",
    "Nothing comes to mind",
    "I don't know",
    "Not applicable",
]
"""A multilingual encoder puts their translations beside them."""


def mask_empty_answers(texts: Sequence[str], embed: Embed) -> NDArray[np.bool_]:
    """Return a mask of the texts that say nothing, going by their words and then by `embed`."""
    is_empty = np.array([_is_plainly_empty(text) for text in texts], dtype=bool)
    is_short = np.array([len(text) <= _MAX_EMBEDDED_LENGTH for text in texts], dtype=bool)
    doubtful = np.flatnonzero(is_short & ~is_empty)
    stock_blocks = embed(_STOCK_ANSWERS) if len(doubtful) else []
    for start in range(0, len(doubtful), _BATCH):
        rows = doubtful[start : start + _BATCH]
        blocks = embed([texts[row] for row in rows])
        pairs = zip(blocks, stock_blocks, strict=True)
        # Some encoders find all short texts alike, so every encoder must agree.
        similarities = np.min([block @ stock.T for block, stock in pairs], axis=0)
        is_empty[rows] = similarities.max(axis=1) >= _MIN_SIMILARITY
    return is_empty


def _is_plainly_empty(text: str) -> bool:
    """Return whether a text has no letters, is mashed keys, or is a negation and filler words."""
    if len(text) > _MAX_LENGTH:
        return not _WORD.search(text)
    words = _WORD.findall(fold_case(text).replace("'", ""))
    joined = "".join(words)  # This reads "n/a" and "n.v.t." as one word.
    if not words or joined in _NEGATIONS:
        return True
    if _IDIOMS.fullmatch(joined) or _MASHED_KEYS.fullmatch(joined):
        return True
    return not _NEGATIONS.isdisjoint(words) and set(words) <= _NEGATIONS | _FILLERS

"""Telling the answers that say nothing, such as "n/a" or "no comment", from those that do."""

import re
import unicodedata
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
_LONE_WORDS = frozenset(
    """
    no nope nah nil na nan null idk dunno unsure nein nichts nix keine ka keineangabe keineangaben
    weissnicht rien non aucun aucune ras sansavis rienàsignaler nada ninguno ninguna não nenhum
    nenhuma niente nessuno nulla nee niets geen nvt nej inget brak yok hayır нет ничего 无 無 没有
    沒有 没意见 没有意见 暂无 なし 特になし 特にありません 없음 없습니다 모르겠다 لا
    """.split()  # noqa: SIM905
)
"""Whole answers that say nothing, without their spaces and punctuation: "n/a" is "na"."""
_REFUSAL = re.compile(
    r"\b(nothing|none|no thanks?"
    r"|no (further |other |more |additional |particular )?(comm?ents?|idea|opinion|suggestions?)"
    r"|(dont|do not) know|not (sure|really|applicable|that i can think)|prefer not to say"
    r"|(cannot|cant) (think|say))\b"
)
_FILLERS = frozenset(
    """
    add all am any anything at can comes else have i im in mind moment much no now of particular
    really right say springs thank thanks that the think this time to
    """.split()  # noqa: SIM905
)
"""Words that may stand round a refusal, as in "nothing that I can think of, thanks"."""
_MASHED_KEYS = re.compile(
    r"x+|([a-z])\1{3,}|(asdf?|sdf|qwer|zxc|jkl|xyz)[asdfghjklqwertyzxcv]{0,8}"
)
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
    """Return whether a text is only punctuation, mashed keys, or a refusal and filler words."""
    if all(unicodedata.category(character)[0] in "PZ" for character in text) or text == "0":
        return True
    words = _WORD.findall(fold_case(text).replace("'", "").replace("thank you", "thanks"))
    if len(text) > _MAX_LENGTH or not words:
        return False
    joined = "".join(words)
    if joined in _LONE_WORDS or _MASHED_KEYS.fullmatch(joined):
        return True
    rest, n_refusals = _REFUSAL.subn("", " ".join(words))
    return n_refusals > 0 and set(rest.split()) <= _FILLERS

"""Teaching the model: encoding the rows, answering them, and picking those worth a label."""

import threading
from copy import deepcopy

import numpy as np
import torch

from nearshot.core.cores import one_thread
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.labelling.teaching.confirmation_bias import Confirmations
from nearshot.labelling.teaching.live_model import LiveModel, Taught
from nearshot.labelling.teaching.pool import Pool
from nearshot.labelling.teaching.pool_predictions import Checked, PoolPredictions
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.labelling.teaching.shortlist import Shortlist
from nearshot.targets.notation import Array

_SHORTLIST, _RESCORED = 400, 32
_CHARACTERS_AT_ONCE, _COST_OF_A_ROW, _IMAGES_AT_ONCE = 20_000, 20, 16


class Teacher:
    """The caller holds the `lock` for the quick methods. Slow ones take it to look and publish."""

    def __init__(self, pool: Pool, ledger: LabelStore, lock: threading.RLock) -> None:
        self.pool, self._ledger, self.lock = pool, ledger, lock
        self._order = pool.order()
        self.encoded, self.distinct, self.is_settled = 0, len(self._order), False
        self.has_surveyed = False
        self._shortlist: Shortlist | None = None
        self.forget()

    def forget(self) -> None:
        """Drop the model and its answers, since the kind of target has changed."""
        self._live = LiveModel(self.pool)
        self.confirmations = Confirmations(self.pool)
        self.guesses: PoolPredictions | None = None
        self.checked: Checked | None = None
        self._answers: tuple[set[str], RowAnswers | None] = set(), None

    # Quick

    def new_rows(self) -> Array:
        """Tell which rows are worth offering: no copy of theirs has been labelled or skipped."""
        pool, entries = self.pool, self._ledger.entries
        touched = [row for row, one in entries.items() if one.action != "clear"]
        is_new = (pool.original == np.arange(len(pool))) & ~pool.is_blank
        is_new[pool.original[touched]] = False
        return is_new

    def taught(self) -> Taught | None:
        return self._live.update(self._ledger.snapshot()) if self.has_surveyed else None

    def answers(self) -> RowAnswers | None:
        """Return the latest survey's answers, unless one of its classes is gone."""
        classes, answers = self._answers
        return answers if classes <= self._ledger.classes.keys() else None

    def current_guesses(self) -> PoolPredictions | None:
        return self.guesses if self.answers() else None

    @torch.no_grad()
    def pick(self, n: int) -> list[int]:
        """Return at most n of the `new_rows`, the one that would teach most first."""
        is_new, shortlist = self.new_rows(), self._shortlist
        picked: list[int] = []
        if shortlist:
            shortlist.observe(shortlist.rows[~is_new[shortlist.rows]])
            taught, places = self.taught(), shortlist.leading(_RESCORED)
            if taught and len(places):
                said = self.pool.predict(taught.model, shortlist.rows[places])
                shortlist.margins[places] = said.margins()
            picked = self.varied(n) if n > 1 else shortlist.rows[shortlist.leading(n)].tolist()
        return picked + self.pick_without_model(n - len(picked), picked)

    def pick_without_model(self, n: int, picked: list[int]) -> list[int]:
        """Return at most n more of the `new_rows`, in no useful order."""
        if not n:
            return []
        is_new = self.new_rows()
        is_new[picked] = False
        return list(self._order[is_new[self._order]][:n].tolist())

    def varied(self, n: int) -> list[int]:
        return deepcopy(self._shortlist).pick(n) if self._shortlist else []

    # Slow

    def settle(self) -> None:
        self.pool.settle()
        self.is_settled = True
        self._costs = np.cumsum(self.pool.lengths()[self._order] + _COST_OF_A_ROW)
        if not self.pool.encoders:
            self.encoded = self.distinct

    def encode(self) -> None:
        """Encode some more rows, about a second's worth."""
        start = self.encoded
        end = int(np.searchsorted(self._costs, self._costs[start] + _CHARACTERS_AT_ONCE))
        end = start + _IMAGES_AT_ONCE if self.pool.table.form == "images" else max(end, start + 4)
        self.pool.vectors(self.pool.table.take(self._order[start:end]))
        self.encoded = min(end, self.distinct)

    @torch.no_grad()
    @one_thread()
    def survey(self) -> None:
        """Tune if that is due, answer the encoded rows, and draw up a new shortlist from them."""
        with self.lock:
            lesson, is_new, live = self._ledger.snapshot(), self.new_rows(), self._live
        pool, taught, rows = self.pool, live.retune(lesson), self._order[: self.encoded]
        guesses = PoolPredictions.of(pool, *taught, rows) if taught else None
        answers = guesses.answers if guesses else RowAnswers.without_model(pool, lesson)
        rows, shortlist = rows[is_new[rows]], None
        if len(rows):
            margins = guesses.margins[rows] if guesses else np.zeros(len(rows))
            labelled = pool.table.take(np.array(lesson.rows, dtype=np.int64))
            model = guesses.model if guesses else None
            shortlist = Shortlist(pool, model, rows, margins, [labelled], _SHORTLIST)
        with self.lock:
            if live is self._live:  # Otherwise the kind of target has changed meanwhile.
                self.guesses, self._shortlist, self.has_surveyed = guesses, shortlist, True
                self._answers = set(dict(lesson.classes)), answers

    @one_thread()
    def find_suspects(self) -> None:
        """Answer each labelled row of the latest survey without its own label."""
        guesses = self.guesses
        if not (self.checked and self.checked.guesses is guesses):
            self.checked = Checked.of(guesses) if guesses else None

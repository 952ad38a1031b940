"""Teaching the model: encoding the rows, answering them, and picking those worth a label."""

import threading
from copy import deepcopy

import numpy as np
import torch
from numpy.typing import NDArray

from nearshot.core.cores import one_thread
from nearshot.labelling.row_keys import RowIndices
from nearshot.labelling.storage.label_store import LabelSnapshot, LabelStore
from nearshot.labelling.teaching.confirmation_bias import ConfirmationBias
from nearshot.labelling.teaching.live_model import LiveModel, SnapshotModel
from nearshot.labelling.teaching.name_use import NameUse
from nearshot.labelling.teaching.pool import Pool
from nearshot.labelling.teaching.pool_predictions import HeldOutAnswers, PoolPredictions
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.labelling.teaching.shortlist import Shortlist

_SHORTLIST_SIZE = 400
_N_RESCORED = 32
"""Before each pick, this many of the best shortlisted rows are predicted by the newest model."""

# These make a batch of rows that takes about a second to encode.
_CHARACTERS_PER_BATCH = 20_000
_OVERHEAD_CHARACTERS = 20
"""The fixed cost of encoding a row, as the number of characters that would take as long."""
_MIN_TEXTS_PER_BATCH = 4
_IMAGES_PER_BATCH = 16
_CAPTIONED_IMAGES_PER_BATCH = 6


class Teacher:
    """The model of a store's labels, its answers for a pool's rows, and the rows to label next.

    `pool` has the rows, `store` their labels, and `lock` guards the store and what is published
    here. Four methods are slow, and are meant for a background thread: `Teacher.prepare`, whenever
    `needs_preparing`, and then `encode_batch`, `refresh_answers` and `find_suspects`. They take the
    `lock` themselves where they need it, and only to read the labels or to publish a result. For
    all the others, the caller holds the `lock`.
    """

    _cumulative_costs: NDArray[np.int64]
    """The running cost, in characters, of encoding the rows. `Teacher.prepare` computes it."""

    def __init__(self, pool: Pool, store: LabelStore, lock: threading.RLock) -> None:
        self.pool = pool
        self._store = store
        self.lock = lock
        self._order = pool.random_order()
        """The distinct rows that are not blank, in the random order in which they are encoded."""
        self.n_to_encode = len(self._order)
        """The number of rows to encode: those that are distinct and not blank."""
        self.n_encoded = 0
        """How many of those have been encoded."""
        self.is_prepared = False
        """Whether `Teacher.prepare` has run."""
        self.has_refreshed = False
        """Whether `refresh_answers` has published a result."""
        self._shortlist: Shortlist | None = None
        self._name_use = NameUse(pool, store)
        self.reset_model()

    def reset_model(self) -> None:
        """Drop the model and its answers, as is needed when the kind of target changes."""
        self._live_model = LiveModel(self.pool)
        self.confirmation_bias = ConfirmationBias(self.pool)
        self.predictions: PoolPredictions | None = None
        """The model and predictions from the latest `refresh_answers`. They may be stale."""
        self.held_out_answers: HeldOutAnswers | None = None
        """The held-out answers from the latest `find_suspects`."""
        self._latest_answers: tuple[LabelSnapshot, RowAnswers] | None = None
        """The labels that `refresh_answers` last saw, and its answers, which need no model."""

    def seek(self, sought: str | None) -> None:
        """Have the model rank the rows for the class `sought`, or with None predict as usual."""
        self.pool.seek(sought)
        self.reset_model()

    # Quick methods

    @property
    def needs_preparing(self) -> bool:
        """Tell whether the encoders have yet to be chosen, or new class names call for another."""
        with self.lock:
            return not self.is_prepared or self._name_use.is_due

    def new_row_mask(self) -> NDArray[np.bool_]:
        """Return a mask of the pool's rows that are worth offering for a label.

        Each is the first of its set of identical rows, and is not blank. No row of that set has
        been labelled or skipped.
        """
        pool = self.pool
        touched = [row for row, entry in self._store.entries.items() if entry.action != "clear"]
        is_first_copy = pool.first_copy == np.arange(len(pool))
        is_new = is_first_copy & ~pool.is_blank
        is_new[pool.first_copy[touched]] = False
        return is_new

    def current_model(self) -> SnapshotModel | None:
        """Return the most up-to-date model that can be had quickly, with the labels it has seen.

        The result is None before the first `refresh_answers`, and while there is no usable model.
        """
        if not self.has_refreshed:
            return None
        return self._live_model.update(self._store.snapshot())

    def answers(self) -> RowAnswers | None:
        """Return the latest answers for the pool's rows, or None if there are none to show.

        Answers are withheld once any class that they may use has been renamed or removed.
        """
        latest = self._latest_answers
        if latest is None:
            return None
        snapshot, answers = latest
        return answers if snapshot.has_only_classes(self._store.classes) else None

    def current_predictions(self) -> PoolPredictions | None:
        """Return the model's latest predictions for the rows, or None if there are none.

        It is also None if a class has been renamed or removed since they were made.
        """
        return self.predictions if self.answers() else None

    @torch.no_grad()
    def pick(self, n: int) -> list[int]:
        """Return the positions of at most `n` rows to label next, the most instructive first.

        They come from the shortlist, a sample of rows that the model is unsure of, and then at
        random if that runs out. No row identical to one of them has been labelled or skipped.
        """
        is_new = self.new_row_mask()
        shortlist = self._shortlist
        picked: list[int] = []
        if shortlist:
            shortlist.mark_labelled(shortlist.rows[~is_new[shortlist.rows]])
            self._rescore_best_rows(shortlist)
            # A single pick does not need the copy of the shortlist that several do.
            picked = (
                self.pick_varied(n) if n > 1 else shortlist.rows[shortlist.best_indices(n)].tolist()
            )
        return picked + self.pick_without_model(n - len(picked), picked)

    def pick_without_model(self, n: int, already_picked: list[int]) -> list[int]:
        """Return the positions of at most `n` random rows to label, but none `already_picked`.

        They are distinct, and no row identical to one of them has been labelled or skipped.
        """
        if not n:
            return []
        is_new = self.new_row_mask()
        is_new[already_picked] = False
        return list(self._order[is_new[self._order]][:n].tolist())

    def pick_varied(self, n: int) -> list[int]:
        """Return the positions of at most `n` varied rows that would teach most as a batch.

        They come from the shortlist, a sample of rows that the model is unsure of, which is left as
        it is. The result is empty if there is no shortlist.
        """
        return deepcopy(self._shortlist).pick(n) if self._shortlist else []

    def _rescore_best_rows(self, shortlist: Shortlist) -> None:
        """Update how unsure the model is of the best candidates to label, by `current_model`.

        This overwrites those rows' margins in `shortlist`. A margin is how far the model is from
        predicting something else.
        """
        current = self.current_model()
        indices = shortlist.best_indices(_N_RESCORED)
        if current and len(indices):
            prediction = self.pool.predict(current.model, shortlist.rows[indices])
            shortlist.margins[indices] = prediction.margins()

    # Slow methods

    def prepare(self) -> None:
        """Choose and, if need be, download the encoders, and estimate each row's cost to encode."""
        with self.lock:
            reads_names = self._name_use.decide()
            if self.is_prepared:  # What the earlier encoder gave is of no more use.
                self.is_prepared = self.has_refreshed = False
                self.n_encoded = 0
                self._shortlist = None
                self.reset_model()
        self.pool.prepare_features(reads_names=reads_names)
        self.is_prepared = True
        costs = self.pool.text_lengths()[self._order] + _OVERHEAD_CHARACTERS
        self._cumulative_costs = np.cumsum(costs)
        if not self.pool.encoders:
            self.n_encoded = self.n_to_encode

    def encode_batch(self) -> None:
        """Encode the next batch of the pool's texts or images, about a second's worth."""
        start = self.n_encoded
        if self.pool.table.form == "images":
            is_captioned = any(identity.reading.caption for identity in self.pool.encoders)
            end = start + (_CAPTIONED_IMAGES_PER_BATCH if is_captioned else _IMAGES_PER_BATCH)
        else:
            budget = self._cumulative_costs[start] + _CHARACTERS_PER_BATCH
            end = int(np.searchsorted(self._cumulative_costs, budget))
            end = max(end, start + _MIN_TEXTS_PER_BATCH)
        self.pool.embed(self.pool.table.take(self._order[start:end]))  # The pool keeps them.
        self.n_encoded = min(end, self.n_to_encode)

    @torch.no_grad()
    @one_thread()
    def refresh_answers(self) -> None:
        """Predict all the encoded rows from the latest labels, and resample the rows to offer.

        The model's hyperparameters are tuned first, if that is due. The sample, or shortlist,
        favours the rows that the model is unsure of.
        """
        with self.lock:
            snapshot = self._store.snapshot()
            is_new = self.new_row_mask()
            live_model = self._live_model

        current = live_model.retune(snapshot)
        rows = self._order[: self.n_encoded]
        predictions = None
        answers: RowAnswers | None
        if current:
            predictions = PoolPredictions.compute(self.pool, current.snapshot, current.model, rows)
            answers = predictions.answers
        else:
            answers = RowAnswers.from_commonest_label(self.pool, snapshot)
        shortlist = self._draw_shortlist(rows[is_new[rows]], snapshot, predictions)

        with self.lock:
            if live_model is not self._live_model:  # The kind of target has changed meanwhile.
                return
            self.predictions = predictions
            self._shortlist = shortlist
            self.has_refreshed = True
            self._latest_answers = (snapshot, answers) if answers else None

    @one_thread()
    def find_suspects(self) -> None:
        """Look for wrong labels, by answering each example of the latest model without its label.

        The result goes in `held_out_answers`. Nothing is done if that is up to date.
        """
        predictions = self.predictions
        if self.held_out_answers and self.held_out_answers.predictions is predictions:
            return
        self.held_out_answers = HeldOutAnswers.compute(predictions) if predictions else None

    def _draw_shortlist(
        self, candidates: RowIndices, snapshot: LabelSnapshot, predictions: PoolPredictions | None
    ) -> Shortlist | None:
        """Sample the `candidates`, favouring unsure rows, as a shortlist of rows to label.

        `candidates` are row positions, and the result is None if there are none. `snapshot` has the
        rows that are labelled. Without `predictions`, all the candidates count as equally unsure.
        """
        if not len(candidates) or self.pool.sought is not None:  # A search has its own order.
            return None
        model = predictions.model if predictions else None
        margins = predictions.margins[candidates] if predictions else np.zeros(len(candidates))
        labelled = self.pool.table.take(np.array(snapshot.rows, dtype=np.int64))
        return Shortlist(self.pool, model, candidates, margins, [labelled], _SHORTLIST_SIZE)

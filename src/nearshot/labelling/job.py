"""One input being labelled: the next row at once, and the slower work in steps of its own."""

import threading
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from nearshot.core.cores import one_thread
from nearshot.data.table import Table
from nearshot.data.targets.target import Array, Target
from nearshot.errors import InputError
from nearshot.labelling.advice import FEWEST_TO_SHOW, Advice, advise
from nearshot.labelling.class_editor import ClassEditor
from nearshot.labelling.database import NotSavedError
from nearshot.labelling.draws import Draws, is_due, plain_sample
from nearshot.labelling.estimate import Estimate
from nearshot.labelling.guesses import Checked, Guesses
from nearshot.labelling.label_file import Entry, Point
from nearshot.labelling.ledger import Ledger
from nearshot.labelling.live_model import LiveModel, Taught
from nearshot.labelling.picks import AT_RANDOM, TO_LEARN
from nearshot.labelling.pool import Pool
from nearshot.labelling.row_keys import Keys
from nearshot.labelling.shortlist import Shortlist

USUAL_GOAL = 0.9
_SHORTLIST, _RESCORED = 400, 32
_CHARACTERS_AT_ONCE, _COST_OF_A_ROW, _IMAGES_AT_ONCE = 20_000, 20, 16


class Offer(NamedTuple):
    row: int
    picked: str


class Standing(NamedTuple):
    estimate: Estimate | None
    advice: Advice


class Job:
    """`lock` guards the ledger and the shortlist. Slow steps hold it only to look and publish."""

    def __init__(self, pool: Pool, ledger: Ledger, shown: Table, keys: Keys) -> None:
        """`shown` has the cells that a person may see. `keys` fix the order of the random draws."""
        self.pool, self.ledger, self.shown, self.lock = pool, ledger, shown, threading.RLock()
        self.classes = ClassEditor(ledger)
        self._live = LiveModel(pool)
        self._draws = Draws(pool, keys, ledger.settings["seed"], ledger.given)
        blank = np.unique(pool.original[pool.is_blank])
        self._order = np.concatenate([pool.order(), blank])
        self.encoded, self.distinct, self.is_settled = 0, len(self._order), False
        self.guesses: Guesses | None = None
        self.checked: Checked | None = None
        self.standing = Standing(None, advise(None, (), 0, int(self.open_rows().sum())))
        self.has_surveyed = False
        self._shortlist: Shortlist | None = None

    # At once

    def open_rows(self) -> Array:
        """Those that may be offered: no copy of theirs has been labelled or skipped."""
        pool, entries = self.pool, self.ledger.entries
        is_open = (pool.original == np.arange(len(pool))) & ~pool.is_blank
        is_open[pool.original[[row for row, one in entries.items() if one.action != "clear"]]] = (
            False
        )
        return is_open

    def taught(self) -> Taught | None:
        return self._live.quickly(self.ledger.lesson()) if self.has_surveyed else None

    @torch.no_grad()
    def offer(self, at_random: bool = False) -> Offer | None:
        """Until there is a shortlist, every row is a random one."""
        is_open, shortlist = self.open_rows(), self._shortlist
        taught = self.taught()  # Even before a random row, so that no two labels wait together.
        if shortlist and not (at_random or is_due(self.ledger.entries)):
            shortlist.observe(shortlist.rows[~is_open[shortlist.rows]])
            if taught and len(places := shortlist.leading(_RESCORED)):
                said = self.pool.predict(taught.model, shortlist.rows[places])
                shortlist.margins[places] = said.margins()
            if (best := shortlist.best()) is not None:
                return Offer(best, TO_LEARN)
        return self.draw()

    def draw(self) -> Offer | None:
        row = self._draws.next(self.open_rows())
        return None if row is None else Offer(row, AT_RANDOM)

    def current_guesses(self) -> Guesses | None:
        guesses = self.guesses
        return guesses if guesses and guesses.knows(self.ledger.classes) else None

    def plain_sample(self, of_the_rest: bool) -> list[int]:
        entries, n_open = self.ledger.entries, len(self.pool) - len(self.ledger.lesson().rows)
        sample = self._draws.sample(entries, self.open_rows())[0]
        return plain_sample(entries, sample, n_open if of_the_rest else None)

    def set_goal(self, goal: float) -> None:
        with self.lock:
            self.ledger.set(goal=goal)
        self.judge()

    def set_tolerance(self, tolerance: float | None) -> None:
        """Set how far off a number may be and still be right. None is the usual tolerance."""
        with self.lock:
            if tolerance != self.ledger.settings.get("tolerance"):
                self.ledger.set(tolerance=tolerance)
                self.ledger.file.drop_curve()
        self.judge()

    def set_kind(self, kind: type[Target]) -> None:
        """Change the kind of target, and forget what was worked out for the old one."""
        with self.lock:
            if kind is self.ledger.kind:
                return
            if self.ledger.has_labels:
                raise InputError("The kind of answer cannot change once a row has a label.")
            replace(self.pool.options, kind=kind)  # It refuses a kind that an option rules out.
            self.classes.set_kind(kind)
            self.pool.set_kind(kind)
            self.ledger.set(tolerance=None)
            self.ledger.file.drop_curve()
            self._live, self.guesses, self.checked = LiveModel(self.pool), None, None
        self.judge()

    def varied(self, n: int) -> list[int]:
        return deepcopy(self._shortlist).pick(n) if self._shortlist else []

    # In steps

    def settle(self) -> None:
        self.pool.settle()
        self.is_settled = True
        self._costs = np.cumsum(self.pool.lengths()[self._order] + _COST_OF_A_ROW)
        if not self.pool.encoders:
            self.encoded = self.distinct

    def encode(self) -> None:
        """Some more rows, about a second's worth."""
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
            lesson, is_open, pool = self.ledger.lesson(), self.open_rows(), self.pool
            live = self._live
        taught, rows = live.thoroughly(lesson), self._order[: self.encoded]
        guesses = Guesses.of(pool, *taught, rows) if taught else None
        shortlist = None
        if len(rows := rows[is_open[rows]]):
            margins = guesses.margins[rows] if guesses else np.zeros(len(rows))
            labelled = pool.table.take(np.array(lesson.rows, dtype=np.int64))
            shortlist = Shortlist(
                pool, guesses.model if guesses else None, rows, margins, [labelled], _SHORTLIST
            )
        with self.lock:
            if live is self._live:  # Otherwise the kind of target has changed meanwhile.
                self.guesses, self._shortlist, self.has_surveyed = guesses, shortlist, True

    @one_thread()
    def assess(self) -> None:
        """Of the latest survey."""
        guesses = self.guesses
        if not (self.checked and self.checked.guesses is guesses):
            self.checked = Checked.of(guesses) if guesses else None
        self.judge()

    def judge(self) -> None:
        """Against the goal, which costs little."""
        with self.lock:
            ledger, checked, is_open = self.ledger, self.checked, self.open_rows()
            entries, settings = dict(ledger.entries), dict(ledger.settings)
        sample, owed = self._draws.sample(entries, is_open)
        estimate = _estimate(checked, entries, sample, self.pool, settings) if checked else None
        with self.lock:
            if estimate and estimate.sample >= FEWEST_TO_SHOW:
                with suppress(NotSavedError):  # The next label will say so.
                    n = len(estimate.checked.guesses.lesson.rows)
                    ledger.file.put_point(Point(n, *estimate.interval))
            advice = advise(estimate, ledger.file.curve, owed, int(is_open.sum()))
            self.standing = Standing(estimate, advice)

    def catch_up(self) -> None:
        """All the steps that are due, here and now."""
        if not self.is_settled:
            self.settle()
        while self.encoded < self.distinct:
            self.encode()
        self.survey()
        self.assess()


def _estimate(
    checked: Checked,
    entries: dict[int, Entry],
    sample: list[int],
    pool: Pool,
    settings: dict[str, Any],
) -> Estimate:
    model = checked.guesses.model
    tolerance = settings.get("tolerance")
    if tolerance is None:
        tolerance = model.options.kind.usual_tolerance(model.given.y)
    goal = settings.get("goal", USUAL_GOAL)
    return Estimate.of(checked, entries, sample, pool.is_blank, goal, tolerance)

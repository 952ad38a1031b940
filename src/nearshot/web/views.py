"""What the labelling page is told about a job."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path
from typing import Literal, cast

import numpy as np
import torch

from nearshot.data.targets.numbers import LEVEL
from nearshot.labelling.advice import FEWEST_TO_SHOW
from nearshot.labelling.background import Background
from nearshot.labelling.database import LabelNotice, NotSavedError
from nearshot.labelling.job import USUAL_GOAL, Job
from nearshot.labelling.picks import AT_RANDOM
from nearshot.labelling.review import Found, Review
from nearshot.web import page_schema as schema
from nearshot.web.rows import EXCERPT_CHARACTERS, rounded, shown_guess, shown_rows
from nearshot.workflows.answers import Asked, answer
from nearshot.workflows.datasets import Labelled
from nearshot.workflows.export import usual_suffix

_MOST_UNMATCHED, _VARIED_ROWS = 20, 6
_SECONDS_OF_PATIENCE = 8
"""After so long without a model, the page starts with random rows."""


@dataclass
class Views:
    data: Path
    labelled: Labelled
    job: Job
    background: Background
    spell: Callable[[Iterable[object]], str]
    """A notice's words, with options as the caller names them."""
    is_kind_open: bool
    """Whether the command left the kind of target to be chosen in the page."""
    _started: float = field(default_factory=time.monotonic)
    _serials: Iterator[int] = field(default_factory=count)

    def status(self) -> schema.Status:
        job, ledger, background = self.job, self.job.ledger, self.background
        with job.lock:
            counts, (estimate, advice) = ledger.counts(), job.standing
            is_shown = estimate and estimate.sample >= FEWEST_TO_SHOW and job.open_rows().any()
            removed = [schema.Removed(name=r.name, into=r.into) for r in job.classes.removals]
            return schema.Status(
                serial=next(self._serials),
                version=ledger.version,
                file=self.data.resolve().name,
                label_file=str(ledger.file.path),
                format=usual_suffix(self.data, self.labelled),
                target=self.labelled.target,
                task=ledger.kind.task,
                can_change_task=self.is_kind_open and not ledger.has_labels,
                entry=ledger.kind.entry,
                classes=[
                    schema.ClassInfo(name=name, description=description, count=counts[name])
                    for name, description in ledger.classes.items()
                ],
                order=self._order(),
                fixed_classes=bool(self.labelled.targets[1:]),
                last_removed=removed[-1] if removed else None,
                rows=len(job.pool),
                labelled=len(ledger.lesson().rows),
                unmatched=len(ledger.unmatched),
                settled=job.is_settled,
                encoded=job.encoded / job.distinct,
                current=background.is_current,
                has_model=job.current_guesses() is not None,
                accuracy=_interval(*estimate.interval) if estimate and is_shown else None,
                goal=ledger.settings.get("goal", USUAL_GOAL),
                tolerance=estimate.tolerance if estimate else ledger.settings.get("tolerance"),
                chosen_tolerance=ledger.settings.get("tolerance"),
                advice=schema.Advice(**advice._asdict()),
                problem=background.problem,
                notices=list(dict.fromkeys(self.spell(one.words()) for one in background.notices)),
                warnings=self._warnings(),
            )

    def next_card(self, at_random: bool) -> schema.Card | schema.NoCard:
        job, background = self.job, self.background
        is_early = time.monotonic() - self._started < _SECONDS_OF_PATIENCE
        if is_early and not (job.has_surveyed or background.problem):
            return schema.NoCard(state="waiting")
        with job.lock:
            offer = background.or_else(lambda: job.offer(at_random), job.draw)
        if not offer:
            return schema.NoCard(state="finished")
        return self.card(offer.row, cast(schema.Picked, offer.picked))

    def card(self, row: int, picked: schema.Picked) -> schema.Card:
        job = self.job
        with job.lock:
            (shown,) = shown_rows(job, [row], whole=True)
            shown.picked, guess = shown.picked or picked, None
            if shown.picked != AT_RANDOM and shown.value is None:
                guess = self.background.or_else(lambda: self._guess(row), lambda: None)
        copies = int((job.pool.original == job.pool.original[row]).sum()) - 1
        return schema.Card(**dict(shown), guess=guess, copies=copies)

    @torch.no_grad()
    def why(self, row: int) -> schema.Why:
        with self.job.lock:
            taught = self.job.taught()
        if not taught:
            return schema.Why(reasons=[], examples=[])
        table = self.job.pool.table.take(np.array([row]))
        model = self.job.pool.knowing(taught.model, table)
        (said,) = answer(model, Asked(explain=3, reasons=5), table).frame.to_dicts()

        def ranked(pattern: str) -> list[str]:
            return list(takewhile(said.get, map(pattern.format, count(1))))

        reasons = [
            schema.Reason(name=said[name], weight=said[f"{name}_weight"])
            for name in ranked("reason_{}")
        ]
        rows = [taught.lesson.rows[said[name] - 1] for name in ranked("evidence_{}_row")]
        return schema.Why(reasons=reasons, examples=shown_rows(self.job, rows))

    def shares(self) -> schema.Shares:
        with self.job.lock:
            estimate, is_empty = self.job.standing.estimate, len(self.job.ledger.classes) < 2
            varied = self.job.varied(_VARIED_ROWS) if is_empty else []
        shares = estimate.shares if estimate and estimate.sample >= FEWEST_TO_SHOW else {}
        return schema.Shares(
            shares=[schema.Share(name=name, **dict(_interval(*x))) for name, x in shares.items()],
            varied=shown_rows(self.job, varied),
        )

    def review(self, wanted: schema.Search) -> schema.ReviewPage:
        version, is_current = self.job.ledger.version, self.background.is_current
        found = self._review.find(wanted)
        unseen = found.rows[~np.isin(found.rows, wanted.seen)]
        rows = unseen[: schema.PAGE_ROWS].tolist() if wanted.rows is None else wanted.rows
        return schema.ReviewPage(
            rows=[self._listed(row, found) for row in shown_rows(self.job, rows)],
            remaining=int((~np.isin(unseen, rows)).sum()),
            version=version,
            current=is_current,
            judged=found.n_judged,
            suspects=len(found.suspects),
        )

    def progress(self) -> schema.Progress:
        with self.job.lock:
            ledger, estimate = self.job.ledger, self.job.standing.estimate
            curve = ledger.file.curve
        unmatched = [
            schema.Unmatched(
                value=one.entry.value,
                text=" · ".join(one.seen.cells.values())[:EXCERPT_CHARACTERS],
            )
            for one in ledger.unmatched[:_MOST_UNMATCHED]
        ]
        return schema.Progress(
            goal=estimate.goal if estimate else ledger.settings.get("goal", USUAL_GOAL),
            curve=[schema.CurvePoint(labels=n, **dict(_interval(*ends))) for n, *ends in curve],
            unmatched=unmatched,
            sample=estimate.sample if estimate else 0,
            skipped=estimate.skipped if estimate else 0,
            open=int(estimate.is_open.sum()) if estimate else None,
            accepted=int(estimate.accepted.sum()) if estimate else 0,
        )

    def _order(self) -> Literal["none", "numbers", "chosen"]:
        if not self.job.ledger.kind.is_ordered:
            return "none"
        return "numbers" if self.job.classes.is_number_scale else "chosen"

    def _warnings(self) -> list[str]:
        """Return what became of saved labels, which the person must not have to look for."""
        database = self.job.ledger.file.database
        with self.job.lock, suppress(NotSavedError):  # The next label will say so.
            database.reclaim()
        notices = [*self.background.notices, *database.notices]
        return [self.spell(one.words()) for one in notices if isinstance(one, LabelNotice)]

    @cached_property
    def _review(self) -> Review:
        return Review(self.job)

    def _listed(self, shown: schema.Row, found: Found) -> schema.ListedRow:
        """Add to a row its guess or, if its label looks wrong, the value to suggest."""
        row, guesses = shown.row, found.guesses
        guess = suggestion = None
        if guesses and shown.value is not None:
            suggestion = rounded(found.suspects.get(row), guesses.model.given.y)
        elif guesses and guesses.is_known[row]:
            (value,) = self.job.ledger.kind.to_json(guesses.values[row : row + 1])
            sure = {name: float(column[row]) for name, column in guesses.uncertainty.items()}
            guess = shown_guess(value, sure, guesses.model.given.y)
        accepted = bool(found.accepted[row])
        return schema.ListedRow(
            **dict(shown), guess=guess, accepted=accepted, suggestion=suggestion
        )

    @torch.no_grad()
    def _guess(self, row: int) -> schema.CardGuess | None:
        taught = self.job.taught()
        if not taught:
            return None
        said = self.job.pool.predict(taught.model, np.array([row]))
        sure = {name: float(column[0]) for name, column in said.uncertainty(LEVEL).items()}
        guess = shown_guess(said.target.to_json(said.values())[0], sure, taught.model.given.y)
        chances = [(c, float(p[0])) for c, p in said.target.probabilities(said.scores).items()]
        n_labels = len(taught.lesson.rows)
        return schema.CardGuess(**dict(guess), chances=chances, learned_from=n_labels)


def _interval(estimate: float, lower: float, upper: float) -> schema.Interval:
    return schema.Interval(estimate=estimate, lower=lower, upper=upper)

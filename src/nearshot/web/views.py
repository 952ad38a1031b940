"""What the labelling page is told about a job."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np
import torch

from nearshot.data.output_columns import read_evidence, read_reasons
from nearshot.labelling.background import Background
from nearshot.labelling.job import Job
from nearshot.labelling.review import Found, Review
from nearshot.labelling.samples import estimate_class_shares
from nearshot.labelling.storage.database import LabelNotice
from nearshot.web import page_schema as schema
from nearshot.web.rows import EXCERPT_CHARACTERS, rounded, shown_guess, shown_rows
from nearshot.workflows.answers import OutputOptions, answer
from nearshot.workflows.datasets import Labelled
from nearshot.workflows.export import usual_suffix

_MOST_UNMATCHED, _VARIED_ROWS = 20, 6
_GOALS = (0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99)
_SECONDS_OF_PATIENCE = 8
"""After so long without a model, the page starts with any rows."""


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
        job, ledger, background = self.job, self.job.store, self.background
        with job.lock:
            counts, teacher, goal = ledger.counts(), job.teacher, job.goal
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
                entry=ledger.kind.notation.widget,
                classes=[
                    schema.ClassInfo(name=name, description=description, count=counts[name])
                    for name, description in ledger.classes.items()
                ],
                order=ledger.kind.notation.class_order([*ledger.classes]),
                fixed_classes=bool(self.labelled.targets[1:]),
                last_removed=removed[-1] if removed else None,
                rows=len(job.pool),
                labelled=len(ledger.snapshot().rows),
                unmatched=len(ledger.unmatched),
                settled=teacher.is_settled,
                encoded=teacher.encoded / teacher.distinct,
                current=background.is_current,
                has_model=teacher.current_guesses() is not None,
                has_answers=goal.has_answers,
                predicted=goal.row_status().n_open,
                goal=goal.required_share,
                tolerance=goal.tolerance,
                chosen_tolerance=ledger.settings.get("tolerance"),
                standing=schema.Standing(**vars(job.progress())),
                problem=background.problem,
                notices=list(dict.fromkeys(self.spell(one.words()) for one in background.notices)),
                warnings=self._warnings(),
            )

    def next_card(self) -> schema.Card | schema.NoCard:
        job, background = self.job, self.background
        is_early = time.monotonic() - self._started < _SECONDS_OF_PATIENCE
        if is_early and not (job.teacher.has_surveyed or background.problem):
            return schema.NoCard(state="waiting")
        with job.lock:
            offers = background.or_else(
                lambda: job.offer(1), lambda: job.offer(1, with_model=False)
            )
        if not offers:
            return schema.NoCard(state="finished")
        return self.card(offers[0].row, offers[0].picked)

    def card(self, row: int, picked: schema.Picked) -> schema.Card:
        job = self.job
        with job.lock:
            (shown,) = shown_rows(job, [row], whole=True)
            is_hidden, guess = job.is_hidden(row), None
            shown.picked = "at random" if is_hidden else shown.picked or picked
            if not is_hidden and shown.value is None:
                guess = self.background.or_else(lambda: self._guess(row), lambda: None)
        copies = job.count_copies(row)
        return schema.Card(**dict(shown), guess=guess, copies=copies)

    @torch.no_grad()
    def why(self, row: int) -> schema.Why:
        with self.job.lock:
            taught = self.job.teacher.taught()
        if not taught:
            return schema.Why(reasons=[], examples=[])
        table = self.job.pool.table.take(np.array([row]))
        model = self.job.pool.knowing(taught.model, table)
        (said,) = answer(model, OutputOptions(explain=3, reasons=5), table).frame.to_dicts()
        reasons = [schema.Reason(**reason._asdict()) for reason in read_reasons(said)]
        rows = [taught.lesson.rows[example.row - 1] for example in read_evidence(said)]
        return schema.Why(reasons=reasons, examples=shown_rows(self.job, rows))

    def shares(self) -> schema.Shares:
        with self.job.lock:
            shares, is_empty = estimate_class_shares(self.job), len(self.job.store.classes) < 2
            varied = self.job.teacher.varied(_VARIED_ROWS) if is_empty else []
        return schema.Shares(
            shares=[schema.Share(name=name, **one._asdict()) for name, one in shares.items()],
            varied=shown_rows(self.job, varied),
        )

    def review(self, wanted: schema.Search) -> schema.ReviewPage:
        version, is_current = self.job.store.version, self.background.is_current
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
            ledger, goal = self.job.store, self.job.goal
            curve, n_skipped = goal.curve(), goal.row_status().n_skipped
            costs = {one: goal.labels_for(one) for one in sorted({*_GOALS, goal.required_share})}
        unmatched = [
            schema.Unmatched(
                value=one.entry.value,
                text=" · ".join(one.seen.cells.values())[:EXCERPT_CHARACTERS],
            )
            for one in ledger.unmatched[:_MOST_UNMATCHED]
        ]
        return schema.Progress(
            curve=[schema.CurvePoint(labels=n, estimate=estimate) for n, estimate in curve],
            costs=[schema.GoalCost(goal=one, labels=labels) for one, labels in costs.items()],
            unmatched=unmatched,
            skipped=n_skipped,
            blank=int(self.job.pool.is_blank.sum()),
        )

    def _warnings(self) -> list[str]:
        """Return what became of saved labels, which the person must not have to look for."""
        file_notices = self.job.check_label_file()
        notices = [*self.background.notices, *file_notices]
        return [self.spell(one.words()) for one in notices if isinstance(one, LabelNotice)]

    @cached_property
    def _review(self) -> Review:
        return Review(self.job)

    def _listed(self, shown: schema.Row, found: Found) -> schema.ListedRow:
        """Add to a row its guess or, if its label looks wrong, the value to suggest."""
        row, answers = shown.row, found.answers
        guess = suggestion = None
        if shown.value is not None:
            suggestion = rounded(found.suspects.get(row), found.labels)
        elif answers and found.is_guessed[row]:
            (value,) = answers.kind.notation.to_json(answers.values[row : row + 1])
            sure = {name: float(column[row]) for name, column in answers.uncertainty.items()}
            guess = shown_guess(value, sure, found.labels)
        accepted = bool(found.accepted[row])
        return schema.ListedRow(
            **dict(shown), guess=guess, accepted=accepted, suggestion=suggestion
        )

    def _guess(self, row: int) -> schema.CardGuess | None:
        said = self.job.predict_row(row)
        if not said:
            return None
        guess = shown_guess(said.value, said.uncertainty, said.training_labels)
        return schema.CardGuess(
            **dict(guess), chances=said.probabilities, learned_from=said.n_labels
        )

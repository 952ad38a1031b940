"""The replies that the labelling page gets about a job. The work is `Job`'s; this shapes it."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np
import torch

from nearshot.data.output_columns import prefixed_name, read_evidence, read_reasons
from nearshot.encoders.hub import LargeDownload
from nearshot.evaluation.guess_report import GuessReport
from nearshot.labelling.background import BackgroundWorker
from nearshot.labelling.guess_accuracy import report_guesses
from nearshot.labelling.job import Job
from nearshot.labelling.picks import AT_RANDOM
from nearshot.labelling.proposals import Proposal, ThemeRequest
from nearshot.labelling.review import Review, ReviewResult
from nearshot.labelling.samples import estimate_class_shares
from nearshot.labelling.storage.database import LabelNotice
from nearshot.web import page_schema as schema
from nearshot.web.rows import (
    EXCERPT_CHARACTERS,
    describe_prediction,
    describe_rows,
    round_for_display,
)
from nearshot.workflows.datasets import LabelledDataset
from nearshot.workflows.export import default_export_suffix
from nearshot.workflows.prediction_columns import OutputOptions, predict_output_columns

_MAX_UNMATCHED_LISTED = 20
_N_VARIED_ROWS = 6
"""How many rows that are unlike one another are shown, to help a person think of the classes."""
_N_EVIDENCE_ROWS = 3
_N_REASONS = 5
_SUGGESTED_GOALS = (0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99)
_SECONDS_TO_AWAIT_MODEL = 8
"""How long the page waits for a first model, before it offers rows without one."""


@dataclass
class Views:
    """The builder of the page's replies about one job. No method here changes a label."""

    data: Path
    """The input's path."""
    labelled: LabelledDataset
    """The input, as it was read."""
    job: Job
    background: BackgroundWorker
    spell: Callable[[Iterable[object]], str]
    """Joins the parts of a message into a sentence, with options as the command names them."""
    is_kind_open: bool
    """Whether the command left the kind of target to be chosen in the page."""
    _started_at: float = field(default_factory=time.monotonic)
    _serials: Iterator[int] = field(default_factory=count)

    @property
    def has_fixed_classes(self) -> bool:
        """Tell whether the classes cannot be changed, as each has its own column in the input."""
        return len(self.labelled.target_columns) > 1

    def status(self) -> schema.Status:
        """Return what every view of the page shows: classes, counts, the goal and any problem."""
        job, background = self.job, self.background
        prefix = self.labelled.data.cells.origin.questions.prefix
        with job.lock:
            store = job.store
            teacher = job.teacher
            goal = job.goal
            notices = [self.spell(notice.message_parts()) for notice in background.notices]
            return schema.Status(
                serial=next(self._serials),
                version=store.version,
                file=self.data.resolve().name,
                label_file=str(store.file.path),
                format=default_export_suffix(self.data, self.labelled),
                target=self.labelled.target_name,
                task=store.kind.task,
                can_change_task=self.is_kind_open and not store.has_labels and goal.sought is None,
                entry=store.kind.notation.widget,
                classes=self._list_classes(),
                order=store.kind.notation.class_order(list(store.classes)),
                fixed_classes=self.has_fixed_classes,
                last_removed=self._last_removed_class(),
                can_propose_themes=background.proposer.is_available and not self.has_fixed_classes,
                has_codebook=bool(store.settings.get("codebook") or job.pool.options.guesses),
                column_prefix=prefixed_name(prefix, "") if prefix else "",
                rows=len(job.pool),
                has_images=job.pool.table.form == "images",
                labelled=len(store.snapshot().rows),
                unmatched=len(store.unmatched_rows),
                settled=teacher.is_prepared,
                download=self._count_megabytes_to_download(),
                encoded=teacher.n_encoded / teacher.n_to_encode,
                current=background.is_current,
                has_model=teacher.current_predictions() is not None,
                has_answers=goal.has_answers,
                predicted=goal.row_status().n_open,
                goal=goal.required_share,
                sought=goal.sought,
                guess_column=job.pool.options.guesses,
                tolerance=goal.tolerance,
                chosen_tolerance=store.settings.get("tolerance"),
                standing=schema.Standing(**asdict(job.progress())),
                problem=background.problem,
                notices=list(dict.fromkeys(notices)),
                warnings=self._list_label_warnings(),
            )

    def _count_megabytes_to_download(self) -> int:
        """Return the size of the large encoders whose download the job has announced."""
        notices = self.background.notices
        return sum(notice.megabytes for notice in notices if isinstance(notice, LargeDownload))

    def _list_classes(self) -> list[schema.ClassInfo]:
        """Return the job's classes in order, each with its description and its count of labels."""
        counts = self.job.store.class_counts()
        classes = [
            schema.ClassInfo(name=name, description=description, count=counts[name])
            for name, description in self.job.store.classes.items()
        ]
        # In a search, the first key always means a find.
        return sorted(classes, key=lambda info: info.name != self.job.goal.sought)

    def _last_removed_class(self) -> schema.Removed | None:
        """Return the latest merge or removal of a class that can be undone, if there is one."""
        removals = self.job.class_editor.removals
        return schema.Removed(name=removals[-1].name, into=removals[-1].into) if removals else None

    def _list_label_warnings(self) -> list[str]:
        """Return the warnings about saved labels, after restoring their file if it was replaced."""
        file_notices = self.job.restore_label_file()
        notices = [*self.background.notices, *file_notices]
        return [
            self.spell(notice.message_parts())
            for notice in notices
            if isinstance(notice, LabelNotice)
        ]

    # One row

    def next_card(self) -> schema.Card | schema.NoCard:
        """Return the row to label next, or say that the job is still starting or has finished."""
        job, background = self.job, self.background
        is_early = time.monotonic() - self._started_at < _SECONDS_TO_AWAIT_MODEL
        if is_early and not (job.teacher.has_refreshed or background.problem):
            return schema.NoCard(state="waiting")
        with job.lock:
            offers = background.call_with_fallback(
                lambda: job.offer(1), lambda: job.offer(1, with_model=False)
            )
        if not offers:
            return schema.NoCard(state="finished")
        return self.card(offers[0].row, offers[0].picked)

    def card(self, row: int, picked: schema.Picked) -> schema.Card:
        """Return one row in full, for labelling, with its label or else the model's prediction.

        `picked` says why the row is being shown, such as "to learn", and is used unless a reason
        was saved with its label. A row that was drawn at random to check the model's accuracy comes
        with no prediction, which might sway the person, and so does any row of a search.
        """
        job, guess = self.job, None
        with job.lock:
            (described,) = describe_rows(job, [row], in_full=True)
            if job.is_hidden(row):
                described.picked = AT_RANDOM
            else:
                described.picked = described.picked or picked
                if described.value is None and job.goal.sought is None:
                    guess = self.background.call_with_fallback(
                        lambda: self._predict_for_card(row), lambda: None
                    )
        return schema.Card(**dict(described), guess=guess, copies=job.count_copies(row))

    def _predict_for_card(self, row: int) -> schema.CardGuess | None:
        """Return a row's prediction with each class's probability, or None if there is no model."""
        prediction = self.job.predict_row(row)
        if prediction is None:
            return None
        guess = describe_prediction(
            prediction.value, prediction.uncertainty, prediction.training_labels
        )
        return schema.CardGuess(
            **dict(guess), chances=prediction.probabilities, learned_from=prediction.n_labels
        )

    @torch.no_grad()
    def why(self, row: int) -> schema.Why:
        """Return the reasons for a row's prediction, and the labelled rows that support it.

        There are up to 5 reasons (columns, words or regions, with weights) and 3 rows. Both lists
        are empty if there is no model yet, or if the row was drawn for a check.
        """
        job = self.job
        with job.lock:
            taught = job.teacher.current_model()
        if not taught or job.is_hidden(row):
            return schema.Why(reasons=[], examples=[])
        table = job.pool.table.take(np.array([row]))
        model = job.pool.attach_embeddings(taught.model, table)
        output_options = OutputOptions(explain=_N_EVIDENCE_ROWS, reasons=_N_REASONS)
        (output,) = predict_output_columns(model, output_options, table).frame.to_dicts()
        reasons = [schema.ShownReason(**reason._asdict()) for reason in read_reasons(output)]
        # The evidence numbers the model's examples from 1.
        example_rows = [taught.snapshot.rows[example.row - 1] for example in read_evidence(output)]
        return schema.Why(reasons=reasons, examples=describe_rows(job, example_rows))

    # Overviews

    def shares(self) -> schema.ShareOverview:
        """Return the estimated share of the rows that has each class.

        There are no shares until a row has a class. While there are fewer than two classes, the
        reply may also hold some rows that are unlike one another, to help the person think of
        classes.
        """
        job = self.job
        with job.lock:
            shares = estimate_class_shares(job)
            varied_rows = (
                job.teacher.pick_varied(_N_VARIED_ROWS) if len(job.store.classes) < 2 else []
            )
        return schema.ShareOverview(
            shares=[schema.Share(name=name, **share._asdict()) for name, share in shares.items()],
            varied=describe_rows(job, varied_rows),
        )

    def themes(self, request: ThemeRequest) -> schema.Themes:
        """Return the themes that `request` asks for, if the background thread has found them."""
        proposer = self.background.proposer
        is_possible = proposer.is_available and not self.background.has_ended
        answer = proposer.ask(request) if is_possible else Proposal([])
        proposal = answer or Proposal([])
        themes = [
            schema.ProposedTheme(
                name=theme.name,
                description=theme.description,
                rows=round(len(theme.rows) * proposal.scale),
                typical=theme.typical_texts,
            )
            for theme in proposal.themes
        ]
        return schema.Themes(
            is_ready=answer is not None,
            themes=themes,
            count=proposal.n_groups,
            max_count=proposal.max_count,
        )

    def review(self, search: schema.Search) -> schema.ReviewPage:
        """Return one page of the rows that match a search, with their labels or predictions.

        The page has up to 50 rows that are not in `search.seen`, or else exactly `search.rows` if
        that is given, whether or not they still match.
        """
        # These are read first, so that the reply never claims to be newer than it is.
        version = self.job.store.version
        is_current = self.background.is_current
        result = self._row_search.find(search)
        unseen = result.rows[~np.isin(result.rows, search.seen)]
        rows = unseen[: schema.PAGE_ROWS].tolist() if search.rows is None else search.rows
        return schema.ReviewPage(
            rows=[_add_review_details(row, result) for row in describe_rows(self.job, rows)],
            remaining=int((~np.isin(unseen, rows)).sum()),
            version=version,
            current=is_current,
            judged=result.n_judged,
            suspects=len(result.suspects),
        )

    @cached_property
    def _row_search(self) -> Review:
        """Return the object that filters the job's rows, cached to read their text only once."""
        return Review(self.job)

    def progress(self) -> schema.ProgressReport:
        """Return the report for the page's Progress view.

        It holds the estimated accuracy as labels were added, a forecast of the labels that each of
        several goals would take, the counts of skipped and blank rows, and some saved labels whose
        rows are not in the input.
        """
        job = self.job
        with job.lock:
            curve = job.goal.curve()
            n_skipped = job.goal.row_status().n_skipped
            goals = sorted({*_SUGGESTED_GOALS, job.goal.required_share})
            guesses = _describe_guesses(report_guesses(job))
            costs = [schema.GoalCost(goal=goal, labels=job.labels_for(goal)) for goal in goals]
        unmatched = [
            schema.Unmatched(
                value=stored.entry.value,
                text=" · ".join(stored.record.cells.values())[:EXCERPT_CHARACTERS],
            )
            for stored in job.store.unmatched_rows[:_MAX_UNMATCHED_LISTED]
        ]
        return schema.ProgressReport(
            curve=[schema.CurvePoint(labels=n, estimate=estimate) for n, estimate in curve],
            costs=costs,
            unmatched=unmatched,
            skipped=n_skipped,
            blank=int(job.pool.is_blank.sum()),
            guesses=guesses,
        )


def _describe_guesses(report: GuessReport | None) -> schema.GuessQuality | None:
    """Return a report on a job's guesses as a reply to the page, or None if there is none."""
    if report is None:
        return None
    confusions = [schema.GuessMistake(**confusion._asdict()) for confusion in report.confusions]
    return schema.GuessQuality(summary=report.summary, confusions=confusions)


def _add_review_details(described: schema.Row, result: ReviewResult) -> schema.ListedRow:
    """Return the row `described` with its prediction or, if it has a label, any doubt about it.

    A label that looks wrong gets a suggested value. Both come from `result`, the search that found
    the row, which also says whether the prediction is accepted without a person's review. There is
    no prediction if `result` has none, or hides this row's.
    """
    row, answers = described.row, result.answers
    guess = suggestion = None
    if described.value is not None:
        suggestion = round_for_display(result.suspects.get(row), result.labels)
    elif answers and result.shows_prediction[row]:
        (value,) = answers.kind.notation.to_json(answers.values[row : row + 1])
        uncertainty = {name: float(column[row]) for name, column in answers.uncertainty.items()}
        guess = describe_prediction(value, uncertainty, result.labels)
    is_accepted = bool(result.is_accepted[row])
    return schema.ListedRow(
        **dict(described), guess=guess, accepted=is_accepted, suggestion=suggestion
    )

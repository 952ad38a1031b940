"""The goal that a share of the finished file is right.

The job first offers the rows that teach the model most. Once the model looks good enough, its
predictions are frozen and checked on random rows. Then the least sure of the other rows are offered
until the check proves the goal. proof/ holds the statistics, and this file decides what to do next.
"""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearshot.errors import InputError
from nearshot.labelling.goals.goal import CheckedRows, Goal, Indicator
from nearshot.labelling.picks import AT_RANDOM, TO_LEARN, TO_MEND, Offer, Pick
from nearshot.labelling.progress import Progress, Stage
from nearshot.labelling.proof.check_history import CheckHistory
from nearshot.labelling.proof.check_plan import (
    find_cheapest_check,
    plan_fewest_draws,
    risk_of_check,
)
from nearshot.labelling.proof.check_sample import estimate_counts_from_check, extend_draws_to_pool
from nearshot.labelling.proof.outlook import Outlook
from nearshot.labelling.proof.proof_state import ProofState, count_allowed_mistakes
from nearshot.labelling.proof.saved_check import SavedCheck
from nearshot.labelling.proof.statements import describe_next_step, describe_promise
from nearshot.labelling.row_keys import RowIndices, shuffle_rows
from nearshot.labelling.storage.database import NotSavedError
from nearshot.labelling.storage.label_file import AccuracyEstimate, Entry
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.labelling.teaching.teacher import Teacher
from nearshot.targets.notation import Array

_DEFAULT_ACCURACY = 0.9

_MAX_COPIES_TAUGHT = 6
"""At most this many copies of one row are offered while teaching."""
_MIN_MISTAKES_FOR_COPIES = 10
"""A row's copies are weighed against the allowed mistakes, or against this many if that is more."""
_LABELS_BEFORE_COPIES = 10
"""Copies wait for this many labels, since a job should not open with one row several times over."""

_SKIPPED_ERROR_RATE = 0.5
"""An assumption, used for estimates alone. People skip the rows that a model finds hard too."""

# A check is given up if it needs more than this factor, and this margin, over a new one's labels.
_RESTART_FACTOR = 1.5
_RESTART_MARGIN = 30


class _TeachingForecast(NamedTuple):
    """The labels that a job is expected to take in all, if it allows `allowed` mistakes."""

    allowed: int
    total_labels: int


class AccuracyGoal(Goal):
    """The goal that a share of the rows is right, with the person's labels counted as right.

    Labels first go to improve the model. Its predictions are then fixed and audited on random rows,
    and the least sure are labelled until the share is proved. `store` holds the labels, the
    required share and the saved audits. `teacher` holds the rows and the model, and picks rows to
    learn from.
    """

    name = "accuracy"

    def __init__(self, store: LabelStore, teacher: Teacher) -> None:
        super().__init__(store, teacher)
        self._history = CheckHistory(store, self.pool.is_blank)
        self._state: ProofState | None = None
        self._outlook: Outlook | None = None
        self._forecast: _TeachingForecast | None = None

    @property
    def required_share(self) -> float:
        """Return the share of all the rows, labelled or predicted, that must be right."""
        return float(self.store.settings.get("goal", _DEFAULT_ACCURACY))

    def set_required_share(self, share: float) -> None:
        """Change the accuracy to reach to `share`, and save it.

        If the predictions have been audited on random rows before, go on with whichever of those
        checks needs the fewest labels to prove the new accuracy.
        """
        if share == self.required_share:
            return
        self.store.save_settings(goal=share)
        state = self.proof_state()
        quickest = state.find_quickest_check(state.allowed)
        if quickest:
            self._history.follow(quickest.matched)

    def check_can_leave(self) -> None:
        """Refuse another goal once there is a check, which must see every change to stay true."""
        if not self._history.is_empty:
            raise InputError(
                "This job has begun to check its accuracy, and cannot take another goal. Export "
                "your labels and start from that file, or use another file of labels."
            )

    def proof_state(self) -> ProofState:
        """Return the proved bound on the file's mistakes, with the status of every row.

        It follows from the labels and the checks, which are audits of the predictions on random
        rows. It is cached until the labels or the settings change.
        """
        if self._state is None or self._state.version != self.store.version:
            status = self.row_status()
            allowed = count_allowed_mistakes(status.n_rows, self.required_share)
            self._state = ProofState.from_history(status, self._history, allowed)
        return self._state

    @property
    def stage(self) -> Stage:
        """Return the job's stage: "teaching", "checking" or "finished".

        Labels go to improve the model while teaching. While checking, its predictions are held
        fixed, and labels go to prove their accuracy.
        """
        return self.proof_state().stage

    @property
    def phase(self) -> Hashable:
        """Return a value that changes whenever the rows should be predicted again at once.

        It changes with the required accuracy, when a check (an audit of the predictions on random
        rows) starts or is dropped, and when the last of its random rows is labelled or skipped.
        """
        findings = self.proof_state().findings
        is_checking = findings is not None
        is_drawing = findings is not None and findings.has_pending_draws
        return self.required_share, is_checking, is_drawing

    # Ranking

    def rank(self, n: int, with_model: bool = True) -> list[Offer]:
        """Return at most `n` rows to label next, as the job's stage calls for.

        At first, those are the rows that teach the model most, which are picked without the model
        if `with_model` is false. Once its predictions are being audited, they are the rows drawn at
        random for that, and then those with the least sure predictions. Each offer holds a row's
        position and the reason for picking it. The list is empty once the job is finished.
        """
        state = self.proof_state()
        findings = state.findings
        if state.stage == "finished":
            return []
        if findings and findings.has_pending_draws:
            drawn_rows = findings.rows[findings.pending_draws[:n]]
            return [Offer(row, AT_RANDOM) for row in drawn_rows.tolist()]
        # No label lowers the bound by more than 1, so none of these labels is wasted.
        n = min(n, state.max_mistakes - state.allowed)
        if findings:
            return [Offer(row, TO_MEND) for row in state.rows_to_mend(findings)[:n].tolist()]
        return [Offer(row, TO_LEARN) for row in self._pick_rows_to_teach(n, with_model)]

    @property
    def usual_pick(self) -> Pick:
        """Return the reason to record for a row that is offered now, and not drawn at random.

        It is "to learn" while labels go to improve the model. Once its predictions are fixed for an
        audit it is "to mend", since labels then replace the least sure of them.
        """
        return TO_MEND if self.proof_state().active else TO_LEARN

    def _pick_rows_to_teach(self, n: int, with_model: bool) -> list[int]:
        """Return the positions of at most `n` rows to label while the model is being improved.

        Copies of rows that the input repeats very often come first. Then come the rows that would
        teach the model most, or random ones if `with_model` is false. If there are none of these,
        any rows that are neither labelled nor skipped are returned.
        """
        state = self.proof_state()
        teacher = self.teacher
        n = self.limit_batch(n)
        rows = self._find_copies_to_teach()[:n]
        n_more = n - len(rows)
        if n_more:
            picked = teacher.pick(n_more) if with_model else teacher.pick_without_model(n_more, [])
            rows += [row for row in picked if row not in rows]
        if not rows:
            rows = np.flatnonzero(state.can_be_offered)[:n].tolist()
        return rows

    def _find_copies_to_teach(self) -> list[int]:
        """Return unlabelled copies of rows so common that one label is too little to go by.

        A mistake in such a row, repeated in its copies, could use up all that the goal allows. A
        row is due one label, and another for each half of the allowed mistakes that its copies
        amount to, up to six. The result holds the positions of as many copies as are still due. A
        row with no copy labelled or skipped waits until `_LABELS_BEFORE_COPIES` offered rows have
        labels.
        """
        state = self.proof_state()
        first_copies = self.pool.first_copy
        n_copies = np.bincount(first_copies, weights=~self.pool.is_blank)
        n_halves_of_allowed = 2 * n_copies // max(state.allowed, _MIN_MISTAKES_FOR_COPIES)
        n_wanted = np.minimum(1 + n_halves_of_allowed, _MAX_COPIES_TAUGHT)
        rows = []
        for common_row in np.flatnonzero(n_wanted > 1).tolist():
            copies = np.flatnonzero(first_copies == common_row)
            n_done = int((~state.can_be_offered[copies]).sum())
            n_missing = int(n_wanted[common_row]) - n_done
            is_due = n_done > 0 or state.n_asked >= _LABELS_BEFORE_COPIES
            if is_due and n_missing > 0:
                copies = shuffle_rows(self.pool.keys, copies, self.store.settings["seed"])
                rows += copies[state.can_be_offered[copies]][:n_missing].tolist()
        return rows

    # Frozen predictions and random rows

    def answers(self) -> RowAnswers | None:
        """Return a prediction for each row, as an export would hold it, or None if none has one.

        While a check (an audit on random rows) is active, the predictions are those that were fixed
        when it began. Any other row gets the latest model's.
        """
        active = self.proof_state().active
        live = self.teacher.answers()
        return active.matched.overlay_predictions(active.findings, live) if active else live

    @property
    def has_answers(self) -> bool:
        """Tell whether there are predictions to export, from the latest model or fixed earlier.

        Predictions are fixed and saved when an audit of them on random rows begins.
        """
        return super().has_answers or self.proof_state().active is not None

    @property
    def tolerance(self) -> float | None:
        """Return how far off a predicted number may be and still be right, or None for classes.

        While the predictions are being audited on random rows, it keeps the value that it had when
        that began.
        """
        findings = self.proof_state().findings
        return findings.check.tolerance if findings else self.current_tolerance()

    def mark_changes(self, changes: Mapping[int, Entry]) -> Mapping[int, Entry]:
        """Return a person's new labels and skips, by row, each with a note for every saved check.

        A check is an audit of fixed predictions on random rows. The result is `changes` with each
        entry's `marks` filled in. A note says whether the check's prediction for the row matches
        the new label.
        """
        return self._history.mark_changes(changes)

    def hidden_rows(self) -> list[int]:
        """Return the rows that were drawn at random to audit the model, and have no label yet.

        Their predictions must not be shown, since that could sway the labels. The list is empty if
        no audit is under way, or the job is finished.
        """
        state = self.proof_state()
        findings = state.findings
        if not findings or state.stage == "finished":
            return []
        return list(findings.rows[findings.is_drawn & findings.is_open].tolist())

    def random_sample(self) -> RowIndices | None:
        """Return the positions of a uniform random sample of the input's non-blank rows.

        It has the rows that the active check (an audit of the predictions) drew from the unlabelled
        ones, and others drawn at the same rate from the remaining rows. The result is empty if no
        check is active, and None if the job has never had one.
        """
        if self._history.is_empty:
            return None
        findings = self.proof_state().findings
        return extend_draws_to_pool(findings, self.pool) if findings else np.zeros(0, np.int64)

    def checked_rows(self) -> CheckedRows | None:
        """Return the labelled rows that were drawn to audit the predictions, once none is left."""
        findings = self.proof_state().findings
        if not findings or findings.has_pending_draws:
            return None
        is_drawn = findings.is_drawn[findings.labelled_places]
        places = findings.labelled_places[is_drawn]
        return CheckedRows(
            findings.rows[places], findings.values[places], findings.labels[is_drawn]
        )

    def estimate_counts(
        self, indicate: Indicator, n_labelled: Array, is_included: Array
    ) -> Array | None:
        """Estimate how many rows have some traits, from the rows drawn to audit the predictions.

        Return None if no audit is under way, or some of its random rows still wait for a label.
        """
        state = self.proof_state()
        if not state.findings or state.findings.has_pending_draws:
            return None
        return estimate_counts_from_check(
            state.findings, indicate, n_labelled, state.is_open, is_included
        )

    # Estimating

    def estimate(self) -> None:
        """Update the estimated accuracy and the forecast of labels from the latest predictions.

        This also starts or gives up a check, an audit of the predictions on random rows, if that is
        due. The slow part runs without the job's lock. Its result is dropped if the predictions,
        the required accuracy or the tolerance for numbers changed meanwhile.
        """
        teacher = self.teacher
        with teacher.lock:
            live_answers = teacher.answers()
            predictions = teacher.current_predictions()
            state = self.proof_state()
            tolerance = self.current_tolerance()
            risk = risk_of_check(self._history.n_used_checks)
            is_new = teacher.new_row_mask()[self.pool.first_copy]

        answers = live_answers
        if predictions:  # Confirming its predictions makes a model too sure of the other rows.
            factor = teacher.confirmation_bias.estimate_error_factor(
                predictions, state.is_open, tolerance
            )
            answers = replace(predictions.answers, error_factor=factor)
        outlook = Outlook.from_answers(answers, state, is_new, tolerance) if answers else None
        n_labels_anew = outlook.forecast_labels(state.allowed, risk) if outlook else 0

        with teacher.lock, suppress(NotSavedError):  # Saving the next label will report a failure.
            is_outdated = (
                state.allowed != self.proof_state().allowed
                or tolerance != self.current_tolerance()
                or live_answers is not teacher.answers()
            )
            if is_outdated:
                return
            self._outlook = outlook
            self._forecast = None
            if not (answers and outlook):
                return
            self._forecast = _TeachingForecast(state.allowed, outlook.n_labelled + n_labels_anew)
            self._extend_curve()
            if self._should_give_up_check(n_labels_anew):
                self._history.follow(None)
            if self._should_start_check(answers, outlook):
                self._start_check(answers, outlook)

    def _extend_curve(self) -> None:
        """Add the predictions' estimated accuracy, if there is one, to the saved learning curve."""
        accuracy = self.advise().predicted_estimate
        if accuracy is not None:
            self.store.file.extend_curve(AccuracyEstimate(self.proof_state().n_labelled, accuracy))

    def _should_give_up_check(self, n_labels_anew: int) -> bool:
        """Tell whether to abandon the audit of the predictions, and improve the model further.

        That may be quicker if the audit's random rows went badly, or the goal was raised.
        `n_labels_anew` is the forecast of the labels that a better model and a new audit would
        take. It is abandoned if going on would take over 1.5 times as many, plus 30. It never is
        while its random rows are being labelled as planned, or if skips use up over half of the
        allowed mistakes.
        """
        state = self.proof_state()
        findings = state.findings
        if not findings or state.stage == "finished":
            return False
        is_as_planned = state.allowed == findings.check.allowed and len(state.unfrozen_rows) == 0
        if is_as_planned and findings.has_pending_draws:
            return False
        if state.n_skipped > state.allowed / 2:  # A new check would be short of room too.
            return False
        n_labels_left = findings.forecast_labels(state.allowed, state.n_skipped)
        return _is_worth_restarting(n_labels_left, n_labels_anew)

    def _should_start_check(self, answers: RowAnswers, outlook: Outlook) -> bool:
        """Tell whether to stop improving the model, and audit its predictions on random rows.

        No audit may be under way, no copy of a very common row may be due a label, and every
        unlabelled row must have a prediction in `answers`. Also, `outlook`, the model's own view of
        its mistakes, must pass `is_ready_to_check`, unless no new rows are left to learn from.
        """
        state = self.proof_state()
        if state.stage != "teaching" or not answers.has_answer[state.is_open].all():
            return False
        if self._find_copies_to_teach():
            return False
        is_exhausted = not self.teacher.new_row_mask().any()
        return is_exhausted or outlook.is_ready_to_check(state.allowed, self.store.file.curve)

    def _start_check(self, answers: RowAnswers, outlook: Outlook) -> None:
        """Save the predictions in `answers` as fixed, and draw random rows to audit them on.

        `outlook`, the model's own view of its mistakes, helps to size the draw. Nothing is done if
        simply labelling rows would reach the goal as quickly.
        """
        state = self.proof_state()
        tolerance = self.current_tolerance()
        rows = np.flatnonzero(state.can_be_offered)
        error_probabilities = answers.error_probabilities(tolerance)[rows]
        # Ties go by the rows' contents, so that the order of the input does not matter.
        order = np.lexsort([self.pool.keys[rows], error_probabilities])

        number = self._history.n_used_checks
        risk = risk_of_check(number)
        max_undetected = outlook.plan_max_undetected(state.allowed)
        cut_at = find_cheapest_check(error_probabilities[order], max_undetected, risk).cut_at
        plan = plan_fewest_draws(len(rows), cut_at, max_undetected, risk)
        if not plan.n_draws:
            return
        check = SavedCheck.freeze(
            self.store,
            answers,
            rows[order],
            tolerance=tolerance,
            plan=plan,
            check_id=self._history.next_id,
            number=number,
            allowed=state.allowed,
        )
        self._history.start(check)

    # Advising

    def advise(self) -> Progress:
        """Return the stage, the accuracy that is proved, and estimates of the true accuracy."""
        state = self.proof_state()
        n_mistakes = self._estimate_mistakes()
        estimate = predicted_estimate = None
        if n_mistakes is not None:
            estimate = 1 - n_mistakes / state.n_rows
            # The mistakes of skipped rows are only assumed, so those rows must be the minority.
            if 2 * state.n_skipped < state.n_open:
                predicted_estimate = 1 - n_mistakes / state.n_open
        return Progress(
            stage=state.stage,
            advice=describe_next_step(state, self.required_share),
            promise=describe_promise(state, self.required_share, self.tolerance),
            warnings=self._list_warnings(),
            is_proved=state.is_proved,
            labels_left=self._forecast_labels(),
            estimate=estimate,
            predicted_estimate=predicted_estimate,
        )

    def labels_for(self, share: float) -> int | None:
        """Forecast how many more labels it would take to prove that this `share` of rows is right.

        The proof is an audit of the predictions on random rows. The forecast is for an existing
        audit or for a new one, whichever the job would use. It is None while there is too little to
        go by.
        """
        state = self.proof_state()
        outlook = self._outlook
        allowed = count_allowed_mistakes(state.n_rows, share)
        if allowed == state.allowed:
            return self._forecast_labels()
        quickest = state.find_quickest_check(allowed)
        if state.n_open <= allowed or (quickest and quickest.n_labels == 0):
            return 0
        if state.n_skipped > allowed:  # Some of those need a label, and so do all the others.
            return state.n_open - allowed
        if not (outlook and outlook.is_worth_showing):
            return state.add_cost_of_skips(quickest.n_labels) if quickest else None
        risk = risk_of_check(self._history.n_used_checks)
        n_labels_anew = max(1, outlook.forecast_labels(allowed, risk))
        if quickest and not _is_worth_restarting(quickest.n_labels, n_labels_anew):
            return state.add_cost_of_skips(quickest.n_labels)
        return state.add_cost_of_skips(n_labels_anew)

    def curve(self) -> list[tuple[int, float]]:
        """Return pairs of a number of labels and the whole file's estimated accuracy then."""
        n_rows = self.row_status().n_rows
        points = self.store.file.curve
        return [(point.n_labels, 1 - point.expected_mistakes(n_rows) / n_rows) for point in points]

    def _forecast_labels(self) -> int | None:
        """Forecast the labels that the goal still takes, or return None if it is too early."""
        state = self.proof_state()
        outlook = self._outlook
        forecast = self._forecast
        if state.stage == "finished":
            return 0
        if state.findings:
            n_labels = state.findings.forecast_labels(state.allowed, state.n_skipped)
        elif (
            outlook and outlook.is_worth_showing and forecast and forecast.allowed == state.allowed
        ):
            n_labels = forecast.total_labels - state.n_labelled
        else:
            return None
        return state.add_cost_of_skips(max(1, n_labels))

    def _estimate_mistakes(self) -> float | None:
        """Estimate the number of mistakes in the finished file, or return None if too early.

        Half of the skipped rows are taken to be wrong. The estimate never exceeds the proved bound.
        """
        state = self.proof_state()
        outlook = self._outlook
        findings = state.findings
        in_skipped = _SKIPPED_ERROR_RATE * state.n_skipped
        if findings:
            in_unfrozen = float(findings.error_probabilities.mean()) * len(state.unfrozen_rows)
            return min(findings.estimate_mistakes() + in_unfrozen + in_skipped, state.max_mistakes)
        if not state.n_open:
            return 0
        if not (outlook and outlook.is_worth_showing):
            return None
        return min(outlook.estimate_mistakes() + in_skipped, state.n_open)

    def _list_warnings(self) -> tuple[str, ...]:
        """Return sentences on what is weak about the predictions in the finished file, if any."""
        state = self.proof_state()
        if not state.n_open:
            return ()
        if state.active:
            return state.active.matched.warnings(state.active.findings)
        return self._outlook.warnings if self._outlook else ()


def _is_worth_restarting(n_labels_left: int, n_labels_anew: int) -> bool:
    """Tell whether starting a new audit of the predictions would clearly take fewer labels.

    `n_labels_left` is the forecast for going on with an existing audit, and `n_labels_anew` the one
    for starting again. The first must exceed 1.5 times the second, plus 30, since both forecasts
    are rough.
    """
    return n_labels_left > _RESTART_FACTOR * n_labels_anew + _RESTART_MARGIN

"""The goal that a share of the finished file is right: teach, freeze the answers, check them."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from nearshot.labelling.goals.goal import Goal
from nearshot.labelling.picks import AT_RANDOM, TO_LEARN, TO_MEND, Offer, Pick
from nearshot.labelling.progress import Progress, Stage
from nearshot.labelling.proof import check_plan, statements
from nearshot.labelling.proof.check_history import CheckHistory
from nearshot.labelling.proof.check_sample import correct_class_counts, extend_draws_to_pool
from nearshot.labelling.proof.outlook import Outlook
from nearshot.labelling.proof.proof_state import ProofState
from nearshot.labelling.proof.saved_check import SavedCheck
from nearshot.labelling.row_keys import Rows, shuffled
from nearshot.labelling.storage.database import NotSavedError
from nearshot.labelling.storage.label_file import Entry, Point
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.labelling.teaching.teacher import Teacher
from nearshot.targets.notation import Array

USUAL_ACCURACY = 0.9
_MOST_COPIES_TAUGHT = 6
_LABELS_BEFORE_COPIES = 10
"""A job should not open with the same row several times over."""
_LARGEST_FIRST_BATCH = 50
"""Later batches hold up to half as many rows as have labels, so that teaching can end in time."""
_SKIPPED_WRONG = 0.5
"""A guess, for estimates alone. People skip the rows that a model finds hard too."""


class AccuracyGoal(Goal):
    name = "accuracy"

    def __init__(self, ledger: LabelStore, teacher: Teacher) -> None:
        super().__init__(ledger, teacher)
        self.n_rows = int((~self.pool.is_blank).sum())
        self._checks = CheckHistory(ledger, self.pool.is_blank)
        self._standing: ProofState | None = None
        self._outlook: Outlook | None = None
        self._forecast: tuple[int, int] | None = None
        """The allowed mistakes, and the labels in all that the outlook expects them to take."""

    @property
    def required_share(self) -> float:
        return float(self.store.settings.get("goal", USUAL_ACCURACY))

    def set_required_share(self, share: float) -> None:
        """Change the goal, and take up whichever check is nearest to proving it."""
        if share != self.required_share:
            self.store.set(goal=share)
            quickest = self.standing().quickest_check(self.standing().allowed)
            if quickest:
                self._checks.follow(quickest[1])

    @property
    def tolerance(self) -> float | None:
        """How far off a number may be. The usual tolerance is frozen with the answers."""
        findings = self.standing().findings
        return findings.check.tolerance if findings else self.current_tolerance()

    def standing(self) -> ProofState:
        if not (self._standing and self._standing.version == self.store.version):
            allowed = statements.allowed_mistakes(self.n_rows, self.required_share)
            self._standing = ProofState.of(self.row_status(), self._checks, allowed)
        return self._standing

    @property
    def stage(self) -> Stage:
        return self.standing().stage

    @property
    def phase(self) -> Hashable:
        findings = self.standing().findings
        return self.required_share, bool(findings), bool(findings and len(findings.waiting))

    @property
    def usual_pick(self) -> Pick:
        return TO_MEND if self.standing().findings else TO_LEARN

    @property
    def has_answers(self) -> bool:
        return super().has_answers or self.standing().findings is not None

    def curve(self) -> list[tuple[int, float]]:
        n_rows = self.n_rows
        return [(one.labels, 1 - one.mistakes(n_rows) / n_rows) for one in self.store.file.curve]

    def random_sample(self) -> Rows | None:
        if not self.store.settings.get("checks"):
            return None
        findings = self.standing().findings
        return extend_draws_to_pool(findings, self.pool) if findings else np.zeros(0, np.int64)

    def estimate_class_counts(self, classes: list[str], n_labelled: Array) -> Array | None:
        state, notation = self.standing(), self.store.kind.notation
        if not state.findings or len(state.findings.waiting):
            return None
        return correct_class_counts(state.findings, notation, classes, n_labelled, state.n_open)

    # Ranking

    def rank(self, n: int, with_model: bool = True) -> list[Offer]:
        standing, teacher = self.standing(), self.teacher
        findings = standing.findings
        if standing.stage == "finished":
            return []
        if findings and len(findings.waiting):
            return [Offer(row, AT_RANDOM) for row in findings.rows[findings.waiting[:n]].tolist()]
        n = min(n, standing.bound - standing.allowed)  # No label lowers the bound by more than 1.
        if findings:
            return [Offer(row, TO_MEND) for row in standing.to_mend()[:n].tolist()]
        n = min(n, max(_LARGEST_FIRST_BATCH, (self.n_rows - standing.n_open) // 2))
        rows = self._more_copies()[:n]
        if len(rows) < n:
            left = n - len(rows)
            picked = teacher.pick(left) if with_model else teacher.pick_without_model(left, [])
            rows += [row for row in picked if row not in rows]
        rows = rows or np.flatnonzero(standing.is_offered)[:n].tolist()
        return [Offer(row, TO_LEARN) for row in rows]

    def _more_copies(self) -> list[int]:
        """Return copies of rows so common that the model, or one label, is too little to go by."""
        standing, original, rows = self.standing(), self.pool.original, []
        sizes = np.bincount(original, ~self.pool.is_blank)
        wanted = np.minimum(1 + 2 * sizes // max(standing.allowed, 10), _MOST_COPIES_TAUGHT)
        for common in np.flatnonzero(wanted > 1).tolist():
            copies = np.flatnonzero(original == common)
            n_asked = int((~standing.is_offered[copies]).sum())
            is_due = n_asked or standing.n_asked >= _LABELS_BEFORE_COPIES
            if is_due and n_asked < wanted[common]:
                order = shuffled(self.pool.keys, copies, self.store.settings["seed"])
                rows += order[standing.is_offered[order]][: int(wanted[common]) - n_asked].tolist()
        return rows

    def answers(self) -> RowAnswers | None:
        checking, live = self.standing().checking, self.teacher.answers()
        return checking.answers(live) if checking else live

    def hidden_rows(self) -> list[int]:
        standing = self.standing()
        findings = standing.findings
        if not findings or standing.stage == "finished":
            return []
        return list(findings.rows[findings.is_drawn & findings.is_open].tolist())

    def mark_changes(self, changes: Mapping[int, Entry]) -> Mapping[int, Entry]:
        return self._checks.marked(changes)

    # Estimating

    def estimate(self) -> None:
        with self.teacher.lock:
            surveyed, standing = self.teacher.answers(), self.standing()
            tolerance, risk = self.current_tolerance(), check_plan.risk_of(self._checks.next_number)
            is_new = self.teacher.new_rows()[self.pool.original]
            guesses = self.teacher.current_guesses()
        answers = surveyed
        if guesses:
            factor = self.teacher.confirmations.doubt_factor(guesses, standing.is_open, tolerance)
            answers = replace(guesses.answers, doubt_factor=factor)
        outlook = Outlook.of(answers, standing, is_new, self.n_rows, tolerance) if answers else None
        anew = outlook.labels_left(standing.allowed, risk) if outlook else 0
        with self.teacher.lock, suppress(NotSavedError):  # The next label will say so.
            is_same_goal = (standing.allowed, tolerance) == (
                self.standing().allowed,
                self.current_tolerance(),
            )
            if surveyed is not self.teacher.answers() or not is_same_goal:
                return
            self._outlook, self._forecast = outlook, None
            if not (answers and outlook):
                return
            self._forecast = standing.allowed, outlook.n_labels + anew
            progress = self.advise()
            if progress.predicted_estimate is not None:
                n_labels = self.n_rows - self.standing().n_open
                self.store.file.put_point(Point(n_labels, progress.predicted_estimate))
            if progress.stage == "checking" and self._is_better_anew(anew):
                self._checks.follow(None)
            if self.standing().stage == "teaching" and self._is_ready(answers, outlook):
                self._freeze(answers, outlook)

    def _is_ready(self, answers: RowAnswers, outlook: Outlook) -> bool:
        standing = self.standing()
        if not answers.is_known[standing.is_open].all() or self._more_copies():
            return False
        is_exhausted = not self.teacher.new_rows().any()
        return is_exhausted or outlook.is_ready(standing.allowed, self.store.file.curve)

    def _freeze(self, answers: RowAnswers, outlook: Outlook) -> None:
        """Start a check, unless labelling the rest would be as quick."""
        standing, tolerance = self.standing(), self.current_tolerance()
        number = self._checks.next_number
        rows = np.flatnonzero(standing.is_offered)
        doubts = answers.doubts(tolerance)[rows]
        order = np.lexsort([self.pool.keys[rows], doubts])
        hidden, risk = outlook.planned(standing.allowed), check_plan.risk_of(number)
        cut_at = check_plan.cheapest(doubts[order], hidden, risk).cut_at
        plan = check_plan.exact_plan(len(rows), cut_at, hidden, risk)
        if plan.draws:
            facts = {"id": self._checks.next_id, "number": number, "allowed": standing.allowed}
            check = SavedCheck.freeze(self.store, answers, rows[order], tolerance, plan, **facts)
            self._checks.start(check)

    def _is_better_anew(self, anew: int) -> bool:
        """Tell whether to give up the frozen answers, as after a poor check or a higher goal."""
        standing = self.standing()
        findings = standing.findings
        assert findings
        is_as_planned = standing.allowed == findings.check.allowed and not len(standing.unfrozen)
        if is_as_planned and len(findings.waiting):
            return False
        if standing.n_skipped > standing.allowed / 2:  # A new check would be short of room too.
            return False
        return _is_far_more(findings.labels_left(standing.allowed, standing.n_skipped), anew)

    # Advising

    def advise(self) -> Progress:
        standing, mistakes = self.standing(), self._mistakes()
        n_open, aims = standing.n_open, (self.required_share, self.tolerance)
        predicted_estimate = None
        # The mistakes of skipped rows are only guessed, so those rows must be the minority.
        if mistakes is not None and 2 * standing.n_skipped < n_open:
            predicted_estimate = 1 - mistakes / n_open
        return Progress(
            stage=standing.stage,
            advice=self._advice(),
            promise=statements.promise(self.n_rows, n_open, standing.bound, *aims),
            warnings=self._warnings() if n_open else (),
            is_proved=standing.is_proved,
            labels_left=self._labels_left(),
            estimate=None if mistakes is None else 1 - mistakes / self.n_rows,
            predicted_estimate=predicted_estimate,
        )

    def labels_for(self, share: float) -> int | None:
        """Forecast the labels that another goal would take from here."""
        standing, allowed = self.standing(), statements.allowed_mistakes(self.n_rows, share)
        if allowed == standing.allowed:
            return self._labels_left()
        quickest, outlook = standing.quickest_check(allowed), self._outlook
        if standing.n_open <= allowed or (quickest and not quickest[0]):
            return 0
        if standing.n_skipped > allowed:  # Some of those need a label, and so do all the others.
            return standing.n_open - allowed
        if not (outlook and outlook.is_worth_showing):
            return standing.with_skips(quickest[0]) if quickest else None
        anew = max(1, outlook.labels_left(allowed, check_plan.risk_of(self._checks.next_number)))
        if quickest and not _is_far_more(quickest[0], anew):
            return standing.with_skips(quickest[0])
        return standing.with_skips(anew)

    def _labels_left(self) -> int | None:
        standing, outlook = self.standing(), self._outlook
        if standing.stage == "finished":
            return 0
        if standing.findings:
            left = standing.findings.labels_left(standing.allowed, standing.n_skipped)
            return standing.with_skips(max(1, left))
        if not (outlook and outlook.is_worth_showing and self._forecast):
            return None
        allowed, in_all = self._forecast
        left = max(1, in_all - (self.n_rows - standing.n_open))
        return standing.with_skips(left) if allowed == standing.allowed else None

    def _mistakes(self) -> float | None:
        standing, outlook = self.standing(), self._outlook
        findings, skipped = standing.findings, _SKIPPED_WRONG * standing.n_skipped
        if findings:
            unfrozen = float(findings.chances.mean()) * len(standing.unfrozen)
            return min(findings.mistakes() + unfrozen + skipped, standing.bound)
        if not standing.n_open:
            return 0
        if not (outlook and outlook.is_worth_showing):
            return None
        return min(outlook.mistakes + skipped, standing.n_open)

    def _advice(self) -> str:
        standing = self.standing()
        findings = standing.findings
        if standing.is_proved:
            goal = statements.percent(self.required_share)
            return f"Your goal of {goal} is proved. Export your file."
        if standing.stage == "finished" or standing.n_skipped > standing.allowed:
            return statements.too_many_skipped(
                standing.n_skipped, standing.allowed, self.required_share
            )
        if not findings:
            return statements.TEACHING
        if len(findings.waiting):
            return statements.drawing(len(findings.waiting), len(findings.check.draws))
        return statements.mending(len(standing.unfrozen), standing.n_skipped)

    def _warnings(self) -> tuple[str, ...]:
        standing = self.standing()
        if standing.checking and standing.findings:
            return standing.checking.warnings(standing.findings)
        return self._outlook.warnings if self._outlook else ()


def _is_far_more(going_on: int, anew: int) -> bool:
    """Tell whether a new check would save enough labels to outweigh the error of both forecasts."""
    return going_on > 1.5 * anew + 30

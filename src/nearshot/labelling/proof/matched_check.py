"""A saved check, matched with the input's rows and the names of the classes as they are now."""

from typing import NamedTuple

import numpy as np

from nearshot.labelling.proof import weaknesses
from nearshot.labelling.proof.findings import Findings
from nearshot.labelling.proof.saved_check import SavedCheck
from nearshot.labelling.row_keys import RowIndices
from nearshot.labelling.storage.class_renames import Renames, apply_renames, classes_in_values
from nearshot.labelling.storage.label_file import Entry, Mark
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.targets.notation import Array


class _RenamedPredictions(NamedTuple):
    """A check's frozen predictions under the classes' present names, and what they alone show."""

    values: Array
    typical_value: Array
    """The best constant prediction, such as the commonest class, as an array of one item."""
    warnings: list[str]


class MatchedCheck:
    """A saved audit of predictions, tied to where its rows are now and to today's class names.

    `check` holds the predictions, the surest first, and the random sample that audits them. `rows`
    holds the present position in the input of each prediction's row, or −1 if that is gone. `store`
    supplies the labels, and the renames of classes since.
    """

    def __init__(self, check: SavedCheck, rows: RowIndices, store: LabelStore) -> None:
        self.check = check
        self._rows = rows
        self._store = store
        self._places = np.full(len(store.input_rows), -1)
        """For each row of the input, its place in the check, or −1."""
        self._places[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
        self._cached_names: Renames | None = None
        self._cached_predictions: _RenamedPredictions | None = None

    @property
    def is_frozen(self) -> Array:
        """Return a mask of the input's rows whose predictions this check saved for auditing."""
        return np.asarray(self._places >= 0)

    def judge(self, n_open: int) -> Findings | None:
        """Compare the predictions that this check saved for auditing with the present labels.

        Return None if the check is no longer valid. That is so if the task or the tolerance for
        numbers has changed, removing a class left a row with no prediction, most of its two or more
        labelled rows have left the input, or the labels disprove its bound on the mistakes.
        `n_open` counts the input's unlabelled rows.
        """
        check, store = self.check, self._store
        if check.task != store.kind.task:
            return None
        if store.settings.get("tolerance") not in (check.chosen_tolerance, check.tolerance):
            return None
        predictions = self._present_predictions()
        if predictions is None:
            return None
        findings = Findings(check, self._rows, self._places, predictions.values, store, n_open)
        # If most of its labelled rows are gone, the input holds another batch of rows.
        n_labelled = len(findings.labelled_places)
        n_gone = int((findings.is_labelled & (self._rows < 0)).sum())
        is_other_batch = n_labelled > 1 and 2 * n_gone > n_labelled
        return None if is_other_batch or findings.is_refuted else findings

    def make_mark(self, row: int, entry: Entry, turn: int) -> Mark:
        """Return the note to save with a row's new `entry`, for this audit of the predictions.

        It holds the index of the row's prediction among the audited ones, whether that prediction
        matches the new label, and `turn`, a number that rises with each change. With no label or no
        prediction, it counts as a match.
        """
        kind, check = self._store.kind, self.check
        place = int(self._places[row])
        predictions = self._present_predictions() if check.task == kind.task else None
        is_right = True  # With nothing to compare, the mark must not record a mistake.
        if place >= 0 and predictions is not None and entry.value is not None:
            label = kind.notation.from_json([entry.value])
            prediction = predictions.values[[place]]
            is_right = bool(kind.scorer.are_right(label, prediction, check.tolerance)[0])
        return Mark(check.id, place if place >= 0 else None, is_right, turn)

    def warnings(self, findings: Findings) -> tuple[str, ...]:
        """Return sentences on what is weak about the audited predictions, such as a missed class.

        They go by the model's own probabilities, and by the labels of the random sample in
        `findings`.
        """
        kind = self._store.kind
        predictions = self._present_predictions()
        if predictions is None:
            return ()
        is_drawn = findings.is_drawn[findings.labelled_places]
        drawn_labels = findings.labels[is_drawn]
        baseline = predictions.typical_value.repeat(len(drawn_labels))
        baseline_is_right = kind.scorer.are_right(drawn_labels, baseline, self.check.tolerance)
        model_is_right = ~findings.is_wrong[findings.labelled_places[is_drawn]]
        warnings = predictions.warnings
        if weaknesses.fails_to_beat_baseline(model_is_right, baseline_is_right):
            warnings = [weaknesses.describe_no_better(kind, predictions.typical_value), *warnings]
        return tuple(dict.fromkeys(warnings))

    def overlay_predictions(self, findings: Findings, live: RowAnswers | None) -> RowAnswers:
        """Return a prediction for each row, preferring those that this check saved for auditing.

        The other rows get the latest model's, from `live`, or none if that is None. `findings` must
        be this check's, and supplies its predictions under the classes' present names.
        """
        uncertainty, is_present = self.check.uncertainty, self._rows >= 0
        if live is None:
            # Any values of the right type will do for rows that are marked as not known.
            filler = np.zeros(len(self._places), dtype=np.int64)
            is_known = np.zeros(len(self._places), dtype=bool)
            filler_uncertainty = {name: column[filler] for name, column in uncertainty.items()}
            live = RowAnswers(
                self._store.kind, is_known, findings.values[filler], filler_uncertainty, {}
            )
        return live.with_rows_replaced(
            self._rows[is_present],
            findings.values[is_present],
            {name: column[is_present] for name, column in uncertainty.items()},
        )

    def _present_predictions(self) -> _RenamedPredictions | None:
        """Return the predictions that are being audited, under the classes' present names.

        They come with their commonest value (for numbers, the median) and any warnings about them.
        The result is None if removing a class left some row with no prediction. It is cached until
        a class is renamed, merged or removed.
        """
        names = self._store.settings["frozen_names"].get(str(self.check.id))
        if names != self._cached_names:
            self._cached_predictions = None if names is None else self._rename_predictions(names)
            self._cached_names = names
        return self._cached_predictions

    def _rename_predictions(self, names: Renames) -> _RenamedPredictions | None:
        """Return the predictions that this check saved for auditing, with their classes renamed.

        `names` maps each class of that time to its present name, or to None if it was removed. The
        predictions come with their most typical value and any warnings about them. The result is
        None if a removal leaves some row with no prediction.
        """
        kind, check = self._store.kind, self.check
        changed = {old: new for old, new in names.items() if old != new}
        entries = check.values
        if changed.keys() & classes_in_values(kind, entries):
            entries = [apply_renames(kind, entry, changed) for entry in entries]
        if None in entries:
            return None

        expected_counts: dict[str, float] = {}
        for old_name, count in check.totals.items():
            name = changed.get(old_name, old_name)
            if name is not None:
                expected_counts[name] = expected_counts.get(name, 0) + count
        values = kind.notation.from_json(entries)
        warnings = weaknesses.find_weaknesses(kind, values, check.doubts, expected_counts)
        return _RenamedPredictions(values, kind.scorer.typical_value(values), warnings)

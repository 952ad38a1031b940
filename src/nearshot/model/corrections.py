"""Giving a model more examples, where a later label for the same text or image replaces the old.

Equal rows of a table with no text may rightly have different labels, so they are all kept.
Conflicts among the new rows are kept too, since none of them is later than another.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearshot.data.cells import fold_case, format_cell, format_cells
from nearshot.data.matching import assign_row_ids, select_columns
from nearshot.data.table import Table
from nearshot.features.columns import CategoryColumn, ChoicesColumn, Column, EncodedColumn
from nearshot.model.model import Model
from nearshot.model.options import Options
from nearshot.model.training_set import TrainingSet
from nearshot.notices import Notice, collect_notices, notify
from nearshot.targets.notation import Array
from nearshot.wording import quote

_RowKeys = Sequence[Hashable | None]
"""A key for each row, which is equal for rows that are the same. None matches no other row."""

_MAX_PATH_LENGTH = 200
"""How many characters of an image's path a notice quotes."""


class LabelsCorrected(Notice):
    """New rows have replaced some of a model's examples, which had other labels."""

    source: str
    examples: int
    first: str
    """Where the first correction is among the new rows, such as "line 7"."""
    says = (
        "{source:prefix}the later label replaces the earlier one for {examples:#example} that the "
        "model had already, starting at {first}."
    )
    severity = "note"


class ClassesGone(Notice):
    """Corrections have left some classes with no example, and the model has dropped them."""

    labels: list[Any]
    says = "These classes are gone, as their last examples were corrected: {labels:list}."


@dataclass(frozen=True)
class ExampleUpdate:
    """A planned change to a model's examples: which new rows to add, and which examples to drop.

    Plan one with `from_new_rows`, and carry it out with `refit` or `condition`.
    """

    model: Model
    """The model before the change."""
    new_rows: TrainingSet
    """All the new rows, with their labels."""
    training_set: TrainingSet
    """The examples after the change: the kept ones, and then the added ones."""
    kept: NDArray[np.int64]
    """The positions, among the model's examples, of those that stay."""
    added: NDArray[np.int64]
    """The positions, among the new rows, of those that become examples."""
    corrections: NDArray[np.int64]
    """The positions, among the new rows, of those that replace an example."""

    @classmethod
    def from_new_rows(
        cls, model: Model, options: Options, new_rows: TrainingSet, *, repeats: bool = False
    ) -> Self:
        """Work out which of `new_rows` to add to a model, and which of its examples they replace.

        A new row is a correction, and replaces an example, if it has text or an image, and the same
        cells in every column that the model could use (case and spacing aside), but another label.
        `options` supplies only the kind of target. The new rows' columns must match the examples'
        already. `repeats` says that the new rows include the examples again, as a file that the
        model filled in does. Such repeats are not added twice, and one whose label has changed is a
        correction even if it holds no text.
        """
        comparison = _compare_with_examples(model, new_rows, repeats=repeats)
        kept = np.flatnonzero(~comparison.is_outdated)
        added = np.flatnonzero(~comparison.is_repeat)
        old = model.training_set
        training_set = old.take(kept).with_rows_added(
            new_rows.table.take(added), new_rows.y[added], options.kind
        )

        # People correct the answers that look wrong, which is no random sample.
        is_new_row_random = new_rows.random_sample_mask & ~comparison.is_correction
        at_random = np.append(old.random_sample_mask[kept], is_new_row_random[added])
        if at_random.all():
            training_set = replace(training_set, at_random=None, marks_only_corrections=False)
        else:
            only_corrections = old.counts_additions_as_random and bool(
                new_rows.random_sample_mask[added].all()
            )
            training_set = replace(
                training_set, at_random=at_random, marks_only_corrections=only_corrections
            )
        corrections = np.flatnonzero(comparison.is_correction)
        return cls(model, new_rows, training_set, kept, added, corrections)

    @property
    def n_replaced(self) -> int:
        """Return how many of the model's examples are dropped because a new row relabels them."""
        return len(self.model.training_set.y) - len(self.kept)

    def refit(self, options: Options, expected: Array | None = None) -> Model:
        """Return a model that is tuned afresh on the updated examples, and report replaced labels.

        `options` are the choices for that fit. `expected` holds further values of the target, whose
        classes are to exist with no example.
        """
        new_model = self.model.refit(options, self.training_set, self._classes_to_keep(expected))
        if self.n_replaced:
            self._report_corrections(new_model)
        return new_model

    def condition(self, expected: Array | None = None) -> Model:
        """Return a model of the updated examples that reuses the tuned settings where it can.

        It is tuned afresh in a few cases, such as when tuning saw under 8 examples, or a new number
        is outside the domain of the target's transform. The user is told of any labels that were
        replaced. `expected` holds further values of the target, whose classes are to exist with no
        example.
        """
        model = self.model
        if not self.n_replaced:
            new_rows = self.new_rows
            return model.with_examples_added(
                new_rows.table, new_rows.y, expected, new_rows.random_sample_mask
            )

        expected = model.include_unseen_classes(model.options, self._classes_to_keep(expected))
        new_model = model.with_examples_replaced(model.options, self.training_set, expected)
        if new_model.tuning is model.tuning:
            examples = new_model.examples
            is_added = examples.positions >= len(self.kept)
            model.report_need_for_tuning(examples.x[is_added], len(examples))
        self._report_corrections(new_model)
        return new_model

    def _classes_to_keep(self, expected: Array | None) -> Array | None:
        """Return the labels whose classes are to exist after the update even with no example.

        That is usually just `expected`, the caller's own list. A class whose last example was
        relabelled is often a typing slip, and its name would go on drawing predictions. So the old
        labels are added only if too few classes would be left to fit a model.
        """
        if not self.n_replaced:
            return expected
        options = self.model.options
        notation = options.kind.notation
        without_examples = self.model.include_unseen_classes(options, expected)
        remaining = options.append_named_classes(
            notation.concatenate(self.training_set.y, without_examples)
        )
        if notation.is_enough_to_fit(remaining):
            return expected
        return notation.concatenate(self.model.training_set.y, expected)

    def _report_corrections(self, new_model: Model) -> None:
        """Give notice of the replaced labels, and of any old classes that `new_model` lacks."""
        source = self.new_rows.table.source
        notify(LabelsCorrected(source, self.n_replaced, self._locate_first_correction()))
        coder = new_model.examples.coder
        remaining = {format_cell(label) for label in coder.labels.tolist()}
        old_labels = sorted(coder.notation.labels_in(self.model.training_set.y))
        gone = [label for label in old_labels if format_cell(label) not in remaining]
        if gone:
            notify(ClassesGone(gone))

    def _locate_first_correction(self) -> str:
        """Return where the first new row that relabels an example is, such as "line 7".

        Without line numbers, this gives its image's path or else its position among the new rows.
        """
        row = int(self.corrections[0])
        table = self.new_rows.table
        if table.lines is not None:
            return f"{table.origin.row_noun} {table.lines[row]}"
        provenance = self.new_rows.provenance
        if provenance and "path" in provenance.display_frame.columns:
            return quote(provenance.display_frame["path"][row], _MAX_PATH_LENGTH)
        return f"new row {row}"


class _LabelComparison:
    """A record of which examples are outdated, and which new rows repeat or correct an example.

    `old_y` and `new_y` are the labels of the examples and of the new rows. `repeats` says that the
    new rows include the examples again. The record is three masks, `is_outdated`, `is_repeat` and
    `is_correction`, which are all false until `compare` marks them.
    """

    def __init__(self, old_y: Array, new_y: Array, *, repeats: bool) -> None:
        self._old_labels = old_y.tolist()
        self._new_labels = new_y.tolist()
        self._repeats = repeats
        self.is_outdated = np.zeros(len(old_y), dtype=bool)
        """Whether a new row replaces each example."""
        self.is_repeat = np.zeros(len(new_y), dtype=bool)
        """Whether each new row is an example over again, with the same label."""
        self.is_correction = np.zeros(len(new_y), dtype=bool)
        """Whether each new row replaces an example."""

    def compare(self, old_keys: _RowKeys, new_keys: _RowKeys, *, later_label_wins: bool) -> None:
        """Mark the examples that new rows replace, and the new rows that repeat or correct one.

        `old_keys` and `new_keys` identify the examples and the new rows by their content, and rows
        with equal keys have their labels compared. With `later_label_wins`, if a key's new rows and
        examples have different sets of labels, all those examples are replaced, apart from any that
        are paired off as repeats. Otherwise each new row replaces one example at most, and only if
        the new rows are known to include the examples again.
        """
        old_rows_by_key = _rows_by_key(old_keys)
        for key, new_rows in _rows_by_key(new_keys).items():
            old_rows = old_rows_by_key.get(key, [])
            old_labels = {self._old_labels[row] for row in old_rows}
            new_labels = {self._new_labels[row] for row in new_rows}

            changed_rows = new_rows
            if self._repeats:
                old_rows, changed_rows = self._remove_equal_pairs(old_rows, new_rows)
                self.is_repeat[list(set(new_rows) - set(changed_rows))] = True

            if later_label_wins and old_labels != new_labels:
                outdated_rows = old_rows
            elif self._repeats:
                # Each changed row of a repeating file stands for one example at most.
                outdated_rows = old_rows[: len(changed_rows)]
            else:
                outdated_rows = []

            if outdated_rows:
                self.is_outdated[outdated_rows] = True
                # If no row is changed, it is the repeats that overrule the other examples.
                self.is_correction[changed_rows or new_rows] = True

    def _remove_equal_pairs(
        self, old_rows: list[int], new_rows: list[int]
    ) -> tuple[list[int], list[int]]:
        """Pair off old and new rows with equal labels, and return the old and new ones left over.

        The lists hold positions among the existing examples and among the new rows. Each new row
        takes the earliest old row that is still free.
        """
        free_by_label = defaultdict(list)
        for row in reversed(old_rows):
            free_by_label[self._old_labels[row]].append(row)
        unpaired_new = []
        for row in new_rows:
            partners = free_by_label[self._new_labels[row]]
            if partners:
                partners.pop()
            else:
                unpaired_new.append(row)
        unpaired_old = sorted(row for rows in free_by_label.values() for row in rows)
        return unpaired_old, unpaired_new


def _compare_with_examples(
    model: Model, new_rows: TrainingSet, *, repeats: bool
) -> _LabelComparison:
    """Match `new_rows` with a model's examples, to find the labels that they repeat or correct.

    The result marks the examples that are replaced, and the new rows that repeat or correct one.
    Only rows with text or an image are matched, by their cells. If `repeats` says that the new rows
    include the examples again, rows with neither are matched too.
    """
    old = model.training_set
    comparison = _LabelComparison(old.y, new_rows.y, repeats=repeats)
    # One text from two wards is two examples, even while the model makes no use of the ward.
    used = model.featurizer.columns or ()
    columns = [
        column
        for column in model.candidate_columns
        if column in used or new_rows.table.find_column(column.name)
    ]
    old_table, new_table = map(model.featurizer.clean_texts, (old.table, new_rows.table))
    old_keys, new_keys = _content_keys(columns, old_table, new_table)
    comparison.compare(old_keys, new_keys, later_label_wins=True)
    if repeats:
        old_ids, new_ids = assign_row_ids(old.table, new_rows.table)
        comparison.compare(
            _ids_of_unkeyed_rows(old_ids, old_keys),
            _ids_of_unkeyed_rows(new_ids, new_keys),
            later_label_wins=False,
        )
    return comparison


def _ids_of_unkeyed_rows(row_ids: NDArray[np.int64], keys: _RowKeys) -> _RowKeys:
    """Return fallback keys for matching rows: each row's ID, where its entry in `keys` is None.

    `row_ids` holds a number that identical rows share. A row that has a key, made from its text or
    image, was matched by that already, and gets None.
    """
    return [int(row_id) if key is None else None for row_id, key in zip(row_ids, keys, strict=True)]


def _rows_by_key(keys: _RowKeys) -> dict[Hashable, list[int]]:
    """Return the positions of the rows that have each key, leaving out rows whose key is None."""
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        if key is not None:
            rows[key].append(row)
    return rows


def _content_keys(
    columns: Sequence[Column], old_table: Table, new_table: Table
) -> tuple[_RowKeys, _RowKeys]:
    """Return the keys of the old rows and of the new, which are equal for equal content.

    A key is a tuple of the row's normalised cells in `columns`. It is None, which matches nothing,
    if the row has no text or image.
    """
    is_encoded = [isinstance(column, EncodedColumn) for column in columns]
    if not any(is_encoded) or not len(old_table):
        return [None] * len(old_table), [None] * len(new_table)

    def make_keys(table: Table) -> _RowKeys:
        """Return each row's normalised cells as a tuple, or None if it has no text or image."""
        table = select_columns(table, [column.name for column in columns])
        rows = zip(*(_normalise_cells(column, table) for column in columns), strict=True)
        return [cells if any(compress(cells, is_encoded)) else None for cells in rows]

    with collect_notices():  # The fit reads these cells again, and reports on them then.
        return make_keys(old_table), make_keys(new_table)


def _normalise_cells(column: Column, table: Table) -> Sequence[Hashable]:
    """Return a column's cells in a form that ignores what a spreadsheet or a keyboard may change.

    Words are case-folded, and other cells are read as numbers.
    """
    if isinstance(column, EncodedColumn | CategoryColumn | ChoicesColumn):
        return [fold_case(text) for text in format_cells(table.columns[column.name])]
    numbers = column.read(table)[:, 0]
    return list(np.nan_to_num(numbers, nan=np.inf))  # NaN would not equal itself.

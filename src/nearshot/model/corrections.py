"""Giving a model more examples, where a later label for the same text or image replaces the old.

Equal rows of a table with no text may rightly have different labels, so they are all kept.
Conflicts among the new rows are kept too: none of them is later than another.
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
from nearshot.notices import Notice, collected, notify
from nearshot.targets.notation import Array
from nearshot.wording import quote

Mask = NDArray[np.bool_]
Keys = Sequence[Hashable | None]
"""Equal for rows that are the same. None is the same as no other row."""


class LabelsCorrected(Notice):
    source: str
    examples: int
    first: str
    says = (
        "{source:prefix}the later label replaces the earlier one for {examples:#example} that the "
        "model had already, starting at {first}."
    )
    severity = "note"


class ClassesGone(Notice):
    labels: list[Any]
    says = "These classes are gone, as their last examples were corrected: {labels:list}."


@dataclass(frozen=True)
class Update:
    """A model's examples together with new ones, less those that the new ones correct."""

    model: Model
    more: TrainingSet
    given: TrainingSet
    """The kept examples, and then the added ones."""
    kept: NDArray[np.int64]
    """Positions among the model's examples."""
    added: NDArray[np.int64]
    corrections: NDArray[np.int64]
    """Both are positions among the new rows."""

    @classmethod
    def of(
        cls, model: Model, options: Options, more: TrainingSet, *, repeats: bool = False
    ) -> Self:
        """Work out what new rows, whose table is `matched` already, add and replace.

        A file that was filled in `repeats` the examples. Those are not added again, and one whose
        label has changed is corrected even if it holds no text.
        """
        old = model.training_set
        is_outdated, is_repeat, is_correction = _compare(model, more, repeats)
        kept, added = np.flatnonzero(~is_outdated), np.flatnonzero(~is_repeat)
        given = old.take(kept).with_rows_added(more.table.take(added), more.y[added], options.kind)
        # People correct the answers that look wrong, which is no random sample.
        sample = np.append(old.sample[kept], (more.sample & ~is_correction)[added])
        is_stream = old.takes_more_as_random and bool(more.sample[added].all())
        given = replace(
            given,
            at_random=None if sample.all() else sample,
            marks_only_corrections=is_stream and not sample.all(),
        )
        return cls(model, more, given, kept, added, np.flatnonzero(is_correction))

    @property
    def n_replaced(self) -> int:
        return len(self.model.training_set.y) - len(self.kept)

    def refit(self, options: Options, expected: Array | None = None) -> Model:
        """Return a fresh fit on the updated examples. `expected` classes need no example."""
        return self._reported(self.model.refit(options, self.given, self._classes(expected)))

    def condition(self, expected: Array | None = None) -> Model:
        """Return the model of the updated examples, with the settings that it has."""
        old = self.model
        if not self.n_replaced:
            return old.with_examples_added(self.more.table, self.more.y, expected, self.more.sample)
        expected = old.with_unseen_classes(old.options, self._classes(expected))
        new = old.with_examples_replaced(old.options, self.given, expected)
        if new.tuning is old.tuning:
            rows = new.examples.positions >= len(self.kept)
            old.report_untuned(new.examples.x[rows], len(new.examples))
        return self._reported(new)

    def _classes(self, expected: Array | None) -> Array | None:
        """Return the classes to keep without an example.

        One that was corrected away is often a typing slip, and its name would go on drawing
        answers. So it stays only if too few classes would be left to learn from.
        """
        if not self.n_replaced:
            return expected
        options = self.model.options
        others = self.model.with_unseen_classes(options, expected)
        if options.kind.notation.is_enough_to_fit(
            options.with_classes(options.kind.notation.concatenate(self.given.y, others))
        ):
            return expected
        return options.kind.notation.concatenate(self.model.training_set.y, expected)

    def _reported(self, new: Model) -> Model:
        if not self.n_replaced:
            return new
        table, row = self.more.table, self.corrections[0]
        first = f"new row {row}"
        if table.lines is not None:
            first = f"{table.origin.row_noun} {table.lines[row]}"
        elif (origin := self.more.provenance) and "path" in origin.shown.columns:
            first = quote(origin.shown["path"][int(row)], 200)
        notify(LabelsCorrected(table.source, self.n_replaced, first))
        coder = new.examples.coder
        remaining = set(map(format_cell, coder.labels.tolist()))
        earlier = sorted(coder.notation.labels_in(self.model.training_set.y))
        gone = [label for label in earlier if format_cell(label) not in remaining]
        if gone:
            notify(ClassesGone(gone))
        return new


def _compare(model: Model, more: TrainingSet, repeats: bool) -> tuple[Mask, Mask, Mask]:
    """Return which examples are outdated, and which new rows are repeats and corrections."""
    old, columns = model.training_set, model.featurizer.columns or ()
    is_outdated = np.zeros(len(old.y), dtype=bool)
    is_repeat, is_correction = np.zeros((2, len(more.y)), dtype=bool)
    old_y, new_y = old.y.tolist(), more.y.tolist()

    def settle(old_keys: Keys, new_keys: Keys, later_wins: bool) -> None:
        held = _rows_by_key(old_keys)
        for key, new_rows in _rows_by_key(new_keys).items():
            old_rows = held.get(key, [])
            differ = {old_y[row] for row in old_rows} != {new_y[row] for row in new_rows}
            changed = new_rows
            if repeats:
                old_rows, changed = _unpaired(old_rows, old_y, new_rows, new_y)
                is_repeat[list(set(new_rows) - set(changed))] = True
            if not (later_wins and differ):
                # Each changed row of a repeating file stands for one example at most.
                old_rows = old_rows[: len(changed) if repeats else 0]
            if old_rows:
                is_outdated[old_rows] = True
                is_correction[changed or new_rows] = True

    keys = _content_keys(columns, old.table, more.table)
    settle(*keys, later_wins=True)
    if repeats:
        # Rows with no text are known by all their cells.
        old_ids, new_ids = (
            [int(one) if key is None else None for one, key in zip(ids, own, strict=True)]
            for ids, own in zip(assign_row_ids(old.table, more.table), keys, strict=True)
        )
        settle(old_ids, new_ids, later_wins=False)
    return is_outdated, is_repeat, is_correction


def _rows_by_key(keys: Keys) -> dict[Hashable, list[int]]:
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        if key is not None:
            rows[key].append(row)
    return rows


def _unpaired(
    old_rows: list[int], old_y: list[Any], new_rows: list[int], new_y: list[Any]
) -> tuple[list[int], list[int]]:
    """Return the old and the new rows that are left once those with equal labels are paired."""
    waiting, changed = defaultdict(list), []
    for row in reversed(old_rows):
        waiting[old_y[row]].append(row)
    for row in new_rows:
        if waiting[new_y[row]]:
            waiting[new_y[row]].pop()
        else:
            changed.append(row)
    return sorted(row for rows in waiting.values() for row in rows), changed


def _content_keys(columns: Sequence[Column], old: Table, new: Table) -> tuple[Keys, Keys]:
    """Key each row by the columns that the model reads, or by None if it has no text or image."""
    are_encoded = [isinstance(column, EncodedColumn) for column in columns]
    if not (any(are_encoded) and len(old)):
        return [None] * len(old), [None] * len(new)

    def keys(table: Table) -> Keys:
        table = select_columns(table, [column.name for column in columns])
        rows = zip(*(_meanings(column, table) for column in columns), strict=True)
        return [row if any(compress(row, are_encoded)) else None for row in rows]

    with collected():  # The fit reads these cells again, and reports on them then.
        return keys(old), keys(new)


def _meanings(column: Column, table: Table) -> Sequence[Hashable]:
    """Return each cell without what a spreadsheet or a keyboard may change."""
    if isinstance(column, EncodedColumn | CategoryColumn | ChoicesColumn):
        return list(map(fold_case, format_cells(table.columns[column.name])))
    return list(np.nan_to_num(column.read(table)[:, 0], nan=np.inf))

"""Finding stored rows again, in an input that may have been sorted, edited or saved anew.

A label on the wrong row is far worse than one that is reported as unmatched. So a row is found in
only two ways. It still has all its cells; or it has an ID or other cells that no other row had
when it was stored, and that no other row has now.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nearshot.labelling.storage.column_matching import ColumnNames
from nearshot.labelling.storage.comparison import Comparison
from nearshot.labelling.storage.edited_rows import find_edited_rows
from nearshot.labelling.storage.input_rows import InputRows
from nearshot.labelling.storage.label_file import StoredRow
from nearshot.labelling.storage.unchanged_rows import find_unchanged_rows


class RowMatches(NamedTuple):
    """Where the stored rows and their columns are in the input."""

    rows: dict[int, StoredRow]
    """The stored rows that were found, by their position in the input."""
    column_names: ColumnNames
    """The input's name for each stored column that it still has."""
    opening: int
    """The number to record with rows from here on. No row that is missing from the input has it."""


def match_stored_rows(
    stored_rows: Sequence[StoredRow], input_rows: InputRows, input_labels: Mapping[int, Any]
) -> RowMatches:
    """Find the rows that were saved with the labels in an input that may have been edited since.

    A doubtful row is left unmatched, but identical rows may stand in for each other. `input_labels`
    are the input's own labels, by position, which help to tell equal rows apart. The result holds
    the saved rows by their present positions, the present name of each saved column, and an ID for
    this version of the input.
    """
    comparisons = _compare_in_groups(stored_rows, input_rows)
    matched: dict[int, StoredRow] = {}
    for comparison in comparisons:
        if not comparison.has_lost_cells:
            all_columns = list(comparison.pairs)
            matched |= find_unchanged_rows(comparison, all_columns, input_labels, matched)
        has_content = set(input_rows.feature_columns) <= set(comparison.pairs)
        if input_rows.are_known_by_content and has_content:
            # A file that was moved or renamed has another path, but the same content.
            matched |= find_unchanged_rows(
                comparison, input_rows.feature_columns, input_labels, matched
            )

    latest_opening = max((stored.record.opening for stored in stored_rows), default=0)
    for comparison in comparisons:
        is_latest = comparison.opening == latest_opening
        matched |= find_edited_rows(comparison, matched, is_latest=is_latest)

    matched_ids = {stored.id for stored in matched.values()}
    has_lost_rows = any(
        stored.record.opening == latest_opening and stored.id not in matched_ids
        for stored in stored_rows
    )
    opening = latest_opening + 1 if has_lost_rows else latest_opening
    return RowMatches(matched, _latest_column_names(comparisons), opening)


def _compare_in_groups(stored_rows: Sequence[StoredRow], input_rows: InputRows) -> list[Comparison]:
    """Group the rows saved with the labels, and return a comparison of each group with the input.

    A group's rows were last seen in the same version of the input, with the same columns. A group
    none of whose columns are in the input now is left out.
    """
    # Where two stored rows claim one row, a label comes before a skip, and then the later one.
    by_precedence = sorted(
        stored_rows, key=lambda stored: (stored.entry.value is None, -stored.entry.stamp)
    )
    groups = defaultdict[tuple[int, frozenset[str]], list[StoredRow]](list)
    for stored in by_precedence:
        groups[stored.record.opening, frozenset(stored.record.cells)].append(stored)
    comparisons = [Comparison(group, input_rows) for group in groups.values()]
    return [comparison for comparison in comparisons if comparison.pairs]


def _latest_column_names(comparisons: Sequence[Comparison]) -> ColumnNames:
    """Map each column name saved with the labels to that column's name in the input now.

    Each of the `comparisons` has such a map, for the rows saved from one version of the input. The
    latest version decides or, among equals, the one with the most rows.
    """
    if not comparisons:
        return {}
    latest = max(
        comparisons, key=lambda comparison: (comparison.opening, len(comparison.stored_rows))
    )
    return latest.column_names

"""Finding the stored rows that the input still has, cell for cell.

That is easy unless the input has several copies of a row. The copies can then be told apart only by
their positions and by the labels that the input itself gives them. So a series of rules, the surest
first, each match the stored rows that they can, and leave the others to the next rule.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from nearshot.labelling.storage.comparison import Comparison
from nearshot.labelling.storage.label_file import StoredRow

_MAX_CHANCE_OF_SAME_ORDER = 1e-3
"""The input kept its order if a shuffle is less likely than this to leave stored rows in place."""
_MIN_SHARE_EXPORTED = 0.2
"""Even an old export holds more than this share of the labels. Fewer may have been typed in."""
_LABEL_RELATIVE_TOLERANCE = 1e-8


class _Claim(NamedTuple):
    """A stored row, and the rows of the input that it could be."""

    stored: StoredRow
    copies: list[int]
    """The positions of the input's rows that equal the stored row. There is at least one.

    Equal stored rows share one list, which may be very long. So whatever is worked out from a list
    is kept under the list's `id`.
    """
    is_in_place: bool
    """Whether the stored row's old position is among the `copies`."""


_Rule = Callable[[_Claim], int | None]
"""A way to choose one of a claim's copies. It gives None where it does not apply."""


def find_unchanged_rows(
    comparison: Comparison,
    columns: Sequence[str],
    input_labels: Mapping[int, Any],
    matched: Mapping[int, StoredRow],
) -> dict[int, StoredRow]:
    """Find the rows saved with the labels that the input still has, unchanged in `columns`.

    `comparison` sets the saved rows beside the input's. The result, like `matched`, maps positions
    in the input to saved rows. Those in `matched` were found already, and neither they nor their
    positions are used again. `input_labels`, the input's own labels by position, help to tell
    identical rows apart.
    """
    claims = _collect_claims(comparison, columns, matched)
    has_kept_order = _has_kept_order(claims, n_rows=len(comparison.input_rows))
    if not has_kept_order:
        claims = _drop_ambiguous_claims(claims, comparison)
    assignment = _CopyAssignment(input_labels, matched, has_kept_order=has_kept_order)
    return assignment.assign(claims)


def is_same_label(first: Any, second: Any) -> bool:
    """Return whether two labels are equal, or are floats within `_LABEL_RELATIVE_TOLERANCE`."""
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=_LABEL_RELATIVE_TOLERANCE)
    return bool(first == second)


def _collect_claims(
    comparison: Comparison, columns: Sequence[str], matched: Mapping[int, StoredRow]
) -> list[_Claim]:
    """Return each saved row with the positions of the input's rows that equal it in `columns`.

    Such a pair is a claim. `comparison` has the rows that were saved with the labels. Those that
    are `matched` already, or equal no row, are left out.
    """
    matched_ids = {stored.id for stored in matched.values()}
    closest_rows = comparison.find_closest_rows(columns)
    copies_as_sets: dict[int, set[int]] = {}
    claims = []
    for stored, copies in zip(comparison.stored_rows, closest_rows, strict=True):
        if not copies or stored.id in matched_ids:
            continue
        if id(copies) not in copies_as_sets:
            copies_as_sets[id(copies)] = set(copies)
        is_in_place = stored.record.position in copies_as_sets[id(copies)]
        claims.append(_Claim(stored, copies, is_in_place))
    return claims


def _has_kept_order(claims: list[_Claim], n_rows: int) -> bool:
    """Return whether the input seems not to have been reordered since the labels were saved.

    Each claim is a saved row with the input's rows that equal it. Each of these must have an equal
    at its old position, and that must have a probability below 0.001 if the input's `n_rows` were
    shuffled.
    """
    probability_if_shuffled = math.prod(len(claim.copies) / n_rows for claim in claims)
    are_in_place = all(claim.is_in_place for claim in claims)
    return are_in_place and probability_if_shuffled < _MAX_CHANCE_OF_SAME_ORDER


def _drop_ambiguous_claims(claims: list[_Claim], comparison: Comparison) -> list[_Claim]:
    """Return the `claims` without those whose matching rows differ in a new column of the input.

    A claim is a row saved with the labels, together with the input's rows that equal it. A column
    is new if `comparison` pairs no saved column with it. It may show that rows which looked equal
    were different, but not which was labelled.
    """
    input_rows = comparison.input_rows
    new_columns = [name for name in input_rows.readings if name not in comparison.pairs]
    if not new_columns:
        return claims
    new_cells = input_rows.select_standardised(new_columns)
    distinct_lists = {id(claim.copies): claim.copies for claim in claims}
    are_equal = {key: new_cells[copies].n_unique() == 1 for key, copies in distinct_lists.items()}
    return [claim for claim in claims if are_equal[id(claim.copies)]]


class _CopyAssignment:
    """A one-to-one matching of rows saved with the labels to the input's rows that equal them.

    Where the input has several identical rows, it chooses by old position and by `input_labels`,
    the labels that the input itself has, by position. The keys of `matched` are positions that are
    taken already, and its values are not used. `has_kept_order` says that the input has not been
    reordered, so that an old position can be trusted whatever label the row there has. `assign`
    does the matching.
    """

    def __init__(
        self,
        input_labels: Mapping[int, Any],
        matched: Mapping[int, StoredRow],
        *,
        has_kept_order: bool,
    ) -> None:
        """Prepare to match rows saved with the labels to identical rows of the input, one to one.

        The positions in `matched` are taken already. `input_labels` are the input's own labels, by
        position. `has_kept_order` says that the input was not sorted, so old positions can be
        trusted.
        """
        self._input_labels = input_labels
        self._has_kept_order = has_kept_order
        self._taken_rows = set(matched)
        self._free_copies: dict[tuple[int, str], list[int]] = {}
        """For a list of copies and a label, the copies with that label, as a stack to take from."""

    def assign(self, claims: list[_Claim]) -> dict[int, StoredRow]:
        """Give each saved row one of the input's rows that equal it, and return them by position.

        Each claim is a saved row with the positions of its equals. A series of rules, the surest
        first, choose among those by position and by the input's own labels. Each rule goes through
        all the claims in order before the next begins. A row that no rule places is left out.
        """
        rules: list[_Rule] = [
            self._try_old_position,
            self._try_copy_with_replaced_label,
            self._try_copy_with_same_entry,
            self._try_copy_before_export,
            self._try_only_copy,
        ]
        if self._is_export(claims):  # On any other copy, an exported label would count twice.
            rules = [self._try_exported_position, self._try_exported_copy, *rules]
        matches: dict[int, StoredRow] = {}
        for rule in rules:
            unmatched = []
            for claim in claims:
                row = rule(claim)
                if row is None or row in self._taken_rows:
                    unmatched.append(claim)
                else:
                    matches[row] = claim.stored
                    self._taken_rows.add(row)
            claims = unmatched
        return matches

    def _is_export(self, claims: list[_Claim]) -> bool:
        """Return whether saved labels were exported into the input since it was last opened.

        Each claim is a saved row with the input's rows that equal it, and only saved labels that
        the input did not have before count. The input must show over a fifth of those whose row has
        a single equal. If there are none such, it must show them all, and there must be some.
        """
        new_labels = [
            claim
            for claim in claims
            if claim.stored.entry.value not in (None, claim.stored.replaces)
        ]
        without_copies = [claim for claim in new_labels if len(claim.copies) == 1]
        if without_copies:
            n_exported = sum(map(self._shows_stored_label, without_copies))
            return n_exported > _MIN_SHARE_EXPORTED * len(without_copies)
        return bool(new_labels) and all(map(self._shows_stored_label, new_labels))

    def _shows_stored_label(self, claim: _Claim) -> bool:
        """Return whether the input itself shows the label that was saved for a row.

        `claim` has the saved row and the input's rows that equal it. Any one of those will do.
        """
        return any(self._has_label(row, claim.stored.entry.value) for row in claim.copies)

    def _try_exported_position(self, claim: _Claim) -> int | None:
        """Return the saved row's old position, if the row there equals it and has its saved label.

        Otherwise return None. `claim` holds the saved row and the positions of its equals. This
        finds a row in an input into which the labels were exported.
        """
        row = claim.stored.record.position
        label = claim.stored.entry.value
        is_exported = label is not None and self._has_label(row, label)
        return row if claim.is_in_place and is_exported else None

    def _try_exported_copy(self, claim: _Claim) -> int | None:
        """Return the position of an unmatched input row with the saved row's cells and label.

        `claim` holds the saved row and the positions of its equals. The result is None if none
        fits, or if the saved row has no label. This finds a row in an input into which the labels
        were exported.
        """
        if claim.stored.entry.value is None:
            return None
        return self._try_copy_with_same_entry(claim)

    def _try_old_position(self, claim: _Claim) -> int | None:
        """Return the saved row's old position, if the input's row there seems to be the same row.

        It must have the same cells as the saved row in `claim`. Also, the input must have kept its
        order, or have the same label of its own there as before. Otherwise the result is None.
        """
        row = claim.stored.record.position
        is_itself = self._has_kept_order or self._has_label(row, claim.stored.replaces)
        return row if claim.is_in_place and is_itself else None

    def _try_copy_with_replaced_label(self, claim: _Claim) -> int | None:
        """Return the position of an unmatched input row that looks as the saved row last did.

        It has the cells of the saved row in `claim`, and the label that the input itself then gave
        that row, or the same lack of one. The result is None if there is no such row.
        """
        return self._find_free_copy(claim.copies, claim.stored.replaces)

    def _try_copy_with_same_entry(self, claim: _Claim) -> int | None:
        """Return the position of an unmatched input row with the saved row's cells and label.

        `claim` holds the saved row and the positions of its equals. If the saved row has no label,
        the input's row must have none. The result is None if there is no such row.
        """
        return self._find_free_copy(claim.copies, claim.stored.entry.value)

    def _try_copy_before_export(self, claim: _Claim) -> int | None:
        """Return the position of an unmatched, unlabelled input row with the saved row's cells.

        This applies only if the row in `claim` was last seen in a file that agreed with its saved
        label, such as an export. It finds the row again in the file from which the export was made.
        Otherwise the result is None.
        """
        if not is_same_label(claim.stored.entry.value, claim.stored.replaces):
            return None
        return self._find_free_copy(claim.copies, label=None)

    def _try_only_copy(self, claim: _Claim) -> int | None:
        """Return the position of the only input row that equals the claim's saved row.

        The result is None if several do, or if the row had duplicates when it was last seen.
        """
        had_copies = claim.stored.record.keys == []  # None means that it was not recorded.
        if len(claim.copies) > 1 or had_copies:
            return None
        return claim.copies[0]

    def _find_free_copy(self, copies: list[int], label: Any) -> int | None:
        """Return the first of `copies` that is still unmatched and has this `label` in the input.

        `copies` are the positions of identical rows. A `label` of None asks for a row with no
        label. The result is None if there is none.
        """
        key = (id(copies), repr(label))
        if key not in self._free_copies:
            self._free_copies[key] = [
                row for row in reversed(copies) if self._has_label(row, label)
            ]
        stack = self._free_copies[key]
        while stack and stack[-1] in self._taken_rows:
            stack.pop()
        return stack[-1] if stack else None

    def _has_label(self, row: int, label: Any) -> bool:
        """Return whether the input itself gives `row` this label, where None is no label."""
        return is_same_label(self._input_labels.get(row), label)

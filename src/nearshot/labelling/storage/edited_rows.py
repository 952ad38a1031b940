"""Finding a stored row whose cells have changed: by its ID, or by other cells that only it has."""

from collections import Counter
from collections.abc import Mapping

from nearshot.labelling.storage.comparison import Comparison
from nearshot.labelling.storage.content_matching import ContentMatcher
from nearshot.labelling.storage.id_columns import MIN_ROWS_TO_JUDGE, IdColumn
from nearshot.labelling.storage.label_file import StoredRow


def find_edited_rows(
    comparison: Comparison, matched: Mapping[int, StoredRow], *, is_latest: bool
) -> dict[int, StoredRow]:
    """Find the labelled rows whose cells were edited in the input, where that can be done surely.

    `comparison` sets rows that were saved with the labels beside the input's. The result, like
    `matched`, maps positions in the input to saved rows. Those in `matched` were found already, and
    neither they nor their positions are used again. `is_latest` says that the compared rows were in
    the input when it was last opened.
    """
    stored_rows = comparison.stored_rows
    row_by_id = {stored.id: row for row, stored in matched.items()}
    earlier_matches = {
        index: row_by_id[stored.id]
        for index, stored in enumerate(stored_rows)
        if stored.id in row_by_id
    }
    missing = [index for index in range(len(stored_rows)) if index not in earlier_matches]
    if not missing:
        return {}

    matcher = ContentMatcher(comparison, is_latest=is_latest)
    id_columns = [IdColumn(matcher, name) for name in matcher.id_columns]
    trusted_ids = [column for column in id_columns if column.is_trustworthy()]
    proposals = {index: _propose_row(matcher, trusted_ids, index) for index in missing}
    times_proposed = Counter(proposals.values())
    new_matches = {
        index: row
        for index, row in proposals.items()
        if row is not None and row not in matched and times_proposed[row] == 1
    }
    # Another sheet may hold the same people, with their answers to another question.
    all_matches = earlier_matches | new_matches
    if len(all_matches) >= MIN_ROWS_TO_JUDGE and matcher.have_different_texts(all_matches):
        return {}
    return {row: stored_rows[index] for index, row in new_matches.items()}


def _propose_row(matcher: ContentMatcher, id_columns: list[IdColumn], index: int) -> int | None:
    """Return the position of the input row that the saved row at `index` seems to have become.

    Its IDs in the trusted `id_columns` are tried first. Then `matcher` tries the cells in which it
    was unique, and last its other columns taken together. The result is None if nothing fits, or
    the row that fits has another ID.
    """
    filled_ids = [column for column in id_columns if column.pair.stored[index]]
    candidates = [column.find_row(index) for column in filled_ids]
    candidates.append(matcher.find_by_content(index))
    row = next((candidate for candidate in candidates if candidate is not None), None)
    if row is None:
        row = matcher.rows_by_remaining_columns.get(index)
    if row is None:
        return None
    # A row with another ID is another row, whatever else it has in common.
    if any(column.pair.stored[index] != column.pair.current[row] for column in filled_ids):
        return None
    return row

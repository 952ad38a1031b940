"""Finding a stored row whose cells have changed: by its ID, or by other cells that only it has."""

from collections import Counter
from collections.abc import Mapping

from nearshot.labelling.storage.comparison import Comparison
from nearshot.labelling.storage.content_matching import Leads
from nearshot.labelling.storage.id_columns import FEWEST_WITNESSES, IdColumn
from nearshot.labelling.storage.label_file import Stored


def find_edited(
    comparison: Comparison, found: Mapping[int, Stored], is_latest: bool
) -> dict[int, Stored]:
    """Return, by position, the stored rows that are not yet `found` but can be told for sure.

    Unless these rows are the `latest`, an earlier search has failed to find them.
    """
    rows = {one.id: row for row, one in found.items()}
    placed = {place: rows[one.id] for place, one in enumerate(comparison.stored) if one.id in rows}
    waiting = [place for place in range(len(comparison.stored)) if place not in placed]
    if not waiting:
        return {}
    leads = Leads(comparison, is_latest)
    columns = (IdColumn(leads, name) for name in leads.ids)
    ids = [column for column in columns if column.is_steady()]
    claims = {place: _row_of(leads, ids, place) for place in waiting}
    times = Counter(claims.values())
    sure = {
        place: row
        for place, row in claims.items()
        if row is not None and row not in found and times[row] == 1
    }
    # Another sheet may hold the same people, with their answers to another question.
    if len(placed | sure) >= FEWEST_WITNESSES and leads.have_other_texts(placed | sure):
        return {}
    return {row: comparison.stored[place] for place, row in sure.items()}


def _row_of(leads: Leads, ids: list[IdColumn], place: int) -> int | None:
    named = [column for column in ids if column.pair.stored[place]]
    rows = [column.confirmed_row(place) for column in named] + [leads.by_content(place)]
    row = next((row for row in rows if row is not None), None)
    row = leads.by_the_rest.get(place) if row is None else row
    # A row with another ID is another row, whatever else it has in common.
    if row is None or any(one.pair.stored[place] != one.pair.current[row] for one in named):
        return None
    return row

"""Recognising the extra header rows that some tools put between the column names and the data.

Qualtrics and SurveyMonkey add such rows to a survey's export, and a database's console underlines
the names with hyphens.
"""

from collections.abc import Sequence, Set
from typing import Any

_QUALTRICS_MAX_EXTRA_HEADERS = 3
_QUALTRICS_PAIRS = {("StartDate", "Start Date"), ("ResponseId", "Response ID")}
"""Column names that Qualtrics writes, each with the description that it puts below."""
_SURVEY_MONKEY_PAIRS = {("Respondent ID", ""), ("respondent_id", "")}
"""SurveyMonkey's names for its ID column, each with the empty cell of the second header row."""
_MIN_UNDERLINE_LENGTH = 4
"""The fewest hyphens that make an underline. Shorter runs could stand for missing values."""


def count_extra_headers(names: Sequence[Any], rows: Sequence[Sequence[Any]]) -> int:
    """Return how many of the `rows` just below the column `names` are headers, and not data.

    The exports of Qualtrics and SurveyMonkey have such rows, and a database's console underlines
    the names with a row of hyphens.
    """
    if not rows:
        return 0
    for n_headers, row in enumerate(rows[:_QUALTRICS_MAX_EXTRA_HEADERS], 1):
        if _is_qualtrics_id_row(row):
            return n_headers
    pairs = set(zip(names, rows[0], strict=False))
    if _is_survey_monkey_header(names, pairs) or pairs & _QUALTRICS_PAIRS or _is_underline(rows[0]):
        return 1
    return 0


def _is_qualtrics_id_row(row: Sequence[Any]) -> bool:
    """Return whether `row` is the last header of a Qualtrics export, which holds only JSON IDs."""
    filled = [str(cell) for cell in row if cell not in (None, "")]
    return bool(filled) and all(cell.startswith('{"ImportId":') for cell in filled)


def _is_survey_monkey_header(names: Sequence[Any], pairs: Set[tuple[Any, Any]]) -> bool:
    """Return whether the row below the column `names` is SurveyMonkey's second header.

    `pairs` holds each name with the cell below it. It is that header if it holds "Open-Ended
    Response", or if its respondent's ID is empty and either a name is empty or it holds "Response".
    """
    cells_below = {cell for _, cell in pairs}
    if "Open-Ended Response" in cells_below:
        return True
    has_no_respondent = bool(pairs & _SURVEY_MONKEY_PAIRS)
    names_answer_boxes = "" in names or "Response" in cells_below
    return has_no_respondent and names_answer_boxes


def _is_underline(row: Sequence[Any]) -> bool:
    """Return whether `row` holds only the hyphens that a database's console puts under names.

    It must have at least two cells, and one of them at least four hyphens.
    """
    cells = [str(cell).strip() for cell in row]
    return (
        len(cells) > 1
        and all(set(cell) == {"-"} for cell in cells)
        and max(map(len, cells)) >= _MIN_UNDERLINE_LENGTH
    )

"""The further header rows that survey tools put between the column names and the answers."""

from collections.abc import Sequence
from typing import Any

_QUALTRICS = {("StartDate", "Start Date"), ("ResponseId", "Response ID")}


def further_headers(names: Sequence[Any], rows: Sequence[Sequence[Any]]) -> int:
    """How many of the first rows below the names are headers too."""
    for number, row in enumerate(rows[:3], 1):
        filled = [str(cell) for cell in row if cell not in (None, "")]
        if filled and all(cell.startswith('{"ImportId":') for cell in filled):
            return number
    pairs = set(zip(names, rows[0], strict=False)) if rows else set()
    answers = {cell for _, cell in pairs}
    has_no_respondent = bool(pairs & {("Respondent ID", ""), ("respondent_id", "")})
    is_survey_monkey = "Open-Ended Response" in answers or (
        has_no_respondent and "Response" in answers
    )
    return int(is_survey_monkey or bool(pairs & _QUALTRICS))

"""What a sheet's cell can hold, and which texts are better held as numbers."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from nearshot.data.cells import fold_case, format_cell
from nearshot.data.output_columns import is_output_column
from nearshot.data.table import Origin
from nearshot.errors import InputError
from nearshot.wording import quote

# Excel's limits.
_MAX_CELL_LENGTH = 32_767
_MAX_SIGNIFICANT_DIGITS = 15

_MIN_ID_DIGITS = 10
"""A column in which no whole number is shorter than this holds IDs or phone numbers."""
_DIGIT = re.compile(r"\d")
_NUMBER = re.compile(
    r"-?(?:(?:0|[1-9][0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{3})+)(?:\.[0-9]+)?|\.[0-9]+)"
    r"(?:[eE][-+][0-9]{1,3})?"
)
"""A number such as -1,200.50 or 1e-05, but not a code such as 007, +4420 or 12E3."""
_SWAP_MARKS = str.maketrans(".,", ",.")


def fits_number_cell(number: float | Decimal) -> bool:
    """Return whether Excel can hold `number`: any finite float, or another of up to 15 digits."""
    if isinstance(number, float):
        return math.isfinite(number)
    if abs(number) >= 10**_MAX_SIGNIFICANT_DIGITS:
        return False
    significant_digits = f"{Decimal(number):f}".replace(".", "").strip("-0")
    return len(significant_digits) <= _MAX_SIGNIFICANT_DIGITS


def check_cell_length(text: str, row: int, column: str) -> None:
    """Raise `InputError` if `text` is too long for a cell, in which an emoji counts twice."""
    if len(text.encode("utf-16-le", "surrogatepass")) // 2 > _MAX_CELL_LENGTH:
        raise InputError(
            f"Row {row} of column {quote(column)} is longer than a sheet's cell can hold. Write "
            "CSV or Parquet."
        )


def restore_numbers(cells: Sequence[Any], name: str, origin: Origin) -> Sequence[Any]:
    """Return the `cells` of the column `name`, with numbers in place of the texts that spell them.

    The column is converted whole or not at all, so that one code such as 007 keeps its neighbours
    as text too. Texts with no digit, such as NA, always stay. Classes, and texts that nearshot
    adds, are converted only if each would be read back with the very same spelling. `origin`
    gives the decimal mark, and says what the target holds.
    """
    texts = {cell for cell in cells if isinstance(cell, str) and _DIGIT.search(cell)}
    spellings = {
        text: text.strip().translate(_SWAP_MARKS) if origin.decimal_comma else text.strip()
        for text in texts
    }
    if not spellings or not all(map(_NUMBER.fullmatch, spellings.values())):
        return cells
    numbers = {text: _parse_without_loss(spelling) for text, spelling in spellings.items()}
    if None in numbers.values():
        return cells

    holds_classes = origin.targets.get(fold_case(name))
    if holds_classes or is_output_column(name):
        is_safe = all(format_cell(float(number or 0)) == text for text, number in numbers.items())
    else:
        is_safe = not _has_doubtful_marks(list(spellings.values()), origin)
    if holds_classes is not False and _look_like_codes(list(spellings.values())):
        is_safe = False
    if not is_safe:
        return cells
    return [numbers.get(cell, cell) if isinstance(cell, str) else cell for cell in cells]


def _parse_without_loss(spelling: str) -> Decimal | float | None:
    """Return the number that `spelling` has, or None if a sheet would lose some of its digits.

    A `Decimal` keeps the zeros at the end of 1.50, for the cell's format to show.
    """
    digits = spelling.replace(",", "")
    exact, number = Decimal(digits), float(digits)
    if digits.lstrip("-").isdigit():
        return exact if fits_number_cell(exact) else None
    if "e" not in digits.lower() and fits_number_cell(exact):
        return exact if digits.endswith("0") else number
    # Programs print a float with the fewest digits that give it back, or else with 17.
    is_float = exact in (Decimal(repr(number)), Decimal(f"{number:.17g}"))
    return number if is_float else None


def _has_doubtful_marks(spellings: list[str], origin: Origin) -> bool:
    """Return whether a column's marks could mean something else, as the comma in 1,234 could."""
    if origin.is_mark_assumed:
        return any(re.fullmatch(r"-?\d{1,3}[.,]\d{3}", spelling) for spelling in spellings)
    has_commas = any("," in spelling for spelling in spellings)
    has_points = any("." in spelling for spelling in spellings)
    return has_commas and not (has_points or origin.decimal_comma)


def _look_like_codes(spellings: list[str]) -> bool:
    """Return whether a column's numbers are all long IDs, or are sections such as 1.9 and 1.10.

    An amount ends in a needless zero only where its whole column has as many decimal places.
    """
    if all(spelling.isdigit() and len(spelling) >= _MIN_ID_DIGITS for spelling in spellings):
        return True
    fractions = {spelling.partition(".")[2] for spelling in spellings}
    fractions = {fraction for fraction in fractions if fraction.isdigit()}
    is_padded = any(fraction.endswith("0") and fraction.strip("0") for fraction in fractions)
    return is_padded and len(set(map(len, fractions))) > 1

"""The addresses of a sheet's cells, such as B7, and of its areas, such as B7:D9."""

import re
from functools import lru_cache
from typing import NamedTuple

# Excel's limits.
MAX_LINES = 1_048_576
MAX_COLUMNS = 16_384

_ALPHABET_SIZE = 26
_MAX_COLUMN_LETTERS = 9
"""The most letters of a column's name that are handled, to bound the work on a corrupt file."""

_CORNER = re.compile(r"(\$?)([A-Za-z]*)(\$?)(\d*)")
_COLUMN = r"\$?[A-Z]{1,3}"
_LINE = r"\$?\d+"
_FORMULA_TOKEN = re.compile(
    r""""[^"]*"|'[^']*'|\[[^\[\]]*\]"""
    rf"|(?<![\w.$])(?P<address>{_COLUMN}{_LINE}|{_COLUMN}:{_COLUMN}|{_LINE}:{_LINE})(?![\w.(!\[])"
)
"""An address in a formula, or else a text or a name in quotes or brackets, which holds none."""


class Area(NamedTuple):
    """A rectangle of cells, with its last line and column included."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def parse(cls, address: str) -> "Area":
        """Return the area at an address such as B7, $B$7:$D$9 or B:D, or raise `ValueError`."""
        first, _, last = address.partition(":")
        start, end = _CORNER.fullmatch(first), _CORNER.fullmatch(last or first)
        if not (start and end):
            raise ValueError(f"{address} is no address")
        return cls(
            top=int(start[4] or 1),
            left=column_number(start[2]) or 1,
            bottom=int(end[4] or MAX_LINES),
            right=column_number(end[2]) or MAX_COLUMNS,
        )

    def format(self, anchor: str = "") -> str:
        """Return the area's address, such as B7:D9, with `anchor` before each letter and number."""
        corners = ((self.left, self.top), (self.right, self.bottom))
        return ":".join(
            f"{anchor}{column_letters(column)}{anchor}{line}" for column, line in corners
        )


@lru_cache(maxsize=MAX_COLUMNS)
def column_number(letters: str) -> int:
    """Convert a column's letters to its number: A is 1, Z is 26 and AA is 27."""
    number = 0
    for letter in letters[-_MAX_COLUMN_LETTERS:].upper():
        number = number * _ALPHABET_SIZE + ord(letter) - ord("A") + 1
    return number


@lru_cache(maxsize=MAX_COLUMNS)
def column_letters(number: int) -> str:
    """Convert a column's number to its letters: 1 is A, 26 is Z and 27 is AA."""
    letters = ""
    while number > 0 and len(letters) < _MAX_COLUMN_LETTERS:
        number, offset = divmod(number - 1, _ALPHABET_SIZE)
        letters = chr(ord("A") + offset) + letters
    return letters


def shift_formula(formula: str, n_lines: int, n_columns: int) -> str:
    """Return `formula` as it reads when copied so many lines down and columns to the right."""

    def shift_corner(corner: str) -> str:
        """Move the parts of an address such as B$7 that have no dollar sign."""
        moved = re.sub(
            r"(?<![$A-Z])[A-Z]+",
            lambda letters: column_letters(column_number(letters[0]) + n_columns),
            corner,
        )
        return re.sub(r"(?<![$\d])\d+", lambda digits: str(int(digits[0]) + n_lines), moved)

    return _FORMULA_TOKEN.sub(
        lambda token: shift_corner(token[0]) if token["address"] else token[0], formula
    )

"""Keeping text that looks like a formula from running when a spreadsheet opens a CSV file."""

import re

from nearshot.files.numbers import readings

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def guard(cell: str) -> str:
    return "'" + cell if _FORMULA.match(cell) and not readings(cell) else cell


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and guard(cell[1:]) == cell else cell

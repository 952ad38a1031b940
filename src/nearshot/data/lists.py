"""Cells that list several things: ["a", "b"] from a tool's export, or ticked options as in 1,3."""

import json
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress

from nearshot.data.cells import plain
from nearshot.data.numbers import readings
from nearshot.data.table import Table

SEPARATORS = (";", "|", ",")
BRACKETS = "[]"
"""In place of a separator, for lists that are written out in full."""

_ITEM = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[^\s,'"\[\]{}]++""")
_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})\s*+,?\s*+)*+\]")
_MOST_OPTIONS = 64


def bracketed(text: str) -> list[str] | None:
    """The items of a flat list, as JSON, Python or NumPy writes one."""
    if not _LIST.fullmatch(text):
        return None
    items = _ITEM.findall(text)
    if any(
        item[0] not in "\"'" and not re.fullmatch(r"[-+.e\d]+|null|None", item) for item in items
    ):
        return None  # [urgent] is somebody's own label.
    unquoted = (_unquoted(item).strip() for item in items if item not in ("null", "None"))
    return list(filter(None, unquoted))


def _unquoted(item: str) -> str:
    if item[0] == '"':
        with suppress(ValueError):
            return json.loads(item).encode(errors="replace").decode()
    return item[1:-1].replace("\\'", "'") if item[0] in "\"'" else item


def options_in(text: str, separator: str) -> list[str]:
    if (items := bracketed(text)) is None:
        items = re.split("[;|,]" if separator == BRACKETS else re.escape(separator), text)
    return list(filter(None, map(plain, items)))


def are_choices(table: Table, spellings: Collection[str]) -> bool:
    if (separator := separator_of(spellings)) == BRACKETS:
        options = {one for text in spellings for one in options_in(text, separator)}
        return _are_short(options, 5) and not any("." in one and readings(one) for one in options)
    could_be_decimals = separator == table.decimal_mark and all(map(readings, spellings))
    return bool(separator) and not could_be_decimals


def could_be_pairs(spellings: Collection[str]) -> bool:
    """Whether decimals such as 1,3 could as well be two options, ticked in order."""
    pairs = [text for text in spellings if "," in text]
    are_digits = all(re.fullmatch("[1-9](,[1-9])?", text) for text in spellings)
    return are_digits and 0 < len(pairs) < len(spellings) and all(p[0] < p[2] for p in pairs)


def _are_short(options: Collection[str], words: int) -> bool:
    return sum(len(option.split()) for option in options) <= words * len(options)


def separator_of(spellings: Collection[str]) -> str | None:
    """What parts the options in these distinct cells, if they are lists of ticked options."""
    if spellings and all(bracketed(text) is not None for text in spellings):
        return BRACKETS
    present = (mark for mark in SEPARATORS if any(mark in text for text in spellings))
    return next((mark for mark in present if _are_ticked(spellings, mark)), None)


def _are_ticked(spellings: Collection[str], separator: str) -> bool:
    """A few short options that come alone and in company. In "Paris, France" they do not."""
    cells, seen = [], Counter[str]()
    for text in spellings:
        cells.append(cell := options_in(text, separator))
        seen.update(cell)
        if len(seen) > _MOST_OPTIONS or len(set(cell)) < len(cell):
            return False
    several = [cell for cell in cells if len(cell) > 1]
    alone = {cell[0] for cell in cells if len(cell) == 1}
    if not several or not _are_short(seen, 5 if separator == "," else 12):
        return False
    if separator == "," and any(re.search(r"\d,\d", text) for text in spellings):
        return _are_numbered_options(seen, several, alone)
    firsts, laters = {cell[0] for cell in several}, {one for cell in several for one in cell[1:]}
    recurring = sum(times > 1 for times in seen.values())
    return bool(laters & (firsts | alone)) and recurring >= 0.6 * len(seen)


def _are_numbered_options(seen: Collection[str], several: list[list[str]], alone: set[str]) -> bool:
    """Rather than decimals, in which 2,5 keeps company with 2,0 or 4,1 and few are whole."""
    if not all(re.fullmatch("[1-9][0-9]?", option) for option in seen):
        return False
    if any(len(cell) > 2 for cell in several):
        return True
    ascend = all(int(first) < int(second) for first, second in several)
    seconds = {second for _, second in several}
    if len(seconds) == 1:  # Halves are the commonest decimals.
        return ascend and len(several) >= 2 and seconds <= alone - {"5"}
    return ascend and len(several) >= 3 and 3 * len(seconds & alone) >= 2 * len(seconds)

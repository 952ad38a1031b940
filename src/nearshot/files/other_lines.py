"""Recognising the lines of a text table that are not data, and skipping them with a notice.

Joining files repeats their headers, a chat assistant puts its table in a code fence, and a
database's console draws rules and counts the rows.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

import polars as pl

from nearshot.errors import InputError
from nearshot.notices import Notice, notify

_FENCE = re.compile(r"(?:```|~~~)[`~]* ?(\w*)")
"""A code fence. The group is its language, which only an opening fence has."""
_MARKER = re.compile(
    "|".join(
        [
            _FENCE.pattern,
            r"\(\d+ rows?(?:\(s\))?(?: affected)?\)",  # psql, SQL Server
            r"\d+ rows? (?:selected\.|in set \(.*\))",  # Oracle, MySQL
            r"Completion time: \d{4}-\S+",  # SQL Server Management Studio
            r"Time: [\d.]+ ms(?: \(.*\))?",  # psql
            r"\[\d+ rows x \d+ columns\]",  # pandas
            r"==> .+ <==",  # head and tail, between files
            r"sep=",  # Excel's declaration, once it is split at its separator
            r"\x1a",  # The end-of-file mark that Windows' `copy` adds
        ]
    )
)
"""A line that some program writes beside a table."""
_RULE = re.compile(r"[+:]?[-=]{3}[-=+:]*")
_MIN_RULE_LENGTH = 4
"""The fewest characters that make a rule. Shorter runs could stand for missing values."""
_PADDING = ' \t\ufeff"'
"""What may surround a repeated name. After a byte order mark, its quotes are not parsed as such."""
_SUSPECT_START = rf"^(?:{_MARKER.pattern}|{_RULE.pattern})$"


class OtherLinesSkipped(Notice):
    """A notice that lines which are not data, such as a repeated header, were skipped."""

    source: str
    n_lines: int
    first_line: int
    first_text: str
    says = (
        "{source}: skipped what is not data, such as a repeated header or a footer: "
        "{n_lines:#line}, starting with line {first_line}, {first_text:quote}."
    )
    severity = "note"


class _Row(Protocol):
    """A row as it was read: the number of its line, and its cells."""

    @property
    def line(self) -> int: ...

    @property
    def cells(self) -> Sequence[Any]: ...


Row = TypeVar("Row", bound=_Row)


def is_fence(text: str) -> bool:
    """Return whether the line `text` opens or closes a block of code in Markdown."""
    return bool(_FENCE.fullmatch(text.strip()))


def read_filled_lines(lines: Iterable[str], source: str) -> Iterator[tuple[int, str]]:
    """Yield the number and the text of each line that is neither blank nor a code fence.

    The text has no line break, nor the byte order mark that a joined file leaves. Fences get a
    notice about the file `source`.
    """
    fences = []
    for number, line in enumerate(lines, 1):
        text = line.lstrip("\ufeff").rstrip("\r\n\x1a")
        if text.startswith(("```", "~~~")) and is_fence(text):
            fences.append((number, text))
        elif text.strip():
            yield number, text
    if fences:
        notify(OtherLinesSkipped(source, len(fences), *fences[0]))


class LineFilter:
    """A filter for the rows below one header, which drops those that are not data.

    `names` are the header's cells. `top_rows` holds the cells of every row above the data: titles,
    the header and further headers. Any of them may recur where files were joined.
    """

    def __init__(self, names: Sequence[Any], top_rows: Iterable[Sequence[Any]], source: str):
        self._source = source
        self._names = _fold_cells(names)
        self._top_rows = {self._names, *map(_fold_cells, top_rows)} - {()}
        self._first_cells = {*self._names, *(row[0] for row in self._top_rows)}
        self._is_fenced = any(is_fence(row[0]) for row in self._top_rows)

    def passes_all(self, columns: list[pl.Series]) -> bool:
        """Return whether every row of these columns of text is data, without a loop over them."""
        starts = columns[0].fill_null("").str.strip_chars(_PADDING)
        is_suspect = starts.str.contains(_SUSPECT_START) | starts.str.to_lowercase().is_in(
            self._first_cells
        )
        suspects = pl.DataFrame(columns).filter(is_suspect)
        return not any(map(self._is_other, suspects.iter_rows()))

    def apply(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Yield the `rows` that are data, and then give a notice of any others.

        Raise `InputError` at a header that has the same names in another order.
        """
        first_skipped = None
        n_skipped = 0
        is_outside_fence = False
        for row in rows:
            if not (self._is_other(row.cells) or (is_outside_fence and self._is_remark(row.cells))):
                yield row
                continue
            self._check_order(row)
            fence = _FENCE.fullmatch(_fold_cells(row.cells)[0])
            if fence and self._is_fenced:
                is_outside_fence = not (is_outside_fence or fence[1])
            first_skipped = first_skipped or row
            n_skipped += 1
        if first_skipped:
            text = ", ".join(str(cell).strip(_PADDING) for cell in first_skipped.cells if cell)
            notify(OtherLinesSkipped(self._source, n_skipped, first_skipped.line, text))

    def _is_other(self, cells: Sequence[Any]) -> bool:
        """Return whether a row repeats one from above the data, or is a marker or a rule."""
        if not cells or not isinstance(cells[0], str | None):
            return False
        start = (cells[0] or "").strip(_PADDING)
        if start and _MARKER.fullmatch(start) and len(_fold_cells(cells)) == 1:
            return True
        if start.lower() not in self._first_cells and not _RULE.fullmatch(start):
            return False
        folded = _fold_cells(cells)
        if folded in self._top_rows or sorted(folded) == sorted(self._names):
            return True
        return self._is_rule(folded, is_one_cell=len(cells) == 1)

    def _is_rule(self, folded: tuple[str, ...], *, is_one_cell: bool) -> bool:
        """Return whether a row is a rule across the whole of a table of several columns."""
        filled = [cell for cell in folded if cell]
        is_across = len(self._names) > 1 and (is_one_cell or len(folded) == len(self._names))
        if not (filled and is_across and all(map(_RULE.fullmatch, filled))):
            return False
        is_markdown = not folded[0] and not self._names[0]
        is_under_each_name = len(filled) == len([name for name in self._names if name])
        is_long = max(map(len, filled)) >= _MIN_RULE_LENGTH
        return (is_one_cell or is_under_each_name) and (is_markdown or is_long)

    def _is_remark(self, cells: Sequence[Any]) -> bool:
        """Return whether a row outside a code fence is prose: of another width, or with ", "."""
        has_prose_commas = any(str(cell).startswith(" ") for cell in cells[1:])
        is_filled = bool(_fold_cells(cells))
        return is_filled and (len(cells) != len(self._names) or has_prose_commas)

    def _check_order(self, row: _Row) -> None:
        """Raise `InputError` if `row` is the header again, with its names in another order."""
        folded = _fold_cells(row.cells)
        if folded != self._names and sorted(folded) == sorted(self._names):
            raise InputError(
                f"{self._source}: line {row.line} names the columns again, in another order. "
                "Give the joined files their columns in one order."
            )


def _fold_cells(cells: Sequence[Any]) -> tuple[str, ...]:
    """Return a row's cells as bare text in lower case, without the blank ones at its end."""
    texts = ["" if cell is None else str(cell).strip(_PADDING).lower() for cell in cells]
    while texts and not texts[-1]:
        texts.pop()
    return tuple(texts)

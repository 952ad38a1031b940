"""Opening a text file in whatever encoding it has, once it is known to be within the limits."""

import codecs
from pathlib import Path
from typing import TextIO

from nearshot.data import limits
from nearshot.errors import InputError
from nearshot.notices import Notice, notify

_BLOCK = 2**20
_BYTE_ORDER_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]


class NotUnicode(Notice):
    path: Path
    says = "{path} is not UTF-8, so it is read as Windows-1252. Check any accented letters."


class TextFile:
    """A byte order mark decides the encoding; then strict UTF-8; then Windows-1252."""

    def __init__(self, path: Path) -> None:
        self.path, self.has_quotes = path, False
        with path.open("rb") as file:
            start = file.read(4)
        declared = next((name for mark, name in _BYTE_ORDER_MARKS if start.startswith(mark)), None)
        if declared is None and start[:2].count(0) == 1:
            declared = "utf-16-be" if start[0] == 0 else "utf-16-le"
        self.encoding = declared or "utf-8"
        if self._is_readable():
            return
        self.encoding = "cp1252"
        if declared or not self._is_readable():
            raise InputError(f"{path} is not readable text. Save it as CSV UTF-8.")
        notify(NotUnicode(path))

    def open(self) -> TextIO:
        return self.path.open(encoding=self.encoding, newline="")

    def _is_readable(self) -> bool:
        """One pass, in blocks, that also holds the file to the limits."""
        lines = unbroken = 0
        try:
            with self.open() as file:
                while block := file.read(_BLOCK):
                    if "\0" in block:
                        return False
                    self.has_quotes |= '"' in block
                    breaks = max(block.count("\n"), block.count("\r"))
                    lines, unbroken = lines + breaks, 0 if breaks else unbroken + len(block)
                    limits.ROWS.check(lines - 1, self.path, "Split the file.")
                    limits.LINE_LENGTH.check(unbroken, self.path)
        except UnicodeError:
            return False
        return True

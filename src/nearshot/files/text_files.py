"""Opening a text file in whatever encoding it has, once it is known to be within the limits."""

import io
import math
import re
from typing import TextIO

from charset_normalizer import from_bytes

from nearshot.data import limits
from nearshot.errors import InputError
from nearshot.files.format import Request
from nearshot.notices import Notice, notify

_BLOCK = 2**20
_SAMPLE = 2**22
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_NUL_IN_FIRST_LINE = rb"[^\r\n\0]*+[\r\n]?\0"
"""A sign of a wider encoding, or of no text at all. Further down it is only a stray character."""


class NotUnicode(Notice):
    source: str
    says = "{source} is not UTF-8, so it is read as Windows-1252. Check any accented letters."


class TextFile:
    def __init__(self, request: Request, *, by_lines: bool = True) -> None:
        self.request, self.source, self.has_quotes = request, request.source, False
        self.encoding, self.is_plain_utf8 = _encoding(request)
        try:
            self._check(by_lines)
        except UnicodeError as error:
            raise InputError(f"{self.source} is not readable text. Save it as UTF-8.") from error
        if self.encoding == "cp1252":
            notify(NotUnicode(self.source))

    def open(self) -> TextIO:
        return io.TextIOWrapper(self.request.open(), encoding=self.encoding, newline="")

    def _check(self, by_lines: bool) -> None:
        """One pass, in blocks, that also holds the file to the limits."""
        size = lines = unbroken = 0
        with self.open() as file:
            while block := file.read(_BLOCK):
                if not size and re.match(r"[^\r\n\0]*+\0", block):
                    raise UnicodeError
                size, self.has_quotes = size + len(block), self.has_quotes or '"' in block
                if not by_lines:
                    limits.JSON_BYTES.check(size, self.source, "Save it as JSON Lines.")
                    continue
                first = min(place % (len(block) + 1) for place in map(block.find, "\r\n"))
                limits.LINE_LENGTH.check(unbroken + first, self.source)
                last = max(map(block.rfind, "\r\n"))
                unbroken = len(block) + (unbroken if last < 0 else -last - 1)
                if not self.request.cells_at_once:
                    lines += max(block.count("\n"), block.count("\r"))
                    limits.ROWS.check(lines - 1, self.source, "Split the file.")


def _encoding(request: Request) -> tuple[str, bool]:
    """From the first stretch that is not plain ASCII, so that a large file is never held whole."""
    with request.open() as file:
        start, rest = file.read(_SAMPLE), file.readline(limits.LINE_LENGTH.most)
        is_wide = bool(re.match(_NUL_IN_FIRST_LINE, start))
        while rest and (start + rest).isascii() and not is_wide:
            start, rest = file.read(_SAMPLE), file.readline(limits.LINE_LENGTH.most)
    sample = start + rest + bytes(-len(rest) % 4)  # Up to a whole character, in any of them.
    # Data is no prose, so nothing is refused for looking odd, and valid UTF-8 is taken at its word.
    found = from_bytes(
        sample, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    best = min(found, key=lambda one: one.encoding != "utf_8" or is_wide, default=None)
    if best is None or best.encoding == "utf_8":
        return "utf_8_sig", not (best and best.bom)
    return best.encoding, False

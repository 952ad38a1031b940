"""Opening a text file in whatever encoding it has, once it is known to be within the limits."""

import math
from pathlib import Path
from typing import TextIO

from charset_normalizer import from_bytes

from nearshot.data import limits
from nearshot.errors import InputError
from nearshot.notices import Notice, notify

_BLOCK = 2**20
_SAMPLE = 2**22
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


class NotUnicode(Notice):
    path: Path
    says = "{path} is not UTF-8, so it is read as Windows-1252. Check any accented letters."


class TextFile:
    def __init__(self, path: Path) -> None:
        self.path, self.has_quotes, self.encoding = path, False, _encoding(path)
        if not self._is_readable():
            raise InputError(f"{path} is not readable text. Save it as CSV UTF-8.")
        if self.encoding == "cp1252":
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


def _encoding(path: Path) -> str:
    """From the first stretch that is not plain ASCII, so that a large file is never held whole."""
    start, rest = b"", b"\n"
    with path.open("rb") as file:
        while rest and (start + rest).isascii() and b"\0" not in start:
            start, rest = file.read(_SAMPLE), file.readline()
    sample = start + rest + bytes(-len(rest) % 4)  # Up to a whole character, in any of them.
    # Data is no prose, so nothing is refused for looking odd, and valid UTF-8 is taken at its word.
    found = from_bytes(
        sample, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    best = min(found, key=lambda one: one.encoding != "utf_8" or b"\0" in start, default=None)
    return "utf_8_sig" if best is None or best.encoding == "utf_8" else best.encoding

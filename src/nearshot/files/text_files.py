"""Opening a Unicode or Windows-1252 text file, once it is known to be within the limits."""

import codecs
import io
import re
from typing import TextIO

from nearshot.data import limits
from nearshot.errors import InputError
from nearshot.files.format import Request
from nearshot.notices import Notice, notify

START_LENGTH = 2**16
"""How many of a file's first bytes are looked at to tell its encoding and its format."""
_BLOCK_CHARACTERS = 2**20
_SAMPLE_BYTES = 2**22
_ENCODINGS_BY_MARK = {
    codecs.BOM_UTF8: "utf_8_sig",
    codecs.BOM_UTF32_LE: "utf_32",  # It starts with UTF-16's mark, so it must come first.
    codecs.BOM_UTF32_BE: "utf_32",
    codecs.BOM_UTF16_LE: "utf_16",
    codecs.BOM_UTF16_BE: "utf_16",
}
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4,}|(?<=[a-z])[\x88\x8a\x8e\x9f\xd5]")
"""Bytes that make no words in Windows-1252: the long runs of another script, and Mac Roman's
commonest accents and its apostrophe, which would be capitals in the middle of a word."""

# A NUL in the first line is a sign of UTF-16 before decoding, and of a binary file after it.
# Further down, or in what is otherwise plain UTF-8, it is only a stray character.
_NUL_IN_FIRST_LINE_OF_BYTES = re.compile(rb"[^\r\n\0]*+[\r\n]?\0")
_NUL_IN_FIRST_LINE_OF_TEXT = re.compile(r"[^\r\n\0]*+\0")
_NOT_TEXT = re.compile("[\x01-\x08\x0e-\x19\ufffd]")
"""A control code that no text has, or the sign for bytes that could not be decoded."""


class NotUnicode(Notice):
    """A notice that a file is not valid Unicode, and so is read as Windows-1252."""

    source: str
    says = (
        "{source} is not UTF-8, so it is read as Windows-1252. If any letters come out wrong, save "
        "it as UTF-8."
    )


class TextFile:
    """A text file that is known to decode, and to be within the limits on size.

    Making one detects the encoding of the file that `request` names and reads it all, raising
    `InputError` if it is not text or is too large. A format that is loaded whole gives a
    `size_limit`, and a `remedy` for a file that is over it. Otherwise the limits are on the length
    of lines and, unless the file is read in chunks, their number.

    Attributes
    ----------
    source
        The file's name in messages.
    encoding
        The name of the codec that decodes the file.
    is_plain_utf8
        Whether the file is UTF-8 with no byte order mark.
    has_quotes
        Whether a double quote occurs anywhere in the file.
    """

    def __init__(
        self, request: Request, size_limit: limits.Limit | None = None, remedy: str = ""
    ) -> None:
        self.request = request
        self.source = request.source
        self.has_quotes = False
        try:
            self.encoding = _detect_encoding(request)
            self._scan(size_limit, remedy)
        except UnicodeError as error:
            raise InputError(
                f"{self.source} is not readable text, or is in an encoding that is not read, such "
                "as Shift-JIS, GBK or Mac Roman. Save it as UTF-8."
            ) from error
        self.is_plain_utf8 = self.encoding == "utf_8"
        if self.encoding == "cp1252":
            notify(NotUnicode(self.source))

    def open(self) -> TextIO:
        """Open the file from its start as decoded text, with its line endings left as they are."""
        return io.TextIOWrapper(self.request.open(), encoding=self.encoding, newline="")

    def _scan(self, size_limit: limits.Limit | None, remedy: str) -> None:
        """Decode the whole file, check it against the limits on size, and set `has_quotes`.

        `has_quotes` says whether a double quote occurs anywhere. Raise `UnicodeError` if the file
        is not text, and `InputError` if it is over `size_limit` or, without one, a limit on lines.
        """
        n_characters = 0
        n_lines = 0
        open_line_length = 0
        with self.open() as stream:
            while block := stream.read(_BLOCK_CHARACTERS):
                has_early_nul = n_characters == 0 and _NUL_IN_FIRST_LINE_OF_TEXT.match(block)
                if has_early_nul and not _has_only_stray_nuls(block.encode()):
                    raise UnicodeError
                n_characters += len(block)
                self.has_quotes = self.has_quotes or '"' in block
                if size_limit:
                    size_limit.check(n_characters, self.source, remedy)
                    continue
                open_line_length = self._check_line_length(block, open_line_length)
                if not self.request.cells_at_once:  # A file read in chunks may have any length.
                    n_lines += max(block.count("\n"), block.count("\r"))
                    limits.ROWS.check(n_lines - 1, self.source, "Split the file.")

    def _check_line_length(self, block: str, open_line_length: int) -> int:
        """Raise `InputError` if the line that runs on into this `block` of text is too long.

        The file is read block by block, and `open_line_length` is that line's length in the earlier
        blocks. Return the length of the line that is unfinished at this block's end. A line that
        lies within one block is too short to be over the limit.
        """
        last_break = max(block.rfind("\r"), block.rfind("\n"))
        if last_break < 0:
            limits.LINE_LENGTH.check(open_line_length + len(block), self.source)
            return open_line_length + len(block)
        first_break = min(position for position in map(block.find, "\r\n") if position >= 0)
        limits.LINE_LENGTH.check(open_line_length + first_break, self.source)
        return len(block) - last_break - 1


def peek_text(request: Request) -> str:
    """Return the start of a file as text, to recognise its format by. It need not be valid."""
    with request.open() as file:
        start = file.read(START_LENGTH)
    return start.decode(_find_shown_encoding(start) or "utf_8", errors="replace")


def _find_shown_encoding(start: bytes) -> str | None:
    """Return the codec that a file's `start` shows, by a byte order mark or wide line breaks."""
    for mark, encoding in _ENCODINGS_BY_MARK.items():
        if start.startswith(mark):
            return encoding
    if _NUL_IN_FIRST_LINE_OF_BYTES.match(start) and not _has_only_stray_nuls(start):
        for encoding in ("utf_16_le", "utf_16_be"):
            if re.search("[\r\n]", start.decode(encoding, errors="replace")):
                return encoding
    return None


def _has_only_stray_nuls(start: bytes) -> bool:
    """Return whether a file's `start` is UTF-8 text with a few NULs, as in some exports."""
    text = start.decode(errors="replace")[:-1]  # Its last character may be cut in two.
    return 4 * text.count("\0") < len(text) and not _NOT_TEXT.search(text)


def _detect_encoding(request: Request) -> str:
    """Return the name of the file's codec, or raise `UnicodeError` if it has one that is not read.

    Unless its start shows another, the file is UTF-8 or else Windows-1252. The first block of whole
    lines that is not plain ASCII decides which, so a large file is never held whole.
    """
    with request.open() as file:
        shown_encoding = _find_shown_encoding(file.read(START_LENGTH))
        if shown_encoding:
            return shown_encoding
        file.seek(0)
        while True:
            block = file.read(_SAMPLE_BYTES) + file.readline(limits.LINE_LENGTH.maximum)
            if not (block and block.isascii()):
                break
    try:
        block.decode()
    except UnicodeError:
        if not _could_be_western(block):
            raise
        return "cp1252"
    return "utf_8"


def _could_be_western(block: bytes) -> bool:
    """Return whether under a third of the bytes beyond ASCII make no words in Windows-1252."""
    # One or two signs may well be repeated, as in a price rating of €€€€.
    odd_runs = [run for run in _NOT_WESTERN.findall(block) if len(run) == 1 or len(set(run)) > 2]
    n_beyond_ascii = len(block) - len(block.decode("ascii", errors="ignore"))
    return 3 * sum(map(len, odd_runs)) < n_beyond_ascii

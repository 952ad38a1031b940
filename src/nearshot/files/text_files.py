"""Opening a Unicode or Windows-1252 text file, once it is known to be within the limits."""

import io
import math
import re
from typing import TextIO

from charset_normalizer import from_bytes

from nearshot.data import limits
from nearshot.errors import InputError
from nearshot.files.format import Request
from nearshot.notices import Notice, notify

_BLOCK_CHARACTERS = 2**20
_SAMPLE_BYTES = 2**22
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_MAX_CODE_UNIT_BYTES = 4
"""The size of a code unit in UTF-32, the widest of those encodings."""

# A NUL in the first line is a sign of UTF-16 or UTF-32 before decoding, and of a binary file after
# it. Further down, it is only a stray character.
_NUL_IN_FIRST_LINE_OF_BYTES = re.compile(rb"[^\r\n\0]*+[\r\n]?\0")
_NUL_IN_FIRST_LINE_OF_TEXT = re.compile(r"[^\r\n\0]*+\0")


class NotUnicode(Notice):
    """A notice that a file is not valid Unicode, and so is read as Windows-1252."""

    source: str
    says = "{source} is not UTF-8, so it is read as Windows-1252. Check any accented letters."


class TextFile:
    """A text file that is known to decode, and to be within the limits on size.

    Making one detects the encoding of the file that `request` names and reads it all, raising
    `InputError` if it is not text or is too large. If `is_line_based`, the limits are on the length
    of lines and, unless it is read in chunks, their number. Otherwise they are on the size of a
    whole JSON document.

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

    def __init__(self, request: Request, *, is_line_based: bool = True) -> None:
        self.request = request
        self.source = request.source
        self.encoding, self.is_plain_utf8 = _detect_encoding(request)
        self.has_quotes = False
        try:
            self._scan(is_line_based)
        except UnicodeError as error:
            raise InputError(f"{self.source} is not readable text. Save it as UTF-8.") from error
        if self.encoding == "cp1252":
            notify(NotUnicode(self.source))

    def open(self) -> TextIO:
        """Open the file from its start as decoded text, with its line endings left as they are."""
        return io.TextIOWrapper(self.request.open(), encoding=self.encoding, newline="")

    def _scan(self, is_line_based: bool) -> None:
        """Decode the whole file, check it against the limits on size, and set `has_quotes`.

        `has_quotes` says whether a double quote occurs anywhere. Raise `UnicodeError` if the file
        is not text, and `InputError` if it is over a limit: if `is_line_based`, on the length of
        its lines and, unless it is read in chunks, their number, and else on its whole size.
        """
        n_characters = 0
        n_lines = 0
        open_line_length = 0
        with self.open() as stream:
            while block := stream.read(_BLOCK_CHARACTERS):
                if n_characters == 0 and _NUL_IN_FIRST_LINE_OF_TEXT.match(block):
                    raise UnicodeError
                n_characters += len(block)
                self.has_quotes = self.has_quotes or '"' in block
                if not is_line_based:
                    limits.JSON_BYTES.check(n_characters, self.source, "Save it as JSON Lines.")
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


def _detect_encoding(request: Request) -> tuple[str, bool]:
    """Return the name of the file's codec, and whether it is UTF-8 with no byte order mark.

    `request` names the file. The candidates are UTF-8, UTF-16, UTF-32 and Windows-1252. For UTF-8,
    or if none fits, the codec is "utf_8_sig".
    """
    sample, is_wide = _read_encoding_sample(request)
    # Data is not prose, so no encoding is refused for giving text that looks odd.
    matches = from_bytes(
        sample, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    # Valid UTF-8 is taken at its word, except that UTF-16 and UTF-32 are often valid UTF-8 too.
    utf8_matches = [match for match in matches if match.encoding == "utf_8"]
    best = utf8_matches[0] if utf8_matches and not is_wide else matches.best()
    if best is None:
        return "utf_8_sig", True  # Decoding will fail, and say that the file is not text.
    if best.encoding == "utf_8":
        return "utf_8_sig", not best.bom
    return best.encoding, False


def _read_encoding_sample(request: Request) -> tuple[bytes, bool]:
    """Return bytes that reveal the file's encoding, and whether it looks like UTF-16 or UTF-32.

    The sample is the first block of whole lines that is not plain ASCII, or else the last block, so
    a large file is never held whole.
    """
    with request.open() as file:
        block = file.read(_SAMPLE_BYTES)
        rest_of_line = file.readline(limits.LINE_LENGTH.maximum)
        is_wide = bool(_NUL_IN_FIRST_LINE_OF_BYTES.match(block))
        while rest_of_line and (block + rest_of_line).isascii() and not is_wide:
            block = file.read(_SAMPLE_BYTES)
            rest_of_line = file.readline(limits.LINE_LENGTH.maximum)
    # The line ended at a byte, which in a wide encoding may be only the start of a character.
    padding = bytes(-len(rest_of_line) % _MAX_CODE_UNIT_BYTES)
    return block + rest_of_line + padding, is_wide

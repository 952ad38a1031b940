"""The readable text of a cell: its message, without markup, quoted replies and signatures.

Saved models depend on these rules, and record them as `READABLE_TEXT_VERSION`. A change that gives
another text for some cell needs a new version, and models that were saved before keep the old one.
"""

import re
from functools import lru_cache
from typing import Final

from nearshot.data.markup import strip_markup
from nearshot.data.replies import drop_raw_headers, restore_line_breaks, split_thread
from nearshot.data.signatures import is_full_name, is_only_frame, strip_signature

READABLE_TEXT_VERSION: Final = 1
MAY_NEED_CLEANING = (
    "[<&\r\n\u2028]|^> |--|wrote:| Sent|Get Outlook|egards, |confidential"
    r"|\\n|_x000D_|\[/|\{(?:color|quote)"
)
"""A pattern, for Python and Polars, without which a cell is plain text and needs no closer look."""

_MAY_NEED_CLEANING = re.compile(MAY_NEED_CLEANING)
_MAX_QUOTATION_DEPTH = 8
"""How many forwards within forwards are opened. Each takes one more pass over the text."""
_N_REMEMBERED_CELLS = 4096
"""A labelling job reads the same cells again after each label."""
_MAX_REMEMBERED_LENGTH = 5000
_MAX_POINTER_WORDS = 20
_POINTER = re.compile(
    r"\b(?:fyi|fya|fwd?|(?:^|(?<=\bam )|(?<=['’]m )|(?<=just ))forward(?:ing|ed)"
    r"|(?:see|per|read|find|check|note)(?: \w+){0,3} below"
    r"|(?:the|message|mail|email|complaint|request|thread|details) below"
    r"|for your (?:information|attention|action)|passing (?:this|it) (?:on|along)"
    r"|siehe unten|zur info\w*|z\.k|ci-dessous|pour info\w*|ver abajo|vedi sotto|zie hieronder)\b",
    re.IGNORECASE,
)
"""Words by which a short note says that the real message is the one that it quotes."""
_NOTIFICATION = re.compile(
    r"(?:you have (?:received )?)?(?:an? )?new (?:message|comment|reply|ticket|e-?mail|response)"
    r"(?: from(?-i: [A-Z]\S{0,30}){1,3}|[.:!]?)"
    r"|(?:ticket|case|request) #?[A-Z-]{0,9}\d++"
    r"(?: (?:was |has been )?(?:created|opened)(?: (?:by|via)(?: \S++){1,2})?)?",
    re.IGNORECASE,
)
"""A line that a helpdesk puts above the message that it passes on."""
_LINE_BREAK = re.compile(r"\r\n|[\r\n\u2028]")
_ESCAPED_LINE_BREAK = re.compile(r"(?:\\r)?\\n")
_EXCEL_CARRIAGE_RETURN = re.compile(r"_x000D_\n?")
_BLANK_LINES = re.compile(r"\n{3,}")


def readable_text(cell: str) -> str:
    """Return the words of the message in a cell, without markup, quoted replies and signatures.

    A cell that has none of those is returned as it is, and one that is only markup gives "". A
    quotation is read if it was forwarded, or if the writer adds nothing or only points to it. The
    time is linear in the length of the cell.
    """
    if not _MAY_NEED_CLEANING.search(cell):
        return cell
    return _clean_and_remember(cell) if len(cell) <= _MAX_REMEMBERED_LENGTH else _clean(cell)


def _clean(cell: str) -> str:
    """Return the readable text of a cell that may hold more than that."""
    text = strip_markup(_EXCEL_CARRIAGE_RETURN.sub("\n", cell))
    # Some exports spell out their line breaks. So does code, which is then returned as it is.
    unescaped = text if "\n" in text else _ESCAPED_LINE_BREAK.sub("\n", text)
    lines = _LINE_BREAK.split(restore_line_breaks(unescaped))
    message = _read_message(drop_raw_headers(lines), _MAX_QUOTATION_DEPTH)
    words = " ".join(message).split()
    if not words:  # Some people type their message where the signature should be.
        return text.removeprefix("-- \n")
    if words == unescaped.split():
        return text
    return _BLANK_LINES.sub("\n\n", "\n".join(line.rstrip() for line in message)).strip()


_clean_and_remember = lru_cache(maxsize=_N_REMEMBERED_CELLS)(_clean)


def _read_message(lines: list[str], depth: int) -> list[str]:
    """Return the lines of a mail that hold its message, opening up to `depth` nested quotations."""
    thread = split_thread(lines)
    own_lines = strip_signature(thread.own_lines)
    if not any(map(str.strip, thread.quoted_lines)):
        return own_lines
    if is_only_frame([line for line in own_lines if not _NOTIFICATION.fullmatch(line.strip())]):
        own_lines = []
    if not thread.is_forward and _stands_alone(" ".join(own_lines)):
        return own_lines
    quoted_lines = _read_message(thread.quoted_lines, depth - 1) if depth else thread.quoted_lines
    return [*own_lines, "", *quoted_lines]


def _stands_alone(note: str) -> bool:
    """Return whether what a writer put beside a quotation is a message, unlike "FYI, see below"."""
    n_words = len(note.split())
    if n_words > _MAX_POINTER_WORDS:
        return True
    has_words = any(word.strip(".-_") and not word.startswith("@") for word in note.split())
    return has_words and not (_POINTER.search(note) or is_full_name(note))

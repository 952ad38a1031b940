"""Names for folders and files that are safe, and stay distinct, on Linux, macOS and Windows.

The same rules hold on every system, since a folder may be on a shared disk or be sent to someone.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import count

_MAX_FOLDER_NAME_BYTES = 100
"""This leaves room for a file's name within the 260 characters that Windows allows a path."""
_MAX_STEM_BYTES = 230
"""This leaves room for a number and a suffix within the 255 bytes that most disks allow a name."""
_UNSAFE_CHARACTER = re.compile(
    r'^\.|[<>:"/\\|?*\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]'
)
"""A dot that would hide a folder, a sign that Windows forbids, a control code, or a surrogate."""
_DEVICE_NAME = re.compile(r"(?i)(?:con|conin\$|conout\$|prn|aux|nul|(?:com|lpt)[0-9¹²³]) *(?:\.|$)")
"""The start of a name that Windows reserves for a device, such as "NUL" or "con.txt"."""
_FINAL_NUMBER = re.compile(r" \(\d+\)$")


def to_folder_name(text: str) -> str:
    """Return a name like `text` for one visible folder, which cannot lead to any other.

    Different texts may get the same name.
    """
    name = _UNSAFE_CHARACTER.sub("_", text.strip())
    # Windows drops final dots and spaces, so "a." would be the folder "a".
    name = _truncate(name, _MAX_FOLDER_NAME_BYTES).rstrip(". ")
    return f"_{name}" if not name or _DEVICE_NAME.match(name) else name


def fold_name(name: str) -> str:
    """Return a key that is equal for names which some disk takes for one, such as "É" and "é"."""
    # Windows compares in upper case, where "ı" and "i" are one letter.
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).upper().casefold())


def generate_names(stem: str, suffix: str = "") -> Iterator[str]:
    """Yield the names to try until one is free: "a.jpg", "a (2).jpg", "a (3).jpg" and so on."""
    yield stem + suffix
    for number in count(2):
        yield f"{shorten_stem(stem)} ({number}){suffix}"


def shorten_stem(stem: str) -> str:
    """Return as much of a name's `stem` as `generate_names` keeps when it adds a number."""
    return _truncate(stem, _MAX_STEM_BYTES)


def remove_number(stem: str) -> str:
    """Return a name's `stem` without a final number such as `generate_names` adds."""
    return _FINAL_NUMBER.sub("", stem)


def _truncate(text: str, max_bytes: int) -> str:
    """Return the longest start of `text` that takes at most `max_bytes` in UTF-8."""
    text = text[:max_bytes]
    while len(text.encode(errors="replace")) > max_bytes:
        text = text[:-1]
    return text

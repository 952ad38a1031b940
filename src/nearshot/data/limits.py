"""Sizes far above real use, past which input is refused before it costs time or memory.

docs/reference/limits.md states each of them for users.
"""

from typing import NamedTuple

from nearshot.errors import InputError
from nearshot.wording import Option


class Limit(NamedTuple):
    """An upper bound on some size, with the words that describe it in an error."""

    maximum: int
    """The largest size that is allowed."""
    description: str
    """What is counted, as it follows the number in a message: "bytes in a line"."""

    def check(self, size: int, subject: object, *remedy: str | Option) -> None:
        """Raise an `InputError` if `size` is over this limit.

        The message names `subject`, such as a file. It ends with `remedy`: advice, given as pieces
        of text and settings to suggest.
        """
        if size > self.maximum:
            raise self.error(subject, *remedy)

    def error(self, subject: object, *remedy: str | Option) -> InputError:
        """Return an error that says that `subject` is over this limit, followed by any `remedy`.

        `subject` is what is too large, such as a file. `remedy` is advice, given as pieces of text
        and settings to suggest.
        """
        message = f"{subject} is over the limit of {self.maximum:,} {self.description}."
        if remedy:
            message += " "
        return InputError(message, *remedy)


# Any data.
ROWS = Limit(10_000_000, "rows")
COLUMNS = Limit(20_000, "columns")
CLASSES = Limit(10_000, "classes")
THEMES = Limit(1_000, "themes")
SEGMENTS = Limit(200, "values to take shares for")
LEVELS = Limit(200, "levels of a rating")
CELL_LENGTH = Limit(1_000_000, "characters in a cell")
IMAGE_PIXELS = Limit(120_000_000, "pixels")
SPARSE_CELLS = Limit(2**29, "cells in a sparse matrix, counting zeros")
TRAINED_FEATURES = Limit(4_096, "features for one of the papers' models to train on")

# Files.
LINE_LENGTH = Limit(2**25, "bytes in a line")
WORKBOOK_BYTES = Limit(2**29, "bytes in a workbook, unpacked")
EMPTY_CELLS = Limit(2_000_000, "empty cells in a sheet that is under 1% full")
SHEET_CELLS = Limit(20_000_000, "cells in a sheet, counting empty ones up to the last")
JSON_BYTES = Limit(2**29, "bytes in a JSON file that is not JSON Lines")
REFERENCE_BYTES = Limit(2**29, "bytes in a file of references")
STATISTICS_CELLS = Limit(50_000_000, "cells in an SPSS or Stata file")
JSON_DEPTH = Limit(32, "levels of nesting in JSON")
FOLDER_FILES = Limit(1_000_000, "files in a folder, with its subfolders")
TEXT_FILES_BYTES = Limit(2**29, "bytes in all its text files")

# HTTP requests.
BODY_BYTES = Limit(2**23, "bytes in a request")
BATCH_ROWS = Limit(1_000, "rows in a request")
WAITING_REQUESTS = Limit(64, "requests at once")
WAITING_ROWS = Limit(8_000, "rows in all the requests at once")
REQUEST_WORK = Limit(120, "seconds of work for one core, as estimated")
RUNNING_SECONDS = Limit(180, "seconds of running")
WAITING_SECONDS = Limit(120, "seconds of waiting for a turn")

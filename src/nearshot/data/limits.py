"""Sizes far above real use, past which input is refused before it costs time or memory."""

from typing import NamedTuple

from nearshot.errors import InputError
from nearshot.wording import Option


class Limit(NamedTuple):
    most: int
    what: str

    def check(self, found: int, place: object, *remedy: str | Option) -> None:
        if found > self.most:
            raise self.error(place, *remedy)

    def error(self, place: object, *remedy: str | Option) -> InputError:
        over = f"{place} is over the limit of {self.most:,} {self.what}."
        return InputError(over + " " * bool(remedy), *remedy)


ROWS = Limit(10_000_000, "rows")
COLUMNS = Limit(20_000, "columns")
CLASSES = Limit(10_000, "classes")
LEVELS = Limit(200, "levels of a rating")
CELL_LENGTH = Limit(1_000_000, "characters in a cell")
LINE_LENGTH = Limit(2**25, "bytes in a line")
IMAGE_PIXELS = Limit(120_000_000, "pixels")
WORKBOOK_BYTES = Limit(2**29, "bytes in a workbook, unpacked")
EMPTY_CELLS = Limit(2_000_000, "empty cells in a sheet that is under 1% full")
SHEET_CELLS = Limit(20_000_000, "cells in a sheet, counting empty ones up to the last")
JSON_BYTES = Limit(2**29, "bytes in a JSON file that is not JSON Lines")
SPARSE_CELLS = Limit(2**29, "cells in a sparse matrix, counting zeros")
BODY_BYTES = Limit(2**23, "bytes in a request")
BATCH_ROWS = Limit(1_000, "rows in a request")
WAITING_REQUESTS = Limit(64, "requests at once")
WAITING_ROWS = Limit(8_000, "rows in all the requests at once")
REQUEST_WORK = Limit(120, "seconds of work for one core, as estimated")
RUNNING_SECONDS = Limit(180, "seconds of running")
WAITING_SECONDS = Limit(120, "seconds of waiting for a turn")
JSON_DEPTH = Limit(32, "levels of nesting in JSON")

"""How a row came to be labelled. Files hold these words."""

from typing import NamedTuple

AT_RANDOM, TO_LEARN = "at random", "to learn"
TO_MEND = "to mend"
"""After a check, as one of the least sure answers."""
OFFERED = AT_RANDOM, TO_LEARN, TO_MEND
CONFIRMED, CORRECTED = "confirmed", "corrected"
"""In review, with the model's guess in sight."""
SKIPPED = "skipped at random"
"""Only in files of version 1: drawn and skipped, and labelled later in review."""


class Offer(NamedTuple):
    """A row to label next."""

    row: int
    picked: str

"""The words for how a row was picked for labelling. Files of labels and exports hold them."""

from typing import Final, Literal, NamedTuple

Pick = Literal[
    "at random", "skipped at random", "to learn", "to mend", "to find", "confirmed", "corrected"
]

AT_RANDOM: Final = "at random"
"""The row was drawn at random, and labelled with no prediction in sight."""
TO_LEARN: Final = "to learn"
"""The row was offered because its label would teach the model."""
TO_MEND: Final = "to mend"
"""The row was offered after a check, as one of the least sure predictions."""
TO_FIND: Final = "to find"
"""The row was offered in a search for one class."""
OFFERED: Final = (AT_RANDOM, TO_LEARN, TO_MEND, TO_FIND)
"""The picks that the job makes, as opposed to those that the person makes."""

CONFIRMED: Final = "confirmed"
"""The person saw the row's prediction, and took it as the label."""
CORRECTED: Final = "corrected"
"""The person saw the row's prediction, and gave another label."""
SKIPPED_AT_RANDOM: Final = "skipped at random"
"""The row was drawn, skipped, and labelled later in review. Only files of version 1 hold this."""


class Offer(NamedTuple):
    """A row to label next, by its position in the input, and why the job picked it."""

    row: int
    picked: Pick

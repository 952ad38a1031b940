"""What a search has found and proved so far, and the sentences that say so."""

import math
from dataclasses import dataclass
from functools import cached_property

from nearshot.labelling.proof.recall_test import RecallTest, count_allowed_misses
from nearshot.wording import format_count, quote

_METHOD = (
    "This is by the hypergeometric test of Callaghan and Müller-Hansen (2020), with its level "
    "lowered to allow for testing after every row. It assumes that an offered row was at least as "
    "likely to be relevant as a random unread one."
)


@dataclass(frozen=True)
class RecallFindings:
    """The state of a search for the class `sought` after the latest label. No model is involved."""

    version: int
    """The version of the `LabelStore` that this describes."""
    sought: str
    recall: float
    """The share of the sought rows that must be found."""
    n_rows: int
    n_read: int
    n_found: int
    n_skipped: int
    n_late: int
    """The number of unread rows that are new since the search began, or were taken back."""
    test: RecallTest

    def count_rows_left(self, recall: float) -> int:
        """Return how many more rows must be read to prove a `recall`, if none is a find."""
        return self.n_late + self.test.count_rows_to_prove(self._count_room(recall))

    def _count_room(self, recall: float) -> int:
        """Return how many of the rows that were never offered may be missed at this `recall`.

        Each skipped row may be a miss too. But skips get at most half the room, since it is then
        quicker to decide on some of them than to read on.
        """
        allowed = count_allowed_misses(self.n_found, recall)
        return allowed - min(self.n_skipped, allowed // 2)

    @cached_property
    def rows_left(self) -> int:
        """Return `count_rows_left` for the recall that is required."""
        return self.count_rows_left(self.recall)

    @cached_property
    def is_finished(self) -> bool:
        """Tell whether no more rows need be offered."""
        return not self.n_late and self.test.proves_at_most(self._count_room(self.recall))

    @cached_property
    def max_missed(self) -> int:
        """Return the proved bound on the sought rows that are not found, with skipped ones."""
        max_unread = self.test.bound_missed(self.n_found)
        if self.is_finished:
            max_unread = min(max_unread, self._count_room(self.recall))
        return max_unread + self.n_skipped + self.n_late

    @property
    def is_proved(self) -> bool:
        """Tell whether the required recall is proved."""
        allowed = count_allowed_misses(self.n_found, self.recall)
        return self.is_finished and self.max_missed <= allowed

    def describe_promise(self) -> str:
        """Return what was done and what it proves, in words that suit a paper's methods section."""
        sought = quote(self.sought)
        found = f"{self.n_found:,} {'was' if self.n_found == 1 else 'were'} {sought}"
        if self.n_read == self.n_rows:
            return f"All {format_count(self.n_rows, 'row')} were read, and {found}."
        verb = "was" if self.n_read == 1 else "were"
        reading = (
            f"Of {format_count(self.n_rows, 'row')}, {self.n_read:,} {verb} read, and {found}."
        )
        if self.is_proved and not self.n_found:
            return f"{reading} With 90% confidence, no other row is either. {_METHOD}"
        if self.is_proved:
            return (
                f"{reading} Rows were offered the likeliest first, by a model that learned from "
                f"each decision, and mixed with random ones during long runs with no find. Reading "
                f"stopped once it was shown with 90% confidence that at least "
                f"{100 * self.recall:g}% of all such rows had been found. {_METHOD}"
            )
        percent = math.floor(100 * self.n_found / max(1, self.n_found + self.max_missed))
        if not percent:
            return f"{reading} Nothing is proved yet about the rest."
        return f"{reading} With 90% confidence, that is at least {percent}% of all such rows."

    def describe_next_step(self) -> str:
        """Return what is happening, and what the person should do next."""
        if self.is_proved:
            return "You can stop reading."
        if self.is_finished:
            return (
                f"Any of the {format_count(self.n_skipped, 'skipped row')} may be "
                f"{quote(self.sought)}, so the recall is not proved. Decide on some of them."
            )
        if self.n_late:
            return f"First read the {format_count(self.n_late, 'row')} added, edited or taken back."
        return (
            f"Read on. You can stop after {format_count(self.rows_left, 'more row')} if none is "
            f"{quote(self.sought)}."
        )

"""Which rows of a job still lack a label, and which of those were skipped."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearshot.labelling.picks import OFFERED
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.targets.notation import Array


@dataclass(frozen=True)
class RowStatus:
    """The status of every row at one moment, whatever the job's goal.

    A row is *open* if it is not blank and has no label. The arrays have an item for each row of
    the input.
    """

    version: int
    """The version of the `LabelStore` that this describes."""
    n_rows: int
    """The number of rows that are not blank. Blank rows count towards no goal."""
    is_open: Array
    skip_stamps: Array
    """For an open row that was skipped, the stamp of that change. For any other row, 0."""
    n_asked: int
    """The number of labels on rows that the job offered. Other labels may be a biased sample."""

    @cached_property
    def n_open(self) -> int:
        """Count the rows that are not blank and have no label, skipped rows included."""
        return int(self.is_open.sum())

    @property
    def n_labelled(self) -> int:
        """Count the rows that have a label and are not blank."""
        return self.n_rows - self.n_open

    @cached_property
    def can_be_offered(self) -> Array:
        """Return a mask of the rows that may be offered: not blank, labelled or skipped."""
        return np.asarray(self.is_open & (self.skip_stamps == 0))

    @cached_property
    def n_skipped(self) -> int:
        """Count the rows that were skipped and still have no label."""
        return self.n_open - int(self.can_be_offered.sum())


def read_row_status(store: LabelStore, is_blank: Array) -> RowStatus:
    """Return which rows are unlabelled and which were skipped, going by `store` as it is now.

    `is_blank` is a mask of the input's empty rows, which need no label.
    """
    labelled = {row: entry for row, entry in store.entries.items() if entry.value is not None}
    is_open = ~is_blank
    is_open[list(labelled)] = False

    skips = {row: entry.stamp for row, entry in store.entries.items() if entry.action == "skip"}
    skip_stamps = np.zeros(len(is_blank), dtype=np.int64)
    skip_stamps[list(skips)] = list(skips.values())

    # A label that came with the input has the stamp 0, and this job did not offer its row.
    n_asked = sum(entry.stamp != 0 and entry.picked in OFFERED for entry in labelled.values())
    return RowStatus(
        version=store.version,
        n_rows=int((~is_blank).sum()),
        is_open=is_open,
        skip_stamps=np.where(is_open, skip_stamps, 0),
        n_asked=n_asked,
    )

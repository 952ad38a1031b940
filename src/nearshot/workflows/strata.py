"""Finding the columns over whose values the random labels are spread unevenly.

Each wave of a survey often has a draw of its own, or none yet. A model may have no use for the
column that says so, and the texts may look alike, so no comparison of features would show it.
"""

from collections.abc import Collection, Sequence

import numpy as np

from nearshot.data.segments import SegmentKeys, read_segment_keys
from nearshot.data.table import Table
from nearshot.evaluation.breakdowns import is_sampled_unevenly
from nearshot.workflows.added_columns import list_answer_columns

_MAX_COLUMNS = 100
_MAX_VALUES = 30
_MIN_SHARED_VALUES = 0.9
"""This share of the sample must have values that the other rows have too."""


def find_strata_columns(
    sample: Table, rows: Sequence[Table], by: Collection[str], excluded: Collection[str]
) -> list[str]:
    """Return the columns in which some value is far commoner in a `sample` than in other `rows`.

    The columns `by` are always tested, and those `excluded` otherwise never. The names are those of
    `rows`, which come in chunks.
    """
    excluded = {*excluded, *list_answer_columns(sample), *list_answer_columns(rows[0])}
    others = [name for name in rows[0].columns if name not in excluded and name not in by]
    keys_by_name = {}
    for name in [*by, *others[:_MAX_COLUMNS]]:
        sample_name = sample.find_column(name)
        if sample_name is None or not len(sample):
            continue
        sample_keys = read_segment_keys(sample.columns[sample_name])
        if name not in by and len(set(sample_keys)) > _MAX_VALUES:
            continue
        keys = np.concatenate([read_segment_keys(chunk.columns[name]) for chunk in rows])
        if name in by or _could_hold_waves(sample_keys, keys):
            keys_by_name[name] = sample_keys, keys
    n_tests = len(keys_by_name)
    return [name for name, keys in keys_by_name.items() if is_sampled_unevenly(*keys, n_tests)]


def _could_hold_waves(sample_keys: SegmentKeys, keys: SegmentKeys) -> bool:
    """Return whether a column is a fact about every row, with a few values.

    One that is filled in or changed as rows are labelled, such as "coded by", differs between the
    sample and the other rows however the sample was drawn.
    """
    values = set(keys)
    is_filled = (keys != "").mean() > _MIN_SHARED_VALUES if len(keys) else False
    shared = np.mean([key in values for key in sample_keys])
    return bool(is_filled and len(values) <= _MAX_VALUES and shared >= _MIN_SHARED_VALUES)

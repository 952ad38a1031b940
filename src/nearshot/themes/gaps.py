"""Finding the groups of texts that a codebook has no class for."""

import numpy as np

from nearshot.themes.grouping import Groups
from nearshot.themes.space import Vectors, find_centres

_MAX_RELATIVE_FIT = 0.7
"""A class covers a group that it fits this well, beside the group that it fits best."""
_MIN_BEST_FIT = 0.01


def rank_missed_groups(vectors: Vectors, groups: Groups, classes: Vectors) -> list[int]:
    """Return the groups that no class covers, with those that are large and fit worst first.

    `groups` holds the group of each of the texts' `vectors`, and `classes` the vectors of the
    classes' wordings. Some wordings lie much nearer their texts than others do. So a class's
    similarity to a group is measured against its similarity to the group that it fits best.
    """
    fits = find_centres(vectors, groups) @ classes.T
    relative_fits = (fits / fits.max(axis=0).clip(min=_MIN_BEST_FIT)).max(axis=1)
    ranked = np.argsort((relative_fits - 1) * np.bincount(groups), kind="stable")
    return [int(group) for group in ranked if relative_fits[group] < _MAX_RELATIVE_FIT]

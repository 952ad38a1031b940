"""The codebook: the classes that a user names, each with an optional description."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from nearshot.data import limits
from nearshot.data.cells import is_empty
from nearshot.errors import InputError
from nearshot.wording import Option, format_list, quote

Codebook = dict[Any, str]
"""Each class's label and description, in the user's order. No description is an empty string."""

# The columns of a codebook's file. Only the first two are read. `nearshot themes` adds the others.
LABEL_COLUMN = "label"
DESCRIPTION_COLUMN = "description"
ROWS_COLUMN = "rows"
EXAMPLE_COLUMNS = ("example_1", "example_2", "example_3")


def build_codebook(classes: object) -> Codebook:
    """Build a codebook, a dict from each class's label to its description, from a caller's value.

    `classes` is a list of labels, whose descriptions are then "", or a mapping of labels to
    descriptions. Any iterable but a text or a frame counts as a list. None gives an empty dict. Any
    other value, or classes that `validate_codebook` refuses, raise an `InputError`.
    """
    if classes is None:
        return {}
    if isinstance(classes, str) or not isinstance(classes, Iterable):
        raise InputError(f"classes must be a list or a dict, not {quote(classes)}.")
    if hasattr(classes, "columns"):
        raise InputError("classes cannot be a frame. Give a dict of its labels and descriptions.")
    if isinstance(classes, Mapping):
        entries = list(classes.items())
    else:
        entries = [(label, None) for label in classes]
    python_entries = [
        (label.item() if isinstance(label, np.generic) else label, description)
        for label, description in entries
    ]
    return validate_codebook(python_entries, source="classes")


def validate_codebook(entries: list[tuple[Any, Any]], source: str | Option) -> Codebook:
    """Validate (label, description) pairs, and return a dict of each class's description.

    `entries` must hold 2 to 10,000 classes, each named once by a text or a number, and each
    description must be text or empty, which gives "". Otherwise this raises an `InputError`.
    `source`, for its message, is the file or option that the pairs came from.
    """
    limits.CLASSES.check(len(entries), "The list of classes")
    for label, description in entries:
        if not isinstance(label, str | int | float) or is_empty(label):
            raise InputError(source, f" has a class with no name: {quote(label)}.")
        if not (isinstance(description, str) or is_empty(description)):
            raise InputError(source, f": the description of {quote(label)} must be text.")
    label_counts = Counter(label for label, _ in entries)
    repeated = [label for label, count in label_counts.items() if count > 1]
    if repeated:
        raise InputError(source, f" names {format_list(repeated)} twice.")
    if len(entries) < 2:
        raise InputError(source, f" must name at least two classes, and names {len(entries)}.")
    return {
        label: "" if is_empty(description) else description.strip()
        for label, description in entries
    }

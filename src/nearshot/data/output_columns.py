"""The columns that nearshot adds to a user's rows: their names, and how to read them back.

Whatever writes such a column, recognises it in an input, or shows it, takes the name from here.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count, takewhile
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

SOURCE = "source"
"""In a filled file, whether the target holds a person's label or a prediction."""
GIVEN = "given"
PREDICTED = "predicted"
PREDICTION = "prediction"
CONFIDENCE = "confidence"
LOWER = "lower"
UPPER = "upper"
FAMILIARITY = "familiarity"
ACCEPTED = "accepted"
CERTIFIED = "certified"
PICKED = "picked"
"""How a row came to be labelled. `suggest` and the labelling page add it; `predict` does not."""
SEARCH_RANK = "search_rank"
WAS_READ = "was_read"
SEARCH_COLUMNS = (SEARCH_RANK, WAS_READ)
"""A search's export adds these. They give the labels away, so no model may read them."""

UNCERTAINTY_COLUMNS = (CONFIDENCE, LOWER, UPPER, CERTIFIED)
"""These say how sure a prediction is, and have names that a user's own columns may have too."""
PROBABILITY_PREFIX = "p:"
REASON_PREFIX = "reason_"
EVIDENCE_PREFIX = "evidence_"

_FIXED_COLUMNS = (SOURCE, PREDICTION, FAMILIARITY, ACCEPTED, *UNCERTAINTY_COLUMNS)


class Reason(NamedTuple):
    """A column, some words or a region of an image that counted towards a prediction."""

    name: str
    weight: float


class Evidence(NamedTuple):
    """An example that speaks for a prediction. Each field that applies is a column of its own."""

    row: int
    """Its place among the examples' rows, from 1."""
    label: Any
    weight: float
    sheet_row: int | None = None
    text: str | None = None
    path: str | None = None


@dataclass(frozen=True)
class Questions:
    """What a file holds of other questions than the target. With one question, all is empty."""

    prefix: str = ""
    """The name with which the target's added columns must start in an output."""
    other_answers: tuple[str, ...] = ()
    """The columns that earlier runs filled in for other questions."""
    other_added: tuple[str, ...] = ()
    """The columns that those runs added."""
    output_names: Mapping[str, str] = field(default_factory=dict)
    """An output's names for the file's columns that are read under another name."""

    @property
    def other_columns(self) -> list[str]:
        """Return every column that belongs to another question, none of which is a feature."""
        return [*self.other_answers, *self.other_added]


_REASON_COLUMN = re.compile(rf"{REASON_PREFIX}(\d+)(?:_weight)?")
_EVIDENCE_COLUMN = re.compile(rf"{EVIDENCE_PREFIX}\d+_(?:{'|'.join(Evidence._fields)})")


def probability_column(label: object) -> str:
    """Return "p:LABEL", the name of the output column for the probability of the class `label`."""
    return f"{PROBABILITY_PREFIX}{label}"


def reason_column_pair(rank: int | str) -> tuple[str, str]:
    """Return the names of the two output columns for a reason: "reason_1" and "reason_1_weight".

    A reason is a part of a row, such as a word, that counted towards its prediction. `rank` is 1
    for the strongest.
    """
    return f"{REASON_PREFIX}{rank}", f"{REASON_PREFIX}{rank}_weight"


def evidence_column(rank: int, part: str) -> str:
    """Return the name of an output column about a cited example, such as "evidence_1_label".

    A prediction cites the examples that support it most, and `rank` is 1 for the strongest. `part`
    is a field of `Evidence`, such as "row", "label" or "weight".
    """
    return f"{EVIDENCE_PREFIX}{rank}_{part}"


def displaced_name(name: str) -> str:
    """Return "input_" + `name`, the new name of a user's column that clashes with an added one."""
    return f"input_{name}"


def prefixed_name(question: str, name: str) -> str:
    """Return an added column's `name` in a file with several questions, as "themes_source"."""
    return f"{question}_{name}"


def is_added_name(name: str) -> bool:
    """Return whether any command could add a column called `name` to a file with one question."""
    return name == PICKED or name in SEARCH_COLUMNS or is_output_column(name)


def is_output_column(name: str) -> bool:
    """Return whether the `predict` command could add a column so named, such as "confidence"."""
    is_fixed = name in _FIXED_COLUMNS
    return is_fixed or name.startswith(PROBABILITY_PREFIX) or is_reason_or_evidence_column(name)


def is_reason_or_evidence_column(name: str) -> bool:
    """Return whether `name` is a numbered output column that explains a prediction.

    Those are the likes of "reason_1", for a part of the row that counted towards the prediction,
    and "evidence_2_label", for an example that supports it.
    """
    return bool(_REASON_COLUMN.fullmatch(name) or _EVIDENCE_COLUMN.fullmatch(name))


def reason_pair_of(name: str) -> tuple[str, str] | None:
    """Return ("reason_2", "reason_2_weight") if `name` is either, and likewise for other numbers.

    Such a pair of output columns holds a part of a row that counted towards its prediction, and by
    how much. Any other name gives None.
    """
    match = _REASON_COLUMN.fullmatch(name)
    return reason_column_pair(match[1]) if match else None


def read_reasons(row: Mapping[str, Any]) -> list[Reason]:
    """Return the words or other parts of a row that decided its prediction, the strongest first.

    `row` is one row of the output, by column name. They are read, with their weights, from its
    columns "reason_1", "reason_1_weight" and so on.
    """
    pairs = takewhile(lambda pair: row.get(pair[0]), map(reason_column_pair, count(1)))
    return [Reason(row[name], row[weight]) for name, weight in pairs]


def read_evidence(row: Mapping[str, Any]) -> list[Evidence]:
    """Return the examples that are cited in support of a prediction, the strongest first.

    `row` is one row of the output, by column name. They are read from its columns "evidence_1_row",
    "evidence_1_label" and so on.
    """
    ranks = takewhile(lambda rank: row.get(evidence_column(rank, "row")), count(1))
    return [
        Evidence._make(row.get(evidence_column(rank, part)) for part in Evidence._fields)
        for rank in ranks
    ]


def with_source(
    columns: pl.DataFrame, is_given: NDArray[np.bool_], is_predicted: NDArray[np.bool_]
) -> pl.DataFrame:
    """Return `columns`, which describe predictions, after a new first column called `source`.

    `source` is "given" where the mask `is_given` says that a person labelled the row, otherwise
    "predicted" where the mask `is_predicted` is set, and otherwise null. The other columns are
    emptied in all but the "predicted" rows.
    """
    words = np.where(is_given, GIVEN, np.where(is_predicted, PREDICTED, ""))
    source = pl.Series(SOURCE, words, pl.String).replace("", None)
    return blank_out_other_rows(columns, is_predicted & ~is_given).insert_column(0, source)


def blank_out_other_rows(columns: pl.DataFrame, is_kept: NDArray[np.bool_]) -> pl.DataFrame:
    """Return `columns` with nulls in every row where the mask `is_kept` is False."""
    return columns.select(pl.when(pl.Series(is_kept)).then(pl.all()).name.keep())

"""Finding rows among the labels and the guesses."""

from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel, FiniteFloat

from nearshot.data.cells import as_text, replace_surrogates
from nearshot.labelling.job import Job
from nearshot.labelling.row_keys import Rows
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.targets.notation import Array

_PLAIN_MARKS = {
    **dict.fromkeys("‘’‚‛ʼ´`", "'"),
    **dict.fromkeys("“”„‟", '"'),
    **dict.fromkeys("‐‑–—−", "-"),
}


class Filter(BaseModel):
    search: str = ""
    label: str = ""
    source: Literal["", "given", "predicted", "accepted", "unaccepted", "skipped", "suspect"] = ""
    least: FiniteFloat = 0
    most: FiniteFloat = 1
    """The confidence lies between these. They do not apply to a list of labels alone."""
    order: Literal["", "unsure", "sure"] = ""


class Found(NamedTuple):
    rows: Rows
    answers: RowAnswers | None
    is_guessed: Array
    """Whether the row's answer is to be shown."""
    labels: Array
    """The values of all the labelled rows."""
    accepted: Array
    suspects: dict[int, Any]
    """All of them, whatever the filter, each with the value to suggest."""
    n_judged: int
    """How many of the present labels have been checked against the others."""


class Review:
    def __init__(self, job: Job) -> None:
        self._job = job

    def find(self, wanted: Filter) -> Found:
        job, kind = self._job, self._job.store.kind
        with job.lock:
            entries, lesson = dict(job.store.entries), job.store.snapshot()
            answers, hidden = job.goal.answers(), job.goal.hidden_rows()
            is_proved, checked = job.goal.advise().is_proved, job.teacher.checked
        is_given, nowhere = self._mask(lesson.rows), self._mask(())
        is_guessed = answers.is_known & ~is_given & ~self._mask(hidden) if answers else nowhere
        accepted, is_open = is_guessed & is_proved, ~is_given & ~job.pool.is_blank
        suspects, n_judged = {}, 0
        if checked and checked.guesses.knows(dict(lesson.classes)):
            then = checked.guesses.lesson
            same = {row for row, old in zip(*then[1:], strict=True) if entries.get(row) == old}
            suspects = {r: v for r, v in checked.suspects.items() if r in same}
            suspects = {r: v for r, v in suspects.items() if entries[r].action != "check"}
            n_judged = len(same.intersection(checked.rows[checked.is_judged].tolist()))
        keep = {
            "": ~nowhere,
            "given": is_given,
            "predicted": is_open,
            "accepted": accepted,
            "unaccepted": is_open & ~accepted,
            "skipped": self._mask([row for row, one in entries.items() if one.action == "skip"]),
            "suspect": self._mask(list(suspects)),
        }[wanted.source].copy()
        for word in _searchable(pl.Series([replace_surrogates(wanted.search)])).item().split():
            keep &= self._texts.str.contains(word, literal=True).to_numpy()
        if wanted.label:
            has = nowhere.copy()
            if answers:
                rows = np.flatnonzero(keep & is_guessed)
                has[rows] = kind.notation.memberships(answers.values[rows], [wanted.label])[:, 0]
            has[list(lesson.rows)] = kind.notation.memberships(lesson.y(kind), [wanted.label])[:, 0]
            keep &= has
        sureness = np.where(is_guessed, answers.sureness if answers else 0, np.nan)
        has_confidence = wanted.source not in ("given", "suspect")
        if has_confidence and (wanted.least, wanted.most) != (0, 1):
            keep &= (wanted.least <= sureness) & (sureness <= wanted.most)
        rows = np.array(list(suspects), int) if wanted.source == "suspect" else np.arange(len(keep))
        rows = rows[keep[rows]]
        if wanted.order:
            sign = 1 if wanted.order == "unsure" else -1
            rows = rows[np.argsort(sign * sureness[rows], kind="stable")]
        return Found(rows, answers, is_guessed, lesson.y(kind), accepted, suspects, n_judged)

    def _mask(self, rows: Any) -> Array:
        mask = np.zeros(len(self._job.pool), dtype=bool)
        mask[list(rows)] = True
        return mask

    @cached_property
    def _texts(self) -> pl.Series:
        cells = self._job.shown.columns.values()
        joined = pl.concat_str(map(as_text, cells), separator="\n", ignore_nulls=True)
        return _searchable(pl.select(joined).to_series())


def _searchable(texts: pl.Series) -> pl.Series:
    """Return texts without what differs between keyboards: case, quotes and forms of a letter."""
    return texts.str.replace_many(_PLAIN_MARKS).str.normalize("NFKC").str.to_lowercase()

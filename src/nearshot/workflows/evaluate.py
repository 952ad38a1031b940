"""The trials behind `nearshot evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from nearshot.errors import InputError
from nearshot.evaluation.cross_validation import (
    OutOfFold,
    can_cross_validate,
    cross_validate,
    join,
    thinned,
    try_on,
)
from nearshot.evaluation.diagnostics import honesty, suspects
from nearshot.evaluation.metrics import scores
from nearshot.model.options import find_learner
from nearshot.notices import Notice, notify
from nearshot.wording import count, quote, spell_row
from nearshot.workflows.datasets import read_labelled
from nearshot.workflows.models import fit_shares
from nearshot.workflows.options import DataOptions
from nearshot.workflows.provenance import provenance, with_texts


class SmallGroups(Notice):
    rows: int
    says = "Not scored, in groups too small to hold one out: {rows:#row}."


class Examination:
    def __init__(self, examples: Path, test: Path | None, folds: int, options: DataOptions) -> None:
        self._folds, self._options, self._learner = folds, options, find_learner(options.learner)
        self._labelled = read_labelled(examples, options, learner=self._learner)
        self._test = read_labelled(test, options, like=self._labelled) if test else None
        scored = self._test or self._labelled
        self._shares = list(
            fit_shares(self._labelled, scored.data.take(scored.rows), options, self._learner)
        )
        self._trial = self._run(1.0)

    @property
    def how(self) -> str:
        way = "the test file" if self._test else f"{self._trial.n_folds}-fold cross-validation"
        return (
            f"{count(len(self._labelled.y), 'example')}; {count(len(self._trial.truth), 'row')} "
            f"scored by {way}. 95% intervals are in brackets."
        )

    def summary(self) -> dict[str, Any]:
        trial, labelled = self._trial, self._labelled
        found = scores(trial, abs(self._options.seed))
        return {
            "task": labelled.task,
            "target": labelled.target,
            "examples": len(labelled.y),
            "scored": len(trial.truth),
            "folds": trial.n_folds,
            "scores": {
                method: {name: score._asdict() for name, score in found[method].items()}
                for method in found
            },
            "uncertainty": honesty(trial),
            "suspects": None
            if self._test
            else (labelled.rows[trial.rows[suspects(trial)[0]]] + 1)[
                : max(10, len(trial.rows) // 10)
            ].tolist(),
        }

    def write_report(self, path: Path) -> None:
        from nearshot.reports.evaluation import Study, write_evaluation

        own: OutOfFold | None = self._trial
        if self._test:
            try:
                own = self._cross_validated(1.0)
            except InputError:
                own = None
        labelled = self._labelled
        shown = with_texts(
            provenance(labelled).shown, self._shares[0].fitted.featurizer, labelled.features
        )
        if not {"text", "path"} & set(shown.columns):
            shown = shown.with_columns(
                text=pl.Series(
                    [spell_row(row) for row in labelled.features.frame[:, :12].to_dicts()]
                )
            )
        title = f"Predicting {quote(labelled.target)} from {Path(labelled.data.cells.source).name}"
        write_evaluation(
            path,
            Study(
                title,
                self.how,
                self._trial,
                {part: self._run(part) for part in (0.25, 0.5)},
                own,
                shown,
            ),
        )

    def _run(self, part: float) -> OutOfFold:
        """With this share of the examples."""
        if not (test := self._test):
            return self._cross_validated(part)
        return join(
            [
                replace(
                    try_on(
                        thinned(fitted, part),
                        test.features.take(rows),
                        test.y[rows],
                        peers=part == 1,
                    ),
                    rows=rows,
                )
                for _, fitted, rows in self._shares
            ]
        )

    def _cross_validated(self, part: float) -> OutOfFold:
        trials, unscored = [], 0
        for own, fitted, rows in self._shares:
            # A group that had to borrow all the examples has no task of its own to score.
            has_borrowed = len(own.rows) == len(self._labelled.rows) != len(rows)
            if self._options.group and (has_borrowed or not can_cross_validate(fitted)):
                unscored += len(own.rows) * (not has_borrowed)
                continue
            trial = cross_validate(fitted, self._folds, part)
            trials.append(
                replace(trial, rows=self._labelled.rows.searchsorted(own.rows[trial.rows]))
            )
        if not trials:
            raise InputError("Accuracy cannot be estimated: no group has an example to hold out.")
        if unscored:
            notify(SmallGroups(unscored))
        return join(trials)

"""The stream of output rows behind `nearshot predict`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.table import Table, fold
from nearshot.errors import InputError
from nearshot.files.container import is_container
from nearshot.model.fitting import fit
from nearshot.model.model import Fitted
from nearshot.model.options import find_learner
from nearshot.model.pretrained import PretrainedLearner
from nearshot.model.saving import load_saved
from nearshot.progress import progress
from nearshot.wording import Option, quote
from nearshot.workflows.added_columns import append_answers
from nearshot.workflows.answers import Answerer, in_place
from nearshot.workflows.datasets import Dataset, read_labelled, stream_dataset
from nearshot.workflows.models import fit_model, fit_shares
from nearshot.workflows.options import DataOptions

CELLS_AT_ONCE = 250_000
Mapper = Callable[[Answerer, Iterable[Table]], Iterable[pl.DataFrame]]


@dataclass
class Prediction:
    options: DataOptions
    answerer: Callable[[Fitted], Answerer]
    adapt: bool
    mapper: Mapper = map
    as_json: bool = False
    answered: int = 0

    def frames(self, examples: Path, queries: Path | None) -> Iterator[pl.DataFrame]:
        if is_container(examples):
            return self._from_saved(examples, queries)
        learner = find_learner(self.options.learner)
        labelled = read_labelled(examples, self.options, learner=learner)
        chunks = (
            self._queries(queries, labelled.data.cells.frame.columns)
            if queries
            else iter([labelled.data])
        )
        if queries and not (self.adapt or self.options.group):
            return self._stream(fit_model(labelled, self.options, learner), chunks, labelled.target)

        data = next(chunks)
        asked = np.delete(np.arange(len(data.cells)), [] if queries else labelled.rows)
        if not len(asked):
            raise InputError(
                f"{examples}: every row has a {quote(labelled.target)}, so there is nothing to "
                "answer. Name a file of queries too, or score with `nearshot evaluate`."
            )
        answers: list[pl.DataFrame] = []
        rows: list[NDArray[np.int64]] = []
        for share in fit_shares(labelled, data.take(asked), self.options, learner, self.adapt):
            parts = np.array_split(
                asked[share.queries],
                1 + len(share.queries) * data.features.width // CELLS_AT_ONCE,
            )
            parts = [part for part in parts if len(part)]
            answers += self.mapper(self.answerer(share.fitted), map(data.features.take, parts))
            rows += parts
        self.answered = len(asked)
        return iter([self._beside(data, in_place(answers, rows, len(data.cells)), labelled.target)])

    def _beside(self, data: Dataset, answers: pl.DataFrame, target: str) -> pl.DataFrame:
        cells = data.cells.as_written() if self.as_json else data.cells.frame
        return append_answers(cells, answers, [target])

    def _from_saved(self, path: Path, queries: Path | None) -> Iterator[pl.DataFrame]:
        options = self.options
        fitted = load_saved(path, options.encoder, options.device)
        if isinstance(fitted, PretrainedLearner):
            raise InputError(
                f"{path} is a pretrained learner. Give it examples, and pass it as ",
                Option("learner"),
                ".",
            )
        if queries is None:
            raise InputError(f"{path} is a saved model, so name a file of queries too.")
        fixed = (
            "task",
            "ignore",
            "keep",
            "group",
            "learner",
            "no_class_names",
            "exact_labels",
            "seed",
        )
        if changed := [
            name for name in fixed if getattr(options, name) != getattr(DataOptions(), name)
        ]:
            raise InputError(Option(changed[0]), " cannot change a saved model. Fit again with it.")
        given = fitted.given
        target = given.provenance.target if given.provenance else options.target or ""
        if options.target and fold(options.target) != fold(target):
            raise InputError(f"{path} predicts {quote(target)}, not {quote(options.target)}.")
        chunks = self._queries(queries, given.rows.frame.columns)
        if self.adapt:
            chunks = iter([data := next(chunks)])
            fitted = fit(fitted.choices, replace(given, unlabelled=data.features))
        return self._stream(fitted, chunks, target)

    def _queries(self, path: Path, expected: list[str]) -> Iterator[Dataset]:
        """The first stretch is read at once, so that a bad file is caught before any fitting."""
        at_once = None if self.adapt or self.options.group else CELLS_AT_ONCE
        chunks = stream_dataset(path, self.options, expected, at_once)
        if not len((first := next(chunks)).cells):
            raise InputError(f"{path} has no rows below its header.")
        return chain([first], chunks)

    def _stream(
        self, fitted: Fitted, chunks: Iterator[Dataset], target: str
    ) -> Iterator[pl.DataFrame]:
        waiting: deque[Dataset] = deque()

        def asked() -> Iterator[Table]:
            for data in chunks:
                waiting.append(data)
                yield data.features

        with ExitStack() as stack:
            advance = None
            for answers in self.mapper(self.answerer(fitted), asked()):
                self.answered += len(answers)
                yield self._beside(waiting.popleft(), answers, target)
                # Not before the first stretch is done, whose encoding may show a bar of its own.
                advance = advance or stack.enter_context(progress("Answering", None))
                advance(len(answers))

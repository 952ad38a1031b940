"""`predict --copy-to`: copying each row's file into a subfolder that is named for its answer.

The answers are gathered while they stream past, and the files are copied after the last one. So a
run that fails on its input copies nothing, and only the user's own machine ever writes a copy.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.blanks import blank_rows
from nearshot.data.cells import format_cell
from nearshot.data.label_sets import NO_LABELS
from nearshot.data.output_columns import ACCEPTED, GIVEN, PREDICTION, SOURCE
from nearshot.data.table import Table
from nearshot.errors import InputError, NearshotError
from nearshot.evaluation.shares import KnownLabels
from nearshot.files.catalogue import STANDARD_STREAM
from nearshot.files.portable_names import fold_name
from nearshot.files.sorted_folder import (
    FileIdentity,
    SortedFolder,
    identify_file,
    open_sorted_folder,
)
from nearshot.notices import Notice, collect_notices, notify
from nearshot.progress import progress_bar
from nearshot.targets.kind import TargetKind
from nearshot.targets.notation import Array, Notation
from nearshot.wording import Option, format_count, quote
from nearshot.workflows.datasets import Dataset
from nearshot.workflows.filling import TargetFiller
from nearshot.workflows.prediction_columns import IS_BLANK

UNSURE = "_unsure"
"""The subfolder for the files whose answer was not accepted."""
_OPTION = Option("copy_to")
_MAX_SUBFOLDERS_LISTED = 8


class SubfolderRenamed(Notice):
    """A subfolder does not have exactly the name of its answer."""

    folder: Path
    answer: str
    name: str
    says = (
        "{folder}: the files for {answer:quote} are in {name:quote}, since that answer's own name "
        "is taken or does not suit a folder."
    )
    severity = "note"


class CopiesNumbered(Notice):
    """Some copies have a number in their name, since another file had the name."""

    folder: Path
    n_files: int
    paths: list[Path]
    says = "{folder}: numbered {n_files:#file} whose name was taken: {paths:list}."
    severity = "note"


class CopiesElsewhere(Notice):
    """Some files were already in a subfolder that is not their answer, as after an earlier run."""

    folder: Path
    n_files: int
    paths: list[Path]
    says = (
        "{folder}: found {n_files:#file} also under another answer, as from an earlier run: "
        "{paths:list}. Nothing was deleted. To have only this run's answers, copy to a new folder."
    )


class FilesNotCopied(Notice):
    """Some rows have no file to copy."""

    n_rows: int
    paths: list[str]
    says = (
        "Nothing was copied for {n_rows:#row} whose file is missing, broken or empty: {paths:list}."
    )


@dataclass
class FileCopier:
    """An accumulator of the rows' files and answers, which then copies the files into `folder`.

    Call `check_target` and `check_rows` before fitting. Pass each chunk to `observe`, and end with
    `copy_files`.
    """

    folder: SortedFolder
    _files: list[tuple[Path, Sequence[str | None]]] = field(default_factory=list)
    """Each file to copy with its classes, where None stands for an answer that was not accepted."""
    _known_classes: set[str] = field(default_factory=set)
    _not_copied: list[str] = field(default_factory=list)
    _n_copied: Counter[str] = field(default_factory=Counter)
    """How many copies were made in each subfolder."""
    _n_there_already: int = 0

    def check_target(self, kind: TargetKind) -> None:
        """Raise an `InputError` if this `kind` of target has no classes to name subfolders for."""
        if not kind.supports("classes"):
            raise InputError(
                _OPTION,
                f" is for classes, but the task is {kind.task}. If the numbers stand for classes, "
                "fit with ",
                Option("task", "classification"),
                ".",
            )

    def check_rows(self, data: Dataset) -> None:
        """Raise an `InputError` if the rows of `data`, which are to be answered, are not files."""
        if len(data.cells) and not data.files:
            raise InputError(
                _OPTION,
                f" copies images or text files, but the rows of {data.cells.source} are not read "
                "as files. Give a folder, or choose a table's column of paths with ",
                Option("use", "COLUMN"),
                ".",
            )

    def observe(
        self,
        data: Dataset,
        predictions: pl.DataFrame,
        known_labels: KnownLabels | None,
        filler: TargetFiller,
    ) -> None:
        """Record where each file of the chunk `data` is to go.

        `predictions` holds the model's columns for its rows, including `IS_BLANK`. The rows that
        have `known_labels` go by those. `filler` knows how the target's values are written.
        """
        if not data.files:
            return
        notation = filler.model_options.kind.notation
        known = filler.model_options.append_named_classes(filler.y)
        self._known_classes.update(map(format_cell, notation.labels_in(known)))

        answers: dict[int, Sequence[str | None]] = {}
        predicted_rows = np.flatnonzero(~predictions[IS_BLANK].fill_null(True).to_numpy())
        y = _parse_predictions(predictions[PREDICTION].gather(predicted_rows), known, filler)
        answers.update(zip(predicted_rows.tolist(), _list_classes(y, notation), strict=True))
        if ACCEPTED in predictions.columns:
            unsure_rows = predicted_rows[~predictions[ACCEPTED].gather(predicted_rows).to_numpy()]
            answers.update(dict.fromkeys(unsure_rows.tolist(), (None,)))
        if known_labels:
            labels = _list_classes(known_labels.y, notation)
            answers.update(zip(_find_labelled_rows(predictions).tolist(), labels, strict=True))

        # A table may name and label any file, so only those that could be read are copied.
        is_blank = blank_rows(data.features)
        for row, path in enumerate(data.files.paths):
            if path and row in answers and not is_blank[row]:
                self._files.append((path, answers[row]))
            else:
                self._not_copied.append(str(path or f"row {data.cells.start + row + 1}"))

    def copy_files(self) -> None:
        """Copy the files that were observed, and give notices of whatever the user may not expect.

        Raise a `NearshotError` if a copy cannot be written. The copies before it stay.
        """
        subfolders = self._name_subfolders()
        numbered: list[Path] = []
        found: set[Path] = set()
        wanted: set[Path] = set()
        with progress_bar("Copying", len(self._files)) as advance:
            for source, classes in self._files:
                identity = identify_file(source)
                advance(1)
                if identity is None:
                    self._not_copied.append(str(source))
                    continue
                names = [subfolders[label] for label in classes]
                for name in names:
                    copy = self._add_copy(source, identity, name)
                    if copy and copy.name != source.name:
                        numbered.append(copy.relative_to(self.folder.path))
                copies = self.folder.find_copies(identity)
                found.update(copies)
                keys = set(map(fold_name, names))
                wanted.update(copy for copy in copies if fold_name(copy.parent.name) in keys)
        if numbered:
            notify(CopiesNumbered(self.folder.path, len(numbered), numbered))
        self._report_copies_elsewhere(found - wanted)
        if self._not_copied:
            notify(FilesNotCopied(len(self._not_copied), self._not_copied))

    def summarise(self) -> str:
        """Return a sentence or two that say how many files `copy_files` copied, and where."""
        # The unsure files are the ones to look at, so their count is never left out.
        counts = sorted(self._n_copied.items(), key=lambda item: (item[0] != UNSURE, -item[1]))
        places = [f"{n:,} in {quote(name)}" for name, n in counts[:_MAX_SUBFOLDERS_LISTED]]
        others = counts[_MAX_SUBFOLDERS_LISTED:]
        if others:
            n_others = sum(n for _, n in others)
            places.append(f"{n_others:,} in {format_count(len(others), 'other subfolder')}")
        summary = f"Copied {format_count(self._n_copied.total(), 'file')} to {self.folder.path}"
        summary += f": {', '.join(places)}." if places else "."
        if self._n_there_already:
            verb = "was" if self._n_there_already == 1 else "were"
            summary += f" {format_count(self._n_there_already, 'file')} {verb} there already."
        return summary

    def _name_subfolders(self) -> dict[str | None, str]:
        """Return the subfolder's name for each class, and for None, which stands for unsure."""
        answered = {label for _, classes in self._files for label in classes}
        # Classes that no file has are named too, so that a name does not depend on the queries.
        classes = sorted(self._known_classes | (answered - {None}), key=str)
        unsure_name, *names = self.folder.name_subfolders([UNSURE, *map(str, classes)])
        subfolders = {None: unsure_name, **dict(zip(classes, names, strict=True))}
        for label, name in subfolders.items():
            answer = UNSURE if label is None else label
            if label in answered and name != answer:
                notify(SubfolderRenamed(self.folder.path, answer, name))
        return subfolders

    def _add_copy(self, source: Path, identity: FileIdentity, subfolder: str) -> Path | None:
        """Copy one file into a `subfolder`, count it, and return the copy if it is a new one."""
        try:
            copy = self.folder.add(source, identity, subfolder)
        except NearshotError as error:
            progress = f" Copied {format_count(self._n_copied.total(), 'file')} before that."
            remedy = " Run the command again to copy the rest."
            raise NearshotError(*error.args, progress, remedy) from error
        if copy:
            self._n_copied[subfolder] += 1
        else:
            self._n_there_already += 1
        return copy

    def _report_copies_elsewhere(self, copies: set[Path]) -> None:
        """Warn of these `copies`, which are not under their answer, unless they are the inputs."""
        if not copies:
            return
        sources = {source.resolve() for source, _ in self._files}
        stale = sorted(copy for copy in copies if copy.resolve() not in sources)
        if stale:
            paths = [copy.relative_to(self.folder.path) for copy in stale]
            notify(CopiesElsewhere(self.folder.path, len(paths), paths))


@contextmanager
def open_copier(folder: Path | None, inputs: Sequence[Path | None]) -> Iterator[FileCopier | None]:
    """Yield a copier into `folder`, which is created if it is missing, or None if there is none.

    Raise a `NearshotError` if it cannot be written, or lies in a folder among `inputs`.
    """
    if folder is None:
        yield None
        return
    if folder == STANDARD_STREAM:
        raise InputError(_OPTION, " needs a folder, and cannot write to standard output.")
    with open_sorted_folder(folder, filter(None, inputs)) as sorted_folder:
        yield FileCopier(sorted_folder)


def _parse_predictions(column: pl.Series, known: Array, filler: TargetFiller) -> Array:
    """Return the target's values in a `column` of predictions, spelled like the `known` values."""
    options = filler.model_options
    with collect_notices():  # The examples' labels were reported on when they were read.
        y, _ = options.kind.notation.read_column(
            Table(column.to_frame()), column.name, exact=True, known=list(known), form=options.form
        )
    return y


def _list_classes(y: Array, notation: Notation) -> list[list[str]]:
    """Return the classes in each of the target's values `y`, or "(none)" for one that has none."""
    entries = map(notation.classes_in_entry, notation.to_json(y))
    return [list(map(format_cell, classes)) or [NO_LABELS] for classes in entries]


def _find_labelled_rows(predictions: pl.DataFrame) -> NDArray[np.intp]:
    """Return the positions of the rows that have a label in place of their `predictions`."""
    if SOURCE in predictions.columns:  # Filling leaves the blank rows without a prediction too.
        return np.flatnonzero(predictions[SOURCE].eq_missing(GIVEN))
    return np.flatnonzero(predictions[IS_BLANK].is_null())

"""A command's input once it is read: its cells, its features, and the labels that it has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.blanks import blank_rows, find_columns_left_blank
from nearshot.data.cells import fold_case
from nearshot.data.matching import mask_new_rows
from nearshot.data.table import Origin, Table
from nearshot.data.target_cells import extract_labels
from nearshot.errors import InputError
from nearshot.model.options import Options
from nearshot.model.training_set import Provenance, TrainingSet
from nearshot.notices import Notice, notify
from nearshot.targets.notation import Array
from nearshot.wording import Option, format_list
from nearshot.workflows.added_columns import find_guess_column, has_picked_column, is_filled_file
from nearshot.workflows.random_rows import mask_chosen_rows, mask_drawn_rows, mask_random_rows
from nearshot.workflows.row_files import PATH, RowFiles


class ColumnsLeftBlank(Notice):
    """Some columns are not used, because the examples fill them in and the queries do not."""

    source: str
    columns: list[str]
    option: Option
    says = (
        "{source:prefix}left out, as blank in nearly all the rows to answer: {columns:list}. To "
        "use such a column anyway, pass {option}."
    )


class BlankExamples(Notice):
    """Some labelled rows are not used, because they have no file or an empty one."""

    source: str
    n_rows: int
    noun: str
    says = "{source:prefix}leaving out {n_rows:#labelled row} whose {noun} is missing or empty."


@dataclass(frozen=True)
class Dataset:
    """The rows of an input in two forms: as the user gave them, and as the model sees them."""

    cells: Table
    """All of the input's columns, which an output repeats. For a folder, the files' paths."""
    features: Table
    """The same rows, as the columns, texts or images that a model may read."""
    files: RowFiles | None = None
    """The file of each row, if the features are the contents of files."""

    def take(self, rows: NDArray[np.int64]) -> "Dataset":
        """Return a dataset of the rows at these positions, in that order."""
        files = self.files and self.files.take(rows)
        return Dataset(self.cells.take(rows), self.features.take(rows), files)

    def split(self, max_rows: int) -> list["Dataset"]:
        """Split the rows into consecutive batches of nearly equal size, of at most `max_rows`."""
        batches = []
        tables = zip(self.cells.split(max_rows), self.features.split(max_rows), strict=True)
        for cells, features in tables:
            rows = np.arange(len(cells)) + cells.start - self.cells.start
            batches.append(Dataset(cells, features, self.files and self.files.take(rows)))
        return batches

    @property
    def has_named_features(self) -> bool:
        """Return whether the features are the table's own columns, among which to select."""
        return self.files is None and self.features.form == "named"

    def with_guesses_from(self, name: str | None) -> "Dataset":
        """Return this dataset with the column `name`, if it has one, as its guesses."""
        column = find_guess_column(self.cells, name) if name else None
        if name is None or column is None:
            return self
        features = self.features.with_guesses(self.cells.columns[column].alias(name))
        return replace(self, features=features)

    def locate_files(self, cells: pl.DataFrame, destination: Path | None) -> pl.DataFrame:
        """Return these rows' `cells` to write, with paths that work from the folder `destination`.

        With None, any paths are absolute. Rows that stand for no files are returned as they are.
        """
        return self.files.locate_in(cells, destination, self.cells.source) if self.files else cells


@dataclass(frozen=True)
class LabelledDataset:
    """A dataset with the labels that some of its rows have, and the options to fit a model with.

    The rows that have a label are the examples.
    """

    data: Dataset
    """All the rows, with or without a label."""
    target_columns: tuple[str, ...]
    """The names of the target's columns.

    There are several if each label has its own column of 0 and 1. There is none if the user only
    named the classes.
    """
    model_options: Options
    example_rows: NDArray[np.int64]
    """The position of each example among the rows of `data`, in increasing order."""
    y: Array
    """The label of each example."""

    @property
    def target_name(self) -> str:
        """Return the target's name: its columns' names joined by "|", or "" if it has no column."""
        return "|".join(self.target_columns)

    @property
    def output_origin(self) -> Origin:
        """Return what an output of these rows needs to know of the input, and of its target."""
        holds_classes = self.model_options.kind.supports("classes")
        return self.data.cells.origin.with_target(self.target_columns, holds_classes=holds_classes)

    @property
    def example_features(self) -> Table:
        """Return the features of only those rows that have a label."""
        return self.data.features.take(self.example_rows)

    @property
    def at_random(self) -> NDArray[np.bool_] | None:
        """Return a mask of the examples that count as a random sample, or None if all do.

        The mask has an entry for each labelled row. It is read from columns that an earlier run
        added to the file, such as "picked", which records the rows that were drawn at random.
        """
        is_random = mask_random_rows(self.data.cells)
        if is_random is None or is_random[self.example_rows].all():
            return None
        return is_random[self.example_rows]

    @property
    def is_chosen(self) -> NDArray[np.bool_]:
        """Return a mask, over the examples, of those that were selected on purpose for labelling.

        Such an example was picked to teach the model, or is a prediction that someone reviewed. It
        is not part of a random sample.
        """
        return mask_chosen_rows(self.data.cells)[self.example_rows]

    @property
    def unlabelled_rows(self) -> NDArray[np.int64]:
        """Return the positions of the dataset's rows that have no label."""
        return np.delete(np.arange(len(self.data.cells)), self.example_rows)

    @property
    def skipped_random_rows(self) -> NDArray[np.int64]:
        """Return the positions of the rows that were drawn at random for labelling, but skipped.

        No row counts as skipped until at least one of the drawn rows has a label.
        """
        unlabelled_rows = self.unlabelled_rows
        is_drawn = mask_drawn_rows(self.data.cells)
        if not is_drawn[self.example_rows].any():
            return unlabelled_rows[:0]
        return unlabelled_rows[is_drawn[unlabelled_rows]]

    def sample_misses_labelled_queries(self, queries: Sequence[Dataset]) -> bool:
        """Return whether some `queries` had no chance to be drawn as random examples.

        `nearshot suggest` draws its random sample only among rows with no label. So if the examples
        come from that command, they are not representative of rows that had a label already. This
        is True if the examples have its column "picked", the queries are partly labelled, and some
        of the labelled ones are not examples. It is False if an earlier run filled the queries'
        target with predictions.
        """
        first_cells = queries[0].cells
        target_columns = list(filter(None, map(first_cells.find_column, self.target_columns)))
        is_from_suggest = has_picked_column(self.data.cells.frame)
        if not (target_columns and is_from_suggest) or is_filled_file(first_cells.frame):
            return False
        unlabelled = self.model_options.unlabelled
        label_tables = [
            extract_labels(chunk.cells, target_columns, unlabelled) for chunk in queries
        ]
        label_masks = [~blank_rows(labels, target_columns) for labels in label_tables]
        if all(has_label.all() for has_label in label_masks):
            return False  # A fully labelled file is not the one that the sample was drawn from.
        for chunk, has_label in zip(queries, label_masks, strict=True):
            if not has_label.any():
                continue
            labelled_queries = chunk.features.take(np.flatnonzero(has_label))
            if mask_new_rows(self.example_features, labelled_queries).any():
                return True
        return False

    @property
    def allowed_columns(self) -> Table:
        """Return a table with each column that a learner from these rows should accept later.

        Columns that are no features here, such as IDs, are no surprise in later files.
        """
        if not self.data.has_named_features:
            return self.data.features
        return self.data.cells.drop(self.target_columns)

    def find_blank_columns(self, queries: Sequence[Table]) -> list[str]:
        """Return the feature columns to leave out because the `queries` leave them blank.

        These are columns that the examples fill in, and that the user did not ask for by name. The
        list is empty if no feature would remain, or if a pretrained learner fixes the columns.
        """
        return self._select_droppable(find_columns_left_blank(self.example_features, queries))

    def without_other_questions(self, queries: Table) -> "LabelledDataset":
        """Return this dataset without the features that an earlier run filled in the `queries`.

        Such a column holds people's labels here, but a model's answers there.
        """
        filled = map(self.data.features.find_column, queries.origin.questions.other_answers)
        names = self._select_droppable(list(filter(None, filled)))
        return replace(self, data=replace(self.data, features=self.data.features.drop(names)))

    def without_segment_columns(self, by: Sequence[str]) -> "LabelledDataset":
        """Return this dataset without the features `by`, whose values shares are taken for.

        Raise an `InputError` if the user asked for one as a feature, or there is no other.
        """
        names = list(filter(None, map(self.data.features.find_column, by)))
        if not self.data.has_named_features or self.model_options.recipe.fixed_columns:
            return self
        if self._select_droppable(names) != names:
            problem = (
                f" leaves {format_list(names)} out of the model, so no other option may ask for "
                "it, and there must be another column to learn from."
            )
            raise InputError(Option("by"), problem)
        return replace(self, data=replace(self.data, features=self.data.features.drop(names)))

    def _select_droppable(self, names: list[str]) -> list[str]:
        """Return those of the features `names` that neither the user nor the learner asked for.

        The list is empty if no feature would remain.
        """
        if self.model_options.recipe.fixed_columns:
            return []
        requested = set(map(fold_case, [*self.model_options.keep, *self.model_options.columns]))
        names = [name for name in names if fold_case(name) not in requested]
        return names if len(names) < self.data.features.width else []

    def without_blank_columns(self, queries: Sequence[Table] | None = None) -> "LabelledDataset":
        """Return this dataset without the features that `queries` leave blank, with a notice.

        Such a column is often a second one that people code by hand along with the target.
        `find_blank_columns` chooses them, and spares those that the user asked for. By default, the
        queries are the dataset's own rows that have no label.
        """
        if queries is None:
            queries = [self.data.features.take(self.unlabelled_rows)]
        names = self.find_blank_columns(queries)
        if not names:
            return self
        notify(ColumnsLeftBlank(self.data.cells.source, names, Option("keep", (names[0],))))
        return replace(self, data=replace(self.data, features=self.data.features.drop(names)))

    def without_blank_files(self) -> "LabelledDataset":
        """Return this dataset without the examples whose file is missing, broken or empty.

        A notice counts them. Raise an `InputError` if they are all the examples.
        """
        if not self.data.files:
            return self
        has_content = ~blank_rows(self.example_features)
        n_blank = int((~has_content).sum())
        source, noun = self.data.cells.source, self.data.files.kind.noun
        if n_blank and not has_content.any():
            raise InputError(f"{source}: the {noun} of every labelled row is missing or empty.")
        if n_blank:
            notify(BlankExamples(source, n_blank, noun))
        return replace(self, example_rows=self.example_rows[has_content], y=self.y[has_content])

    def to_training_set(self, unlabelled: Table | None = None) -> TrainingSet:
        """Return the examples as a `TrainingSet` to fit on, with where each is in the file.

        `unlabelled` holds the features of queries that the fit should also learn from.
        """
        return TrainingSet(
            self.example_features,
            self.y,
            unlabelled,
            other_rows=self.data.features,
            at_random=self.at_random,
            provenance=self._build_provenance() if self.target_name else None,
        )

    def _build_provenance(self) -> Provenance:
        """Return where each example is in the input: its row number, label, and any file's path.

        Rows are numbered as people count them, from 1 below the header. For a workbook, the sheet's
        own row number is added. The result holds the target's name, and a frame with a row for each
        example.
        """
        cells = self.data.cells
        labels = self.model_options.kind.notation.to_column(
            self.y, cells.frame[self.target_columns[0]], self.model_options.form.to_text_format()
        )
        columns = {"row": self.example_rows + 1, "label": labels}
        if cells.origin.sheet is not None and cells.lines is not None:
            columns["sheet_row"] = cells.lines[self.example_rows]
        if self.data.files:
            columns[PATH] = self.data.files.take(self.example_rows).to_column()
        return Provenance(self.target_name, pl.DataFrame(columns))

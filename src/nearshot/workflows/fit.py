"""`nearshot fit`: from a file of examples, or a saved model and more of them, to a saved model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from nearshot.data.matching import align_columns
from nearshot.errors import InputError
from nearshot.files.atomic import check_output_path
from nearshot.files.container import is_container
from nearshot.model.corrections import ExampleUpdate
from nearshot.model.model import Model, fit
from nearshot.model.saving import save_model
from nearshot.model.training_set import Provenance
from nearshot.notices import Notice, notify
from nearshot.wording import Option
from nearshot.workflows.added_columns import is_filled_file
from nearshot.workflows.options import DataOptions
from nearshot.workflows.reading import read_examples
from nearshot.workflows.saved_models import open_model, read_labelled_for_model


class ExamplesAdded(Notice):
    """A file's labelled rows are being added to a saved model's examples."""

    source: str
    n_added: int
    n_kept: int
    """How many of the model's examples stay, because the file does not correct them."""
    says = "{source:prefix}adding {n_added:#example} to the model's {n_kept:,}."
    severity = "routine"


class SampleNotKept(Notice):
    """No example counts as random, because some rows that were drawn at random have no label."""

    source: str
    n_skipped: int
    says = (
        "{source:prefix}{n_skipped:,} of the rows marked 'at random', perhaps the hard ones, got "
        "no label. So the model keeps no random sample, and can promise nothing. Label those too."
    )


def fit_file(
    examples: Path, more_examples: Path | None, output: Path, options: DataOptions
) -> Model:
    """Fit a model on a file or folder of `examples`, save it as `output`, and return it.

    With `more_examples`, `examples` must instead be a saved model, to which those rows are added.
    """
    if options.group:
        remedy = ("For groups, predict with ", Option("group"), ".")
        raise InputError("A saved model has one set of examples. ", *remedy)
    check_output_path(output, [examples, more_examples, *options.input_files])
    if more_examples:
        model = _refit_with_more_examples(examples, more_examples, options)
    else:
        model = _fit_new_model(examples, options)
    save_model(model, output)
    return model


def _fit_new_model(examples: Path, options: DataOptions) -> Model:
    """Fit a model on the labelled rows of a file or folder, which must not be a saved model.

    If some rows were drawn at random for labelling but got no label, a notice is given and no
    example counts as a random sample.
    """
    if is_container(examples):
        problem = f"{examples} is saved already. To give a model more examples, pass "
        raise InputError(problem, Option("add", "FILE"), ".")
    labelled = read_examples(examples, options).without_blank_columns()
    training_set = labelled.to_training_set()
    n_skipped = len(labelled.skipped_random_rows)
    if n_skipped:
        notify(SampleNotKept(labelled.data.cells.source, n_skipped))
        training_set = replace(training_set, at_random=np.zeros(len(training_set.y), dtype=bool))
    return fit(labelled.model_options, training_set)


def _refit_with_more_examples(model_path: Path, more_examples: Path, options: DataOptions) -> Model:
    """Fit afresh on a saved model's examples and a file's, which may correct some of them.

    If the file adds nothing and corrects nothing, the saved model is returned as it is.
    """
    if not is_container(model_path):
        raise InputError(Option("add"), f" adds to a saved model, which {model_path} is not.")
    model, options = open_model(model_path, options)
    labelled = read_labelled_for_model(more_examples, options, model)
    new_set = labelled.to_training_set()
    new_set = replace(new_set, table=align_columns(new_set.table, model.training_set.table))
    model.featurizer.check_rows(new_set.table)
    cells = labelled.data.cells
    update = ExampleUpdate.from_new_rows(
        model, model.options, new_set, repeats=is_filled_file(cells.frame)
    )
    notify(ExamplesAdded(cells.source, len(update.added), len(update.kept)))
    if not (len(update.added) or update.n_replaced):
        return model
    training_set = replace(update.training_set, provenance=_merge_provenance(update))
    return replace(update, training_set=training_set).refit(model.options)


def _merge_provenance(update: ExampleUpdate) -> Provenance | None:
    """Return the row numbers, labels and any paths of a model's examples after an `update`.

    The update keeps some of the model's examples, and adds others from a new file, whose rows are
    numbered on from the model's last. The result is None if the old or the new examples have no
    record of where they came from.
    """
    old = update.model.training_set.provenance
    new = update.new_rows.provenance
    if not (old and new):
        return None
    added_rows = new.display_frame[update.added].drop("label", "sheet_row", strict=False)
    last_old_row = old.display_frame["row"].max() or 0
    added_rows = added_rows.with_columns(pl.col("row") + last_old_row)
    model_options = update.model.options
    labels = model_options.kind.notation.to_column(
        update.training_set.y, old.display_frame["label"], model_options.form.to_text_format()
    )
    all_rows = pl.concat([old.display_frame[update.kept], added_rows], how="diagonal_relaxed")
    return old._replace(display_frame=all_rows.with_columns(label=labels))

"""From a file of examples to a saved model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from nearshot.data.matching import align_columns
from nearshot.errors import InputError
from nearshot.files.atomic import check_output_path
from nearshot.files.container import is_container
from nearshot.model.corrections import Update
from nearshot.model.model import Model, fit
from nearshot.model.saving import save_model
from nearshot.model.training_set import Provenance
from nearshot.notices import Notice, notify
from nearshot.wording import Option
from nearshot.workflows.added_columns import is_filled
from nearshot.workflows.datasets import read_examples
from nearshot.workflows.options import DataOptions
from nearshot.workflows.saved_models import open_model, read_more


class ExamplesAdded(Notice):
    source: str
    added: int
    before: int
    says = "{source:prefix}adding {added:#example} to the model's {before:,}."
    severity = "routine"


class SampleNotKept(Notice):
    source: str
    rows: int
    says = (
        "{source:prefix}{rows:,} of the rows marked 'at random', perhaps the hard ones, got no "
        "label. So the model keeps no random sample, and can promise nothing. Label those too."
    )


def fit_file(examples: Path, more: Path | None, output: Path, options: DataOptions) -> Model:
    if options.group:
        remedy = ("For groups, predict with ", Option("group"), ".")
        raise InputError("A saved model has one set of examples. ", *remedy)
    check_output_path(output, [examples, more, *options.files])
    if more:
        model = _with_more(examples, more, options)
    elif is_container(examples):
        problem = f"{examples} is saved already. To give a model more examples, pass "
        raise InputError(problem, Option("add", "FILE"), ".")
    else:
        labelled = read_examples(examples, options).without_blank_columns()
        given = labelled.given()
        if len(labelled.skipped_draws):
            notify(SampleNotKept(labelled.data.cells.source, len(labelled.skipped_draws)))
            given = replace(given, at_random=np.zeros(len(given.y), dtype=bool))
        model = fit(labelled.options, given)
    save_model(model, output)
    return model


def _with_more(saved: Path, path: Path, options: DataOptions) -> Model:
    """Fit afresh on a saved model's examples and a file's, which may correct some of them."""
    if not is_container(saved):
        raise InputError(Option("add"), f" adds to a saved model, which {saved} is not.")
    model, options = open_model(saved, options)
    more = read_more(path, options, model)
    new = more.given()
    new = replace(new, table=align_columns(new.table, model.training_set.table))
    model.featurizer.check_rows(new.table)
    update = Update.of(model, model.options, new, repeats=is_filled(more.data.cells.frame))
    notify(ExamplesAdded(more.data.cells.source, len(update.added), len(update.kept)))
    if not (len(update.added) or update.n_replaced):
        return model
    given = replace(update.given, provenance=_provenance(update))
    return replace(update, given=given).refit(model.options)


def _provenance(update: Update) -> Provenance | None:
    """Join the origins of the kept and the added rows, which are numbered on from the old."""
    old, new, options = (
        update.model.training_set.provenance,
        update.more.provenance,
        update.model.options,
    )
    if not (old and new):
        return None
    added = new.shown[update.added].drop("label", "sheet_row", strict=False)
    added = added.with_columns(pl.col("row") + (old.shown["row"].max() or 0))
    labels = options.kind.notation.to_column(
        update.given.y, old.shown["label"], options.form.to_text_format()
    )
    shown = pl.concat([old.shown[update.kept], added], how="diagonal_relaxed")
    return old._replace(shown=shown.with_columns(label=labels))

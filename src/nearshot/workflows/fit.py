"""From a file of examples to a saved model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from nearshot.data.matching import matched, row_ids
from nearshot.errors import InputError
from nearshot.files.atomic import check_output
from nearshot.files.container import is_container
from nearshot.model.given import Given
from nearshot.model.model import Model, fit
from nearshot.model.saving import save_model
from nearshot.notices import Notice, notify
from nearshot.wording import Option
from nearshot.workflows.added_columns import is_filled
from nearshot.workflows.datasets import Labelled, read_examples
from nearshot.workflows.options import DataOptions
from nearshot.workflows.saved import open_model, read_more


class ExamplesAdded(Notice):
    source: str
    added: int
    before: int
    says = "{source:prefix}adding {added:#example} to the model's {before:,}."


def fit_file(examples: Path, more: Path | None, output: Path, options: DataOptions) -> Model:
    if options.group:
        remedy = ("For groups, predict with ", Option("group"), ".")
        raise InputError("A saved model has one set of examples. ", *remedy)
    check_output(output, [examples, more, *options.files])
    if more:
        model = _with_more(examples, more, options)
    elif is_container(examples):
        problem = f"{examples} is saved already. To give a model more examples, pass "
        raise InputError(problem, Option("add", "FILE"), ".")
    else:
        labelled = read_examples(examples, options)
        model = fit(labelled.options, labelled.given())
    save_model(model, output)
    return model


def _with_more(saved: Path, path: Path, options: DataOptions) -> Model:
    """Equal to a fresh fit on all the examples."""
    if not is_container(saved):
        raise InputError(Option("add"), f" adds to a saved model, which {saved} is not.")
    model, options = open_model(saved, options)
    more, old = read_more(path, options, model), model.given
    if is_filled(more.data.cells.frame):
        more, old = _without_held(more, old)
    notify(ExamplesAdded(more.data.cells.source, len(more.y), len(old.y)))
    if not len(more.y):
        return model
    new = more.given()
    model.featurizer.check(table := matched(new.table, old.table))
    given, sample = old.plus(table, new.y, model.options.kind), np.append(old.sample, new.sample)
    given = replace(given, at_random=None if sample.all() else sample)
    if old.provenance and new.provenance:
        # The new file's rows are numbered on from the last of the old.
        shown, form = old.provenance.shown, model.options.form
        added = new.provenance.shown.drop("label", "sheet_row", strict=False)
        added = added.with_columns(pl.col("row") + (shown["row"].max() or 0))
        labels = model.options.kind.typed(given.y, shown["label"], form.as_text())
        shown = pl.concat([shown, added], how="diagonal_relaxed").with_columns(label=labels)
        given = replace(given, provenance=old.provenance._replace(shown=shown))
    return model.refit(model.options, given)


def _without_held(more: Labelled, old: Given) -> tuple[Labelled, Given]:
    """A filled file still has the rows that the model was fitted on, perhaps with other labels."""
    ids = row_ids(old.table, more.features)
    held, listed = (list(zip(i, y, strict=True)) for i, y in zip(ids, (old.y, more.y), strict=True))
    both = set(held) & set(listed)
    is_new = np.array([row not in both for row in listed], dtype=bool)
    is_outdated = np.array([row not in both for row in held], bool) & np.isin(
        ids[0], ids[1][is_new]
    )
    kept, source = np.flatnonzero(~is_outdated), old.provenance
    source = source and source._replace(shown=source.shown[kept])
    more = replace(more, positions=more.positions[is_new], y=more.y[is_new])
    return more, replace(old.take(kept), provenance=source)

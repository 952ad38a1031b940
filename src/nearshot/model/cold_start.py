"""Fitting in a *cold start*: with named classes, but fewer examples than classes, or none at all.

The classes' names then do most of the work. Names can be compared only with text and images, so the
model of a table uses its text columns alone.
"""

from dataclasses import replace

from nearshot.data.matching import align_columns, stack_tables
from nearshot.data.table import Table
from nearshot.encoders.language import MULTILINGUAL_NAME
from nearshot.encoders.presets import choose_encoders
from nearshot.errors import InputError
from nearshot.features.featurizer import choose_table_encoders, collect_cell_texts
from nearshot.features.schema import infer_text_columns
from nearshot.model.examples import Examples
from nearshot.model.options import Options
from nearshot.model.training_set import TrainingSet
from nearshot.notices import Notice, notify
from nearshot.targets.coder import Coder
from nearshot.wording import Option

_MAX_ROWS_INSPECTED = 2000
"""The most rows that are read to infer which columns are text, and in what language."""


class OnlyTextUsed(Notice):
    """A cold start leaves out the columns that are not text."""

    columns: list[str]
    says = "Until there are as many examples as classes, only text is used: {columns:list}."
    severity = "routine"


class ClassesAdded(Notice):
    """Some examples have labels that are not among the classes that the user named."""

    labels: list[str]
    says = "These labels are not among the classes that you named, and count too: {labels:list}."


class ClassesUnreachable(Notice):
    """Some classes have no example, and the model does not go by the classes' names either."""

    labels: list[str]
    says = (
        "With no example, and no name that says anything of these rows, these classes will hardly "
        "ever be predicted: {labels:list}."
    )


def options_for_cold_start(options: Options, training_set: TrainingSet, coder: Coder) -> Options:
    """Return options that use only the text columns in a cold start, and otherwise `options`.

    In a cold start, the user has named classes, and `coder` has more classes than `training_set`
    has examples, so the model goes mostly by comparing text with the classes' names. The options
    also stay as they are if there is no text, the learner is pretrained, or the names will not be
    used, and so they do for images. Raise an `InputError` if there are no examples and the names
    cannot take their place.
    """
    n_examples = len(training_set.y)
    is_cold_start = bool(options.classes) and n_examples < coder.channels
    if not is_cold_start:
        return options
    if not n_examples:
        _require_class_names(options, coder)
    if options.recipe.pretrained or not options.class_phrases(coder):
        return options
    if training_set.table.form == "images":
        if not n_examples:
            _require_captions(options)
        return options
    return _restrict_to_text(options, training_set, coder)


def options_for_refit(
    options: Options, cold_start_options: Options, training_set: TrainingSet
) -> Options:
    """Return the options that a model keeps for later fits, with any multilingual encoder fixed.

    `cold_start_options` are those of the present fit. With fewer examples than classes, it may have
    chosen that encoder from the language of `training_set.other_rows`. Later fits lack those rows,
    and so could not infer the language again. In any other case, return `options`.
    """
    is_multilingual = cold_start_options.encoder == (MULTILINGUAL_NAME,)
    if is_multilingual and training_set.other_rows is not None:
        return replace(options, encoder=cold_start_options.encoder)
    return options


def report_classes(options: Options, examples: Examples, *, trusts_names: bool) -> None:
    """Give notice of labels outside the named classes, and of classes that cannot be predicted.

    `trusts_names` says whether tuning gave the classes' names any weight. If it did not, a class
    without examples has nothing to speak for it. If the user named no classes, do nothing.
    """
    if not options.classes:
        return
    labels = examples.coder.labels.tolist()
    unnamed = [label for label in labels if label not in options.classes]
    if unnamed:
        notify(ClassesAdded(unnamed))
    counts = examples.class_counts.tolist()
    if not trusts_names and 0 in counts:
        unseen = [label for label, count in zip(labels, counts, strict=True) if count == 0]
        notify(ClassesUnreachable(unseen))


def _restrict_to_text(options: Options, training_set: TrainingSet, coder: Coder) -> Options:
    """Return options that use only the text columns, with the encoders chosen for them.

    If no column holds text, return `options` unchanged, or raise an `InputError` if there are no
    examples either.
    """
    rows = _rows_to_inspect(training_set)
    columns = (
        () if "none" in options.encoder else infer_text_columns(rows, options.column_overrides)
    )
    if not columns:
        if len(training_set.y):
            return options
        raise InputError(
            f"{rows.message_prefix}with no examples, only text and images can be classified, and "
            "no column holds any. Label a row of each class, or name a column of text with ",
            Option("column", "NAME=text", "columns={name: 'text'}"),
            ".",
        )
    if len(columns) < rows.width:
        notify(OnlyTextUsed([column.name for column in columns]))

    choices = options.class_choices(coder)
    language_hints = {
        "texts": collect_cell_texts(rows, columns),
        "classes": options.class_phrases(coder),
    }
    encoders = choose_table_encoders(
        training_set.table, columns, options.encoder, choices, options.device, language_hints
    )
    return replace(options.with_settled_columns(columns, encoders), only_settled=True)


def _rows_to_inspect(training_set: TrainingSet) -> Table:
    """Return evenly spaced rows from all those at hand, from which to infer the columns' kinds.

    They come from `training_set.other_rows` if given, or else from the examples and any unlabelled
    rows.
    """
    rows = training_set.other_rows or training_set.table
    if training_set.other_rows is None and training_set.unlabelled is not None:
        rows = stack_tables(rows, align_columns(training_set.unlabelled, rows))
    step = 1 + len(rows) // _MAX_ROWS_INSPECTED
    return rows.take(slice(None, None, step))


def _require_captions(options: Options) -> None:
    """Raise an `InputError` unless one of the image encoders in `options` reads class names."""
    names = [name for name in options.encoder if name != "none"]
    encoders = choose_encoders("image", names, (), {}, (), options.device)
    if not any(identity.reading.caption for identity in encoders):
        raise InputError(
            "With no examples, images are matched with the classes' names, which takes SigLIP, and "
            "this model has another encoder. Label an image of each class, or fit with ",
            Option("encoder", "siglip"),
            ".",
        )


def _require_class_names(options: Options, coder: Coder) -> None:
    """Raise an `InputError` unless a model with no examples could go by the classes' names.

    It can if the learner reads class names, `options` leave them on, and the names or descriptions
    of `coder`'s classes are words.
    """
    if not options.recipe.reads_class_names:
        raise InputError("This learner needs examples. With none, use the default learner.")
    if not options.class_names:
        flag = Option("no_class_names", python_text="class_names=False")
        raise InputError("With no examples, only the classes' names are left, so drop ", flag, ".")
    if not options.class_phrases(coder):
        raise InputError(
            "With no examples, classes are told apart by their names, and these are not words. "
            "Give each a description, or label a row of each."
        )

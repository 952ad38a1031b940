"""Fitting with fewer examples than classes, or none: names do the work, and they speak of text."""

from dataclasses import replace

from nearshot.data.matching import align_columns, stack_tables
from nearshot.encoders.language import MULTILINGUAL_NAME
from nearshot.errors import InputError
from nearshot.features.featurizer import choose_table_encoders, collect_cell_texts
from nearshot.features.schema import infer_text_columns
from nearshot.model.examples import Examples
from nearshot.model.options import Options
from nearshot.model.training_set import TrainingSet
from nearshot.notices import Notice, notify
from nearshot.targets.coder import Coder
from nearshot.wording import Option

_MOST_LOOKED_AT = 2000


class OnlyTextUsed(Notice):
    columns: list[str]
    says = "Until there are as many examples as classes, only text is used: {columns:list}."
    severity = "routine"


class ClassesAdded(Notice):
    labels: list[str]
    says = "These labels are not among the classes that you named, and count too: {labels:list}."


class ClassesUnreachable(Notice):
    labels: list[str]
    says = (
        "With no example, and no name that says anything of these rows, these classes will hardly "
        "ever be predicted: {labels:list}."
    )


def is_cold(options: Options, given: TrainingSet, target: Coder) -> bool:
    return bool(options.classes) and len(given.y) < target.channels


def on_text_alone(options: Options, given: TrainingSet, target: Coder) -> Options:
    """Settled on the text columns, if there are any. All the rows at hand show which those are."""
    if not len(given.y):
        _require_names(options, target)
    if options.recipe.pretrained or not options.phrases(target):
        return options
    rows = given.others or given.table
    if given.unlabelled is not None and given.others is None:
        rows = stack_tables(rows, align_columns(given.unlabelled, rows))
    rows = rows.take(slice(None, None, 1 + len(rows) // _MOST_LOOKED_AT))
    columns = () if "none" in options.encoder else infer_text_columns(rows, options.overrides)
    if not columns and not len(given.y):
        raise InputError(
            f"{rows.message_prefix}with no examples, only text can be classified, and no column "
            "holds any. Label a row of each class, or name a column of text with ",
            Option("column", "NAME=text", "columns={name: 'text'}"),
            ".",
        )
    if not columns:
        return options
    if len(columns) < rows.width:
        notify(OnlyTextUsed([column.name for column in columns]))
    choices = options.choices(target)
    hints = {"texts": collect_cell_texts(rows, columns), "classes": options.phrases(target)}
    encoders = choose_table_encoders(
        given.table, columns, options.encoder, choices, options.device, hints
    )
    return replace(options.settle(columns, encoders), only_settled=True)


def options_for_refit(options: Options, settled: Options, given: TrainingSet) -> Options:
    """For later fits, which lack the other rows that showed the language."""
    is_foreign = given.others is not None and settled.encoder == (MULTILINGUAL_NAME,)
    return replace(options, encoder=settled.encoder) if is_foreign else options


def report_classes(options: Options, examples: Examples, by_name: bool) -> None:
    """`by_name` is whether the names are trusted."""
    if not options.classes:
        return
    labels = examples.coder.labels.tolist()
    if added := [label for label in labels if label not in options.classes]:
        notify(ClassesAdded(added))
    counts = examples.counts.tolist()
    if not by_name and 0 in counts:
        notify(ClassesUnreachable([c for c, n in zip(labels, counts, strict=True) if not n]))


def _require_names(options: Options, target: Coder) -> None:
    if not options.recipe.reads_names:
        raise InputError("This learner needs examples. With none, use the default learner.")
    if not options.class_names:
        flag = Option("no_class_names", python_text="class_names=False")
        raise InputError("With no examples, only the classes' names are left, so drop ", flag, ".")
    if not options.phrases(target):
        raise InputError(
            "With no examples, classes are told apart by their names, and these are not words. "
            "Give each a description, or label a row of each."
        )

"""`nearshot themes`: from a file of unlabelled text to a codebook."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from nearshot.data import limits
from nearshot.data.codebook import (
    DESCRIPTION_COLUMN,
    EXAMPLE_COLUMNS,
    LABEL_COLUMN,
    ROWS_COLUMN,
)
from nearshot.data.table import Origin, Table
from nearshot.errors import InputError
from nearshot.labelling.teaching.pool import Pool
from nearshot.model.options import Options
from nearshot.notices import Notice, collect_notices, notify
from nearshot.themes.finder import Theme, ThemeFinder
from nearshot.wording import Option, format_list
from nearshot.workflows.options import DataOptions
from nearshot.workflows.reading import read_unlabelled_rows

_KINDS_OF_WORDS = ("category", "choices")


class TextsJoined(Notice):
    """Several columns are read as one text, though they may answer different questions."""

    columns: list[str]
    option: Option
    says = "Reading {columns:list} as one text. For the themes of one alone, pass {option}."


class EmptyAnswersSetApart(Notice):
    """Some answers belong to no theme, since they say nothing."""

    n_rows: int
    example: str
    says = "Set apart as saying nothing: {n_rows:#answer}, such as {example:quote}."
    severity = "note"


class BlankRowsLeftOut(Notice):
    """Some rows belong to no theme, since they have no text."""

    n_rows: int
    says = "Left out as blank: {n_rows:#row}."
    severity = "routine"


class NothingMissed(Notice):
    """The user's codebook has a class for every group of the texts."""

    says = "The classes cover every theme that was found."
    severity = "note"


def propose_codebook(
    path: Path, options: DataOptions, count: int | None
) -> tuple[pl.DataFrame, Origin]:
    """Return a codebook for the texts at `path`, and the style in which to write it.

    It has `count` themes, or as many as suit the texts, and then one for any answers that say
    nothing. If `options` name classes, it has only the themes that those miss, and at most `count`.
    """
    if count is not None:
        least = 1 if options.classes else 2
        if count < least:
            raise InputError(Option("number"), f" must be at least {least}.")
        limits.THEMES.check(count, f"-k {count}")
    rows = read_unlabelled_rows(path, options)
    pool = _open_pool(rows.data.features, rows.model_options, is_chosen=bool(options.use))
    try:
        finder = ThemeFinder(
            pool.read_texts(np.arange(len(pool))), pool.embed_texts, pool.options.seed
        )
    except InputError as error:
        raise InputError(pool.table.message_prefix, *error.args) from None

    classes = rows.model_options.classes
    empty_answers = finder.collect_empty_answers()
    if classes:
        themes = finder.find_missing(classes, labels={}, limit=count)
        if not themes:
            notify(NothingMissed())
    else:
        themes = [*finder.propose(count), *filter(None, [empty_answers])]
    if empty_answers:
        notify(EmptyAnswersSetApart(len(empty_answers.rows), empty_answers.typical_texts[0]))
    if finder.n_blank:
        notify(BlankRowsLeftOut(finder.n_blank))
    return _tabulate(themes), rows.data.cells.origin.for_new_table()


def _open_pool(features: Table, options: Options, *, is_chosen: bool) -> Pool:
    """Return the rows with their encoders chosen, or raise an `InputError` if they have no text.

    `is_chosen` says that the user named the columns.
    """
    with collect_notices():  # These are about columns that only a model would read.
        pool = Pool(features, options)
        # Short answers that repeat look like categories.
        names = [column.name for column in pool.columns or () if column.kind in _KINDS_OF_WORDS]
        if names and (is_chosen or (len(names) == 1 and not pool.text_columns)):
            kinds = {**dict.fromkeys(names, "text"), **options.columns}
            pool = Pool(features, replace(options, columns=kinds))
    if not pool.text_columns:
        if features.form == "images":
            raise InputError(f"{features.message_prefix}themes are found in text, not in images.")
        raise InputError(
            f"{features.message_prefix}themes are found in text, and none of "
            f"{format_list(features.columns)} reads as text. Name the column with ",
            Option("use", "COLUMN"),
            ".",
        )
    if len(pool.text_columns) > 1 and not is_chosen:
        notify(TextsJoined(pool.text_columns, Option("use", (pool.text_columns[0],))))
    pool.prepare_features()
    pool.check_texts()
    return pool


def _tabulate(themes: list[Theme]) -> pl.DataFrame:
    """Return a table with a row for each theme, in the columns of a codebook."""
    schema = {LABEL_COLUMN: pl.String, DESCRIPTION_COLUMN: pl.String, ROWS_COLUMN: pl.Int64}
    records = [
        {
            LABEL_COLUMN: theme.name,
            DESCRIPTION_COLUMN: theme.description,
            ROWS_COLUMN: len(theme.rows),
            **dict(zip(EXAMPLE_COLUMNS, theme.typical_texts, strict=False)),
        }
        for theme in themes
    ]
    return pl.DataFrame(records, schema | dict.fromkeys(EXAMPLE_COLUMNS, pl.String))

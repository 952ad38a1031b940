"""Several questions in one sheet, each with its own answers and its own added columns.

With one question, the added columns are "source", "prediction" and so on. With more, each name
starts with its question's, as in "themes_source". The rest of nearshot knows only the first form.
So a sheet is read with the target's added columns under their plain names, and with those of the
other questions prefixed. `prefix_added_columns` puts the target's prefix back in an output.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import polars as pl

from nearshot.data.blanks import blank_cells
from nearshot.data.cells import fold_case
from nearshot.data.output_columns import (
    PICKED,
    PREDICTION,
    PROBABILITY_PREFIX,
    SOURCE,
    Questions,
    displaced_name,
    is_added_name,
    prefixed_name,
)
from nearshot.data.table import Origin, Table
from nearshot.errors import InputError
from nearshot.notices import Notice, notify
from nearshot.wording import format_list
from nearshot.workflows.added_columns import (
    ColumnRenamed,
    find_earlier_output_columns,
    has_picked_column,
    is_filled_file,
)
from nearshot.workflows.answer_columns import (
    FilledRows,
    find_picked_for,
    is_labelled_at_picks,
)
from nearshot.workflows.options import DataOptions
from nearshot.workflows.target_columns import DEFAULT_TARGET


class SeveralQuestions(Notice):
    """The input has the answers to another question, which this run leaves as they are."""

    source: str
    columns: list[str]
    example: str
    says = (
        "{source:prefix}the answers in {columns:list} are kept, and are no features. Each "
        "question's added columns start with its name, as in {example:quote}."
    )
    severity = "routine"


class _EarlierRun(NamedTuple):
    """What an earlier run left in a sheet for one question."""

    prefix: str
    """The name that its added columns start with, or are to."""
    answers: list[str]
    """The columns that hold its labels and predictions, as far as the sheet still has them."""
    added: dict[str, str]
    """The sheet's name for each of its added columns, by the plain name."""

    def is_about(self, targets: Sequence[str]) -> bool:
        """Return whether this is the question that is being answered now."""
        return not set(self.answers).isdisjoint(targets)


def focus_on_target(chunks: Iterator[Table], options: DataOptions) -> Iterator[Table]:
    """Yield a table's chunks with only the target's added columns under their plain names.

    The first chunk decides for all. A table with one question is left as it is. Otherwise each
    chunk's `Origin.questions` lists the columns of the others.
    """
    first = next(chunks)
    chunks = chain([first], chunks)
    requested = options.target or (DEFAULT_TARGET,)
    targets = [first.find_column(name) or name for name in requested]
    has_target = bool(options.target) or targets[0] in first.columns
    questions = _find_prefixed_questions(first, targets, options) if first.form == "named" else []
    plain = _find_plain_question(first, targets, options) if has_target else None
    if not questions and (plain is None or plain.is_about(targets)):
        yield from chunks
        return

    own = next((question for question in questions if question.is_about(targets)), None)
    others = [question for question in questions if question is not own]
    if plain and not plain.is_about(targets):
        others.append(plain)
    elif plain and own:  # Rows from two outputs were put together.
        others.append(plain._replace(prefix="earlier"))
    else:
        own = own or plain
    renames = _plan_renames(first, own, others)
    borrowed_picks = None if own else _find_shared_picks(first, targets, others)
    record = _record_questions(targets, renames, own, others, has_target=has_target)
    if record.other_answers:
        example = prefixed_name(others[0].prefix, next(iter(others[0].added)))
        notify(SeveralQuestions(first.source, list(record.other_answers), example))
    for chunk in chunks:
        frame = chunk.frame.rename(renames)
        if borrowed_picks and PICKED not in frame.columns:
            frame = frame.with_columns(chunk.columns[borrowed_picks].alias(PICKED))
        objects = {
            line: {renames.get(key, key): value for key, value in values.items()}
            for line, values in chunk.objects.items()
        }
        origin = replace(chunk.origin, questions=record)
        yield replace(chunk, cells=frame, objects=objects, origin=origin)


def prefix_added_columns(cells: pl.DataFrame, added: Iterable[str], origin: Origin) -> pl.DataFrame:
    """Return an output's `cells` with the target's name before the `added` columns, if need be.

    It is needed if the input, which `origin` describes, has other questions too.
    """
    prefix = origin.questions.prefix
    if not prefix:
        return cells
    renames = {name: prefixed_name(prefix, name) for name in added if name in cells.columns}
    for name in set(renames.values()).intersection(cells.columns):
        renames[name] = _displace(name, cells.columns)
        notify(ColumnRenamed(name, renames[name]))
    return cells.rename(renames)


def _find_prefixed_questions(
    table: Table, targets: Sequence[str], options: DataOptions
) -> list[_EarlierRun]:
    """Return the questions whose added columns start with a name, as "themes_source" does.

    A user's own "data_source" or "model_prediction" does not count, since its cells and its
    neighbours are not those of an added column.
    """
    prefixes = {}
    for name in table.columns:
        prefix, _, last_word = name.rpartition("_")
        if prefix and last_word.lower() in (SOURCE, PREDICTION, PICKED):
            prefixes[fold_case(prefix)] = prefix

    questions = []
    for prefix in prefixes.values():
        name_by_plain = _strip_prefix(table, prefix)
        frame = pl.DataFrame(
            [table.columns[name].alias(plain) for plain, name in name_by_plain.items()]
        )
        plain_names = _list_added_columns(frame)
        column = table.find_column(prefix)
        if column in targets:  # A workbook keeps the titles of columns that were dropped.
            plain_names += [name for name in frame.columns if blank_cells(frame[name]).all()]
        if not plain_names:
            continue
        added = {plain: name_by_plain[plain] for plain in plain_names}
        answers = [column] if column else []
        if is_filled_file(frame):
            filled = FilledRows(frame, table, _list_candidates(table, options), targets)
            answers = filled.find_columns_beside(column) if column else filled.find_columns()
        questions.append(_EarlierRun(prefix, answers, added))
    # A question that is known by its name has the first claim on the target.
    questions.sort(key=lambda question: not table.find_column(question.prefix))
    return questions


def _strip_prefix(table: Table, prefix: str) -> dict[str, str]:
    """Return the table's columns that are `prefix` and an added column's name, by that name."""
    start = prefixed_name(prefix, "").lower()
    name_by_plain = {}
    for name in table.columns:
        rest = name[len(start) :]
        plain = rest if rest.startswith(PROBABILITY_PREFIX) else rest.lower()
        if name.lower().startswith(start) and is_added_name(plain):
            name_by_plain[plain] = name
    return name_by_plain


def _find_plain_question(
    table: Table, targets: Sequence[str], options: DataOptions
) -> _EarlierRun | None:
    """Return the question whose added columns have their plain names, or None if there are none."""
    if table.form != "named":
        return None
    frame = table.frame
    added = {name: name for name in _list_added_columns(frame)}
    if not added:
        return None
    answers = list(targets)
    if is_filled_file(frame):
        answers = FilledRows(frame, table, _list_candidates(table, options), targets).find_columns()
        if not answers:
            raise InputError(
                f"{table.message_prefix}the column 'source' marks predictions, but they are not in "
                f"{format_list(targets)} or any other column. Put their question's name before "
                "each added column, as in 'topic_source' and 'topic_prediction', or delete those."
            )
    elif PICKED in added and not is_labelled_at_picks(table, targets, PICKED):
        answers = find_picked_for(table, _list_candidates(table, options)) or answers
    return _EarlierRun(answers[0], answers, added)


def _list_added_columns(frame: pl.DataFrame) -> list[str]:
    """Return the names of the columns that an earlier run surely added, "picked" included."""
    return [*find_earlier_output_columns(frame), *([PICKED] if has_picked_column(frame) else [])]


def _list_candidates(table: Table, options: DataOptions) -> list[str]:
    """Return the columns that may hold some question's answers."""
    guesses = options.guesses and table.find_column(options.guesses)
    return [
        name
        for name in table.columns
        if name != guesses
        and not is_added_name(name)
        and not name.lower().endswith(f"_{PREDICTION}")
    ]


def _plan_renames(
    table: Table, own: _EarlierRun | None, others: list[_EarlierRun]
) -> dict[str, str]:
    """Return the name under which to read each column that is not read under its own."""
    renames = {name: plain for plain, name in own.added.items()} if own else {}
    for question in others:
        plain_names = (plain for plain, name in question.added.items() if name == plain)
        renames |= {plain: prefixed_name(question.prefix, plain) for plain in plain_names}
    for name in set(renames.values()).intersection(table.columns).difference(renames):
        renames[name] = _displace(name, table.frame.columns)
    return renames


def _displace(name: str, taken: Sequence[str]) -> str:
    """Return a new name, not yet `taken`, for a user's column whose `name` an added one needs."""
    while name in taken:
        name = displaced_name(name)
    return name


def _find_shared_picks(
    table: Table, targets: Sequence[str], others: list[_EarlierRun]
) -> str | None:
    """Return another question's column "picked" if the target was labelled in the rows it marks.

    People often answer all their questions for the rows of one draw. The marks then say which of
    the target's labels are random too.
    """
    columns = (question.added[PICKED] for question in others if PICKED in question.added)
    return next((name for name in columns if is_labelled_at_picks(table, targets, name)), None)


def _record_questions(
    targets: Sequence[str],
    renames: dict[str, str],
    own: _EarlierRun | None,
    others: list[_EarlierRun],
    *,
    has_target: bool,
) -> Questions:
    """Return what the rest of a run needs to know of a sheet's questions."""
    prefix = targets[0] if has_target else ""
    output_names = dict(renames)
    if own:
        output_names |= {name: prefixed_name(prefix, plain) for plain, name in own.added.items()}
    added = [renames.get(name, name) for question in others for name in question.added.values()]
    answers = [name for question in others for name in question.answers if name not in targets]
    return Questions(prefix, tuple(dict.fromkeys(answers)), tuple(added), output_names)

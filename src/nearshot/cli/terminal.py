"""Results on standard output: tables for a person at a terminal, and CSV for a pipe."""

import io
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from nearshot.cli.messages import remark
from nearshot.data.codebook import EXAMPLE_COLUMNS, LABEL_COLUMN, ROWS_COLUMN
from nearshot.data.output_columns import (
    PREDICTION,
    PROBABILITY_PREFIX,
    Evidence,
    Questions,
    is_added_name,
    is_reason_or_evidence_column,
    prefixed_name,
    read_evidence,
    read_reasons,
)
from nearshot.data.table import Origin
from nearshot.files.csv_output import format_delimited
from nearshot.wording import escape_control_codes, shorten

_MAX_ROWS_SHOWN = 50
_MAX_PROBABILITIES_SHOWN = 5

# Widths and lengths are in characters.
_WIDTH_PER_COLUMN = 13
"""The room that a column is assumed to need, to tell how many fit the terminal."""
_PIPED_TABLE_WIDTH = 200
_MAX_TEXT_LENGTH = 200
_MAX_TABLE_CELL_LENGTH = 400
_MAX_EVIDENCE_LENGTH = 70

_Row = Mapping[str, Any]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows of cells in aligned columns under a header, rounding floats, cutting long text."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in header:
        table.add_column(_format_cell(name), overflow="fold")
    for row in rows:
        table.add_row(*(_format_cell(cell, _MAX_TABLE_CELL_LENGTH) for cell in row))
    Console(width=None if sys.stdout.isatty() else _PIPED_TABLE_WIDTH).print(table)


def print_suggestions(frame: pl.DataFrame, origin: Origin, *, raw: bool) -> None:
    """Print the rows picked for labelling: all as CSV for a pipe, or the first 50 as a table.

    A terminal gets the last column, which says why a row was picked, and as many of the others as
    fit, less empty ones. The CSV is written with the column titles of the input that `origin`
    describes. Unless `raw`, a cell that a spreadsheet would run as a formula gets a leading
    apostrophe.
    """
    if not sys.stdout.isatty():
        _print_csv([frame], origin, raw=raw)
        return
    *input_columns, picked_column = _list_nonempty_columns(frame)
    n_fitting = _count_columns_that_fit(n_reserved=1)
    shown = frame.head(_MAX_ROWS_SHOWN)[[*input_columns[:n_fitting], picked_column]]
    print_table(shown.columns, shown.rows())
    remark("To label these rows in a spreadsheet, pass -o FILE.")


def print_codebook(codebook: pl.DataFrame, origin: Origin, *, raw: bool) -> None:
    """Print proposed themes: as CSV for a pipe, or as a table with one typical text of each.

    `origin` and `raw` are as for `print_suggestions`.
    """
    if not sys.stdout.isatty():
        _print_csv([codebook], origin, raw=raw)
    elif len(codebook):
        shown = codebook[[LABEL_COLUMN, ROWS_COLUMN, EXAMPLE_COLUMNS[0]]]
        print_table(shown.columns, shown.rows())
        remark("To keep these as a codebook, with their descriptions, pass -o FILE.")


def print_predictions(frames: Iterable[pl.DataFrame], origin: Origin, *, raw: bool) -> None:
    """Print the output of `predict`: all as CSV for a pipe, or the first rows for a terminal.

    `frames` are the output's chunks, of which a terminal consumes only the first. The CSV is
    written with the column titles of the input that `origin` describes. Unless `raw`, a cell that a
    spreadsheet would run as a formula gets a leading apostrophe.
    """
    if sys.stdout.isatty():
        _preview_predictions(_without_other_questions(next(iter(frames)), origin.questions))
    else:
        _print_csv(frames, origin, raw=raw)


def _print_csv(frames: Iterable[pl.DataFrame], origin: Origin, *, raw: bool) -> None:
    """Write the frames to standard output as one CSV in UTF-8.

    `origin` describes the file that the rows came from, whose column titles are kept. What is piped
    often ends in a file, so unless `raw`, a cell that a spreadsheet would run as a formula gets a
    leading apostrophe.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    sys.stdout.writelines(format_delimited(frames, origin, guard_formulas=not raw))


def _without_other_questions(frame: pl.DataFrame, questions: Questions) -> pl.DataFrame:
    """Return an output as it would be if its file had one question, which is easier to read."""
    start = prefixed_name(questions.prefix, "")
    plain_names = {
        name: name.removeprefix(start) for name in frame.columns if name.startswith(start)
    }
    renames = {name: plain for name, plain in plain_names.items() if is_added_name(plain)}
    if not questions.prefix:
        return frame
    return frame.drop(*questions.other_added, *renames.values(), strict=False).rename(
        renames, strict=False
    )


def _preview_predictions(frame: pl.DataFrame) -> None:
    """Print the first 50 predicted rows of `frame`, with as many input columns as fit.

    The rows form a table, unless they have explanations (the features or examples that counted
    most) or class probabilities. Those are too wide, so each row is then a paragraph. Empty input
    columns, and rows that the user corrected, are left out.
    """
    prediction_position = frame.columns.index(PREDICTION)
    added_columns = frame.columns[prediction_position:]
    # A row that the user corrected keeps its old prediction, but nothing in the columns after it.
    frame = frame.filter(pl.nth(prediction_position + 1).is_not_null())
    summary_columns = [name for name in added_columns if not _is_detail_column(name)]
    input_columns = [name for name in _list_nonempty_columns(frame) if name not in added_columns]
    shown_inputs = input_columns[: _count_columns_that_fit(n_reserved=len(summary_columns))]

    rows = frame.head(_MAX_ROWS_SHOWN).to_dicts()
    if summary_columns == added_columns:
        header = shown_inputs + summary_columns
        print_table(header, [[row[name] for name in header] for row in rows])
    else:
        for row in rows:
            _print_row_in_detail(row, shown_inputs, summary_columns)
    if len(frame) > _MAX_ROWS_SHOWN or shown_inputs != input_columns:
        remark("Not every row and column is shown. Pass -o FILE for all.")


def _is_detail_column(name: str) -> bool:
    """Return whether the output column `name` holds an explanation or a class's probability.

    An explanation is a feature that counted most for a prediction, or an example that supports it.
    """
    return is_reason_or_evidence_column(name) or name.startswith(PROBABILITY_PREFIX)


def _list_nonempty_columns(frame: pl.DataFrame) -> list[str]:
    """Return the names of the columns that have at least one cell that is not null."""
    return [column.name for column in frame.get_columns() if column.count()]


def _count_columns_that_fit(n_reserved: int) -> int:
    """Return how many columns fit the terminal beside `n_reserved` others, and at least 1."""
    return max(1, Console().width // _WIDTH_PER_COLUMN - n_reserved)


def _print_row_in_detail(
    row: _Row, input_columns: Sequence[str], summary_columns: Sequence[str]
) -> None:
    """Print one predicted row as a paragraph, with its explanations.

    The row's `input_columns` come first, in bold. Its `summary_columns`, such as the prediction and
    the confidence, come next, and then its largest probabilities. Last comes a line for each
    feature that counted most, and for each labelled example that supports the prediction.
    """
    if len(input_columns) == 1:
        heading = _format_cell(row[input_columns[0]])
    else:
        heading = _format_named_cells(row, input_columns)
    heading.stylize("bold")
    lines = [heading, Text.assemble("  ", _format_named_cells(row, summary_columns))]

    probability_columns = [name for name in row if name.startswith(PROBABILITY_PREFIX)]
    if probability_columns:
        probability_columns.sort(key=lambda name: -row[name])
        likeliest = probability_columns[:_MAX_PROBABILITIES_SHOWN]
        lines.append(Text.assemble("  ", _format_named_cells(row, likeliest)))
    for reason in read_reasons(row):
        lines.append(Text.assemble(f"  {reason.weight:+.2f} for ", _format_cell(reason.name)))
    lines.extend(map(_format_evidence, read_evidence(row)))
    Console().print(Text("\n").join(lines), end="\n\n")


def _format_evidence(example: Evidence) -> Text:
    """Return the line that shows one labelled example which supports a prediction.

    It has the example's weight, row, label and content: "  +0.31 from row 7 (billing) I paid
    twice".
    """
    location = f"sheet row {example.sheet_row}" if example.sheet_row else f"row {example.row}"
    content = example.text or example.path or ""
    return Text.assemble(
        f"  {example.weight:+.2f} from {location} (",
        _format_cell(example.label),
        ") ",
        _format_cell(content, _MAX_EVIDENCE_LENGTH),
    )


def _format_named_cells(row: _Row, columns: Sequence[str]) -> Text:
    """Return some of a row's cells after their columns' names, as in "size 3, colour red"."""
    return Text(", ").join(
        Text.assemble(_format_cell(name), " ", _format_cell(row[name])) for name in columns
    )


def _format_cell(cell: object, max_length: int = _MAX_TEXT_LENGTH) -> Text:
    """Return a cell as Rich text that is safe to print: cut to `max_length`, and escaped.

    A float has two decimal places if its size is from 1 to 1e9, and else three significant digits.
    None becomes empty text, and a Rich `Text` is returned unchanged.
    """
    if isinstance(cell, Text):
        return cell
    if cell is None:
        text = ""
    elif isinstance(cell, float):
        text = f"{cell:.2f}" if 1 <= abs(cell) < 1e9 else f"{cell:.3g}"
    else:
        text = str(cell)
    return Text(escape_control_codes(shorten(text, max_length)))

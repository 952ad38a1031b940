"""Tables for a person to read."""

import io
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from nearshot.cli.messages import remark
from nearshot.data.output_columns import (
    PREDICTION,
    PROBABILITY_PREFIX,
    is_ranked_column,
    read_evidence,
    read_reasons,
)
from nearshot.data.table import Origin
from nearshot.files.csv_output import format_delimited
from nearshot.wording import escape_control_codes

_MOST_ROWS = 50
_COLUMN_WIDTH = 13


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in header:
        table.add_column(_text(name), overflow="fold")
    for row in rows:
        table.add_row(*(_text(cell, 400) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def _pipe(frames: Iterable[pl.DataFrame], like: Origin, raw: bool) -> None:
    """Write CSV with formulas guarded, since what is piped often ends in a file."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    sys.stdout.writelines(format_delimited(frames, like, guard_formulas=not raw))


def show_rows(frame: pl.DataFrame, like: Origin, raw: bool) -> None:
    """CSV for a pipe. For a terminal, the last column and as many others as fit."""
    if not sys.stdout.isatty():
        return _pipe([frame], like, raw)
    *own, last = (column.name for column in frame.get_columns() if column.count())
    shown = frame.head(_MOST_ROWS)[[*own[: max(1, Console().width // _COLUMN_WIDTH - 1)], last]]
    print_table(shown.columns, shown.rows())
    return remark("To label these rows in a spreadsheet, pass -o FILE.")


def show_answers(frames: Iterable[pl.DataFrame], like: Origin, raw: bool) -> None:
    """CSV for a pipe. For a terminal, the answered rows and as many columns as fit."""
    if not sys.stdout.isatty():
        _pipe(frames, like, raw)
        return
    frame = next(iter(frames))
    start = frame.columns.index(PREDICTION)
    frame = frame.filter(pl.nth(start + 1).is_not_null())  # A corrected row keeps only its answer.
    added = frame.columns[start:]
    main = [
        name
        for name in added
        if not (is_ranked_column(name) or name.startswith(PROBABILITY_PREFIX))
    ]
    own = [c.name for c in frame.get_columns() if c.name not in added and c.count()]
    room = max(1, Console().width // _COLUMN_WIDTH - len(main))
    rows = frame.head(_MOST_ROWS).to_dicts()
    if len(main) == len(added):
        print_table(own[:room] + main, [[row[name] for name in own[:room] + main] for row in rows])
    else:
        for row in rows:
            _print_in_full(row, own[:room], main)
    if len(frame) > _MOST_ROWS or len(own) > room:
        remark("Not every row and column is shown. Pass -o FILE for all.")


def _print_in_full(row: dict[str, Any], own: Sequence[str], main: Sequence[str]) -> None:
    """Reasons, evidence and probabilities are too wide for a table, so a row gets a few lines."""

    def pairs(names: Sequence[str]) -> Text:
        return Text(", ").join(Text.assemble(_text(name), " ", _text(row[name])) for name in names)

    lines = [_text(row[own[0]]) if len(own) == 1 else pairs(own), Text.assemble("  ", pairs(main))]
    lines[0].stylize("bold")
    if chances := sorted(
        (name for name in row if name.startswith(PROBABILITY_PREFIX)), key=lambda name: -row[name]
    ):
        lines.append(Text.assemble("  ", pairs(chances[:5])))
    for reason in read_reasons(row):
        lines.append(Text.assemble(f"  {reason.weight:+.2f} for ", _text(reason.name)))
    for example in read_evidence(row):
        place = f"sheet row {example.sheet_row}" if example.sheet_row else f"row {example.row}"
        where = f"  {example.weight:+.2f} from {place} ("
        content = example.text or example.path or ""
        lines.append(Text.assemble(where, _text(example.label), ") ", _text(content, 70)))
    Console().print(Text("\n").join(lines), end="\n\n")


def _text(cell: Any, most: int = 200) -> Text:
    if isinstance(cell, Text):
        return cell
    if isinstance(cell, float):
        cell = f"{cell:.2f}" if 1 <= abs(cell) < 1e9 else f"{cell:.3g}"
    text = "" if cell is None else str(cell)
    return Text(escape_control_codes(text if len(text) <= most else text[: most - 1] + "…"))

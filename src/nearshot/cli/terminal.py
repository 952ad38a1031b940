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

from nearshot.errors import notify
from nearshot.files.writing import write_delimited
from nearshot.wording import printable

_MOST_ROWS = 50
_COLUMN_WIDTH = 13


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in header:
        table.add_column(_text(name), overflow="fold")
    for row in rows:
        table.add_row(*map(_text, row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def show_answers(frame: pl.DataFrame, added: Sequence[str]) -> None:
    """CSV for a pipe. For a terminal, the answered rows and as many columns as fit."""
    if not sys.stdout.isatty():
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        write_delimited(frame, sys.stdout)
        return
    frame = frame.filter(frame["prediction"].is_not_null())
    main = [name for name in added if not name.startswith("evidence_")]
    own = [c.name for c in frame.get_columns() if c.name not in added and c.count()]
    n_filled = len(own) + len(main)
    room = Console().width // _COLUMN_WIDTH
    own = own[: max(1, room - len(main) - 2 * (len(main) < len(added)))]
    names = (own + main)[: max(room, 5)]
    rows = [
        [row[name] for name in names] + _evidence(row) for row in frame.head(_MOST_ROWS).to_dicts()
    ]
    print_table(names + ["evidence"] * (len(main) < len(added)), rows)
    if len(frame) > _MOST_ROWS or len(names) < n_filled:
        notify("Not every row and column is shown. Pass -o FILE for all.")


def _evidence(row: dict[str, Any]) -> list[Text]:
    lines: list[Text] = []
    while f"{(stem := f'evidence_{len(lines) + 1}_')}row" in row:
        what = row.get(stem + "text") or row.get(stem + "path") or f"row {row[stem + 'row']}"
        label = _text(row[stem + "label"])
        lines.append(Text.assemble(f"{row[stem + 'weight']:+.2f} ", label, ": ", _text(what, 70)))
    return [Text("\n").join(lines)] if lines else []


def _text(cell: Any, most: int = 200) -> Text:
    if isinstance(cell, Text):
        return cell
    if isinstance(cell, float):
        cell = f"{cell:.2f}" if 0.01 <= abs(cell) < 1e9 or cell == 0 else f"{cell:.2g}"
    text = "" if cell is None else str(cell)
    return Text(printable(text if len(text) <= most else text[: most - 1] + "…"))

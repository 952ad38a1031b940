"""Choosing which columns of strings an encoder reads, where a table has prose and other strings."""

from collections.abc import Collection, Mapping

from nearshot.data.cells import format_cells
from nearshot.data.prose import infer_text_style
from nearshot.data.table import Table

_MIN_FILLED_SHARE = 0.5
"""Prose in fewer of the rows than this is an occasional remark, and displaces no other column."""
_KIND_BESIDE_PROSE = {"names": "text", "lists": "choices", "codes": "category"}
"""Names are short enough to encode, though a fit uses them only if they predict the labels."""


def find_prose_columns(table: Table, text_names: Collection[str]) -> list[str]:
    """Return those of the table's columns `text_names` that hold prose.

    The list is empty unless one of them is filled in at least half of the rows.
    """
    cells_by_name = {
        name: format_cells(table.columns[table.require_column(name)]) for name in text_names
    }
    prose = [name for name, cells in cells_by_name.items() if infer_text_style(cells) == "prose"]
    n_filled = max((sum(map(bool, cells_by_name[name])) for name in prose), default=0)
    return prose if n_filled >= _MIN_FILLED_SHARE * len(table) else []


def select_main_text_columns(
    table: Table, text_names: Collection[str], requested: Collection[str]
) -> list[str]:
    """Return those of the columns `text_names` that are read before any label shows their worth.

    They are the prose, and the columns that the user `requested`. With no prose, they are all.
    """
    prose = find_prose_columns(table, text_names) if len(text_names) > 1 else []
    return [name for name in text_names if not prose or name in prose or name in requested]


def revise_kinds_beside_prose(
    table: Table, kinds: Mapping[str, str], requested: Collection[str]
) -> dict[str, str]:
    """Return `kinds`, each column's kind by name, with lists and codes beside prose not as text.

    An encoder would spend most of its time on such columns, and learn little. So a list, such as
    of authors, becomes options, and a code becomes a category. The columns that the user
    `requested` stay as they are.
    """
    text_names = [name for name, kind in kinds.items() if kind == "text"]
    main_names = select_main_text_columns(table, text_names, requested)
    return dict(kinds) | {
        name: _KIND_BESIDE_PROSE[infer_text_style(format_cells(table.columns[name]))]
        for name in text_names
        if name not in main_names
    }

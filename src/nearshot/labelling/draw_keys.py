"""The keys that fix the order of the random rows, kept the same through re-saves and renames."""

import numpy as np

from nearshot.data.table import Table
from nearshot.labelling.ledger import Ledger
from nearshot.labelling.row_keys import Keys, row_keys


def draw_keys(ledger: Ledger) -> Keys:
    """Return a key for each row, and save the columns that it is made of.

    If the order changed, the rows drawn so far would no longer be the start of a random sample.
    """
    rows, settings = ledger.rows, ledger.settings
    saved = settings.get("columns", ())
    found = (ledger.column_names.get(name) or rows.cells.find(name) for name in saved)
    columns = list(dict.fromkeys(filter(None, found))) or list(rows.features)
    if not settings.get("by_meaning"):
        columns.sort(key=str.lower)
    # Keys go by the order of the columns' names, so the columns are named for their places.
    meant = rows.meant(columns).rename({name: f"{n:05}" for n, name in enumerate(columns)})
    keys, by_meaning = row_keys(Table(meant)), True
    if saved and not settings.get("by_meaning"):  # Version 1 went by the cells' spelling.
        spelled = row_keys(Table(rows.cells.frame[columns]))
        keys, by_meaning = spelled, np.array_equal(keys, spelled)
    ledger.set(columns=columns, by_meaning=by_meaning)
    return keys

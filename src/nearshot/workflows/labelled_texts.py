"""Reading a file's texts and their labels, for the prompts of a language model."""

from pathlib import Path

from nearshot.data.cells import as_text
from nearshot.data.labels import read_labels
from nearshot.errors import InputError
from nearshot.files.catalogue import read_chunks
from nearshot.notices import ColumnNotice, notify

_WORD_PATTERN = r"\p{L}+"
"""A run of letters in any script."""


class TextColumnChosen(ColumnNotice):
    """One of a file's several columns was chosen to supply the texts."""

    says = "{source:prefix}the texts come from column {column:quote}, which holds the most words."
    severity = "routine"


def read_labelled_texts(path: Path, target: str) -> dict[str, str]:
    """Return a file's labels from the column `target`, each keyed by its row's text.

    The texts come from whichever other column holds the most words. A row that lacks a text or a
    label is skipped, and a text that occurs again keeps its last label.
    """
    (table,) = read_chunks(path, cells_at_once=None, expected=[target])
    target = table.require_column(target)
    labels = read_labels(table, target, exact=False, known=())
    columns = {name: as_text(cells) for name, cells in table.columns.items() if name != target}
    word_counts = {
        name: cells.str.count_matches(_WORD_PATTERN).sum() for name, cells in columns.items()
    }
    if not any(word_counts.values()):
        raise InputError(f"{table.message_prefix}no column besides the target holds text.")
    text_column = max(word_counts, key=lambda name: word_counts[name])
    if len(columns) > 1:
        notify(TextColumnChosen(table.source, text_column))
    texts = columns[text_column].fill_null("").str.strip_chars()
    return {text: label for text, label in zip(texts, labels, strict=True) if text and label}

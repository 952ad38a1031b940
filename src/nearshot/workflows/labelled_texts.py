"""A file's texts and their labels, for the prompts of a language model."""

from pathlib import Path

from nearshot.data.cells import as_text
from nearshot.data.labels import read_labels
from nearshot.errors import InputError
from nearshot.files.catalogue import read_chunks
from nearshot.notices import ColumnNotice, notify


class TextsFrom(ColumnNotice):
    says = "{source:prefix}the texts come from column {column:quote}, which holds the most words."
    severity = "routine"


def read_labelled_texts(path: Path, target: str) -> dict[str, str]:
    """A text that comes again keeps its last label."""
    (table,) = read_chunks(path, None, expected=[target])
    labels = read_labels(table, target := table.require_column(target), exact=False, known=())
    columns = {name: as_text(cells) for name, cells in table.columns.items() if name != target}
    words = {name: cells.str.count_matches(r"\p{L}+").sum() for name, cells in columns.items()}
    if not any(words.values()):
        raise InputError(f"{table.message_prefix}no column besides the target holds text.")
    column = max(words, key=words.__getitem__)
    if len(columns) > 1:
        notify(TextsFrom(table.source, column))
    pairs = zip(columns[column].fill_null("").str.strip_chars(), labels, strict=True)
    return {text: label for text, label in pairs if text and label}

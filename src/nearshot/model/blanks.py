"""Finding the rows that give a model nothing to go by."""

from nearshot.data import blanks
from nearshot.data.matching import align_columns
from nearshot.data.table import Table
from nearshot.model.importance import column_importances
from nearshot.model.model import Model

_NEGLIGIBLE_IMPORTANCE = 0.2
"""The share of the importance under which the other columns say too little without the text."""


def blank_rows_for_model(model: Model, table: Table) -> blanks.Mask:
    """Return a mask of the rows of `table` that give the model nothing to go by.

    Those are the rows that are empty in every column that it reads. If every example has text and
    it relies almost wholly on that, they are all the rows with no text, such as an unanswered
    survey question with a date and a region.
    """
    table = model.featurizer.clean_texts(align_columns(table, model.training_set.table))
    column_names = [column.name for column in model.featurizer.columns or ()]
    is_empty = blanks.blank_rows(table, column_names)

    text_names = _text_column_names(model)
    mixes_text_and_others = 0 < len(text_names) < len(column_names)
    if not mixes_text_and_others:
        return is_empty
    has_no_text = blanks.blank_rows(table, text_names)
    some_lack_only_text = bool((has_no_text & ~is_empty).any())
    if some_lack_only_text and model.compute_once(_needs_text):
        return has_no_text
    return is_empty


def _needs_text(model: Model) -> bool:
    """Return whether every example has text, and the other columns hardly sway the predictions.

    They hardly do if their share of the permutation importance is under a fifth.
    """
    table = model.featurizer.clean_texts(model.training_set.table)
    text_names = _text_column_names(model)
    if blanks.blank_rows(table, text_names).any():
        return False
    names_in_table = {table.require_column(name) for name in text_names}
    is_other_column = [name not in names_in_table for name in table.columns]
    return bool(column_importances(model)[is_other_column].sum() < _NEGLIGIBLE_IMPORTANCE)


def _text_column_names(model: Model) -> list[str]:
    """Return the names of the columns that the model reads as text."""
    return [column.name for column in model.featurizer.columns or () if column.kind == "text"]

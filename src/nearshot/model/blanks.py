"""Which rows give a model nothing to go by."""

from nearshot.data import blanks
from nearshot.data.matching import align_columns
from nearshot.data.table import Table
from nearshot.model.importance import column_importances
from nearshot.model.model import Model

_NEGLIGIBLE = 0.2
"""The share of the importance under which the other columns say too little without the text."""


def blank_rows(model: Model, table: Table) -> blanks.Mask:
    """Tell which rows are empty in every column that the model reads, or lack text that it needs.

    An empty answer in a survey is thus blank, though its row has a date and a region.
    """
    table, columns = align_columns(table, model.training_set.table), model.featurizer.columns or ()
    is_blank = blanks.blank_rows(table, [column.name for column in columns])
    texts = [column.name for column in columns if column.kind == "text"]
    if not 0 < len(texts) < len(columns):
        return is_blank
    has_no_text = blanks.blank_rows(table, texts)
    return has_no_text if (has_no_text & ~is_blank).any() and _needs(model, texts) else is_blank


def _needs(model: Model, texts: list[str]) -> bool:
    """Tell whether every example has text, and the other columns hardly sway the answers."""
    if "needs text" not in model.memo:
        examples = model.training_set.table
        is_needed = not blanks.blank_rows(examples, texts).any()
        if is_needed:
            own = {examples.require_column(name) for name in texts}
            is_other = [name not in own for name in examples.columns]
            is_needed = column_importances(model)[is_other].sum() < _NEGLIGIBLE
        model.memo["needs text"] = is_needed
    return bool(model.memo["needs text"])

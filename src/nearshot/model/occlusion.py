"""Variants of rows with one part taken out: a word of their text, or a region of their image.

`reasons.py` weighs a part by how far the row's score falls without it.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl
import torch
from torch import Tensor

from nearshot.core.cancellation import check_cancelled
from nearshot.data.cells import format_cells
from nearshot.data.images import image_table, open_image
from nearshot.data.matching import select_columns
from nearshot.data.table import Table
from nearshot.data.words import find_distinct_words, remove_word
from nearshot.model.model import Model
from nearshot.model.prediction import Prediction, to_numpy

if TYPE_CHECKING:
    from PIL.Image import Image

_MIN_WORDS_TRIED = 5
_SPARE_WORDS = 2
"""How many more words are tried than are wanted. Each costs one more encoding of the row."""

_IMAGES_AT_ONCE = 16
_MAX_IMAGE_SIDE = 768
"""A larger image is shrunk to this many pixels a side, before it is copied for each region."""
_GREY = (128, 128, 128)
_REGION_SIZE = 0.5
"""Each region's width and height, as a fraction of the image's."""
_REGION_CORNERS = {
    "top left": (0, 0),
    "top right": (0.5, 0),
    "bottom left": (0, 0.5),
    "bottom right": (0.5, 0.5),
    "centre": (0.25, 0.25),
}
"""Each region's left and top edges, as fractions of the image's width and height."""
N_IMAGE_REGIONS = len(_REGION_CORNERS)
"""How many variants are made of each image."""


class Variants(NamedTuple):
    """A batch of rows that each lack one word or one region of the row that they were made from."""

    table: Table
    source_rows: list[int]
    """The index of the row that each variant was made from."""
    removed_parts: list[str]
    """The word, or the name of the region, that each variant lacks."""


def make_variants(prediction: Prediction, direction: Tensor, n_reasons: int) -> Iterator[Variants]:
    """Yield batches of copies of the predicted rows, each lacking one word or one image region.

    Each batch holds the copies, the index of each one's source row, and the part that it lacks.
    Of a long text, only the words likeliest to be its `n_reasons` most influential are tried.
    `direction`, of shape (rows, channels), weights each row's class scores into the one score to
    explain. Nothing is yielded for rows with neither text nor images.
    """
    table = prediction.table
    if table is None or not prediction.model.featurizer.encoders:
        return
    if table.form == "images":
        yield from _remove_regions(table)
    else:
        yield from _remove_words(table, prediction, direction, n_reasons)


def count_words_to_try(n_words: int, n_reasons: int) -> int:
    """Return how many of a row's `n_words` distinct words to test, by removing each in turn.

    The aim is to find the `n_reasons` words that sway its prediction most. Two more than that are
    tested, and at least 5. All are tested if that would leave out no more than two.
    """
    shortlist_size = max(_MIN_WORDS_TRIED, n_reasons + _SPARE_WORDS)
    return shortlist_size if n_words > shortlist_size + _SPARE_WORDS else n_words


def _remove_words(
    table: Table, prediction: Prediction, direction: Tensor, n_reasons: int
) -> Iterator[Variants]:
    """Yield one batch of copies of the rows of `table`, each with one word removed.

    A word is removed from all the row's text columns, which are cleaned first. Nothing is yielded
    if there are no words. In a long row, only the words likeliest to be among its `n_reasons` most
    influential are tried. `direction` weights each row's outputs into the one score by which that
    is judged.
    """
    featurizer = prediction.model.featurizer
    columns = featurizer.columns or ()
    table = featurizer.clean_texts(select_columns(table, [column.name for column in columns]))
    texts_by_column = {
        column.name: format_cells(table.columns[column.name])
        for column in columns
        if column.kind == "text"
    }
    row_texts = zip(*texts_by_column.values(), strict=True)
    spellings = [find_distinct_words(" ".join(texts)) for texts in row_texts]
    folded_words = [list(row_spellings) for row_spellings in spellings]
    shortlists = _shortlist_words(folded_words, prediction, direction, n_reasons)
    removals = [(row, word) for row, shortlist in enumerate(shortlists) for word in shortlist]
    if not removals:
        return

    source_rows = [row for row, _ in removals]
    shortened_columns = [
        pl.Series(name, [remove_word(texts[row], word) for row, word in removals], pl.String)
        for name, texts in texts_by_column.items()
    ]
    copies = table.take(np.array(source_rows))
    variants = replace(copies, cells=copies.frame.with_columns(shortened_columns))
    yield Variants(variants, source_rows, [spellings[row][word] for row, word in removals])


def _shortlist_words(
    words_by_row: list[list[str]], prediction: Prediction, direction: Tensor, n_reasons: int
) -> list[list[str]]:
    """Return the words to test by removal from each row, to find its `n_reasons` most influential.

    For a short row, that is all its words. For a long row, it is those that, as a text on their
    own, most favour the row's prediction, since one word is quick to encode. `direction`, of shape
    (rows, channels), weights each row's outputs into the one score that is explained.
    """
    shortlists = list(words_by_row)
    long_rows = [
        row
        for row, words in enumerate(words_by_row)
        if count_words_to_try(len(words), n_reasons) < len(words)
    ]
    vocabulary = sorted({word for row in long_rows for word in words_by_row[row]})
    if not vocabulary:
        return shortlists

    word_outputs = _outputs_of_lone_words(prediction.model, vocabulary)
    index_of = {word: index for index, word in enumerate(vocabulary)}
    supporting_signs = prediction.supporting_sign.tolist()
    for row in long_rows:
        words = words_by_row[row]
        effects = to_numpy(word_outputs[[index_of[word] for word in words]] @ direction[row])
        strengths = prediction.coder.contribution_strength(effects, supporting_signs[row])
        strongest = np.argsort(-strengths, kind="stable")[
            : count_words_to_try(len(words), n_reasons)
        ]
        shortlists[row] = [words[index] for index in strongest]
    return shortlists


def _outputs_of_lone_words(model: Model, words: list[str]) -> Tensor:
    """Return the model's uncalibrated output for each word, taken as a whole text.

    The output for the examples' mean features is subtracted. The shape is (words, channels).
    """
    batch_size = model.rows_at_once
    batches = (words[start : start + batch_size] for start in range(0, len(words), batch_size))
    outputs = torch.cat([model.output_function(model.featurize_words(batch)) for batch in batches])
    outputs -= model.output_function(model.examples.mean_row)
    return outputs


def _remove_regions(table: Table) -> Iterator[Variants]:
    """Yield batches of variants of a table's images, each with one region greyed out."""
    digests = table.frame.to_series().to_list()
    rows_with_images = [row for row, digest in enumerate(digests) if digest]
    for start in range(0, len(rows_with_images), _IMAGES_AT_ONCE):
        rows = rows_with_images[start : start + _IMAGES_AT_ONCE]
        greyed_images = []
        for row in rows:
            check_cancelled()
            image = open_image(table.images[digests[row]])
            image.thumbnail((_MAX_IMAGE_SIDE, _MAX_IMAGE_SIDE))
            greyed_images += [_grey_out(image, left, top) for left, top in _REGION_CORNERS.values()]
        source_rows = [row for row in rows for _ in _REGION_CORNERS]
        yield Variants(image_table(greyed_images), source_rows, list(_REGION_CORNERS) * len(rows))


def _grey_out(image: "Image", left: float, top: float) -> "Image":
    """Return a copy of `image` with a grey rectangle of half its width and half its height.

    `left` and `top` place the rectangle's corner, as fractions of the image's width and height.
    """
    width, height = image.size
    box = (
        round(left * width),
        round(top * height),
        round((left + _REGION_SIZE) * width),
        round((top + _REGION_SIZE) * height),
    )
    greyed = image.copy()
    greyed.paste(_GREY, box)
    return greyed

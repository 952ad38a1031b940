"""Rows with one part taken out: a word of their text, or a region of their image."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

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
from nearshot.model.prediction import Prediction, to_numpy

_SPARE_WORDS, _FEWEST_WORDS = 2, 5
"""Each word that is tried costs one more encoding of the row."""
_IMAGES_AT_ONCE, _LARGEST_SIDE = 16, 768
_REGIONS = {
    "top left": (0, 0),
    "top right": (0.5, 0),
    "bottom left": (0, 0.5),
    "bottom right": (0.5, 0.5),
    "centre": (0.25, 0.25),
}
"""The corner of each. All are half as wide and half as high as the image."""
REGIONS_TRIED = len(_REGIONS)


class Variants(NamedTuple):
    table: Table
    rows: list[int]
    """The row that each was made from."""
    names: list[str]
    """What it lacks."""


def variants(rows: Prediction, direction: Tensor, wanted: int) -> Iterator[Variants]:
    """Enough to name so many parts of each row."""
    columns = rows.model.featurizer.columns or ()
    if rows.table is None or not rows.model.featurizer.encoders:
        return
    if rows.table.form == "images":
        yield from _without_regions(rows.table)
        return
    table = select_columns(rows.table, [column.name for column in columns])
    texts = {c.name: format_cells(table.columns[c.name]) for c in columns if c.kind == "text"}
    words = [find_distinct_words(" ".join(cells)) for cells in zip(*texts.values(), strict=True)]
    promising = _promising(rows, direction, words, wanted)
    if not (pairs := [(row, word) for row, own in enumerate(promising) for word in own]):
        return
    places = [row for row, _ in pairs]
    shorter = (
        pl.Series(name, [remove_word(cells[row], word) for row, word in pairs], pl.String)
        for name, cells in texts.items()
    )
    repeated = table.take(np.array(places))
    names = [words[row][word] for row, word in pairs]
    yield Variants(replace(repeated, cells=repeated.frame.with_columns(shorter)), places, names)


def words_tried(n_words: int, wanted: int) -> int:
    """Return how many of a row's distinct words are taken out in turn, to name `wanted` of them."""
    most = max(_FEWEST_WORDS, wanted + _SPARE_WORDS)
    return most if n_words > most + _SPARE_WORDS else n_words


def _promising(
    rows: Prediction, direction: Tensor, words: list[dict[str, str]], wanted: int
) -> list[list[str]]:
    """Each row's words that alone say most for its answer. A word alone is quick to encode."""
    model, found = rows.model, [list(own) for own in words]
    long = [row for row, own in enumerate(found) if words_tried(len(own), wanted) < len(own)]
    if not (vocabulary := sorted({word for row in long for word in found[row]})):
        return found
    step, places = model.rows_at_once, {word: place for place, word in enumerate(vocabulary)}
    parts = (vocabulary[start : start + step] for start in range(0, len(vocabulary), step))
    outputs = torch.cat([model.output_function(model.features_of_words(part)) for part in parts])
    outputs -= model.output_function(model.examples.usual_row)
    leaning = rows.supporting_sign.tolist()
    for row in long:
        own = to_numpy(outputs[[places[word] for word in found[row]]] @ direction[row])
        most = words_tried(len(own), wanted)
        best = np.argsort(-rows.coder.contribution_strength(own, leaning[row]), kind="stable")[
            :most
        ]
        found[row] = [found[row][place] for place in best]
    return found


def _without_regions(table: Table) -> Iterator[Variants]:
    digests = table.frame.to_series().to_list()
    for start in range(0, len(digests), _IMAGES_AT_ONCE):
        rows, greyed = range(start, min(start + _IMAGES_AT_ONCE, len(digests))), []
        for row in rows:
            check_cancelled()
            image = open_image(table.images[digests[row]])
            image.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
            for corner in _REGIONS.values():
                box = np.multiply([*corner, *np.add(corner, 0.5)], image.size * 2)
                greyed.append(image.copy())
                greyed[-1].paste((128, 128, 128), tuple(box.round().astype(int).tolist()))
        places = [row for row in rows for _ in _REGIONS]
        yield Variants(image_table(greyed), places, list(_REGIONS) * len(rows))

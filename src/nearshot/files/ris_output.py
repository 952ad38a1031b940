"""Writing rows as references in RIS, with the answers as keywords and notes.

A reference that was read from RIS keeps its lines. Any other row is converted. A column that RIS
has no tag for, such as the target, is stored in a form that `references` reads back as that column.
"""

import codecs
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import BinaryIO

import polars as pl

from nearshot.data.cells import fold_case, format_cells, replace_surrogates
from nearshot.data.output_columns import ACCEPTED, PICKED, PREDICTION, SOURCE, is_output_column
from nearshot.errors import InputError
from nearshot.files.format import Request, encode_binary_columns
from nearshot.files.references import (
    LIST_SEPARATOR,
    STORED_CELL,
    name_tags,
    read_cells,
    split_references,
    split_stored_cells,
)
from nearshot.files.tagged_text import PUBMED, RIS, WEB_OF_SCIENCE, Dialect, TaggedLine
from nearshot.notices import collect_notices

Row = dict[str, str]
"""The text of each of a row's cells, by its column's name."""

_TAGS = {name: tags[0] for name, tags in RIS.columns.items()} | {"id": "AN"}
"""The tag that each usual column is written to."""
_OTHER_TITLES = {
    "title": ("article title", "document title", "primary_title", "ti"),
    "abstract": ("abstract note", "ab"),
    "authors": ("author", "au"),
    "year": ("publication year", "publication_year", "py"),
    "journal": ("source title", "publication title", "journal/book", "so"),
    "doi": ("di",),
    "keywords": ("author keywords", "de"),
}
"""What the tables of reference managers and databases call the usual columns."""
_RIS_TAGS = {
    PUBMED.name: {"VI": "VL", "IP": "IS", "PG": "SP", "IS": "SN", "LA": "LA", "AD": "AD"},
    WEB_OF_SCIENCE.name: {"VL": "VL", "IS": "IS", "BP": "SP", "EP": "EP", "SN": "SN", "LA": "LA"},
}
"""The tag in RIS for some other tags of each dialect. The rest become notes."""
_RIS_TYPES = {"book": "BOOK", "book chapter": "CHAP", "proceedings paper": "CONF", "patent": "PAT"}
"""RIS's code for some types of reference. The rest count as articles in journals."""
_IDENTIFYING_COLUMNS = ("id", "title", "abstract", "authors", "doi")
_MAX_KEYWORD_VALUES = 30
"""A column with more distinct cells than this would flood a library's list of keywords."""
_MAX_KEYWORD_LENGTH = 100


def write(frames: Iterable[pl.DataFrame], file: BinaryIO, request: Request) -> None:
    """Write chunks of rows to `file` as RIS, in UTF-8.

    `request` describes the file that the rows came from. Raise `InputError` unless they are
    references, or have a column of titles or of abstracts.
    """
    original = request.origin.references
    frames = iter(frames)
    first_frame = next(frames)
    writer = _ReferenceWriter(first_frame, original, request.source)
    line_break = "\n" if original and b"\r" not in original else "\r\n"
    if request.origin.byte_order_mark:
        file.write(codecs.BOM_UTF8)
    for frame in chain([first_frame], frames):
        for cells in zip(*map(format_cells, encode_binary_columns(frame)), strict=True):
            lines = writer.build_lines(dict(zip(frame.columns, cells, strict=True)))
            file.write(replace_surrogates(line_break.join([*lines, "ER  - ", "", ""])).encode())


class _ReferenceWriter:
    """A maker of the lines of RIS for rows like those of `frame`, for the output `source`.

    `original` is the text of the file of references that they came from, if they did.
    """

    def __init__(self, frame: pl.DataFrame, original: bytes | None, source: str) -> None:
        self._usual_columns = _find_usual_columns(frame.columns)
        if not {"title", "abstract"} & set(self._usual_columns.values()):
            raise InputError("RIS needs references, or a column 'title' or 'abstract'. Write CSV.")
        self._keyword_columns = {column.name for column in frame if _suits_keywords(column, frame)}
        self._dialect = RIS
        self._tag_by_name: dict[str, str] = {}
        self._stored_names: set[str] = set()
        # Rows may come in another order, or only some may, so they are found by their cells.
        self._references: dict[tuple[str, ...], list[tuple[TaggedLine, ...]]] = defaultdict(list)
        if original:
            self._index_references(original, frame.columns, source)

    def _index_references(self, original: bytes, names: Sequence[str], source: str) -> None:
        """Keep the references in `original`, without the cells that an earlier run stored."""
        self._dialect, references = split_references(original, source)
        tags: set[str] = set()
        with collect_notices():  # They were given when the file was read.
            for reference in references:
                lines, stored = split_stored_cells(reference, source)
                values = self._dialect.read_values(lines)
                cells = read_cells(self._dialect, values, {}) | stored
                self._references[_identify(cells)].append(lines)
                tags.update(values)
                self._stored_names.update(stored)
        for copies in self._references.values():
            copies.reverse()  # So that they are popped in their order.
        named_tags = name_tags(self._dialect, names).items()
        self._tag_by_name = {name: tag for name, tag in named_tags if tag in tags}

    def build_lines(self, row: Row) -> list[str]:
        """Return the lines of one row's reference, up to its end tag."""
        matches = self._references.get(_identify(row))
        if not matches:
            return self._convert(row)
        own_lines = matches.pop()
        values = self._dialect.read_values(own_lines)
        cells = read_cells(self._dialect, values, self._tag_by_name)
        changes = {
            name: text
            for name, text in row.items()
            if cells.get(name) != text or name in self._stored_names
        }
        if self._dialect is RIS:
            return self._edit(own_lines, changes)
        own_cells = {name: text for name, text in row.items() if name not in self._tag_by_name}
        return self._convert(own_cells | changes, _convert_other_tags(self._dialect, values, row))

    def _edit(self, own_lines: Iterable[TaggedLine], changes: Row) -> list[str]:
        """Return a RIS reference's `own_lines`, with the cells that are new or changed."""
        tags = (_TAGS | self._tag_by_name).items()
        tag_by_name = {name: tag for name, tag in tags if name not in self._stored_names}
        # If the target is one of the reference's own tags, its answer goes there.
        replaced = {tag_by_name[name] for name in changes if name in tag_by_name}
        lines = [line for tag, _, line in own_lines if tag not in replaced]
        while lines and not lines[-1].strip():
            lines.pop()
        for name, text in changes.items():
            if name in tag_by_name:
                lines += _format_field(tag_by_name[name], text)
            else:
                lines += self._store(name, text)
        return lines

    def _convert(self, row: Row, other_lines: Sequence[str] = ()) -> list[str]:
        """Return the lines of a reference that is made from `row`, and from any `other_lines`."""
        usual = {self._usual_columns[name]: row[name] for name in self._usual_columns}
        kind = usual.pop("type", "")
        is_code = _is_ris_type(kind)
        lines = _format_field("TY", kind if is_code else _RIS_TYPES.get(kind.lower(), "JOUR"))
        if self._dialect is not RIS:
            lines += _format_field("M3", kind)
        elif not is_code:  # A table's own column of this name may well be its target.
            lines += self._store("type", kind)
        for name, text in usual.items():
            lines += _format_field(_TAGS[name], text)
        lines += other_lines
        for name, text in row.items():
            if name not in self._usual_columns:
                lines += self._store(name, text)
        return lines

    def _store(self, name: str, text: str) -> list[str]:
        """Return the line that stores a cell as a keyword or a note, or none if it is empty."""
        if not text:
            return []
        is_keyword = name in self._keyword_columns and len(text) <= _MAX_KEYWORD_LENGTH
        stored = " ".join(STORED_CELL.format(name=name, text=text).splitlines())
        return [f"{'KW' if is_keyword else 'N1'}  - {stored}"]


def _find_usual_columns(names: Sequence[str]) -> dict[str, str]:
    """Return which of the usual columns, such as "title", each of these columns is, if any."""
    name_by_title = {fold_case(name): name for name in reversed(names)}
    usual_columns = {}
    for usual in RIS.columns:
        titles = (usual, *_OTHER_TITLES.get(usual, ()))
        name = next(filter(None, map(name_by_title.get, titles)), None)
        if name:
            usual_columns[name] = usual
    return usual_columns


def _is_ris_type(text: str) -> bool:
    """Return whether `text` is RIS's code for a type of reference, such as "JOUR"."""
    from rispy import TYPE_OF_REFERENCE_MAPPING

    return text in TYPE_OF_REFERENCE_MAPPING


def _suits_keywords(column: pl.Series, frame: pl.DataFrame) -> bool:
    """Return whether a column of `frame` is one to sort references by, such as the answer."""
    if column.name == PREDICTION and SOURCE in frame.columns:
        return False  # The target has the answer, and is the one that a person should change.
    if column.name in (SOURCE, PREDICTION, ACCEPTED, PICKED):
        return True
    cells = format_cells(column)
    return not is_output_column(column.name) and len(set(cells)) <= _MAX_KEYWORD_VALUES


def _identify(cells: Mapping[str, str]) -> tuple[str, ...]:
    """Return the cells by which a row's reference is found."""
    return tuple(cells.get(name, "") for name in _IDENTIFYING_COLUMNS)


def _format_field(tag: str, text: str) -> list[str]:
    """Return the lines of one tag: one for each author or keyword, and none for no text."""
    items = text.split(LIST_SEPARATOR.strip()) if tag in RIS.line_lists else [text]
    return [f"{tag}  - {' '.join(item.split())}" for item in items if item.strip()]


def _convert_other_tags(dialect: Dialect, values: Mapping[str, list[str]], row: Row) -> list[str]:
    """Return lines of RIS for the `values` of a reference's tags that its usual columns lack."""
    written = {tag: row.get(name, "") for name, tags in dialect.columns.items() for tag in tags}
    lines = []
    for tag, texts in values.items():
        ris_tag = _RIS_TAGS[dialect.name].get(tag)
        for text in texts:
            if ris_tag:
                lines += _format_field(ris_tag, text)
            elif text not in written.get(tag, ""):
                lines += _format_field("N1", f"{tag}: {text}")
    return lines

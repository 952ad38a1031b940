"""Reading references from RIS, or from the tagged text of PubMed or Web of Science.

Every such file gives the same usual columns, so that examples from one database can answer
references from another. Any other tag becomes a column only if it is asked for by name. So do the
cells that `ris_output` stored in keywords and notes, which are taken out of those.
"""

import html
import io
import re
from collections.abc import Iterable, Iterator, Mapping

from nearshot.data import limits
from nearshot.data.cells import fold_case
from nearshot.data.output_columns import (
    PICKED,
    PREDICTION,
    SOURCE,
    UNCERTAINTY_COLUMNS,
    is_output_column,
)
from nearshot.data.table import Origin, Table
from nearshot.errors import InputError
from nearshot.files.format import Request
from nearshot.files.grid import Record, TableBuilder
from nearshot.files.tagged_text import (
    DIALECTS,
    RIS,
    Dialect,
    Reference,
    TaggedLine,
    find_dialect,
    is_continued,
)
from nearshot.files.text_files import START_LENGTH, TextFile
from nearshot.notices import Notice, notify
from nearshot.wording import Option, quote

STORED_CELL = "nearshot: {name} = {text}"
"""How a keyword or a note holds a cell of a column that RIS has no tag for."""
LIST_SEPARATOR = "; "
"""What stands between the values of a tag that is repeated, such as the authors."""

_STORED_CELL = re.compile(r"(?i)(<p>)?nearshot:(.{1,300}?)=(?: |$)(.*?)(?:</p>)?")
"""A stored cell. Zotero puts a note in a paragraph of HTML."""
_TYPED_CELL = re.compile(r"(?i)()nearshot:([^=]{1,300})=(.*)")
"""The same as a person may type it, with no space after the sign."""
_JOINED_LINES = re.compile(r"(?m)^(ER  - ?)(?=\ufeff?TY  - )")
_YEAR = re.compile(r"(?<!\d)[12]\d{3}")
_DOI = re.compile(r"10\.[\d.]+/\S+")
_FIRST_OUTPUT_COLUMNS = (SOURCE, PREDICTION, *UNCERTAINTY_COLUMNS)


class TagsLeftOut(Notice):
    """A notice that some of the references' tags give no column."""

    source: str
    tags: list[str]
    says = (
        "{source}: these tags are not columns, though a RIS output keeps them: {tags:list}. To "
        "use one, name it with {option}."
    )
    severity = "routine"
    option = Option("keep")


def read(request: Request) -> Iterator[Table]:
    """Yield the references of a file in chunks, with a row for each. The file is loaded whole."""
    file = TextFile(request, limits.REFERENCE_BYTES, "Split the file.")
    with file.open() as stream:
        # Joining files can put one's first line on the other's last.
        text = _JOINED_LINES.sub(r"\1\n", stream.read())
    _check_one_dialect(text, request.source)
    original = text.encode()
    dialect, references = split_references(original, request.source)

    rows = {}
    tags: dict[str, None] = {}
    stored_names: dict[str, None] = {}
    tag_by_name = name_tags(dialect, request.wanted_columns)
    for reference in references:
        lines, stored = split_stored_cells(reference, request.source)
        values = dialect.read_values(lines)
        rows[reference.line] = read_cells(dialect, values, tag_by_name), stored
        tags |= dict.fromkeys(values)
        stored_names |= dict.fromkeys(stored)
        limits.COLUMNS.check(len(stored_names), request.source)

    tag_by_name = {name: tag for name, tag in tag_by_name.items() if tag in tags}
    used_tags = set(tag_by_name.values()).union(*dialect.columns.values())
    unused_tags = [tag for tag in tags if tag not in used_tags]
    if unused_tags:
        notify(TagsLeftOut(request.source, unused_tags))
    names = list(dict.fromkeys([*dialect.columns, *tag_by_name, *_order_stored(stored_names)]))
    origin = Origin(byte_order_mark=not file.is_plain_utf8, references=original)
    builder = TableBuilder(Record(0, names), request, origin)
    records = (
        Record(line, [(stored if name in stored_names else cells).get(name) for name in names])
        for line, (cells, stored) in rows.items()
    )
    yield from builder.build_chunks(records)


def _check_one_dialect(text: str, source: str) -> None:
    """Raise an `InputError` if the file `source` joins several kinds of tagged text."""
    names = [dialect.name for dialect in DIALECTS if dialect.signature.search(text)]
    if len(names) > 1:
        raise InputError(
            f"{source} joins references in the formats of {' and '.join(names)}. Pass each export "
            "by itself, or import them into a reference manager and export them as one RIS file."
        )


def split_references(original: bytes, source: str) -> tuple[Dialect, Iterator[Reference]]:
    """Return the dialect of the file `source`, whose text is `original`, and its references."""
    start = original[:START_LENGTH].decode(errors="ignore")
    dialect = find_dialect(start)
    if dialect is None:
        raise InputError(
            f"{source} holds no references in RIS, or in the tagged text of PubMed or Web of "
            "Science. Export them as RIS."
        )
    lines = io.TextIOWrapper(io.BytesIO(original), encoding="utf_8", newline="")
    return dialect, dialect.split(lines, start, source)


def name_tags(dialect: Dialect, names: Iterable[str]) -> dict[str, str]:
    """Return the tag that each of `names` stands for, apart from the usual columns and the rest.

    A name is a tag as it is written, such as "C1". In RIS it may also be rispy's word for one, such
    as "custom1" or "notes".
    """
    from rispy import TAG_KEY_MAPPING

    # "label" is what people call their own target, whatever EndNote has put under that name.
    tag_by_word = {word: tag for tag, word in TAG_KEY_MAPPING.items() if word != "label"}
    tag_by_name = {}
    for name in names:
        if fold_case(name) in dialect.columns:
            continue
        if re.fullmatch(r"[A-Z][A-Z\d]{1,3}" if dialect is not RIS else r"[A-Z][A-Z\d]", name):
            tag_by_name[name] = name
        elif dialect is RIS and name in tag_by_word:
            tag_by_name[name] = tag_by_word[name]
    return tag_by_name


def read_cells(
    dialect: Dialect, values: Mapping[str, list[str]], tag_by_name: Mapping[str, str]
) -> dict[str, str]:
    """Return a reference's cell for each usual column, and for each column in `tag_by_name`.

    `values` holds the values of each of its tags. A cell that it lacks is "".
    """
    cells = {}
    for name, tags in dialect.columns.items():
        present = [values[tag] for tag in tags if tag in values]
        if name in ("year", "doi"):
            pattern = _YEAR if name == "year" else _DOI
            match = pattern.search(" ".join(text for texts in present for text in texts))
            cells[name] = match[0] if match else ""
        elif name == "keywords":
            cells[name] = LIST_SEPARATOR.join(text for texts in present for text in texts)
        else:
            separator = " " if name in ("title", "abstract") else LIST_SEPARATOR
            cells[name] = separator.join(dict.fromkeys(present[0])) if present else ""
    for name, tag in tag_by_name.items():
        cells[name] = LIST_SEPARATOR.join(values.get(tag, ()))
    return cells


def split_stored_cells(
    reference: Reference, source: str
) -> tuple[tuple[TaggedLine, ...], dict[str, str]]:
    """Return a reference's own lines, and the cells that its other keywords and notes store.

    Raise an `InputError` about the file `source` if one column has two different cells.
    """
    own_lines = []
    cells: dict[str, str] = {}
    has_lost_tag = False
    for tag, text, line in reference.lines:
        match = _STORED_CELL.fullmatch(text) or _TYPED_CELL.fullmatch(text)
        if not match:
            # EndNote joins all the keywords, or all the notes, as the lines below one tag.
            needs_tag = has_lost_tag and is_continued(text, line)
            if text or not needs_tag:
                own_lines.append((tag, text, f"{tag}  - {text}" if needs_tag else line))
                has_lost_tag = False
            continue
        has_lost_tag = has_lost_tag or not is_continued(text, line)
        paragraph, *parts = match.groups()
        name, cell = (html.unescape(part).strip() if paragraph else part.strip() for part in parts)
        if cell and cells.get(name) not in (None, "", cell):
            raise InputError(
                f"{source}: the reference on line {reference.line} has both {quote(cells[name])} "
                f"and {quote(cell)} for {quote(name)}. Delete one of them."
            )
        if name:
            cells[name] = cell or cells.get(name, "")
    return tuple(own_lines), cells


def _order_stored(names: Iterable[str]) -> list[str]:
    """Return the names of stored columns in an output's order, which other programs do not keep."""

    def rank(name: str) -> int:
        """Return 0 for a user's column, and the place of any other among the added ones."""
        if name in _FIRST_OUTPUT_COLUMNS:
            return 1 + _FIRST_OUTPUT_COLUMNS.index(name)
        return 1 + len(_FIRST_OUTPUT_COLUMNS) if is_output_column(name) or name == PICKED else 0

    return sorted(names, key=rank)

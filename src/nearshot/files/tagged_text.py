"""Splitting the tagged text of RIS, PubMed and Web of Science into references and their fields.

rispy parses the lines. They are gathered into references here, since its own loop drops repeated
tags and a last reference with no end tag, and an output needs each reference's lines as they were.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from nearshot.notices import Notice, notify

LineParser = Callable[[str], tuple[str | None, str]]
"""A function that returns a line's tag and its text. A line that continues another has no tag."""
TaggedLine = tuple[str, str, str]
"""The tag that a line has or continues, its text, and the whole line as it was written.

A file has millions of these, and plain tuples of strings cost the garbage collector nothing.
"""
_TYPESET_TAG = re.compile(r"^([A-Z][A-Z\d])(?!  - )\s\s[-–—]\s")
"""A tag whose spaces or hyphen a word processor or a web page has changed."""
_LOOSE_TAG = re.compile(r"^([A-Z][A-Z\d])\s\s?[-–—]\s?|^(ER)\s*$")


class EndTagsMissing(Notice):
    """A notice that some references have no end tag, as when a download stops early."""

    source: str
    n_references: int
    line: int
    says = (
        "{source}: no 'ER' ends {n_references:#reference}, first on line {line}. Check that the "
        "file is complete."
    )


class Reference(NamedTuple):
    """One reference of a file."""

    line: int
    """The number of its first line in the file."""
    lines: tuple[TaggedLine, ...]
    """Its lines, without the end tag."""
    has_end: bool


@dataclass(frozen=True)
class Dialect:
    """One kind of tagged text."""

    name: str
    signature: re.Pattern[str]
    """A pattern for the start of a reference, by which such a file is recognised."""
    make_parser: Callable[[str], LineParser]
    """A function that is given the start of a file, and returns a parser for its lines."""
    first_tag: str | None
    """The tag that starts a reference, or None for whichever starts the file."""
    columns: Mapping[str, tuple[str, ...]]
    """The tags that can give each of the usual columns. The first that a reference has is used."""
    line_lists: tuple[str, ...] = ()
    """The tags whose further lines are further items, and not the rest of a long one."""
    end_tag: str | None = "ER"
    file_tags: tuple[str, ...] = ()
    """The tags that describe the whole file."""

    def split(self, lines: Iterable[str], start: str, source: str) -> Iterator[Reference]:
        """Yield the references in the `lines` of the file `source`, whose text begins with `start`.

        Text between references, such as the numbers and links that Ovid adds, is passed over.
        """
        unended_lines = []
        for reference in self._gather(lines, self.make_parser(start)):
            if self.end_tag and not reference.has_end:
                unended_lines.append(reference.line)
            yield reference
        if unended_lines:
            notify(EndTagsMissing(source, len(unended_lines), unended_lines[0]))

    def _gather(self, lines: Iterable[str], parse_line: LineParser) -> Iterator[Reference]:
        """Yield the references in `lines`, each of which ends at its end tag or the next one."""
        first_tag = self.first_tag
        first_line = 0
        gathered: list[TaggedLine] = []
        has_first_tag = False
        for number, line in enumerate(lines, 1):
            line = line.lstrip("\ufeff").rstrip("\r\n")  # Joined files keep their marks.
            tag, text = parse_line(line)
            if tag in self.file_tags:
                continue
            if not tag:
                if gathered:
                    gathered.append((gathered[-1][0], text, line))
                continue
            first_tag = first_tag or tag
            # Some catalogues give one reference several types, one below another.
            starts_next = tag == first_tag and has_first_tag and gathered[-1][0] != tag
            if gathered and (tag == self.end_tag or starts_next):
                yield Reference(first_line, tuple(gathered), has_end=tag == self.end_tag)
                gathered, has_first_tag = [], False
            if tag != self.end_tag:
                first_line = first_line if gathered else number
                gathered.append((tag, text, line))
                has_first_tag = has_first_tag or tag == first_tag
        if gathered:
            yield Reference(first_line, tuple(gathered), has_end=False)

    def read_values(self, lines: Iterable[TaggedLine]) -> dict[str, list[str]]:
        """Return the values of each tag in a reference's `lines`, with wrapped lines joined."""
        values: dict[str, list[list[str]]] = {}
        for tag, text, line in lines:
            if not text:
                continue
            if tag not in values or tag in self.line_lists or not is_continued(text, line):
                values.setdefault(tag, []).append([])
            values[tag][-1].append(text)
        return {tag: list(map(" ".join, items)) for tag, items in values.items()}


def is_continued(text: str, line: str) -> bool:
    """Return whether `line` continues the one above it, and so has nothing but its `text`."""
    return line.strip() == text


def _make_ris_parser(start: str) -> LineParser:
    """Return a parser for the lines of a RIS file that begins with `start`."""
    from rispy import RisParser

    parse_line = RisParser().parse_line
    if all(re.search(rf"(?<![^\r\n\ufeff]){tag}  -", start) for tag in ("TY", "ER")):
        return lambda line: parse_line(_TYPESET_TAG.sub(r"\1  - ", line))
    # Copying from a web page loses a space, and some programs write a bare ER. Elsewhere, such
    # lines are text: a keyword may well be "ER".
    return lambda line: parse_line(_LOOSE_TAG.sub(r"\1\2  - ", line))


def _make_web_of_science_parser(_start: str) -> LineParser:
    """Return a parser for the lines of Web of Science's plain text."""
    from rispy import WokParser

    return WokParser().parse_line


def _parse_pubmed_line(line: str) -> tuple[str | None, str]:
    """Return the tag and the text of a line of PubMed's format, whose tags are four wide."""
    if line[4:5] == "-" and line[:1].isupper() and line[:4].rstrip().isalnum():
        return line[:4].rstrip(), line[5:].strip()
    return None, line.strip()


RIS = Dialect(
    name="RIS",
    signature=re.compile(r"(?<![^\r\n\ufeff])TY\s\s?[-–—]\s[^\r\n]*+\s++[A-Z][A-Z\d]\s\s?[-–—]"),
    make_parser=_make_ris_parser,
    first_tag="TY",
    columns={
        "id": ("ID", "AN"),
        "type": ("TY",),
        "title": ("TI", "T1", "CT", "BT"),
        "abstract": ("AB", "N2"),
        "authors": ("AU", "A1"),
        "year": ("PY", "Y1", "DA"),
        "journal": ("JF", "T2", "JO", "JA", "J2"),
        "doi": ("DO",),
        "keywords": ("KW",),
    },
    line_lists=("KW", "AU", "A1"),
)
PUBMED = Dialect(
    name="PubMed",
    signature=re.compile(r"(?<![^\r\n\ufeff])(?:PMID|OWN )- [^\r\n]*+\s++[A-Z][A-Z ]{3}- "),
    make_parser=lambda _start: _parse_pubmed_line,
    first_tag=None,  # ERIC writes this format with no PMID.
    columns={
        "id": ("PMID",),
        "type": ("PT",),
        "title": ("TI", "BTI"),
        "abstract": ("AB", "OAB"),
        "authors": ("FAU", "AU", "CN"),
        "year": ("DP",),
        "journal": ("JT", "TA"),
        "doi": ("LID", "AID"),
        "keywords": ("OT", "MH"),
    },
    end_tag=None,
)
WEB_OF_SCIENCE = Dialect(
    name="Web of Science",
    signature=re.compile(r"(?<![^\r\n\ufeff])PT [A-Z] *[\r\n]+[A-Z][A-Z\d] "),
    make_parser=_make_web_of_science_parser,
    first_tag="PT",
    columns={
        "id": ("UT",),
        "type": ("DT", "PT"),
        "title": ("TI",),
        "abstract": ("AB",),
        "authors": ("AF", "AU"),
        "year": ("PY", "EA"),
        "journal": ("SO",),
        "doi": ("DI",),
        "keywords": ("DE", "ID"),
    },
    line_lists=("AU", "AF", "BE", "C1", "CR"),
    file_tags=("FN", "VR", "EF"),
)
DIALECTS = (RIS, PUBMED, WEB_OF_SCIENCE)


def find_dialect(start: str) -> Dialect | None:
    """Return the kind of tagged text of a file that begins with `start`, or None if it has none."""
    matches = [
        (match.start(), dialect)
        for dialect in DIALECTS
        if (match := dialect.signature.search(start))
    ]
    if not matches:
        return None
    # A note may quote a reference in another format, so the earliest counts.
    position, dialect = min(matches, key=lambda match: match[0])
    is_in_quoted_cell = start.count('"', 0, position) % 2
    return None if is_in_quoted_cell else dialect

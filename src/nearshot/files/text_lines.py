"""Reading a .txt file that has one text on each line, and no header."""

from collections.abc import Iterator
from dataclasses import replace

from nearshot.data.table import Origin, Table
from nearshot.files.format import Request
from nearshot.files.grid import Record, TableBuilder
from nearshot.files.other_lines import read_filled_lines
from nearshot.files.text_files import TextFile
from nearshot.notices import Notice, notify

TEXT_COLUMN = "text"
"""The name of the one column, which is also that of a list of texts in Python."""


class LinesRead(Notice):
    """A notice that a file is read as lines of text, and not as a table."""

    source: str
    says = (
        "{source}: each line that is not blank is one text, in the column 'text'. If the first "
        "line holds column names, rename the file to end in .csv."
    )
    severity = "routine"


def read(request: Request) -> Iterator[Table]:
    """Yield the lines that are not blank in chunks, as tables of one column.

    Like a list of texts in Python, they match the examples' one column, whatever it is called.
    """
    file = TextFile(request)
    notify(LinesRead(request.source))
    origin = Origin(byte_order_mark=not file.is_plain_utf8)
    builder = TableBuilder(Record(0, [TEXT_COLUMN]), request, origin)
    with file.open() as stream:
        lines = read_filled_lines(stream, request.source)
        for table in builder.build_chunks(Record(number, [text]) for number, text in lines):
            yield replace(table, form="texts")

"""`nearshot suggest`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from nearshot.cli.messages import quietly, remark
from nearshot.cli.options import DEFAULTS, OUTPUT, Data
from nearshot.errors import InputError
from nearshot.wording import Option, format_count

_USUAL_NUMBER = 20


def suggest(
    data: Path,
    /,
    *,
    number: Annotated[int | None, Parameter(name=["--number", "-n"])] = None,
    random: int | None = None,
    output: Annotated[Path | None, OUTPUT] = None,
    all_rows: bool = False,
    options: Data = DEFAULTS,
) -> None:
    """Pick the rows that are worth labelling next, in a spreadsheet.

    Parameters
    ----------
    data
        A table or a folder of images, with some labels or none.
    number
        How many rows to pick; the default is 20. One in five is drawn at random, to measure
        accuracy by.
    random
        Draw this many rows, all at random, so that --accept and --shares have a fair sample.
    output
        The file to write; its extension picks the format. The default is standard output.
    all_rows
        Write the whole table, with the picked rows on top, to label and pass in again.
    """
    from nearshot.cli.terminal import show_rows
    from nearshot.files.atomic import check_output_path
    from nearshot.files.catalogue import STANDARD_STREAM, check_output_format, write_table
    from nearshot.workflows.suggest import suggest_rows

    if number is not None and random is not None:
        raise InputError(Option("random"), " says how many rows to draw, so drop -n.")
    at_random = random is not None
    n = next(one for one in (random, number, _USUAL_NUMBER) if one is not None)
    if output := None if output == STANDARD_STREAM else output:
        check_output_format(output)
        check_output_path(output, [data, *options.files])
    one_type = bool(output and output.suffix.lower() == ".parquet")
    with quietly(options.quiet):
        frame, origin, picked = suggest_rows(data, options, n, all_rows, one_type, at_random)
        if output:
            write_table([frame], output, raw=options.raw, origin=origin)
            remark(f"Picked {format_count(picked, 'row')} to label in {output}.")
        else:
            show_rows(frame, origin, options.raw)

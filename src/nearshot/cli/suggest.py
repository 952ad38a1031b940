"""The command `nearshot suggest`, which picks the rows that are worth labelling next."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from nearshot.cli.messages import release_routine_notices, remark, silence_if
from nearshot.cli.options import DEFAULT_DATA_OPTIONS, OUTPUT_FLAG, DataFlags
from nearshot.errors import InputError
from nearshot.wording import Option, format_count

_DEFAULT_NUMBER = 20


def suggest(
    data: Path,
    /,
    *,
    number: Annotated[int | None, Parameter(name=["--number", "-n"])] = None,
    random: int | None = None,
    output: Annotated[Path | None, OUTPUT_FLAG] = None,
    all_rows: bool = False,
    options: DataFlags = DEFAULT_DATA_OPTIONS,
) -> None:
    """Pick the rows that are worth labelling next, in a spreadsheet.

    Parameters
    ----------
    data
        A table or a folder of images or text files, with some labels or none.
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
    from nearshot.cli.terminal import print_suggestions
    from nearshot.files.atomic import check_output_path
    from nearshot.files.catalogue import STANDARD_STREAM, check_output_format, write_table
    from nearshot.workflows.suggest import suggest_rows

    if number is not None and random is not None:
        raise InputError(Option("random"), " says how many rows to draw, so drop -n.")
    at_random = random is not None
    n_rows = random if at_random else number
    if n_rows is None:
        n_rows = _DEFAULT_NUMBER
    if output == STANDARD_STREAM:
        output = None
    if output:
        check_output_format(output)
        check_output_path(output, [data, *options.input_files])
    # A column of Parquet cannot hold cells of several types.
    needs_uniform_types = output is not None and output.suffix.lower() == ".parquet"
    with silence_if(options.quiet):
        frame, origin, n_picked = suggest_rows(
            data, options, n_rows, all_rows, needs_uniform_types, at_random, output
        )
        if output:
            write_table([frame], output, raw=options.raw, origin=origin)
            remark(f"Picked {format_count(n_picked, 'row')} to label in {output}.")
            if origin.sheet is not None:
                remark("It has only values, without the workbook's formats, formulas or sheets.")
        else:
            release_routine_notices()
            print_suggestions(frame, origin, raw=options.raw)

"""`nearshot predict`."""

from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Annotated

from nearshot.cli.messages import quietly, remark
from nearshot.cli.options import DEFAULTS, OUTPUT, Data
from nearshot.wording import count


def predict(
    examples: Path,
    queries: Path | None = None,
    /,
    *,
    output: Annotated[Path | None, OUTPUT] = None,
    query_sheet: str | None = None,
    probabilities: bool = False,
    explain: int = 0,
    reasons: int = 0,
    level: float = 0.9,
    adapt: bool = False,
    cluster: str | None = None,
    options: Data = DEFAULTS,
) -> None:
    """Answer new rows from labelled examples.

    Parameters
    ----------
    examples
        A table (CSV, TSV, a workbook, Parquet, JSON, or - for standard input), a folder with a
        subfolder of images for each class, or a model from `nearshot fit`.
    queries
        A table or a folder of images. Without it, the rows whose target is empty are answered.
    output
        The file to write; its extension picks the format. The default is standard output.
    query_sheet
        The sheet that holds the queries: in their workbook, or else in the examples'.
    probabilities
        Add a column for each class.
    explain
        Add this many examples that are like the row and speak for its answer.
    reasons
        Add this many of the columns, words or regions of an image that counted most.
    level
        The share of true values that a regression's intervals should hold.
    adapt
        Also learn from the unlabelled queries. Each answer then depends on the others.
    cluster
        The address of a Dask scheduler to spread the queries over, or local.
    """
    from nearshot.cli.terminal import show_answers
    from nearshot.workflows.head_start import head_start

    with head_start([examples, queries], options):
        from nearshot.workflows.answers import Asked
        from nearshot.workflows.predict import Answering

    asked = Asked(probabilities, explain, level, reasons)
    answering = Answering(options, asked, adapt, cluster, query_sheet)
    with quietly(options.quiet):
        if output and output != Path("-"):
            answering.write(examples, queries, output)
            remark(f"Answered {count(answering.answered, 'row')} in {output}.")
        else:
            with closing(answering.frames(examples, queries)) as frames:
                show_answers(chain([next(frames)], frames), answering.origin)

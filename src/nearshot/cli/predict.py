"""`nearshot predict`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from nearshot.cli.messages import remark
from nearshot.cli.options import OUTPUT, spread_over
from nearshot.errors import InputError
from nearshot.files.atomic import check_output
from nearshot.wording import count
from nearshot.workflows.options import DataOptions


def predict(
    examples: Path,
    queries: Path | None = None,
    /,
    *,
    output: Annotated[Path | None, OUTPUT] = None,
    probabilities: bool = False,
    explain: int = 0,
    level: float = 0.9,
    adapt: bool = False,
    cluster: str | None = None,
    options: DataOptions | None = None,
) -> None:
    """Answer new rows from labelled examples.

    Parameters
    ----------
    examples
        A table (CSV, TSV, xlsx, Parquet, JSON Lines), a folder with a subfolder of images for
        each class, or a model from `nearshot fit`.
    queries
        A table or a folder of images. Without it, the rows whose target is empty are answered.
    output
        The file to write; its extension picks the format. The default is standard output.
    probabilities
        Add a column for each class.
    explain
        Add this many of the examples that counted most.
    level
        The share of true values that a regression's intervals should hold.
    adapt
        Also learn from the unlabelled queries. Each answer then depends on the others.
    cluster
        The address of a Dask scheduler to spread the queries over, or local.
    """
    from nearshot.cli.terminal import show_answers
    from nearshot.files.writing import check_format, write_table
    from nearshot.workflows.answers import Answerer
    from nearshot.workflows.predict import Prediction

    options = options or DataOptions()
    if explain < 0 or not 0 < level < 1:
        raise InputError("--explain must be 0 or more, and --level must lie between 0 and 1.")
    if output:
        check_format(output)
        check_output(output, [examples, queries, Path(options.learner)])

    with options.applied(), spread_over(cluster) as mapper:
        answerer = partial(Answerer, probabilities=probabilities, explain=explain, level=level)
        as_json = output is not None and output.suffix.lower() == ".jsonl"
        prediction = Prediction(options, answerer, adapt, mapper, as_json)
        frames = prediction.frames(examples, queries)
        if output:
            write_table(frames, output, raw=options.raw)
            remark(f"Answered {count(prediction.answered, 'row')} in {output}.")
        else:
            show_answers(frames)

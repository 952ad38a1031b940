"""`nearshot predict`."""

from pathlib import Path

from nearshot.cli.options import DataOptions, Output
from nearshot.errors import InputError, notify
from nearshot.files.atomic import check_output
from nearshot.wording import count, quote


def predict(
    examples: Path,
    queries: Path | None = None,
    /,
    *,
    output: Output = None,
    probabilities: bool = False,
    explain: int = 0,
    level: float = 0.9,
    options: DataOptions | None = None,
) -> None:
    """Answer new rows from labelled examples.

    Parameters
    ----------
    examples
        A table (CSV, TSV, xlsx, Parquet, JSON Lines), or a folder with a subfolder of images for
        each class.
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
    """
    import numpy as np

    from nearshot.cli.added_columns import append_answers
    from nearshot.cli.answers import answer, example_columns
    from nearshot.cli.datasets import fit_model, read_dataset, read_labelled
    from nearshot.cli.terminal import show_answers
    from nearshot.files.writing import check_format, write_table

    options = options or DataOptions()
    if explain < 0 or not 0 < level < 1:
        raise InputError("--explain must be 0 or more, and --level must lie between 0 and 1.")
    if output:
        check_format(output)
        check_output(output, [examples, queries])

    with options.applied():
        labelled = read_labelled(examples, options)
        if queries:
            data = read_dataset(queries, options, labelled.data.cells.frame.columns)
            asked = np.arange(len(data.cells))
            if not len(asked):
                raise InputError(f"{queries} has no rows below its header.")
        else:
            data = labelled.data
            asked = np.delete(np.arange(len(data.cells)), labelled.rows)
            if not len(asked):
                raise InputError(
                    f"{examples}: every row has a {quote(labelled.target)}, so there is nothing to "
                    "answer. Name a file of queries too, or score with `nearshot evaluate`."
                )
        model = fit_model(labelled, options)
        answers = answer(
            model,
            data.features.take(asked),
            example_columns(labelled, model),
            probabilities=probabilities,
            explain=explain,
            level=level,
        )
        # Labelled rows point past the answers, at a row of empty cells.
        places = np.full(len(data.cells), len(asked))
        places[asked] = np.arange(len(asked))
        answers = answers.vstack(answers.clear(1))[places]
        result = append_answers(data.cells.frame, answers, spare=[labelled.target])
        if output:
            write_table(result, output, raw=options.raw)
            notify(f"Answered {count(len(asked), 'row')} in {output}.")
        else:
            show_answers(result, answers.columns)

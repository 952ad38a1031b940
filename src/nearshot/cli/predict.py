"""`nearshot predict`."""

from pathlib import Path
from typing import Annotated

from nearshot.cli.options import OUTPUT, DataOptions
from nearshot.errors import InputError, notify
from nearshot.files.atomic import check_output
from nearshot.wording import count, quote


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
    adapt
        Also learn from the unlabelled queries. Each answer then depends on the others.
    """
    import numpy as np

    from nearshot.cli.added_columns import append_answers
    from nearshot.cli.answers import Answerer, in_place
    from nearshot.cli.datasets import read_dataset, read_labelled
    from nearshot.cli.models import fit_shares
    from nearshot.cli.terminal import show_answers
    from nearshot.estimators.settings import find_learner
    from nearshot.files.writing import check_format, write_table

    options = options or DataOptions()
    if explain < 0 or not 0 < level < 1:
        raise InputError("--explain must be 0 or more, and --level must lie between 0 and 1.")
    if output:
        check_format(output)
        check_output(output, [examples, queries, Path(options.learner)])

    with options.applied():
        learner = find_learner(options.learner)
        labelled = read_labelled(examples, options, learner=learner)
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
        shares = fit_shares(labelled, data.take(asked), options, learner, adapt)
        found, rows = [], []
        for share in shares:
            rows.append(asked[share.queries])
            answerer = Answerer(share.fitted, share.examples, probabilities, explain, level)
            found.append(answerer(data.features.take(rows[-1])))
        answers = in_place(found, rows, len(data.cells))
        result = append_answers(data.cells.frame, answers, spare=[labelled.target])
        if output:
            write_table(result, output, raw=options.raw)
            notify(f"Answered {count(len(asked), 'row')} in {output}.")
        else:
            show_answers(result, answers.columns)

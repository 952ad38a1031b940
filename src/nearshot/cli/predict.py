"""The command `nearshot predict`, which predicts rows from labelled examples or a saved model."""

from contextlib import closing, nullcontext, suppress
from itertools import chain
from pathlib import Path
from typing import Annotated

from nearshot.cli.messages import release_routine_notices, remark, silence_if
from nearshot.cli.options import DEFAULT_DATA_OPTIONS, OUTPUT_FLAG, DataFlags
from nearshot.errors import InputError
from nearshot.wording import Option, format_count


def predict(
    examples: Path,
    queries: Path | None = None,
    /,
    *,
    output: Annotated[Path | None, OUTPUT_FLAG] = None,
    query_sheet: str | None = None,
    fill: bool = False,
    accept: float | None = None,
    copy_to: Path | None = None,
    shares: Path | None = None,
    by: tuple[str, ...] = (),
    report: Path | None = None,
    probabilities: bool = False,
    explain: int = 0,
    reasons: int = 0,
    level: float = 0.9,
    adapt: bool = False,
    cluster: str | None = None,
    options: DataFlags = DEFAULT_DATA_OPTIONS,
) -> None:
    """Answer new rows from labelled examples.

    Parameters
    ----------
    examples
        A table (CSV, TSV, a workbook, Parquet, JSON, or - for standard input), a folder with a
        subfolder of images or text files for each class, or a model from `nearshot fit`.
    queries
        A table or a folder of files. Without it, the rows whose target is empty are answered.
    output
        The file to write; its extension picks the format. The default is standard output.
    query_sheet
        The sheet that holds the queries: in their workbook, or else in the examples'.
    fill
        Write the answers into the target's empty cells, and add a column `source` that says
        whether each label was given or predicted.
    accept
        An accuracy, such as 0.95. Adds a column `accepted`, which marks the rows that can go
        unchecked at that accuracy.
    copy_to
        A folder to copy the images or text files into, with a subfolder for each answer. With
        --accept, the rest go to _unsure. No file is moved or overwritten.
    shares
        A file for each class's share of the rows, with an interval.
    by
        A column, such as a ward or a wave, for each of whose values to give the shares too. It is
        not a feature. Repeat the flag for more.
    report
        An HTML file for the shares as charts, with quotations and the method.
    probabilities
        Add a column with each class's probability.
    explain
        Add this many examples that are like the row and speak for its answer.
    reasons
        Add this many of the columns, words or regions of an image that counted most.
    level
        How often an interval should hold the truth: a regression's, or a share's.
    adapt
        Also learn from the unlabelled queries. Each answer then depends on the others.
    cluster
        The address of a Dask scheduler to spread the queries over, or local.
    """
    if (by or report) and not shares:
        flag = Option("by" if by else "report")
        raise InputError(flag, " is for shares, so pass ", Option("shares", "FILE"), " too.")

    from nearshot.cli.terminal import print_predictions
    from nearshot.files.catalogue import STANDARD_STREAM
    from nearshot.workflows.head_start import encoding_in_background

    with encoding_in_background([examples, queries], options):
        from nearshot.workflows.aggregator import PredictionAggregator
        from nearshot.workflows.copying import open_copier
        from nearshot.workflows.predict import PredictionRun
        from nearshot.workflows.prediction_columns import OutputOptions

    output_options = OutputOptions(
        probabilities=probabilities, explain=explain, level=level, reasons=reasons
    )
    tally = PredictionAggregator(output_options, accept, takes_shares=bool(shares))
    share_tally = None
    if shares:
        from nearshot.workflows.shares import ShareTally

        share_tally = ShareTally(shares, by, report, level)
    if output == STANDARD_STREAM:
        output = None
    # The folder of copies is made first, since the output may be saved in it.
    with silence_if(options.quiet), open_copier(copy_to, [examples, queries]) as copier:
        answering = PredictionRun(
            options, tally, fill, adapt, cluster, query_sheet, copier, share_tally
        )
        answering.check_outputs(examples, queries, output)
        if output:
            answering.write(examples, queries, output)
        else:
            with closing(answering.stream_frames(examples, queries)) as frames:
                first_frame = next(frames)  # Only then is the input's origin known.
                release_routine_notices()
                # The copies are still wanted after a reader such as `head` has seen enough.
                with suppress(BrokenPipeError) if copier else nullcontext():
                    all_frames = chain([first_frame], frames)
                    print_predictions(all_frames, answering.origin, raw=options.raw)
                if shares or accept or copier:
                    # A terminal is shown only the first rows, but these options need them all.
                    for _ in frames:
                        pass
        answering.finish()
        if output:
            accepted = f", and accepted {tally.n_accepted:,}" if accept else ""
            remark(f"Answered {format_count(tally.n_predicted, 'row')} in {output}{accepted}.")
        if shares:
            charts = f", and their report is in {report}" if report else ""
            remark(f"The shares are in {shares}{charts}.")
        if copier:
            remark(copier.summarise())

"""`nearshot evaluate`."""

import json as json_format
from pathlib import Path

from nearshot.cli.messages import quietly, remark
from nearshot.cli.options import DEFAULTS, Data
from nearshot.wording import escape_control_codes, format_metric_name, format_score

_MOST_CLASSES = 12


def evaluate(
    examples: Path,
    /,
    *,
    test: Path | None = None,
    test_sheet: str | None = None,
    folds: int = 5,
    json: bool = False,
    report: Path | None = None,
    options: Data = DEFAULTS,
) -> None:
    """Say whether nearshot is of use on your data, beside a linear model, 1-NN and guessing.

    Parameters
    ----------
    examples
        A labelled table, a folder with a subfolder of images for each class, or a saved model.
    test
        Labelled rows to score on. Without it, the examples are cross-validated.
    test_sheet
        The sheet that holds those rows: in the test workbook, or else in the examples'.
    folds
        The number of cross-validation folds.
    json
        Print the scores as JSON.
    report
        Write an HTML page: whether more labels would help, when to trust an answer, and which
        labels look wrong.
    """
    from nearshot.cli.terminal import print_table
    from nearshot.workflows.head_start import head_start

    with head_start([examples, test], options):
        from nearshot.workflows.evaluate import Evaluation

    with quietly(options.quiet):
        evaluation = Evaluation(examples, test, folds, report, options, test_sheet)
        if report:
            remark(f"The report is in {report}.")
    summary = evaluation.summary()
    if json:
        print(json_format.dumps(summary, indent=2))
        return
    scores = summary["scores"]
    rows = [[name, *(format_score(**one) for one in scores[name].values())] for name in scores]
    print(
        *map(escape_control_codes, evaluation.verdict.sentences),
        evaluation.how,
        sep="\n\n",
        end="\n\n",
    )
    print_table(["", *(format_metric_name(name) for name in summary["scores"]["nearshot"])], rows)
    header, classes = evaluation.class_table
    if classes:
        print()
        print_table(header, classes[:_MOST_CLASSES])
    if others := len(classes[_MOST_CLASSES:]):
        print(f"And {others:,} more, with higher recall. --json and --report have them all.")
    print(f"\n{evaluation.calibration_sentence}")

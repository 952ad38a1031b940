"""The command `nearshot evaluate`, which scores a model beside simple baselines."""

import json as json_format
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nearshot.cli.messages import release_routine_notices, remark, silence_if
from nearshot.cli.options import DEFAULT_DATA_OPTIONS, DataFlags
from nearshot.wording import escape_control_codes, format_metric_name, format_score

if TYPE_CHECKING:
    from nearshot.workflows.evaluate import Evaluation

_MAX_CLASSES_SHOWN = 12


def evaluate(
    examples: Path,
    /,
    *,
    test: Path | None = None,
    test_sheet: str | None = None,
    folds: int = 5,
    json: bool = False,
    report: Path | None = None,
    options: DataFlags = DEFAULT_DATA_OPTIONS,
) -> None:
    """Say whether nearshot is of use on your data, beside a linear model, 1-NN and guessing.

    Parameters
    ----------
    examples
        A labelled table, a folder with a subfolder of files for each class, or a saved model.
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
    from nearshot.workflows.head_start import encoding_in_background

    with encoding_in_background([examples, test], options):
        from nearshot.workflows.evaluate import Evaluation

    with silence_if(options.quiet):
        evaluation = Evaluation(examples, test, folds, report, options, test_sheet)
        if report:
            remark(f"The report is in {report}.")
    summary = evaluation.summary()
    release_routine_notices()
    if json:
        print(json_format.dumps(summary, indent=2))
    else:
        _print_evaluation(evaluation, summary["scores"])


def _print_evaluation(evaluation: "Evaluation", scores: dict[str, dict[str, Any]]) -> None:
    """Print the results of `nearshot evaluate` for a person to read.

    They are a verdict in words, a table of scores for nearshot and each baseline, a table of
    results for up to `_MAX_CLASSES_SHOWN` classes if there are any, and a sentence on calibration.
    `scores[method][metric]` holds a score's value and the ends of its interval.
    """
    from nearshot.cli.terminal import print_table

    for sentence in evaluation.verdict.sentences:
        print(escape_control_codes(sentence), end="\n\n")
    print(evaluation.method_description, end="\n\n")

    metric_names = [format_metric_name(metric) for metric in scores["nearshot"]]
    score_rows = [
        [method, *(format_score(**score) for score in metrics.values())]
        for method, metrics in scores.items()
    ]
    print_table(["", *metric_names], score_rows)

    class_header, class_rows = evaluation.class_table
    if class_rows:
        print()
        print_table(class_header, class_rows[:_MAX_CLASSES_SHOWN])
    n_hidden = len(class_rows) - _MAX_CLASSES_SHOWN
    if n_hidden > 0:
        print(f"And {n_hidden:,} more, with higher recall. --json and --report have them all.")
    print(f"\n{evaluation.calibration_sentence}")
    if evaluation.guess_report:
        print(f"\n{escape_control_codes(evaluation.guess_report.summary)}")

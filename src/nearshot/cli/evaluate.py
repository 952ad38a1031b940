"""`nearshot evaluate`."""

import json as json_format
from pathlib import Path
from typing import Any

from nearshot.cli.messages import remark
from nearshot.errors import InputError
from nearshot.files.atomic import check_output
from nearshot.wording import MEASURE_NAMES, score_text
from nearshot.workflows.options import DataOptions


def evaluate(
    examples: Path,
    /,
    *,
    test: Path | None = None,
    folds: int = 5,
    json: bool = False,
    report: Path | None = None,
    options: DataOptions | None = None,
) -> None:
    """Score nearshot on your data, beside a linear model and 1-NN.

    Parameters
    ----------
    examples
        A labelled table, or a folder with a subfolder of images for each class.
    test
        Labelled rows to score on. Without it, the examples are cross-validated.
    folds
        The number of cross-validation folds.
    json
        Print the scores as JSON.
    report
        Write an HTML page: whether more labels would help, when to trust an answer, and which
        labels look wrong.
    """
    from nearshot.workflows.evaluate import Examination

    options = options or DataOptions()
    if folds < 2:
        raise InputError("--folds must be 2 or more.")
    if report:
        check_output(report, [examples, test, Path(options.learner)])
    with options.applied():
        examination = Examination(examples, test, folds, options)
        summary = examination.summary()
        if report:
            examination.write_report(report)
            remark(f"The report is in {report}.")
    if json:
        print(json_format.dumps(summary, indent=2))
    else:
        print(examination.how, end="\n\n")
        _print_summary(summary)


def _print_summary(summary: dict[str, Any]) -> None:
    from nearshot.cli.terminal import print_table

    rows = [
        [method, *(score_text(**score) for score in measures.values())]
        for method, measures in summary["scores"].items()
    ]
    print_table(["", *(MEASURE_NAMES[name] for name in summary["scores"]["nearshot"])], rows)
    if "coverage" in (found := summary["uncertainty"]):
        print(f"\nThe {found['level']:.0%} intervals held {found['coverage']:.0%} of true values.")
    else:
        print(
            f"\nMean confidence is {found['mean_confidence']:.2f}, and it is on average "
            f"{found['calibration_error']:.2f} away from the accuracy of rows like it."
        )

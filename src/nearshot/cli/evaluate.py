"""`nearshot evaluate`."""

import json as json_format
from dataclasses import replace
from pathlib import Path
from typing import Any

from nearshot.cli.options import DataOptions
from nearshot.errors import InputError
from nearshot.wording import MEASURE_NAMES, count, score_text


def evaluate(
    examples: Path,
    /,
    *,
    test: Path | None = None,
    folds: int = 5,
    json: bool = False,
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
    """
    from nearshot.cli.datasets import read_labelled
    from nearshot.cli.models import fit_shares
    from nearshot.estimators.evaluation import cross_validate, honesty, join, scores, try_on
    from nearshot.estimators.settings import find_learner

    options = options or DataOptions()
    if folds < 2:
        raise InputError("--folds must be 2 or more.")
    with options.applied():
        learner = find_learner(options.learner)
        labelled = read_labelled(examples, options, learner=learner)
        scored = read_labelled(test, options, like=labelled) if test else labelled
        trials = []
        for _, fitted, rows in fit_shares(
            labelled, scored.data.take(scored.rows), options, learner
        ):
            if test:
                trials.append(
                    replace(try_on(fitted, scored.features.take(rows), scored.y[rows]), rows=rows)
                )
            elif len(fitted.examples) == len(rows):
                trial = cross_validate(fitted, folds)
                trials.append(replace(trial, rows=rows[trial.rows]))
        if not trials:
            raise InputError("Accuracy cannot be estimated: no group has examples of two classes.")
        trial = join(trials)
    summary = {
        "task": labelled.task,
        "target": labelled.target,
        "examples": len(labelled.rows),
        "scored": len(trial.truth),
        "folds": trial.n_folds,
        "scores": {
            method: {name: score._asdict() for name, score in measures.items()}
            for method, measures in scores(trial, abs(options.seed)).items()
        },
        "uncertainty": honesty(trial),
    }
    if json:
        print(json_format.dumps(summary, indent=2))
    else:
        _print_summary(summary)


def _print_summary(summary: dict[str, Any]) -> None:
    from nearshot.cli.terminal import print_table

    how = f"{summary['folds']}-fold cross-validation" if summary["folds"] else "the test file"
    print(
        f"{count(summary['examples'], 'example')}; {count(summary['scored'], 'row')} scored by "
        f"{how}. 95% intervals are in brackets.\n"
    )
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

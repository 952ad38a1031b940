"""`nearshot fit`."""

from pathlib import Path
from typing import Annotated

from nearshot.cli.messages import remark
from nearshot.cli.options import OUTPUT
from nearshot.errors import InputError
from nearshot.files.atomic import check_output
from nearshot.wording import count
from nearshot.workflows.options import DataOptions


def fit(
    examples: Path, /, *, output: Annotated[Path, OUTPUT], options: DataOptions | None = None
) -> None:
    """Save a model for `nearshot predict MODEL QUERIES`. The file contains your examples.

    Parameters
    ----------
    examples
        A labelled table, or a folder with a subfolder of images for each class.
    output
        The model's file.
    """
    from nearshot.model.options import find_learner
    from nearshot.model.saving import save_fitted
    from nearshot.workflows.datasets import read_labelled
    from nearshot.workflows.models import fit_model

    options = options or DataOptions()
    if options.group:
        raise InputError("A saved model has one set of examples. For groups, use predict --group.")
    check_output(output, [examples, Path(options.learner)])
    with options.applied():
        learner = find_learner(options.learner)
        labelled = read_labelled(examples, options, learner=learner)
        save_fitted(fit_model(labelled, options, learner), output)
        remark(
            f"Saved {output}. It contains your {count(len(labelled.y), 'example')}, so share it as "
            "you would share them."
        )

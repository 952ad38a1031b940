"""`nearshot pretrain`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from nearshot.cli.options import OUTPUT, DataOptions
from nearshot.errors import InputError, notify
from nearshot.files.atomic import check_output


def pretrain(
    data: Path, /, *, output: Annotated[Path, OUTPUT], options: DataOptions | None = None
) -> None:
    """Train a learner on your own related tasks, for `predict --learner FILE`.

    With --group, each group of rows is a task. Without, the learner is for new classes like these.

    Parameters
    ----------
    data
        A labelled table, or a folder with a subfolder of images for each class.
    output
        The learner's file.
    """
    from nearshot.cli.datasets import read_labelled
    from nearshot.cli.models import group_names
    from nearshot.estimators import pretraining

    options = options or DataOptions()
    if options.learner != "auto":
        raise InputError("pretrain makes a learner, so it takes no --learner.")
    check_output(output, [data])
    with options.applied():
        task = options.task or (None if options.group else "classification")
        labelled = read_labelled(data, replace(options, task=task))
        cells = labelled.data.cells.take(labelled.rows)
        learner = pretraining.pretrain(
            labelled.features,
            labelled.y,
            group_names(cells, options.group) if options.group else None,
            labelled.task,
            options.encoder,
            options.seed,
            keep=options.keep,
            device=options.device,
        )
        learner.save(output)
        print(learner.gain)
        notify(f"Saved. Pass --learner {output} to predict or evaluate.")

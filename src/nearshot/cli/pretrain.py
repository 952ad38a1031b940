"""`nearshot pretrain`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from nearshot.cli.messages import remark
from nearshot.cli.options import OUTPUT
from nearshot.errors import InputError
from nearshot.files.atomic import check_output
from nearshot.notices import collected, notify
from nearshot.workflows.options import DataOptions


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
    from nearshot.data.table import Table
    from nearshot.pretraining import pretrain as pretraining
    from nearshot.workflows.datasets import read_labelled
    from nearshot.workflows.models import group_names

    options = options or DataOptions()
    if options.learner != "auto":
        raise InputError("pretrain makes a learner, so it takes no --learner.")
    check_output(output, [data])
    with options.applied():
        task = options.task or (None if options.group else "classification")
        labelled = read_labelled(data, replace(options, task=task))
        cells = labelled.data.cells.take(labelled.rows)
        groups = group_names(cells, options.group) if options.group else None
        with collected() as notices:
            learner = pretraining.pretrain(
                labelled.features,
                labelled.y,
                groups,
                labelled.task,
                options.encoder,
                options.seed,
                keep=options.keep,
                device=options.device,
            )
        for notice in notices:
            if not isinstance(notice, pretraining.NoGain):  # It is printed below.
                notify(notice)
        if not data.is_dir():
            # Columns that were left out here, such as IDs, are no surprise in later files.
            learner = replace(learner, _blank=Table(cells.drop([labelled.target]).frame.clear()))
        learner.save(output)
        print(learner.gain)
        remark(f"Saved {output}, for --learner.")

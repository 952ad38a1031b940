"""From a file of related tasks to a saved learner."""

from dataclasses import replace
from pathlib import Path

from nearshot.data.table import read_group_names
from nearshot.errors import InputError
from nearshot.files.atomic import check_output_path
from nearshot.model.pretrained import Gain
from nearshot.pretraining.pretrain import pretrained
from nearshot.targets.catalogue import DEFAULT_TASK
from nearshot.wording import Option
from nearshot.workflows.datasets import read_examples
from nearshot.workflows.options import DataOptions


def pretrain_file(data: Path, output: Path, options: DataOptions) -> Gain:
    if options.learner != "auto":
        raise InputError("pretrain makes a learner, so it takes no ", Option("learner"), ".")
    check_output_path(output, [data, *options.files])
    task = options.task or (None if options.group else DEFAULT_TASK)
    labelled = read_examples(data, replace(options, task=task))
    if not len(labelled.y):
        raise InputError(f"{data} has no labelled rows, and pretraining needs many.")
    cells = labelled.data.cells.take(labelled.positions)
    groups = read_group_names(cells, options.group) if options.group else None
    # Columns that were left out here, such as IDs, are no surprise in later files.
    columns = (
        labelled.features if labelled.features.form == "images" else cells.drop(labelled.targets)
    )
    (learner := pretrained(labelled.options, labelled.given(), groups, columns)).save(output)
    return learner.gain

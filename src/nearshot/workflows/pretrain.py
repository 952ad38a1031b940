"""`nearshot pretrain`: from a file of related tasks to a saved learner."""

from dataclasses import replace
from pathlib import Path

from nearshot.data.table import read_group_names
from nearshot.errors import InputError
from nearshot.files.atomic import check_output_path
from nearshot.model.pretrained import Gain
from nearshot.pretraining.pretrain import pretrain_learner
from nearshot.targets.catalogue import DEFAULT_TASK
from nearshot.wording import Option
from nearshot.workflows.options import DataOptions
from nearshot.workflows.reading import read_examples


def pretrain_file(path: Path, output: Path, options: DataOptions) -> Gain:
    """Pretrain a learner on the labelled rows at `path`, and save it as `output`.

    It is trained on many small few-shot tasks. They are drawn from the file's groups (rows that
    share a value) if `options` name a group column, and otherwise from subsets of its classes.
    Return how it compares with the default learner, on groups or classes that were held out.
    """
    if options.learner != "auto":
        raise InputError("pretrain makes a learner, so it takes no ", Option("learner"), ".")
    if options.guesses:
        problem = " is for the default learner. To leave that column out, pass "
        raise InputError(Option("guesses"), problem, Option("ignore", options.guesses), ".")
    check_output_path(output, [path, *options.input_files])
    if not (options.task or options.group):
        # Without groups the episodes are made of classes, even if those look like numbers.
        options = replace(options, task=DEFAULT_TASK)
    labelled = read_examples(path, options)
    if not len(labelled.y):
        raise InputError(f"{path} has no labelled rows, and pretraining needs many.")
    cells = labelled.data.cells.take(labelled.example_rows)
    groups = read_group_names(cells, options.group) if options.group else None
    learner = pretrain_learner(
        labelled.model_options, labelled.to_training_set(), groups, labelled.allowed_columns
    )
    learner.save(output)
    return learner.gain

"""`nearshot pretrain`."""

from pathlib import Path
from typing import Annotated

from nearshot.cli.messages import quietly, remark
from nearshot.cli.options import DEFAULTS, OUTPUT, Data


def pretrain(data: Path, /, *, output: Annotated[Path, OUTPUT], options: Data = DEFAULTS) -> None:
    """Train a learner on your own related tasks, for `predict --learner FILE`.

    With --group, each group of rows is a task. Without, the learner is for new classes like these.

    Parameters
    ----------
    data
        A labelled table, or a folder with a subfolder of images for each class.
    output
        The learner's file.
    """
    from nearshot.workflows.pretrain import pretrain_file

    with quietly(options.quiet):
        print(pretrain_file(data, output, options))
        remark(f"Saved {output}, for --learner.")

"""The command `nearshot pretrain`, which trains a learner on a user's related tasks."""

from pathlib import Path
from typing import Annotated

from nearshot.cli.messages import release_routine_notices, remark, silence_if
from nearshot.cli.options import DEFAULT_DATA_OPTIONS, OUTPUT_FLAG, DataFlags


def pretrain(
    data: Path,
    /,
    *,
    output: Annotated[Path, OUTPUT_FLAG],
    options: DataFlags = DEFAULT_DATA_OPTIONS,
) -> None:
    """Train a learner on your own related tasks, for `predict --learner FILE`.

    With --group, each group of rows is a task. Without, the learner is for new classes like these.

    Parameters
    ----------
    data
        A labelled table, or a folder with a subfolder of files for each class.
    output
        The file to save the learner in, such as learner.nearshot.
    """
    from nearshot.workflows.pretrain import pretrain_file

    with silence_if(options.quiet):
        gain = pretrain_file(data, output, options)
        release_routine_notices()
        print(gain)
        remark(f"Saved {output}, for --learner.")

"""The command `nearshot fit`, which saves a model, or adds examples to a saved one."""

from pathlib import Path
from typing import Annotated

from nearshot.cli.messages import remark, silence_if
from nearshot.cli.options import DEFAULT_DATA_OPTIONS, OUTPUT_FLAG, DataFlags
from nearshot.wording import format_count


def fit(
    examples: Path,
    /,
    *,
    output: Annotated[Path, OUTPUT_FLAG],
    add: Path | None = None,
    options: DataFlags = DEFAULT_DATA_OPTIONS,
) -> None:
    """Save a model for `nearshot predict MODEL QUERIES`. The file contains your examples.

    Parameters
    ----------
    examples
        A labelled table, a folder with a subfolder of files for each class, or a saved model.
    output
        The file to save the model in, such as model.nearshot.
    add
        More labelled rows for a saved model. Only they are encoded.
    """
    from nearshot.workflows.head_start import encoding_in_background

    with encoding_in_background([examples, add], options):
        from nearshot.workflows.fit import fit_file

    with silence_if(options.quiet):
        model = fit_file(examples, add, output, options)
        message = f"Saved {output}."
        if len(model.examples) > 0:
            contents = format_count(len(model.examples), "example")
            message += f" It contains your {contents}, so share it as you would share them."
        remark(message)

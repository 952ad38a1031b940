"""`nearshot fit`."""

from pathlib import Path
from typing import Annotated

from nearshot.cli.messages import quietly, remark
from nearshot.cli.options import DEFAULTS, OUTPUT, Data
from nearshot.wording import format_count


def fit(
    examples: Path,
    /,
    *,
    output: Annotated[Path, OUTPUT],
    add: Path | None = None,
    options: Data = DEFAULTS,
) -> None:
    """Save a model for `nearshot predict MODEL QUERIES`. The file contains your examples.

    Parameters
    ----------
    examples
        A labelled table, a folder with a subfolder of images for each class, or a saved model.
    output
        The model's file.
    add
        More labelled rows for a saved model. Only they are encoded.
    """
    from nearshot.workflows.head_start import head_start

    with head_start([examples, add], options):
        from nearshot.workflows.fit import fit_file

    with quietly(options.quiet):
        n = len(fit_file(examples, add, output, options).examples)
        caution = (
            f" It contains your {format_count(n, 'example')}, so share it as you would share them."
        )
        remark(f"Saved {output}." + caution * bool(n))

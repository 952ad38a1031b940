"""Options that several commands share."""

import runpy
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from nearshot.errors import InputError
from nearshot.workflows.options import DataOptions

OUTPUT_FLAG = Parameter(name=["--output", "-o"])
DataFlags = Annotated[DataOptions, Parameter(name="*")]
"""The type of a parameter that gives its command a flag for each field of `DataOptions`."""
DEFAULT_DATA_OPTIONS = DataOptions()


def run_plugins(paths: Sequence[Path]) -> None:
    """Run the Python files that `--plugin` names, so that they register their learners and tasks.

    That flag is the only way to bring in code. No configuration file or saved model can.
    """
    for path in paths:
        if not path.is_file():
            raise InputError(f"The plugin {path} does not exist.")
        runpy.run_path(str(path), run_name=path.stem)

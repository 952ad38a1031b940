"""Options that several commands share."""

import runpy
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

from nearshot.errors import InputError
from nearshot.workflows.options import DataOptions

OUTPUT = Parameter(name=["--output", "-o"])
Data = Annotated[DataOptions, Parameter(name="*", group=Group("Data and model", sort_key=1))]
DEFAULTS = DataOptions()


def import_plugins(paths: Sequence[Path]) -> None:
    """Only a flag can bring in code. No run file or saved file can."""
    for path in paths:
        if not path.is_file():
            raise InputError(f"The plugin {path} does not exist.")
        runpy.run_path(str(path), run_name=path.stem)

"""Reading the bumps task's class embeddings from a file, to use in place of a random draw."""

from pathlib import Path

import numpy as np

from nearshot.errors import InputError
from nearshot.research.tasks.latent_classes import Bumps


def read_embeddings(path: Path) -> tuple[float, ...]:
    """Read a CSV file with one class's embedding on each line, and return its numbers row by row.

    Raise `InputError` unless it holds 25 lines of 5 finite numbers, which is the shape that the
    synthetic classification task `Bumps` needs.
    """
    spec = Bumps().spec
    requirement = (
        f"{path} must be {spec.classes} lines of {spec.latent} numbers, between commas, with no "
        "header"
    )
    try:
        numbers = np.loadtxt(path, delimiter=",", quotechar='"', encoding="utf-8-sig", ndmin=2)
    except (OSError, ValueError) as error:
        raise InputError(f"{requirement}: {str(error).rstrip('.')}.") from error
    if numbers.shape != (spec.classes, spec.latent):
        raise InputError(f"{requirement}. It has {len(numbers)} of {numbers.shape[1]}.")
    if not np.isfinite(numbers).all():
        raise InputError(f"{requirement}. One is not finite.")
    return tuple(numbers.ravel().tolist())

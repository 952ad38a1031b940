"""The bumps task's class embeddings, from a file."""

from pathlib import Path

import numpy as np

from nearshot.errors import InputError
from nearshot.research.tasks.latent_classes import Bumps


def read_embeddings(path: Path) -> tuple[float, ...]:
    classes, latent = Bumps().spec.classes, Bumps().spec.latent
    needs = f"{path} must be {classes} lines of {latent} numbers, between commas, with no header"
    try:
        numbers = np.loadtxt(path, delimiter=",", quotechar='"', encoding="utf-8-sig", ndmin=2)
    except (OSError, ValueError) as error:
        raise InputError(f"{needs}: {str(error).rstrip('.')}.") from error
    if numbers.shape != (classes, latent):
        raise InputError(f"{needs}. It has {len(numbers)} of {numbers.shape[1]}.")
    if not np.isfinite(numbers).all():
        raise InputError(f"{needs}. One is not finite.")
    return tuple(numbers.ravel().tolist())

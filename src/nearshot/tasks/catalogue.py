"""Every synthetic task by name, for run files and checkpoints."""

from nearshot.tasks.functions import REGRESSIONS, LinearClassification, Mixture
from nearshot.tasks.gaussian_process import GaussianProcess
from nearshot.tasks.latent_classes import Bumps, Quadrants
from nearshot.tasks.single_index import SingleIndex
from nearshot.tasks.sphere import Sphere
from nearshot.tasks.task import Task

TASKS: dict[str, type[Task]] = {
    **REGRESSIONS,
    "linear-classification": LinearClassification,
    "mixture": Mixture,
    "sphere": Sphere,
    "quadrants": Quadrants,
    "bumps": Bumps,
    "gaussian-process": GaussianProcess,
    "single-index": SingleIndex,
}

"""The public names that a researcher needs to add a task or a learner, and to train it."""

from nearshot.core.attention import attend
from nearshot.core.episodes import Episode
from nearshot.core.kernels import Kernel
from nearshot.learners.learner import Learner
from nearshot.research.workbench import load_run, register, train
from nearshot.training.task import Task

__all__ = ["Episode", "Kernel", "Learner", "Task", "attend", "load_run", "register", "train"]

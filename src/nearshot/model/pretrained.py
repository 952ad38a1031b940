"""A learner that has been trained on a user's own related tasks."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from nearshot.calibration.base import Calibration
from nearshot.core.specs import Settings
from nearshot.data.table import Table
from nearshot.features.featurizer import Featurizer
from nearshot.files.container import Contents, open_container, write_container
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.model.migration import migrate
from nearshot.model.saved_parts import get_core, get_table, put_core, put_table
from nearshot.targets.coder import Coder


class Gain(Settings):
    """The default learner against the pretrained one, on groups or classes that it never saw."""

    unit: Literal["groups", "classes"]
    held_out: int
    episode: str
    measure: Literal["accuracy", "squared error"]
    before: float
    after: float
    error: float
    """Two standard errors of the difference."""

    @property
    def helps(self) -> bool:
        lead = self.after - self.before
        return (lead if self.measure == "accuracy" else -lead) > self.error

    def __str__(self) -> str:
        units = f"{self.held_out:,} held-out {self.unit}"
        otherwise = "There is no clear gain: keep the default learner."
        verdict = "Pretraining helps." if self.helps else otherwise
        return (
            f"On {units} ({self.episode}), {self.measure} went from {self.before:.4g} to "
            f"{self.after:.4g}, give or take {self.error:.2g}. {verdict}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class PretrainedLearner:
    """What `pretrain` returns. Pass it to an estimator as `learner=`."""

    gain: Gain
    task: str
    blank: Table
    """The pretraining data's columns, with no rows."""
    settings: dict[str, Any]
    """The constants of its recipe that its calibration rests on."""
    featurizer: Featurizer
    learner: FunctionalGD
    coder: Coder | None
    """What all groups share. New classes share none."""
    calibration: Calibration

    def __repr__(self) -> str:
        return f"PretrainedLearner({self.task}, across {self.gain.unit})"

    def save(self, path: str | PathLike[str]) -> None:
        write_container(Path(path), self.contents())

    def contents(self) -> Contents:
        saved = Contents({"kind": "learner", "task": self.task, "settings": self.settings})
        saved.header["gain"] = self.gain.model_dump()
        put_table(saved, "blank", self.blank)
        put_core(saved, self.featurizer, self.learner, self.coder, self.calibration)
        return saved

    @classmethod
    def of(cls, saved: Contents) -> "PretrainedLearner":
        gain, task = Gain(**saved.header["gain"]), saved.header["task"]
        featurizer, learner, target, calibration = get_core(saved, task)
        assert isinstance(learner, FunctionalGD)
        shared = target if gain.unit == "groups" else None
        about = (gain, task, get_table(saved, "blank"), dict(saved.header["settings"]))
        return cls(*about, featurizer, learner, shared, calibration)


def load_learner(path: Path) -> PretrainedLearner:
    with open_container(path, "learner") as saved:
        return PretrainedLearner.of(migrate(saved))

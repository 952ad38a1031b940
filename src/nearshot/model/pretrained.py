"""A learner that has been trained on a user's own related tasks."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nearshot.core.calibration import ConformalIntervals, TemperatureScaling
from nearshot.core.specs import Settings
from nearshot.data.matching import matched
from nearshot.data.table import Table, spell
from nearshot.data.targets.classes import Task
from nearshot.errors import InputError
from nearshot.features.featurizer import Featurizer
from nearshot.features.schema import without_ids
from nearshot.files.container import open_container, write_container
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.model.parts import Parts
from nearshot.wording import Option, count, listing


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
        units = count(
            self.held_out,
            "held-out group" if self.unit == "groups" else "held-out class",
            f"held-out {self.unit}",
        )
        verdict = (
            "Pretraining helps."
            if self.helps
            else "There is no clear gain: keep the default learner."
        )
        return (
            f"On {units} ({self.episode}), {self.measure} went from {self.before:.4g} to "
            f"{self.after:.4g}, give or take {self.error:.2g}. {verdict}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class PretrainedLearner:
    """What `pretrain` returns. Pass it to an estimator as `learner=`."""

    gain: Gain
    _task: Task
    _blank: Table
    """The pretraining data's columns, with no rows."""
    _featurizer: Featurizer
    _learner: FunctionalGD
    _classes: NDArray[Any] | None
    """The classes that all groups share."""
    _calibration: TemperatureScaling | ConformalIntervals

    def __repr__(self) -> str:
        return f"PretrainedLearner({self._task}, across {self.gain.unit})"

    def save(self, path: str | PathLike[str]) -> None:
        parts = Parts()
        self._put(parts)
        write_container(Path(path), parts.contents("learner"))

    def _put(self, parts: Parts) -> None:
        parts.header.update(gain=self.gain.model_dump(), task=self._task)
        parts.put_rows("blank", self._blank)
        parts.put_featurizer(self._featurizer)
        parts.put_learner(self._learner)
        parts.put_labels("classes", self._classes)
        parts.put_calibration(self._calibration)

    @classmethod
    def _get(cls, parts: Parts) -> "PretrainedLearner":
        learner = parts.learner()
        assert isinstance(learner, FunctionalGD)
        return cls(
            Gain(**parts.header["gain"]),
            parts.header["task"],
            parts.rows("blank"),
            parts.featurizer(),
            learner,
            parts.labels("classes"),
            parts.calibration(),
        )

    def _admit(self, rows: Table, task: Task) -> Table:
        """Examples in the form of the pretraining data, if they are of its kind."""
        if task != self._task:
            raise InputError(f"The learner was pretrained for {self._task}, not {task}.")
        rows = matched(rows, self._blank, "the pretrained learner")
        if rows.form == self._blank.form == "named":
            others = [name for name in rows.frame.columns if self._blank.find(name) is None]
            if others := without_ids(rows, others, ()):
                raise InputError(
                    f"{rows.prefix}the learner was pretrained on other columns, without "
                    f"{listing(others)}. Pretrain again, or leave those out with ",
                    Option("ignore", in_python="drop"),
                    ".",
                )
        return rows

    def _indices(self, y: NDArray[Any]) -> NDArray[np.int64]:
        """Labels match by their spelling, since a file's are always text."""
        assert self._classes is not None
        places = {spell(label): place for place, label in enumerate(self._classes.tolist())}
        if unknown := sorted({spell(label) for label in y.tolist()} - set(places)):
            raise InputError(
                f"The learner was pretrained on the classes {listing(places)}, not "
                f"{listing(unknown)}."
            )
        return np.array([places[spell(label)] for label in y.tolist()])


def load_learner(path: Path) -> PretrainedLearner:
    with open_container(path, "learner") as contents:
        return PretrainedLearner._get(Parts(contents.header, contents.tensors))

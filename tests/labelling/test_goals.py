"""A new goal is one class and its entry in the catalogue. Nothing else knows how one is proved."""

import io

import pandas as pd
import pytest
from jobs import save, vectors

from nearshot import Labelling, NearshotError
from nearshot.labelling.goals.catalogue import GOALS
from nearshot.labelling.goals.goal import Goal
from nearshot.labelling.picks import TO_LEARN, Offer
from nearshot.labelling.progress import Progress

from servers import give, job_for, labelling_page
from support import ROOT

X, TRUTH = vectors(60, 0)


class CoverageGoal(Goal):
    """The goal that a share of the rows has a label."""

    name = "coverage"

    @property
    def required_share(self):
        return self.store.settings["coverage"]

    def set_required_share(self, share):
        self.store.save_settings(coverage=share)

    @property
    def stage(self):
        return "teaching" if self.labels_for(self.required_share) else "finished"

    def rank(self, n, with_model=True):
        rows = self.teacher.pick(min(n, self.labels_for(self.required_share)))
        return [Offer(row, TO_LEARN) for row in rows]

    def estimate(self):
        pass

    def advise(self):
        n_left = self.labels_for(self.required_share)
        return Progress(
            self.stage, "Go on.", f"{n_left} to go.", (), not n_left, n_left, None, None
        )

    def labels_for(self, share):
        status = self.row_status()
        return max(0, round(share * status.n_rows) - status.n_labelled)


@pytest.fixture(autouse=True)
def _rows_and_goal(monkeypatch):
    monkeypatch.setitem(GOALS, "coverage", CoverageGoal)
    X.to_csv("rows.csv", index=False)


def test_a_new_goal_reaches_the_page_the_export_and_python():
    with job_for("rows.csv", classes="up,down") as job:
        job.set_goal("coverage", coverage=0.5)
    with labelling_page("rows.csv") as client:
        give(client, dict(enumerate(TRUTH[:20])))
        assert client("api/status")["standing"]["promise"] == "10 to go."
        assert client("api/next")["picked"] == "to learn"
        assert client("api/goal", {"goal": 0.6})["standing"]["labelsLeft"] == 16
        assert {"goal": 0.9, "labels": 34} in client("api/progress")["costs"]
        assert len(client("api/shares")["shares"]) == 2
        assert len(client("api/review", {"source": "predicted"})["rows"]) == 40
        assert pd.read_csv(io.BytesIO(client("api/export?suffix=.csv"))).label.notna().all()
    with Labelling(X, path="rows.csv.label.labels.sqlite") as job:
        rows = job.next(50)
        job.label(rows, TRUTH[rows])
        assert (len(rows), job.done, job.promise) == (16, True, "0 to go.")
        assert job.finished()["label"].null_count() == 0


def test_accuracy_needs_no_name_in_the_file_and_an_unknown_goal_is_refused():
    with job_for("rows.csv", classes="up,down") as job:
        job.set_accuracy(0.8)
        save(job, {0: TRUTH[0]})
        with pytest.raises(NearshotError, match="no goal 'speed'"):
            job.set_goal("speed")
    with job_for("rows.csv") as job:
        assert (job.goal.name, job.goal.required_share) == ("accuracy", 0.8)
        assert not {"goal_name", "coverage"} & job.store.settings.keys()


def test_only_goals_import_the_proof():
    files = (ROOT / "src").rglob("*.py")
    importers = {path.parent.name for path in files if "labelling.proof" in path.read_text()}
    assert importers == {"goals", "proof"}

"""Learners with parts that behave differently in training, or that vmap cannot batch."""

import pytest
import torch
from torch import nn

from nearshot.research.learners import LEARNERS
from nearshot.research.tasks.functions import LinearRegression
from nearshot.training import loop
from nearshot.training.batches import Batches
from nearshot.training.plan import Plan
from nearshot.training.scoring import compute_outputs
from nearshot.training.task import make_generator
from nearshot.workbench import Learner, load_run, train

from support import assert_equal

TASK = LinearRegression(dim=2)
PLAN = {"steps": 60, "batch": 16, "n_context": 6, "n_query": 4, "reports": 2}
PARTS = {
    "dropout": lambda: nn.Dropout(0.2),
    "batch norm": lambda: nn.BatchNorm1d(2),
    "tied": lambda: nn.Sequential(*[nn.Linear(2, 2)] * 2),
    "lstm": lambda: nn.LSTM(2, 2, batch_first=True),
}


def learner_with(part):
    class Own(Learner):
        def __init__(self, spec, shape):
            super().__init__(spec, shape)
            self.part, self.out = PARTS[part](), nn.Linear(2, 2)

        def predict(self, context, x):
            terms = context.x * context.y
            found = self.part(terms)[0][:, -1] if part == "lstm" else self.part(terms.mean(dim=1))
            return x @ self.out(found)[..., None]

    return Own


def fit(part, seeds, **options):
    kind = learner_with(part)
    plan = Plan(**PLAN, seeds=seeds)
    return loop.train(lambda seed: kind(kind.Spec(), TASK.shape), TASK, plan, **options)


@pytest.mark.parametrize("part", PARTS)
def test_it_trains_and_is_measured_in_evaluation_mode(part, tmp_path, monkeypatch):
    monkeypatch.setitem(LEARNERS, "own", learner_with(part))
    run = {
        "learner": {"name": "own"},
        "task": {"name": "linear-regression", "dim": 2},
        "training": PLAN | {"steps": 150, "seeds": [0, 1], "learning_rate": 0.03},
    }
    results = train(run, tmp_path)
    assert results["test_loss"].max() < 0.35  # Answering zero scores 0.5.
    learner, test = load_run(tmp_path, 1), TASK.sample(512, 6, 4, generator=make_generator(6))
    answers = learner(test.context, test.query_x)
    assert (answers - test.query_y).square().mean() / 2 == pytest.approx(results["test_loss"][1])
    assert_equal(compute_outputs(learner.train(), test), answers, 1e-5)
    assert learner.part.training


@pytest.mark.parametrize("part", PARTS)
def test_a_seed_gives_the_same_result_alone_and_when_resumed(part, tmp_path, monkeypatch):
    alone, take = fit(part, (7,)).learner().state_dict(), Batches.__getitem__

    def stop_at_30(batches, step):
        if step == 30:
            raise KeyboardInterrupt
        return take(batches, step)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "_SECONDS_BETWEEN_SAVES", -1)
        patch.setattr(Batches, "__getitem__", stop_at_30)
        with pytest.raises(KeyboardInterrupt):
            fit(part, (3, 7), folder=tmp_path)
    resumed = fit(part, (3, 7), folder=tmp_path).learner(1).state_dict()
    torch.testing.assert_close(resumed, alone)


def test_running_statistics_are_those_of_a_plain_loop():
    run, plain = fit("batch norm", (0,)), nn.BatchNorm1d(2)
    for step in range(PLAN["steps"]):
        x, y, *_ = (part[0] for part in Batches(TASK, run.plan)[step])
        plain((x * y).mean(dim=1))
    assert_equal(run.learner().part.running_var, plain.running_var, 1e-6)


@pytest.mark.parametrize(("part", "name"), [("lstm", "weight_hh_l0"), ("tied", "1.weight")])
def test_its_weights_get_their_gradients(part, name):
    run = fit(part, (0, 1))
    before, after = (run.learner(1, step).part.get_parameter(name) for step in (0, None))
    assert (after - before).abs().min() > 0


def test_dropout_is_on_in_training():
    kind = learner_with("dropout")

    def without(seed):
        learner = kind(kind.Spec(), TASK.shape)
        learner.part.p = 0
        return learner

    plain = loop.train(without, TASK, Plan(**PLAN))
    assert not torch.allclose(plain.learner().out.weight, fit("dropout", (0,)).learner().out.weight)

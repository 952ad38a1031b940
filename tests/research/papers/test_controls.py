import pytest
import torch
from scipy import stats

from nearshot.core.episodes import Episode
from nearshot.core.likelihoods import simplex_codes
from nearshot.research.learners.baselines import NearestNeighbours
from nearshot.research.papers.claims import Claim, Estimate
from nearshot.research.papers.controls import ACCURACY, scores
from nearshot.research.papers.low_dimensional.claims import length_needed
from nearshot.research.tasks.latent_classes import Bumps, Quadrants
from nearshot.training.task import seeded


def test_the_interval_is_students():
    found, expected = Estimate.of([0.6, 0.7, 0.9]), stats.ttest_1samp([0.6, 0.7, 0.9], 0)
    ends = (found.mean - found.error, found.mean + found.error)
    assert ends == pytest.approx(tuple(expected.confidence_interval(0.95)))


@pytest.mark.parametrize(
    ("samples", "verdict"),
    [
        ([0.98, 0.985, 0.99], "holds"),
        ([0.98, 0.99], "inconclusive"),
        ([0.5, 0.55, 0.6], "fails"),
        ([1.0], "inconclusive"),
        ([float("nan")] * 2, "fails"),
    ],
)
def test_verdicts_take_the_interval_into_account(samples, verdict):
    assert Estimate.of(samples).within(0.97) == verdict


@pytest.mark.parametrize(
    ("untrained", "verdict"),
    [([0.5, 0.3, 0.4], "holds"), ([0.65] * 3, "fails"), ([0.5, 0.6, 0.7], "inconclusive")],
)
def test_a_model_must_clearly_beat_each_control(untrained, verdict):
    controls = {"constant": [0.2] * 3, "untrained": untrained}
    found = {"trained": [0.652] * 3, "controls": controls, "best": None, "perfect": 1}
    judged, told = Claim("id", "", "", "", "holds", {"": found}).against_controls()
    assert judged == verdict
    assert ("better than the untrained model" in told) == (verdict != "holds")


def test_the_trivial_controls_by_hand():
    x = torch.arange(4.0).expand(2, 4)[..., None]
    episode = Episode.split(x, simplex_codes(torch.tensor([[0, 0, 1, 1], [2, 2, 1, 2]]), 3), 3)
    found = scores(ACCURACY, [NearestNeighbours(NearestNeighbours.Spec(), None)], [episode], {}, 1)
    assert found["trained"] == [0.5]
    assert found["controls"] == {"constant": [0.5], "majority vote": [0.5]}
    episode = Episode.split(x, simplex_codes(torch.tensor([[0, 0, 1, 1], [2, 2, 0, 1]]), 3), 3)
    found = scores(ACCURACY, [NearestNeighbours(NearestNeighbours.Spec(), None)], [episode], {})
    assert found["controls"] == {"constant": [1], "majority vote": [0]}


def test_the_best_accuracy_has_its_closed_form():
    """With embeddings a·e_c, the right class has the probability eᵃ²/(eᵃ² + 3)."""
    task = Quadrants(classes=4, latent=4, embeddings=(1.5 * torch.eye(4)).flatten().tolist())
    assert task.best_accuracy() == pytest.approx(1 / (1 + 3 * 2.718282**-2.25))


def test_given_embeddings_replace_the_draw():
    drawn = torch.randn(25, 5, generator=seeded(3)).flatten().tolist()
    ours, theirs = (
        task.sample(4, 30, 1, generator=seeded(0)).context.y
        for task in (Bumps(embeddings=drawn), Bumps(embedding_seed=3))
    )
    assert torch.equal(ours, theirs)


def test_the_length_needed_for_an_error_of_one_over_n():
    risks = {str(n): {"squared": [10 / n, 100 / n]} for n in (8, 16, 32, 64)}
    assert length_needed(risks).tolist() == pytest.approx([25, float("inf")])

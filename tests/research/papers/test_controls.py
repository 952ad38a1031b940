"""The intervals, controls and other measurements that verdicts are based on."""

import pytest
import torch
from scipy import stats

from nearshot.core.episodes import Episode
from nearshot.core.likelihoods import simplex_codes
from nearshot.research.learners.baselines import NearestNeighbours
from nearshot.research.papers.claims import Claim, Estimate
from nearshot.research.papers.controls import ACCURACY, score_learners
from nearshot.research.papers.low_dimensional.claims import compute_length_needed
from nearshot.research.tasks.latent_classes import Bumps, Quadrants
from nearshot.training.task import make_generator


def test_the_interval_is_students():
    """Check an estimate's interval against SciPy's t-test."""
    samples = [0.6, 0.7, 0.9]
    estimate = Estimate.from_samples(samples)
    expected = stats.ttest_1samp(samples, 0).confidence_interval(0.95)
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected))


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
    """Check that a mean above the bound is not enough: the whole interval must be above it."""
    assert Estimate.from_samples(samples).judge(at_least=0.97) == verdict


@pytest.mark.parametrize(
    ("untrained", "expected_verdict"),
    [([0.5, 0.3, 0.4], "holds"), ([0.65] * 3, "fails"), ([0.5, 0.6, 0.7], "inconclusive")],
)
def test_a_model_must_clearly_beat_each_control(untrained, expected_verdict):
    """Check that a close control lowers a claim's verdict, and is named as the reason."""
    controls = {"constant": [0.2] * 3, "untrained": untrained}
    scores = {"trained": [0.652] * 3, "controls": controls, "best": None, "perfect": 1}
    claim = Claim("id", claim="", expected="", measured="", verdict="holds", rests_on={"": scores})
    verdict, description = claim.judge_against_controls()
    assert verdict == expected_verdict
    assert ("better than the untrained model" in description) == (expected_verdict != "holds")


def score_nearest_neighbours(classes, best=None):
    """Score 1-NN on two prompts of four points on a line, of which the last is the query."""
    x = torch.arange(4.0).expand(2, 4)[..., None]
    prompts = Episode.split(x, simplex_codes(torch.tensor(classes), 3), 3)
    learner = NearestNeighbours(NearestNeighbours.Spec(), None)
    return score_learners(ACCURACY, [learner], [prompts], controls={}, best=best)


def test_the_trivial_controls_by_hand():
    """Check the constant and the majority vote on prompts small enough to work out by hand."""
    scores = score_nearest_neighbours([[0, 0, 1, 1], [2, 2, 1, 2]], best=1)
    assert scores["trained"] == [0.5]
    assert scores["controls"] == {"constant": [0.5], "majority vote": [0.5]}

    scores = score_nearest_neighbours([[0, 0, 1, 1], [2, 2, 0, 1]])
    assert scores["controls"] == {"constant": [1], "majority vote": [0]}


def test_the_best_accuracy_has_its_closed_form():
    """Check that with embeddings a·e_c, the right class has the probability eᵃ²/(eᵃ² + 3)."""
    task = Quadrants(classes=4, latent=4, embeddings=(1.5 * torch.eye(4)).flatten().tolist())
    assert task.best_accuracy() == pytest.approx(1 / (1 + 3 * 2.718282**-2.25))


def test_given_embeddings_replace_the_draw():
    """Check that supplying the embeddings that a seed would draw gives that seed's labels."""
    embeddings = torch.randn(25, 5, generator=make_generator(3)).flatten().tolist()
    given = Bumps(embeddings=embeddings).sample(4, 30, 1, generator=make_generator(0))
    drawn = Bumps(embedding_seed=3).sample(4, 30, 1, generator=make_generator(0))
    assert torch.equal(given.context.y, drawn.context.y)


def test_the_length_needed_for_an_error_of_one_over_n():
    """Check that an error of 10/N reaches 0.4 at N = 25, and one of 100/N does not by N = 64."""
    risks = {str(n): {"squared": [10 / n, 100 / n]} for n in (8, 16, 32, 64)}
    assert compute_length_needed(risks).tolist() == pytest.approx([25, float("inf")])

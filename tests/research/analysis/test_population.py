import numpy as np
import pytest
import torch

from nearshot import NearshotError
from nearshot.analysis import population_loss
from nearshot.research.analysis.population import gradient_flow
from nearshot.research.papers.sphere_runs import build_diagonal_layer
from nearshot.research.tasks.sphere import Sphere
from nearshot.training.scoring import evaluate_squared_error
from nearshot.training.task import make_generator


@pytest.mark.parametrize(
    ("n", "dim", "xi1", "xi2", "expected"),
    [
        (16, 8, 0, 0, 0.468858),
        (16, 8, 2, 3, 0.378816),
        (16, 8, 10, 15, 0.124127),
        (16, 8, 50, 60, 0.023067),
        (64, 8, 20, 25, 0.107334),
        (4, 3, 5, 4, 0.111069),
    ],
)
def test_reference_values(n, dim, xi1, xi2, expected):
    assert population_loss(xi1, xi2, n_context=n, dim=dim) == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize(("n", "xi2"), [(1, 0), (5, -3), (300, 2)])
def test_closed_form_when_every_example_weighs_the_same(n, xi2):
    q = 1 / (n + np.exp(-xi2))
    assert population_loss(0, xi2, n_context=n, dim=2) == pytest.approx(
        (n * q**2 - 2 * q + 1) / 2, abs=1e-7
    )


@pytest.mark.parametrize("point", [(3, 2), (-2, 1)])
def test_agrees_with_sampling_the_full_model(point):
    task = Sphere(dim=4, labels="simplex", classes=5)
    sampled = (
        evaluate_squared_error(
            build_diagonal_layer(task, *point),
            task.sample(40_000, 6, 1, generator=make_generator(0)),
        )
        / 2
    )
    assert population_loss(*point, n_context=6, dim=4, n_classes=5) == pytest.approx(
        sampled, abs=0.004
    )


def test_flow_follows_small_gradient_steps():
    xi = torch.tensor([0.0, 3.0], dtype=torch.float64, requires_grad=True)
    for _ in range(100):
        (slope,) = torch.autograd.grad(population_loss(*xi, n_context=4, dim=3), xi)
        xi = xi - 0.5 * slope / torch.tensor([3, 1])
    flow = gradient_flow(np.array([100]), sigma=3, learning_rate=0.5, n_context=4, dim=3)
    assert flow[-1] == pytest.approx(xi.tolist(), rel=0.01)


def test_impossible_sizes_are_refused():
    with pytest.raises(NearshotError, match="n_context"):
        population_loss(1, 1, n_context=0, dim=3)

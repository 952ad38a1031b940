import pytest
import torch
from sklearn.neighbors import KNeighborsRegressor

from nearshot.tasks.gaussian_process import GaussianProcess
from nearshot.tasks.latent_classes import Bumps, Quadrants
from nearshot.tasks.real_data import ClassEpisodes, GroupEpisodes
from nearshot.tasks.single_index import SingleIndex
from nearshot.tasks.sphere import Sphere
from nearshot.tasks.task import seeded

from support import assert_equal


@pytest.mark.parametrize("kind", [Sphere, Bumps, Quadrants, GaussianProcess, SingleIndex])
def test_episodes_have_the_stated_shape_and_depend_on_the_generator_alone(kind):
    task = kind()
    one, same, other = (task.sample(3, 7, 2, generator=seeded(key)).tensors for key in (0, 0, 1))
    assert [part.shape for part in one] == [(3, n, size) for n in (7, 2) for size in task.shape]
    assert all(map(torch.equal, one, same))
    assert not torch.equal(one[0], other[0])


@pytest.mark.parametrize("labels", ["sign", "simplex", "integer", "normal"])
def test_the_sphere_s_target_is_the_nearest_label(labels):
    x, y, queries, targets = (
        Sphere(labels=labels, classes=4).sample(1, 16, 50, generator=seeded(0)).tensors
    )
    assert_equal(x.norm(dim=-1), torch.ones(1, 16), 1e-6)
    assert_equal(targets[0], KNeighborsRegressor(1).fit(x[0], y[0]).predict(queries[0]), 1e-6)


def test_a_shifted_query_is_an_example_with_a_margin():
    episode = Sphere(dim=3, margin=0.5).sample(200, 30, 1, generator=seeded(0))
    squares = (episode.context.x - episode.query_x).square().sum(-1).sort().values
    assert (squares[:, 0] == 0).all()
    assert (squares[:, 1] >= 0.5).all()


def test_a_single_index_link_has_unit_variance_and_lives_in_the_subspace():
    task = SingleIndex(dim=6, highest_degree=3, noise=0)
    x, y, *_ = task.sample(1, 200_000, 1, generator=seeded(0)).tensors
    assert y.var().item() == pytest.approx(1, abs=0.1)
    curvature = (x[0] * y[0]).T @ x[0] / 200_000
    assert (task.subspace.T @ curvature @ task.subspace).norm() > 0.99 * curvature.norm()


def test_class_episodes_number_classes_consistently_and_keep_queries_apart():
    rows = torch.arange(60)
    episode = ClassEpisodes(rows[:, None].float(), rows % 10, 3).sample(
        20, 6, 9, generator=seeded(0)
    )
    for x, y, queries, targets in zip(*episode.tensors, strict=True):
        drawn, labels = torch.cat([x, queries])[:, 0], torch.cat([y, targets]).argmax(-1)
        assert len(drawn.unique()) == 15
        assert len(torch.stack([drawn % 10, labels]).unique(dim=1).T) == 3


def test_group_episodes_stay_in_one_group_and_keep_queries_apart():
    groups = torch.tensor([0] * 2 + [1] * 5 + [2] * 20)
    rows = torch.arange(27)[:, None]
    episode = GroupEpisodes(rows, groups[:, None], groups).sample(50, 3, 6, generator=seeded(0))
    for x, y, queries, targets in zip(*episode.tensors, strict=True):
        assert torch.cat([y, targets]).unique().tolist() in ([1], [2])
        assert not torch.isin(queries, x).any()

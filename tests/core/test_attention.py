"""Tiled attention and nearest-neighbour search equal their dense forms, in bounded memory."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import pairwise
from torch.utils._python_dispatch import TorchDispatchMode

from nearshot.core.attention import attend
from nearshot.core.kernels import KERNEL_NAMES, Kernel
from nearshot.core.neighbours import nearest_keys

from reference import dense
from support import assert_equal, randn


@pytest.mark.parametrize("name", KERNEL_NAMES)
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("tile", [(3, 4), (512, 1024)])
def test_values_and_gradients_equal_the_dense_form(name, normalize, tile, device):
    inputs = [torch.tensor(0.7).double(), randn(2, 7, 3), randn(11, 3), randn(2, 11, 4), randn(11)]
    scale, queries, keys, values, bias = inputs = [x.to(device).requires_grad_() for x in inputs]
    kernel = Kernel(name, scale)
    ours = attend(
        queries, keys, values, kernel=kernel, normalize=normalize, key_bias=bias, tile=tile
    )
    expected = dense.attention(name, scale, queries, keys, values, normalize, bias)
    probes = [torch.randn_like(part) for part in expected]
    gradients = [torch.autograd.grad(result, inputs, probes) for result in (ours, expected)]
    for actual, wanted in zip((*ours, *gradients[0]), (*expected, *gradients[1]), strict=True):
        assert_equal(actual, wanted, 1e-9)


@given(*[st.integers(1, 12)] * 4, st.sampled_from(KERNEL_NAMES), st.booleans())
def test_any_tiling_equals_the_dense_form(m, n, rows, columns, name, normalize):
    queries, keys, values = randn(m, 3), randn(n, 3), randn(n, 2)
    queries[0] = keys[0]
    ours = attend(
        queries, keys, values, kernel=Kernel(name), normalize=normalize, tile=(rows, columns)
    )
    assert_equal(ours.value, dense.attention(name, 1, queries, keys, values, normalize)[0])


def test_kernels_agree_with_scikit_learn():
    a, b = randn(30, 4), randn(40, 4)
    assert_equal(Kernel("rbf", 0.3).matrix(a, b), pairwise.rbf_kernel(a, b, gamma=0.3))
    assert_equal(Kernel("laplacian", 0.3).matrix(a, b), pairwise.laplacian_kernel(a, b, gamma=0.3))


def test_parts_merge_exactly():
    queries, keys, values = randn(5, 3), randn(9, 3), randn(9, 2)

    def over(rows):
        return attend(queries, keys[rows], values[rows], kernel=Kernel("rbf"), normalize=True)

    merged = over(slice(4)).merge(over(slice(4, None)))
    assert_equal(merged.value, over(slice(None)).value)
    assert_equal(merged.log_mass, over(slice(None)).log_mass)


@pytest.mark.parametrize("name", ["rbf", "laplace", "laplacian"])
def test_a_large_offset_loses_nothing_in_float32(name):
    queries, keys, values = (randn(40, 3) + 1e4).float(), (randn(50, 3) + 1e4).float(), randn(50, 2)
    ours = attend(queries, keys, values.float(), kernel=Kernel(name), normalize=True)
    assert_equal(
        ours.value, dense.attention(name, 1, queries.double(), keys.double(), values, True)[0], 1e-4
    )


def test_far_queries_and_coincident_points_stay_finite():
    keys = randn(6, 2).requires_grad_()
    queries = torch.cat([keys, keys + 1e6])
    value = attend(queries, keys, randn(6, 1), kernel=Kernel("laplace"), normalize=True).value
    assert value.isfinite().all()
    assert torch.autograd.grad(value.sum(), keys)[0].isfinite().all()


class LargestTensor(TorchDispatchMode):
    """A context that records the most elements in any tensor that an operation returns."""

    size = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.size = max(self.size, result.numel() if torch.is_tensor(result) else 0)
        return result


@pytest.mark.parametrize("name", KERNEL_NAMES)
def test_nothing_of_size_queries_by_keys_is_made_or_kept(name):
    inputs = [randn(200, 2).requires_grad_() for _ in range(3)]
    kept = []
    hooks = torch.autograd.graph.saved_tensors_hooks(
        lambda x: kept.append(x.numel()) or x, lambda x: x
    )
    with LargestTensor() as largest:
        with hooks:
            value = attend(*inputs, kernel=Kernel(name), normalize=True, tile=(40, 40)).value
        value.sum().backward()
    assert largest.size <= 40 * 40
    assert sum(kept) < 200 * 200 / 8


def test_nearest_keys_skips_a_query_s_own_group():
    x, group = randn(30, 3), torch.arange(30) // 3
    squares, index = nearest_keys(x, x, query_group=group, key_group=group)
    distances = (
        pairwise.euclidean_distances(x, squared=True) + 1e9 * (group[:, None] == group).numpy()
    )
    assert index.tolist() == distances.argmin(axis=1).tolist()
    assert_equal(squares, distances.min(axis=1))


@pytest.mark.parametrize("scale", [0.5, 30.0, 1e6])
def test_skipping_tiles_under_a_sharp_kernel_changes_nothing(scale):
    queries, keys, values, bias = randn(60, 3), randn(500, 3), randn(500, 2), randn(500)
    ours = attend(
        queries,
        keys,
        values,
        kernel=Kernel("exponential", scale),
        normalize=True,
        key_bias=bias,
        tile=(32, 16),
    )
    scores = queries * scale @ keys.T + bias
    assert_equal(ours.value, scores.softmax(-1) @ values, 1e-12)
    assert_equal(ours.log_mass, scores.logsumexp(-1), 1e-12)

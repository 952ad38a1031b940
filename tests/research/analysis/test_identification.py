import pytest
import torch

from nearshot import NearshotError, identify
from nearshot.core.specs import Shape
from nearshot.learners.learner import Learner
from nearshot.research.analysis.layers import fit_read_outs
from nearshot.research.analysis.probes import sample_prompts
from nearshot.research.learners.baselines import LogisticRegression
from nearshot.research.learners.linear_attention import LinearAttention
from nearshot.research.tasks.functions import LinearRegression

from support import assert_equal


def ridge(x, y, queries, alpha=3.0):
    return queries @ torch.linalg.solve(x.mT @ x + alpha * torch.eye(x.shape[-1]), x.mT @ y)


def test_a_noisy_function_is_named_with_its_setting():
    result = identify(
        lambda *prompt: ridge(*prompt) + 0.01 * torch.randn(len(prompt[2]), 12, 1), dim=3
    )
    assert (result.best, result.indistinguishable) == ("ridge", ())
    assert result.parameters["alpha"] == pytest.approx(3, rel=0.05)
    row = result.table.row(0, named=True)
    assert row["candidate"] == "ridge"
    assert 0.999 < row["predictions_low"] < row["predictions"] < row["predictions_high"] < 1
    assert row["sensitivity_shifted"] > 0.9


def test_of_two_that_agree_the_simpler_is_named_and_the_tie_is_told():
    result = identify(
        lambda x, y, queries: (
            y.take_along_dim(torch.cdist(queries, x).argmin(-1, True), 1)
            + 0.05 * torch.randn(len(x), 12, 1)
        ),
        dim=3,
        n_context=8,
    )
    assert (result.best, result.parameters) == ("knn", {"k": 1})
    assert "kernel-smoother" in result.indistinguishable
    assert "cannot tell it from kernel-smoother" in result.summary


def test_a_sharp_smoother_is_said_to_act_as_one_neighbour():
    result = identify(lambda x, y, queries: (40 * queries @ x.mT).softmax(-1) @ y, "sphere", 8, 16)
    assert result.best == "kernel-smoother"
    assert result.parameters["bandwidth"] == pytest.approx(40**-0.5, rel=0.01)
    assert "acts as 1-NN" in result.summary


def test_a_learner_on_a_classification_task():
    result = identify(
        LogisticRegression(LogisticRegression.Spec(alpha=0.5), Shape(2, 2)),
        "linear-classification",
        n_context=8,
    )
    assert result.best == "logistic-regression"


def test_a_stranger_is_none_of_them():
    result = identify(lambda *prompt: ridge(*prompt).abs(), dim=3, n_context=8)
    assert (result.best, result.parameters) == (None, {})


def test_a_wrong_shape_or_task_is_refused():
    with pytest.raises(NearshotError, match="returned the shape"):
        identify(lambda *prompt: ridge(*prompt)[..., 0])
    with pytest.raises(NearshotError, match="There is no task"):
        identify(ridge, 5)
    with pytest.raises(NearshotError, match="Did you mean 'linear-regression'"):
        identify(ridge, "linear_regresion")


def test_one_hot_answers_are_understood():
    def nearest(x, y, queries):
        return (y > 0).float().take_along_dim(torch.cdist(queries, x).argmin(-1)[..., None], dim=1)

    result = identify(nearest, "linear-classification", dim=2, n_context=6)
    assert (result.best, result.parameters) == ("knn", {"k": 1})


def steps_of(matrix, steps):
    def predict(x, y, queries):
        weights = 0 * x.mT @ y
        for _ in range(steps):
            weights = weights + matrix @ x.mT @ (y - x @ weights) / x.shape[1]
        return queries @ weights

    return predict


def newton(x, y, queries):
    s = x.mT @ x
    m = 1.5 * s / torch.linalg.matrix_norm(s @ s, 2, keepdim=True)
    for _ in range(2):
        m = 2 * m - m @ s @ m
    return queries @ m @ x.mT @ y


def kernel_steps(x, y, queries):
    kernel = (-torch.cdist(torch.cat([x, queries], dim=1), x).square() / 2).exp()
    f = 0 * kernel @ y
    for _ in range(3):
        f = f + 2 / x.shape[1] * kernel @ (y - f[:, : x.shape[1]])
    return f[:, x.shape[1] :]


def recalled(x, y, queries):
    pool = torch.tensor([[1.0, -1, 0], [0, 0.5, -1]])
    return queries @ pool.mT[(x @ pool - y).square().sum(dim=1).argmin(dim=1), :, None]


def last_labels(x, y, queries):
    weights = 0.5 ** torch.arange(y.shape[1]).flip(0)[None]
    return (weights @ y / weights.sum()).expand(-1, queries.shape[1], -1)


@pytest.mark.parametrize(
    ("name", "predict", "settings"),
    [
        ("constant", lambda x, y, q: 0.7 + 0.01 * torch.randn_like(q[..., :1]), {"value": 0.7}),
        ("mean", lambda x, y, q: y.mean(1, True) + 0 * q[..., :1], {"scale": 1}),
        ("recency", last_labels, {"decay": 0.5}),
        ("memoriser", recalled, {"tasks": 3}),
        ("newton", newton, {"steps": 2, "scale": 1.5}),
        ("functional-gd", kernel_steps, {"steps": 3, "learning_rate": 2, "bandwidth": 1}),
        ("preconditioned-gd", steps_of(torch.tensor([0.6, 0.2]).diag(), 2), {"condition": 3}),
    ],
)
def test_each_candidate_is_found_with_its_settings(name, predict, settings):
    result = identify(predict, dim=2, n_context=8)
    assert result.best == name
    assert {key: result.parameters[key] for key in settings} == pytest.approx(settings, rel=0.02)
    assert name == "memoriser" or not result.caveats


@pytest.mark.parametrize("task", ["linear-classification", "sphere"])
def test_a_majority_vote_is_no_gradient_descent(task):
    def majority(x, y, queries):
        shares = y.mean(1, True).expand(-1, queries.shape[1], -1)
        return shares.sign() if task == "sphere" else torch.eye(2)[shares.argmax(-1)]

    assert identify(majority, task, dim=2, n_context=5).best == "mean"


def test_a_flawed_learner_is_no_memoriser():
    task = LinearRegression(dim=2, distinct_tasks=1)
    result = identify(lambda *prompt: ridge(*prompt, 1e-6).clamp(-1.2, 1.2), task, n_context=8)
    assert result.best is None


def test_dropping_a_coordinate_is_no_preconditioning():
    assert identify(steps_of(torch.tensor([0.6, 0]).diag(), 2), dim=2, n_context=8).best is None


def test_a_large_constant_does_not_hide_what_is_unexplained():
    result = identify(lambda x, y, q: 30 + q[..., :1].abs(), dim=2, n_context=8)
    assert result.best is None


def test_when_nothing_fits_the_nearest_is_the_one_that_misses_least():
    result = identify(lambda *prompt: ridge(*prompt).sign(), dim=2, n_context=8)
    assert result.best is None
    top, own = result.table["predictions"], result.table.filter(candidate=result.nearest)
    assert own["predictions"].item() > top.max() - 0.003
    assert f"The nearest, {result.nearest}" in result.summary


def test_a_model_that_distrusts_noisy_labels_is_named_with_a_caveat():
    def wary(x, y, queries):
        is_clean = (ridge(x, y, x, 0) - y).square().mean(dim=1, keepdim=True) < 1e-6
        return ridge(x, y, queries, 0) * is_clean

    result = identify(wary, dim=2, n_context=8)
    assert result.best == "ridge"
    assert set(result.caveats) >= {"sensitivity", "predictions_shifted"}
    assert "holds only in part" in result.summary


def test_a_users_own_candidate():
    def cubed(*prompt):
        return ridge(*prompt) ** 3

    assert identify(cubed, dim=2, n_context=8, candidates={"mine": cubed}).best == "mine"
    with pytest.raises(NearshotError, match="built-in candidate"):
        identify(cubed, candidates={"ridge": cubed})
    with pytest.raises(NearshotError, match="The candidate 'mine' returned the shape"):
        identify(cubed, dim=2, n_context=4, candidates={"mine": lambda x, y, queries: queries})


def test_each_layer_of_constructed_attention_is_one_more_step():
    learner = LinearAttention(LinearAttention.Spec(layers=2), Shape(2, 1))
    learner.query_key.data[:] = torch.tensor([1.0, 1, 0]).diag()
    learner.value.data[:] = torch.tensor([0, 0, -0.4]).diag()
    named = identify(learner, n_context=8).layers.filter(named=True)
    assert named["candidate"].to_list() == ["gradient-descent"] * 2
    assert named["steps"].to_list() == named["layer"].to_list() == [1, 2]


def test_a_wide_state_is_read_out_by_a_linear_map():
    class Hidden(Learner):
        def predict(self, context, x):
            return ridge(context.x, context.y, x)

        def layer_states(self, context, x):
            answer = ridge(context.x, context.y, x, 1e-9)
            return [torch.cat([x, 5 + 2 * answer - x[..., :1]], dim=-1)]

    first = fit_read_outs(
        Hidden(Hidden.Spec(), Shape(2, 1)), sample_prompts(LinearRegression(dim=2), 9, 8, 0)
    )
    test = sample_prompts(LinearRegression(dim=2), 5, 8, 1)
    assert_equal(first[0](test), test.query_y, 1e-5)

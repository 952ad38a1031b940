import pytest
import torch

from nearshot import NearshotError, identify
from nearshot.core.specs import Shape
from nearshot.learners.baselines import LogisticRegression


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


@pytest.mark.parametrize(
    "predict", [lambda *prompt: ridge(*prompt).abs(), lambda x, y, queries: 0 * queries[..., :1]]
)
def test_a_stranger_is_none_of_them(predict):
    result = identify(predict, dim=3, n_context=8)
    assert (result.best, result.parameters) == (None, {})


def test_a_wrong_shape_or_task_is_refused():
    with pytest.raises(NearshotError, match="returned the shape"):
        identify(lambda *prompt: ridge(*prompt)[..., 0])
    with pytest.raises(NearshotError, match="Did you mean 'linear-regression'"):
        identify(ridge, "linear_regresion")


def test_one_hot_answers_are_understood():
    def nearest(x, y, queries):
        return (y > 0).float().take_along_dim(torch.cdist(queries, x).argmin(-1)[..., None], dim=1)

    result = identify(nearest, "linear-classification", dim=2, n_context=6)
    assert (result.best, result.parameters) == ("knn", {"k": 1})

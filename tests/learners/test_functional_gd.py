import pytest
import torch
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression

from nearshot.core.episodes import Context
from nearshot.core.kernels import KERNEL_NAMES
from nearshot.core.specs import Shape
from nearshot.learners import newton
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.heads import HeadSpec

from reference import dense, tokens
from support import assert_equal, class_context, randn

FORMS = ["rkhs", "nadaraya-watson"]


def build(shape, kernel="rbf", scale=0.4, **settings):
    return FunctionalGD(
        FunctionalGD.Spec(heads=[HeadSpec(kernel=kernel, scale=scale)], **settings), shape
    )


@pytest.mark.parametrize("kernel", KERNEL_NAMES)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("layers", [1, 4])
@pytest.mark.parametrize(
    ("likelihood", "latent"), [("gaussian", None), ("categorical", None), ("categorical", 2)]
)
def test_equals_the_token_equations(kernel, form, layers, likelihood, latent):
    learner = build(
        Shape(3, 4), kernel, form=form, layers=layers, likelihood=likelihood, latent=latent
    )
    learner.step_sizes.data.uniform_(0.2, 1)
    context, queries = class_context(10, 3, 4), randn(3, 3) + 1
    context = Context(context.x + 1, context.y)  # Away from a linear kernel's mass of zero.
    shared = (learner.step_sizes, kernel, 0.4, form != "rkhs")
    if likelihood == "gaussian":
        expected = [tokens.gaussian_descent(*shared, context.x, context.y, q) for q in queries]
    else:
        codes = learner.likelihood.embeddings if latent else torch.eye(4).double() - 1 / 4
        labels = context.y.argmax(-1)
        expected = [
            tokens.categorical_descent(*shared, codes, context.x, labels, q) for q in queries
        ]
    assert_equal(learner(context, queries), torch.stack(expected))


@pytest.mark.parametrize("form", FORMS)
def test_preconditioned_steps_with_momentum_and_decay_equal_their_formula(form):
    settings = {"step_size": 0.5, "momentum": 0.3, "weight_decay": 0.1, "preconditioner": 2}
    learner = build(Shape(3, 4), form=form, layers=3, likelihood="categorical", **settings)
    context, queries = class_context(10, 3, 4), randn(5, 3)
    eye = torch.eye(10).double()
    within, across = (
        dense.attention("rbf", 0.4, x, context.x, eye, form != "rkhs")[0]
        for x in (context.x, queries)
    )
    coefficients = velocity = torch.zeros(10, 4).double()
    for _ in range(3):
        descent = context.y + 1 / 4 - (within @ coefficients).softmax(-1) - 0.1 * coefficients
        velocity = 0.3 * velocity + 0.5 / 2 * torch.linalg.inv(eye + within / 2) @ descent
        coefficients = coefficients + velocity
    assert_equal(learner(context, queries), across @ coefficients)


def test_one_newton_step_is_weighted_kernel_ridge():
    context, queries = (
        Context(randn(20, 3), randn(20, 2), torch.rand(20).double() + 0.5),
        randn(6, 3),
    )
    learner = newton.newton_learner([HeadSpec(scale=0.4)], 0.2, Shape(3, 2))
    ridge = KernelRidge(0.2, kernel="rbf", gamma=0.4).fit(
        context.x.numpy(), context.y.numpy(), context.weight.numpy()
    )
    assert_equal(learner(context, queries), ridge.predict(queries.numpy()))


def test_deep_categorical_descent_reaches_logistic_regression():
    settings = {
        "layers": 150,
        "weight_decay": 0.5,
        "preconditioner": 1,
        "likelihood": "categorical",
    }
    learner = build(Shape(3, 3), "linear", 1, **settings)
    context, queries = class_context(30, 3, 3), randn(6, 3)
    peer = LogisticRegression(C=2, fit_intercept=False, tol=1e-12).fit(
        context.x, context.y.argmax(-1)
    )
    assert_equal(learner(context, queries).softmax(-1), peer.predict_proba(queries.numpy()), 1e-6)


def test_leave_one_out_equals_refitting():
    learner = newton.newton_learner([HeadSpec(), HeadSpec(kernel="laplace")], 0.1, Shape(3, 2))
    learner.start.set(randn(2), randn(3, 2))
    learner.add_anchors(randn(2, 3), randn(2, 2), 0.5)
    context = Context(randn(8, 3), randn(8, 2), torch.rand(8).double() + 0.5)
    refits = [learner(context.take(torch.arange(8) != i), context.x[[i]]) for i in range(8)]
    assert_equal(newton.condition(learner, context, torch.arange(8))[1], torch.cat(refits))


def test_closed_form_gradients_equal_autograd():
    learner = newton.newton_learner([HeadSpec()], 0.1, Shape(3, 2))
    context = Context(randn(8, 3), randn(8, 2))
    solved = newton.solve(learner, context)
    system = solved.system.detach().requires_grad_()
    inverse = torch.linalg.inv(system)
    evidence = (system.logdet() + (context.y * (inverse @ context.y)).sum() / 2) / 2
    held_out = 4 * (inverse @ context.y / inverse.diagonal()[:, None]).square().mean().log()
    for objective, ours in (
        (evidence, newton.evidence_gradient),
        (held_out, newton.held_out_gradient),
    ):
        (expected,) = torch.autograd.grad(objective, system, retain_graph=True)
        assert_equal(ours(solved) + ours(solved).T, expected + expected.T, 1e-8)

import torch
from sklearn.kernel_ridge import KernelRidge

from nearshot.learners.mlp_attention import MlpAttention
from nearshot.research.analysis.subspace import subspace_alignment
from nearshot.research.tasks.single_index import SingleIndex
from nearshot.training.algorithm_one import AlgorithmOne, fit_bilinear_ridge
from nearshot.training.task import make_generator

from support import assert_equal, randn


def test_ridge_for_gamma_equals_its_dual_form():
    features, summaries, targets = randn(20, 3, 5), randn(20, 5), randn(20, 3, 1)
    phi, g = features.flatten(0, 1), summaries.repeat_interleave(3, dim=0)
    kernel = ((phi @ phi.T) * (g @ g.T)).numpy()
    dual = KernelRidge(0.01 * 60, kernel="precomputed").fit(kernel, targets.flatten().numpy())
    gamma = fit_bilinear_ridge(features, summaries, targets, 0.01)
    assert_equal(((phi @ gamma) * g).sum(-1), dual.predict(kernel), 1e-5)


def test_the_gradient_step_finds_this_subspace_and_not_another():
    task = SingleIndex(dim=12)
    learner = MlpAttention(MlpAttention.Spec(width=32), task.shape)
    AlgorithmOne(first_prompts=60).train_features(learner, task, make_generator(0))
    assert subspace_alignment(learner.weight, task.subspace) > 0.85
    assert subspace_alignment(learner.weight, SingleIndex(dim=12, subspace_seed=1).subspace) < 0.5
    assert_equal(learner.weight.square().sum(-1).mean(), torch.ones(()))

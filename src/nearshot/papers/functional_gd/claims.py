"""What is claimed, with each tolerance."""

import numpy as np

from nearshot.papers.claims import Claim, Estimate, by_key, estimates, every, exactly, gain
from nearshot.papers.paper import Results


def layer_is_step(results: Results) -> Claim:
    gap = np.max(list(results["construction"].values()))
    return Claim(
        "layer-is-step",
        "At the construction, each layer is one step of functional gradient descent.",
        "The stack's logits within 1e-9 of steps taken by autograd, at every depth",
        f"The largest gap is {gap:.0e}",
        exactly(gap < 1e-9),
    )


def one_layer(results: Results) -> Claim:
    found, others = Estimate.of(results["depth"]["exact"]["1"]), results["draws"]
    return Claim(
        "one-layer",
        "One constrained layer classifies the bumps task well.",
        "Accuracy within 0.05 of 0.702 (the digits depend on the draw of the embeddings)",
        f"{found}. Under {len(others)} other draws: {min(others):.3f} to {max(others):.3f}",
        found.within(0.652, 0.752),
    )


def depth_helps(results: Results) -> Claim:
    exact = results["depth"]["exact"]
    return Claim(
        "depth-helps",
        "More layers do better.",
        "Three layers above one (0.729 against 0.702)",
        by_key(estimates(exact)),
        gain(exact["3"], exact["1"]).within(0.005),
    )


def constrained_beats_free(results: Results) -> Claim:
    exact, free = results["depth"]["exact"], results["depth"]["free"]
    leads = {layers: gain(exact[layers], free[layers]) for layers in exact}
    return Claim(
        "constrained-beats-free",
        "With 2,048 prompts, the constrained model beats the free one.",
        "A lead of over 0.02 at each depth (reported: 0.13 to 0.26)",
        by_key(leads),
        every(lead.within(0.02) for lead in leads.values()),
    )


def free_catches_up(results: Results) -> Claim:
    exact, free = results["prompt_count"]["exact"], results["prompt_count"]["free"]
    most = list(free)[-1]
    return Claim(
        "free-catches-up",
        "With enough prompts, the free model does as well.",
        "Two free layers no more than 0.03 behind at 32,768 prompts (0.720 against 0.718)",
        f"{Estimate.of(free[most])} against {Estimate.of(exact[most])} at {int(most):,} prompts",
        gain(free[most], exact[most]).within(-0.03),
    )


def linear_approximation(results: Results) -> Claim:
    exact, linearised = results["depth"]["exact"], results["depth"]["linearised"]
    gaps = {layers: gain(linearised[layers], exact[layers]) for layers in list(exact)[1:]}
    return Claim(
        "linear-approximation",
        "The linear approximation can stand in for exact cross-attention.",
        "Accuracy no more than 0.03 below the exact model's at each depth",
        by_key(gaps),
        every(gap.within(-0.03) for gap in gaps.values()),
    )


def stationary(results: Results) -> Claim:
    loss = np.array(results["stationarity"]["loss"])
    fall = Estimate.of(1 - loss[:, -1] / loss[:, 0])
    return Claim(
        "stationary",
        "Training every matrix from the construction stays there.",
        "The test loss of two layers falls by under 2%",
        f"It falls by {fall:.1%}",
        fall.within(high=0.02),
    )


def quadrants(results: Results) -> Claim:
    found = estimates(results["quadrants"])
    return Claim(
        "quadrants",
        "The same layers learn the quadrants task.",
        "Accuracy over 0.4 at each depth, where chance is 0.05 and labels are noisy",
        by_key(found),
        every(estimate.within(0.4) for estimate in found.values()),
    )


def regression(results: Results) -> Claim:
    by_depth, best = results["regression"]["by_depth"], results["regression"]["posterior_mean"]
    first, *_, last = (np.array(errors) - best for errors in by_depth.values())
    return Claim(
        "gaussian-process",
        "On Gaussian-process regression, depth approaches the posterior mean.",
        "The deepest model closes over half of one layer's gap in squared error",
        f"{by_key(estimates(by_depth))}. The posterior mean: {best:.3f}",
        Estimate.of(last / first).within(high=0.5),
    )


def images(results: Results) -> Claim:
    found = results["images"]
    return Claim(
        "images",
        "On unseen classes of images, three layers match a linear probe.",
        "No more than 0.02 below the probe (reported: about 0.925 for both)",
        f"{by_key(estimates(found['by_depth']))}. The probe: {Estimate.of(found['probe'])} "
        f"({found['source']})",
        gain(found["by_depth"]["3"], found["probe"]).within(-0.02),
    )


ALL = (
    layer_is_step,
    one_layer,
    depth_helps,
    constrained_beats_free,
    free_catches_up,
    linear_approximation,
    stationary,
    quadrants,
    regression,
    images,
)

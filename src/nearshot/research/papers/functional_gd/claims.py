"""What is claimed, with each tolerance."""

import numpy as np

from nearshot.research.papers.claims import (
    Claim,
    Estimate,
    by_key,
    estimates,
    every,
    exactly,
    gain,
    trained,
)
from nearshot.research.papers.controls import Scores
from nearshot.research.papers.paper import Results
from nearshot.wording import count

REPORTED = {
    "exact": [0.702, 0.718, 0.729, 0.731, 0.728, 0.727],
    "free": [0.575, 0.524, 0.474, 0.479, 0.481, 0.483],
}


def _lead(better: Scores, worse: Scores) -> Estimate:
    return gain(better["trained"], worse["trained"])


def _at(by_depth: dict[str, Scores], *depths: str) -> dict[str, Scores]:
    return {count(int(layers), "layer"): by_depth[layers] for layers in depths or by_depth}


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
    exact, (others, given) = results["depth"]["exact"], results["draws"].values()
    found = trained(exact)["1"]
    measured = f"{found}, with {'the given' if given else 'our own draw of the'} embeddings"
    if others:
        measured += f". Under {count(len(others), 'other draw')}: "
        measured += f"{min(others):.3f} to {max(others):.3f}"
    return Claim(
        "one-layer",
        "Training one constrained layer gives the authors' accuracy on bumps.",
        "Within 0.02 of 0.702. That needs their embeddings, since the draw moves it by more",
        measured,
        found.within(0.682, 0.722) if given else "inconclusive",
        _at(exact, "1"),
    )


def depth_helps(results: Results) -> Claim:
    exact = results["depth"]["exact"]
    return Claim(
        "depth-helps",
        "More layers do better.",
        "Three layers over 0.005 above one (0.729 against 0.702)",
        by_key(trained(exact)),
        _lead(exact["3"], exact["1"]).within(0.005),
        _at(exact, "3"),
    )


def constrained_beats_free(results: Results) -> Claim:
    exact, free = results["depth"]["exact"], results["depth"]["free"]
    leads = {layers: _lead(exact[layers], free[layers]) for layers in exact}
    means = [estimate.mean for estimate in trained(free).values()]
    return Claim(
        "constrained-beats-free",
        "With 2,048 prompts, the constrained model beats the free one.",
        "A lead of over 0.02 at each depth (reported: 0.13 to 0.26)",
        f"{by_key(leads)}. The free model scores {min(means):.3f} to {max(means):.3f}, where a "
        f"majority vote scores {np.mean(free['1']['controls']['majority vote']):.3f}",
        every(lead.within(0.02) for lead in leads.values()),
        _at(exact),
    )


def free_catches_up(results: Results) -> Claim:
    exact, free = results["prompt_count"]["exact"], results["prompt_count"]["free"]
    most = list(free)[-1]
    return Claim(
        "free-catches-up",
        "With enough prompts, the free model does as well.",
        "Two free layers no more than 0.03 behind at 32,768 prompts (0.720 against 0.718)",
        f"{trained(free)[most]} against {trained(exact)[most]} at {int(most):,} prompts",
        _lead(free[most], exact[most]).within(-0.03),
        {"Free": free[most]},
    )


def linear_approximation(results: Results) -> Claim:
    exact, linearised = results["depth"]["exact"], results["depth"]["linearised"]
    gaps = {layers: _lead(found, exact[layers]) for layers, found in linearised.items()}
    return Claim(
        "linear-approximation",
        "The linear approximation can stand in for exact cross-attention.",
        "Accuracy no more than 0.03 below the exact model's at each depth",
        by_key(gaps),
        every(gap.within(-0.03) for gap in gaps.values()),
        _at(linearised),
    )


def stationary(results: Results) -> Claim:
    found = results["stationarity"]
    loss, norms = np.array(found["loss"]), estimates(found["gradient"])
    fall = Estimate.of(1 - loss[:, -1] / loss[:, 0])
    left = Estimate.of(np.divide(found["gradient"]["free"], found["gradient"]["untrained"]))
    return Claim(
        "stationary",
        "The trained construction is a stationary point of the free model.",
        "With two layers, a population gradient under 5% of that before training, and a test "
        "loss that falls by under 2% when every matrix is trained",
        f"The gradient's norm is {norms['free']}, or {left:.0%} of that before training (in the "
        f"constrained weights alone, {norms['constrained']}). The loss falls by {fall:.1%} in "
        f"{found['steps'][-1]:,} steps",
        every([left.within(high=0.05), fall.within(high=0.02)]),
        {"The construction": found["construction"]},
    )


def quadrants(results: Results) -> Claim:
    found = results["quadrants"]
    return Claim(
        "quadrants",
        "The same layers learn the quadrants task.",
        "Accuracy over 0.4 at each depth, where chance is 0.05 and labels are noisy",
        by_key(trained(found)),
        every(estimate.within(0.4) for estimate in trained(found).values()),
        _at(found),
    )


def regression(results: Results) -> Claim:
    found = results["regression"]
    first, *_, last = (np.subtract(one["trained"], one["best"]) for one in found.values())
    return Claim(
        "gaussian-process",
        "On Gaussian-process regression, depth approaches the posterior mean.",
        "The deepest model closes over half of one layer's gap in squared error",
        f"{by_key(trained(found))}. It closes {Estimate.of(1 - last / first):.0%}",
        Estimate.of(last / first).within(high=0.5),
        _at(found, list(found)[-1]),
    )


def images(results: Results) -> Claim:
    found, probe = results["images"]["by_depth"], results["images"]["probe"]
    measured = f"{by_key(trained(found))}. The probe: {Estimate.of(probe)}"
    matches = gain(found["3"]["trained"], probe).within(-0.02)
    verdict = every([_lead(found["3"], found["1"]).within(0.005), matches])
    if is_easy := gain(probe, found["1"]["trained"]).mean < 0.005:
        measured += ", which one layer reaches, so these images cannot show a gain from depth"
    return Claim(
        "images",
        "On unseen classes of images, depth helps, and three layers match a linear probe.",
        "Three layers over 0.005 above one, and no more than 0.02 below the probe (reported: about "
        "0.925 for both)",
        f"{measured} ({results['images']['source']})",
        "inconclusive" if is_easy else verdict,
        _at(found, "3"),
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

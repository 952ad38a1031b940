"""What is claimed, with each tolerance."""

from itertools import pairwise

import numpy as np

from nearshot.research.papers.claims import (
    Claim,
    Estimate,
    by_key,
    every,
    exactly,
    gain,
    pick,
    trained,
)
from nearshot.research.papers.paper import Results

REPORTED_ACCURACY = {"square": 0.908, "cross-entropy": 0.924, "squentropy": 0.916}
REPORTED_NOISY = {"1": (1.0, 0.0), "2": (0.78, 0.28), "3": (0.44, 0.07)}
"""Shifted accuracy, and the ± given with it."""


def scaling_identity(results: Results) -> Claim:
    gaps = [
        Estimate.of(np.array(ratios) - (int(k) - 1) / int(k))
        for by_classes in results["scaling"].values()
        for k, ratios in by_classes.items()
    ]
    worst = max(gaps, key=lambda gap: abs(gap.mean))
    return Claim(
        "scaling-identity",
        "On the diagonal family, the multiclass loss is (K − 1)/K times the binary loss.",
        "The ratio within 0.02 of (K − 1)/K, for six K at four points",
        f"The largest of {len(gaps)} gaps is {worst:.4f}",
        every(gap.within(-0.02, 0.02) for gap in gaps),
    )


def convergence(results: Results) -> Claim:
    runs = results["convergence"]
    final = pick(runs, "final_shifted", "N = ")
    early = [np.mean(run["shifted"], axis=1) for run in runs.values()]
    slower = [gain(short, long).within(0) for short, long in pairwise(early)]
    return Claim(
        "convergence",
        "Shifted accuracy rises from chance to 1, more slowly for longer prompts.",
        "0.33 → 1 (0.99 or more), with the mean over training falling as N grows",
        f"{by_key(trained(final))}. Means over training: "
        f"{', '.join(f'{Estimate.of(means)}' for means in early)}",
        every([*(estimate.within(0.99) for estimate in trained(final).values()), *slower]),
        final,
    )


def shift(results: Results) -> Claim:
    shifted, uniform = (
        pick(results["shift"], f"final_{part}", "K = ") for part in ("shifted", "uniform")
    )
    return Claim(
        "shift",
        "Accuracy reaches 1 on shifted prompts, while on uniform ones it stays below.",
        "Shifted 0.995 or more; uniform under 0.99",
        f"Shifted, {by_key(trained(shifted))}. Uniform, {by_key(trained(uniform))}",
        every(
            [e.within(0.995) for e in trained(shifted).values()]
            + [e.within(high=0.99) for e in trained(uniform).values()]
        ),
        shifted,
    )


def class_count(results: Results) -> Claim:
    found = pick(results["class_count"], "final_shifted", "K = ")
    return Claim(
        "class-count",
        "This holds for any number of classes.",
        "Shifted accuracy 1 (0.995 or more) for each K",
        by_key(trained(found)),
        every(estimate.within(0.995) for estimate in trained(found).values()),
        found,
    )


def noisy_start(results: Results) -> Claim:
    runs = results["noisy_start"]
    found = trained(runs)
    stuck = ", ".join(str(np.less(run["trained"], 0.9).sum()) for run in runs.values())
    return Claim(
        "noisy-start",
        "Training survives noise of 1 in the start, suffers at 2, and fails at 3.",
        "Shifted accuracy 1.000 at ε = 1 (0.99 or more), 0.78 at 2 (under 0.9), and 0.44 at 3 "
        "(under 0.7)",
        f"{by_key(found, 'ε = ')}. Runs under 0.9: {stuck}, of {len(runs['1']['trained'])} each",
        every([found["1"].within(0.99), found["2"].within(high=0.9), found["3"].within(high=0.7)]),
        {"ε = 1": runs["1"]},
    )


def losses(results: Results) -> Claim:
    found = pick(results["losses"], "final_uniform")
    return Claim(
        "losses",
        "Square, cross-entropy and squentropy losses all learn it.",
        "Uniform accuracy within 0.03 of 0.908, 0.924 and 0.916",
        by_key(trained(found)),
        every(
            trained(found)[loss].within(value - 0.03, value + 0.03)
            for loss, value in REPORTED_ACCURACY.items()
        ),
        found,
    )


def heads(results: Results) -> Claim:
    argmax, rounding = results["heads"]["argmax"]["10"], results["heads"]["rounding"]["10"]
    return Claim(
        "argmax-beats-rounding",
        "Simplex codes with an argmax head beat whole-number labels with rounding.",
        "Higher uniform accuracy at K = 10 and (ξ₁, ξ₂) = (10, 15)",
        f"{Estimate.of(argmax)} against {Estimate.of(rounding)}",
        gain(argmax, rounding).within(0.01),
    )


def error_bound(results: Results) -> Claim:
    found = results["bounds"]
    return Claim(
        "error-bound",
        "The error is at most √2·N·exp(−ξ₁δ/2) + exp(2ξ₁ − ξ₂).",
        "No prompt's error above its bound",
        f"{sum(found['bound_broken'])} above. But at ξ₂ = 0.9ξ₁, where training goes, the bound "
        f"proves the label of {max(found['published']):.0%} of prompts",
        exactly(not sum(found["bound_broken"])),
    )


def certificate(results: Results) -> Claim:
    found = results["bounds"]
    wrong = sum(found["certified_but_wrong"])
    return Claim(
        "certificate",
        "If (N − 1)·exp(−ξ₁δ/2) < 1, the argmax is the 1-NN label, whatever ξ₂ is (our addition).",
        "No certified prompt wrong, and most prompts certified at ξ₁ = 128",
        f"{wrong} wrong; {found['certified'][-1]:.0%} certified",
        exactly(not wrong and found["certified"][-1] > 0.5),
    )


ALL = (
    scaling_identity,
    convergence,
    shift,
    class_count,
    noisy_start,
    losses,
    heads,
    error_bound,
    certificate,
)

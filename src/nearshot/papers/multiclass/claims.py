"""What is claimed, with each tolerance."""

import numpy as np

from nearshot.papers.claims import Claim, Estimate, by_key, estimates, every, exactly, gain
from nearshot.papers.paper import Results

REPORTED_ACCURACY = {"square": 0.908, "cross-entropy": 0.924, "squentropy": 0.916}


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
    final = estimates(runs, "final_shifted")
    early = [np.mean(run["shifted"]) for run in runs.values()]
    return Claim(
        "convergence",
        "Shifted accuracy rises from chance to 1, more slowly for longer prompts.",
        "0.33 → 1 (0.99 or more), with the mean over training falling as N grows",
        f"From {np.mean([np.array(run['shifted'])[:, 0] for run in runs.values()]):.2f} to "
        f"{by_key(final, 'N = ')}. Means over training: {', '.join(f'{x:.3f}' for x in early)}",
        every([*(e.within(0.99) for e in final.values()), exactly((np.diff(early) < 0).all())]),
    )


def shift(results: Results) -> Claim:
    shifted, uniform = (
        estimates(results["shift"], f"final_{part}") for part in ("shifted", "uniform")
    )
    return Claim(
        "shift",
        "Accuracy reaches 1 on shifted prompts, while on uniform ones it stays below.",
        "Shifted 0.995 or more; uniform under 0.99",
        f"Shifted, {by_key(shifted, 'K = ')}. Uniform, {by_key(uniform, 'K = ')}",
        every(
            [e.within(0.995) for e in shifted.values()]
            + [e.within(high=0.99) for e in uniform.values()]
        ),
    )


def class_count(results: Results) -> Claim:
    found = estimates(results["class_count"], "final_shifted")
    return Claim(
        "class-count",
        "This holds for any number of classes.",
        "Shifted accuracy 1 (0.995 or more) for each K",
        by_key(found, "K = "),
        every(estimate.within(0.995) for estimate in found.values()),
    )


def noisy_start(results: Results) -> Claim:
    found = estimates(results["noisy_start"])
    return Claim(
        "noisy-start",
        "Training survives noise of 1 in the start, but not of 3.",
        "Shifted accuracy 1.000 at ε = 1 (0.99 or more), 0.78 at 2, and 0.44 at 3 (under 0.95)",
        by_key(found, "ε = "),
        every([found["1"].within(0.99), found["3"].within(high=0.95)]),
    )


def losses(results: Results) -> Claim:
    found = estimates(results["losses"], "final_uniform")
    return Claim(
        "losses",
        "Square, cross-entropy and squentropy losses all learn it.",
        "Uniform accuracy within 0.03 of 0.908, 0.924 and 0.916",
        by_key(found),
        every(
            found[loss].within(value - 0.03, value + 0.03)
            for loss, value in REPORTED_ACCURACY.items()
        ),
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

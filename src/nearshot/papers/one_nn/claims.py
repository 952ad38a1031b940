"""What is claimed, with each tolerance."""

import numpy as np

from nearshot.papers.claims import Claim, Estimate, by_key, estimates, every, exactly
from nearshot.papers.paper import Results


def learns(results: Results) -> Claim:
    agreement = Estimate.of(results["adam"]["final_uniform"])
    with_sgd = [
        found.mean for found in estimates(results["random_start"], "final_uniform").values()
    ]
    return Claim(
        "learns-1nn",
        "From a random start, the layer learns one-nearest-neighbour.",
        "Agreement with 1-NN on uniform prompts of 0.97 or more, with Adam",
        f"{agreement} (SGD on 10,000 prompts: {min(with_sgd):.3f} to {max(with_sgd):.3f})",
        agreement.within(0.97),
    )


def shift(results: Results) -> Claim:
    found = estimates(results["random_start"], "final_shifted")
    error = max(e.mean for e in estimates(results["random_start"], "shifted_error").values())
    return Claim(
        "shift",
        "Trained by SGD from a random start, it is still 1-NN under a shift.",
        "Agreement on shifted prompts of 0.999 or more, for each N and d",
        f"{by_key(found, style='.4f')}. With normal labels, squared error is at most {error:.4f}",
        every(estimate.within(0.999) for estimate in found.values()),
    )


def family(results: Results) -> Claim:
    worst = max(results["family"].values())
    return Claim(
        "family-is-invariant",
        "The population gradient keeps W on diag(ξ₁I, 0, −ξ₂).",
        "Each of 300 entries of the sampled gradient within 4.5 standard errors of the family's",
        f"The farthest is {worst:.1f} standard errors away",
        exactly(worst < 4.5),
    )


def flow(results: Results) -> Claim:
    run, predicted = results["paper_start"]["exact"], results["paper_start"]["flow"][-1]
    ratios = {
        name: Estimate.of(np.divide(run[f"final_xi{i + 1}"], predicted[i] or np.nan))
        for i, name in enumerate(["ξ₁", "ξ₂"])
    }
    return Claim(
        "flow-predicts-sgd",
        "The two-scalar gradient flow predicts SGD on the whole matrix (our addition).",
        "Final ξ₁ and ξ₂ between 0.95 and 1.05 times the flow's",
        by_key(ratios),
        every(ratio.within(0.95, 1.05) for ratio in ratios.values()),
    )


def not_convex(results: Results) -> Claim:
    loss = np.array(results["landscape"]["loss"])
    excess = max(-np.diff(loss, 2, axis=axis).min() / 2 for axis in (0, 1))
    return Claim(
        "not-convex",
        "The loss in (ξ₁, ξ₂) is not convex, at d = N = 4.",
        "A midpoint more than 0.0001 above its chord",
        f"{excess:.4f} above",
        exactly(excess > 1e-4),
    )


def rate(results: Results) -> Claim:
    steps = np.array(results["long_flow"]["steps"])
    loss = np.array(results["long_flow"]["50"]["loss"])
    late = steps >= steps[-1] / 1e4
    power = np.polyfit(np.log(steps[late]), np.log(loss[late]), 1)[0]
    return Claim(
        "rate",
        "The loss goes to zero at least as fast as 1/log t.",
        "Loss × log t falls throughout the flow's last four decades",
        f"The loss falls as t to the power {power:.2f}, to {loss[-1]:.4f} at {steps[-1]:,.0f} "
        "steps",
        exactly((np.diff(loss[late] * np.log(steps[late])) < 0).all()),
    )


def xi_ratio(results: Results) -> Claim:
    found = results["long_flow"]
    xi1, xi2 = np.array(found["50"]["xi"]).T
    broken = np.flatnonzero(xi1 > 7 / 15 * xi2)
    since = f"; above 7/15 from about step {found['steps'][broken[0]]:,.0f}" if broken.size else ""
    return Claim(
        "xi-ratio",
        f"ξ₁ ≤ (7/15)ξ₂ throughout, when σ is large enough (here {found['least_sigma']:.1f}).",
        "ξ₁/ξ₂ at most 0.467 along the flow from σ = 50",
        f"ξ₁/ξ₂ reaches {(xi1 / xi2).max():.2f}{since}",
        exactly(not broken.size),
    )


ALL = (learns, shift, family, flow, not_convex, rate, xi_ratio)

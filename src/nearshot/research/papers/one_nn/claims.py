"""What is claimed, with each tolerance."""

import numpy as np

from nearshot.research.papers.claims import (
    Claim,
    Estimate,
    by_key,
    estimates,
    every,
    exactly,
    pick,
    trained,
)
from nearshot.research.papers.paper import Results


def learns(results: Results) -> Claim:
    found = pick(results["random_start"], "final_uniform")
    return Claim(
        "learns-1nn",
        "Trained by SGD on 10,000 prompts, from a random start, the layer learns 1-NN.",
        "Agreement with 1-NN on uniform prompts of 0.97 or more, for each N and d",
        by_key(trained(found)),
        every(estimate.within(0.97) for estimate in trained(found).values()),
        found,
    )


def learns_with_adam(results: Results) -> Claim:
    found = results["adam"]["final_uniform"]
    agreement = Estimate.of(found["trained"])
    return Claim(
        "learns-1nn-adam",
        "Trained by Adam on fresh prompts, it learns 1-NN (our addition).",
        "The same agreement, at N = 16 and d = 8",
        f"{agreement}",
        agreement.within(0.97),
        {"": found},
    )


def shift(results: Results) -> Claim:
    found = pick(results["random_start"], "final_shifted")
    least = min(trained(found).values())
    error = max(e.mean for e in estimates(results["random_start"], "normal_error").values())
    return Claim(
        "shift",
        "Trained by SGD from a random start, it is still 1-NN under a shift.",
        "Agreement on shifted prompts of 0.999 or more, for each N and d",
        f"At least {least:.4f}. With normal labels, squared error is at most {error:.4f}",
        every(estimate.within(0.999) for estimate in trained(found).values()),
        found,
    )


def shift_rate(results: Results) -> Claim:
    """The paper gives an upper bound, so a fall that is faster than any power bears it out."""
    run, flow = results["paper_start"]["exact"], results["long_flow"]
    steps = np.array(run["steps"])
    late = steps >= steps[-1] / 10
    errors = np.array(run["shifted_error"])[:, late].T
    power = Estimate.of(np.polyfit(np.log(steps[late]), np.log(errors), 1)[0])
    decades = np.log10(flow["steps"][-1]) - np.arange(4, -1, -1)
    powers = np.diff(np.interp(decades, *np.log10([flow["steps"], flow["3"]["shifted_error"]])))
    return Claim(
        "shift-rate",
        "From the paper's start, the error under a shift falls at least as fast as a power of t.",
        "A slope under −0.1, of log squared error on log t: over the last decade of SGD, and in "
        "each of the flow's last four",
        f"SGD: {power:.2f}, to an error of {errors[-1].mean():.4f}. The flow: "
        f"{', '.join(f'{one:.1f}' for one in powers)}",
        every([power.within(high=-0.1), exactly((powers < -0.1).all())]),
        {"": run["final_shifted"]},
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
        name: Estimate.of(np.array(run[f"xi{i + 1}"])[:, -1] / (predicted[i] or np.nan))
        for i, name in enumerate(["ξ₁", "ξ₂"])
    }
    return Claim(
        "flow-predicts-sgd",
        "The two-scalar gradient flow predicts SGD on the whole matrix (our addition).",
        "Final ξ₁ and ξ₂ between 0.95 and 1.05 times the flow's",
        by_key(ratios),
        every(ratio.within(0.95, 1.05) for ratio in ratios.values()),
        {"": run["final_uniform"]},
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


ALL = (learns, learns_with_adam, shift, shift_rate, family, flow, not_convex, rate, xi_ratio)

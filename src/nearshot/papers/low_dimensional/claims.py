"""What is claimed, with each tolerance. Errors are squared, on labels of variance about 1."""

from typing import Any

import numpy as np

from nearshot.papers.claims import Claim, Estimate, by_key, estimates, every, gain
from nearshot.papers.paper import Results

_MAIN = "d = 32, r = 2"


def _of_rank_two(found: dict[str, Any]) -> dict[str, Any]:
    return {name.split(",")[0]: value for name, value in found.items() if name.endswith("r = 2")}


def _at_128(risks: dict[str, Any]) -> list[float]:
    return list(risks["128"]["squared"])


def alignment(results: Results) -> Claim:
    runs = _of_rank_two(results["algorithm_one"])
    after = estimates(runs, "after")
    return Claim(
        "alignment",
        "One gradient step aligns the MLP's weights with the subspace.",
        "85% or more of their energy in it, at r = 2",
        f"{by_key(after)}. Before: "
        f"{', '.join(f'{e.mean:.2f}' for e in estimates(runs, 'before').values())}",
        every(estimate.within(0.85) for estimate in after.values()),
    )


def independent_of_dimension(results: Results) -> Claim:
    runs = _of_rank_two(results["algorithm_one"])
    errors = {name: Estimate.of(_at_128(run["risk"])) for name, run in runs.items()}
    without = ", ".join(f"{e.mean:.2f}" for e in estimates(runs, "without_step").values())
    return Claim(
        "independent-of-d",
        "The prompt length needed depends on r, and not on d.",
        "Error under 0.2 at N = 128 and r = 2, for each d",
        f"{by_key(errors)}. Without the gradient step: {without}",
        every(error.within(high=0.2) for error in errors.values()),
    )


def beats_kernel_ridge(results: Results) -> Claim:
    ours = _at_128(results["algorithm_one"][_MAIN]["risk"])
    theirs = _at_128(results["baselines"][_MAIN]["kernel ridge"])
    return Claim(
        "beats-kernel-ridge",
        "It beats tuned kernel ridge regression on the prompt.",
        "Under a quarter of its error, at d = 32, r = 2 and N = 128",
        f"{Estimate.of(ours)} against {Estimate.of(theirs)}",
        Estimate.of(np.divide(ours, theirs)).within(high=0.25),
    )


def baselines_need_more(results: Results) -> Claim:
    found = _of_rank_two(results["baselines"])
    errors = {
        name: [_at_128(found[d][name]) for d in ("d = 16", "d = 64")] for name in found["d = 16"]
    }
    return Claim(
        "baselines-depend-on-d",
        "Kernel ridge and a two-layer network, fitted on the prompt, get worse as d grows.",
        "At N = 128, error higher by over 0.1 at d = 64 than at 16",
        "; ".join(
            f"{name}: {Estimate.of(a)} → {Estimate.of(b)}" for name, (a, b) in errors.items()
        ),
        every(gain(large, small).within(0.1) for small, large in errors.values()),
    )


def joint_training(results: Results) -> Claim:
    share, error = (np.array(results["joint_training"][name]) for name in ("alignment", "error"))
    return Claim(
        "joint-training",
        "Many steps of SGD on all the weights align them too.",
        "Over half of the energy in the subspace, at d = 32 and r = 2",
        f"From {share[:, 0].mean():.2f} to {Estimate.of(share[:, -1])}, with error "
        f"{Estimate.of(error[:, -1])}",
        Estimate.of(share[:, -1]).within(0.5),
    )


def transformer(results: Results) -> Claim:
    ours = Estimate.of(_at_128(results["transformer"][_MAIN]))
    best = min(np.mean(_at_128(risks)) for risks in results["baselines"][_MAIN].values())
    of_rank_two = _of_rank_two(results["transformer"])
    errors = {name: Estimate.of(_at_128(risks)) for name, risks in of_rank_two.items()}
    return Claim(
        "transformer",
        "A plain transformer shows the same separation.",
        "Under half of the better baseline's error, at d = 32, r = 2 and N = 128",
        f"{by_key(errors)}. The better baseline at d = 32: {best:.3f}",
        ours.within(high=best / 2),
    )


ALL = (
    alignment,
    independent_of_dimension,
    beats_kernel_ridge,
    baselines_need_more,
    joint_training,
    transformer,
)

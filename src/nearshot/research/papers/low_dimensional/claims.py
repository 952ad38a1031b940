"""What is claimed, with each tolerance. Errors are squared, on labels of variance about 1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearshot.research.papers.claims import (
    Claim,
    Estimate,
    Verdict,
    by_key,
    estimates,
    every,
    gain,
    pick,
    trained,
)
from nearshot.research.papers.paper import Results

_MAIN, _WIDER = "d = 32, r = 2", "d = 32, r = 4"
ENOUGH = 0.4
"""The error for which the length needed is measured."""


def _of_rank_two(found: dict[str, Any]) -> dict[str, Any]:
    return {name.split(",")[0]: value for name, value in found.items() if name.endswith("r = 2")}


def _at_128(risks: dict[str, Any]) -> list[float]:
    return list(risks["128"]["squared"])


def length_needed(risks: dict[str, Any]) -> NDArray[np.float64]:
    """For each seed, between the lengths tried on logarithmic scales. Infinite if none does."""
    lengths = np.log(list(map(float, risks)))
    errors = np.log([risk["squared"] for risk in risks.values()]).T
    return np.exp(
        [
            np.interp(-np.log(ENOUGH), np.maximum.accumulate(-e), lengths, right=np.inf)
            for e in errors
        ]
    )


def _spell_length(risks: dict[str, Any]) -> str:
    if not np.isfinite(needed := length_needed(risks)).all():
        return f"over {int(list(risks)[-1]):,}"
    mean, error = Estimate.of(np.log(needed))
    return "{:.0f} ({:.0f} to {:.0f})".format(*np.exp([mean, mean - error, mean + error]))


def _ignores_dimension(risks: dict[str, Any]) -> Verdict:
    if not {"d = 16", "d = 64"} <= risks.keys():
        return "inconclusive"
    small, large = lengths = np.log2([length_needed(risks[dim]) for dim in ("d = 16", "d = 64")])
    return gain(large, small).within(high=1) if np.isfinite(lengths).all() else "fails"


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
        pick(runs, "squared"),
    )


def independent_of_dimension(results: Results) -> Claim:
    runs = results["algorithm_one"]
    risks = pick(runs, "risk")
    usual, wider = (length_needed(risks[name]) for name in (_MAIN, _WIDER))
    verdict: Verdict = "fails"
    if np.isfinite(usual).all():
        # A length that was never reached is at least the longest tried.
        wider = np.minimum(wider, int(list(risks[_WIDER])[-1]))
        by_rank = gain(np.log2(wider), np.log2(usual)).within(1)
        verdict = every([by_rank, _ignores_dimension(_of_rank_two(risks))])
    return Claim(
        "independent-of-d",
        "The prompt length needed depends on r, and not on d.",
        f"The N needed for an error of {ENOUGH} less than doubles from d = 16 to 64, and more than "
        "doubles from r = 2 to 4",
        "; ".join(f"{name}: {_spell_length(risk)}" for name, risk in risks.items()),
        verdict,
        pick(_of_rank_two(runs), "squared"),
    )


def beats_kernel_ridge(results: Results) -> Claim:
    found = results["algorithm_one"][_MAIN]["squared"]
    ours, theirs = found["trained"], _at_128(results["baselines"][_MAIN]["kernel ridge"])
    return Claim(
        "beats-kernel-ridge",
        "It beats tuned kernel ridge regression on the prompt.",
        "Under a quarter of its error, at d = 32, r = 2 and N = 128",
        f"{Estimate.of(ours)} against {Estimate.of(theirs)}",
        Estimate.of(np.divide(ours, theirs)).within(high=0.25),
        {"": found},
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
        {"": results["joint_training"]["squared"]},
    )


def transformer(results: Results) -> Claim:
    words = (
        "A plain transformer, with no MLP before its first attention, shows the same separation."
    )
    return _separates(results, "transformer", "transformer", words)


def transformer_with_mlp(results: Results) -> Claim:
    words = "So does one with an MLP first, as in the paper's own model (our addition)."
    return _separates(results, "transformer_with_mlp", "transformer-with-mlp", words)


def _separates(results: Results, experiment: str, name: str, words: str) -> Claim:
    found = pick(_of_rank_two(results[experiment]), "squared")
    rivals = {
        dim: min(np.mean(_at_128(risks)) for risks in methods.values())
        for dim, methods in _of_rank_two(results["baselines"]).items()
        if dim in found
    }
    risks = pick(_of_rank_two(results[experiment]), "risk")
    verdicts = [ours.within(high=rivals[dim] / 2) for dim, ours in trained(found).items()]
    return Claim(
        name,
        words,
        "At r = 2, under half of the better baseline's error at N = 128 for each d; and the N "
        f"needed for an error of {ENOUGH} less than doubles from d = 16 to 64",
        f"{by_key(trained(found))}. The better baseline: "
        f"{', '.join(f'{error:.3f}' for error in rivals.values())}. The N needed: "
        f"{', '.join(map(_spell_length, risks.values()))}",
        every([*verdicts, _ignores_dimension(risks)]),
        found,
    )


ALL = (
    alignment,
    independent_of_dimension,
    beats_kernel_ridge,
    baselines_need_more,
    joint_training,
    transformer,
    transformer_with_mlp,
)

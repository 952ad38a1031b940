"""The rules that decide which candidate algorithm, if any, a model is said to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from torch import Tensor

from nearshot.research.analysis.candidates import TRIVIAL_CANDIDATES, fit_candidates
from nearshot.research.analysis.fitting import Candidate, Imitation, ImitationTarget
from nearshot.research.analysis.probes import LOWER_QUANTILE, UPPER_QUANTILE, Bootstrapped, Probe

_AS_GOOD_RATIO = 1.3
"""A candidate is as good as the best unless it clearly misses over this many times as much."""
_NEGLIGIBLE_EXCESS = 1e-7
_LEAST_GAIN_OVER_SPECIAL_CASE = 0.05
"""What a candidate must explain beyond its own special case, as a share of the tolerance."""
_LEAST_SHARE_WITHIN_PROMPTS = 0.01
"""Predictions ignore the query if at most this share of their variance lies within prompts."""
_TRIVIAL_WORTH_MENTIONING = 0.9
"""The verdict mentions the trivial candidates if one misses less than this share."""


@dataclass(frozen=True)
class Ranking:
    """Candidate algorithms fitted to one model, with how much of its behaviour each one misses.

    The probe called "predictions" decides which candidates fit. Others can only break a tie.
    """

    imitations: dict[str, Imitation]
    """Each fitted candidate by name, the simplest first."""
    unexplained_shares: dict[str, dict[str, Bootstrapped]]
    """The share of the model's responses that is missed: by candidate, and then by probe."""
    special_cases: dict[str, Sequence[str]]
    """For each candidate, the candidates that are special cases of it."""
    tolerance: float
    """The largest share that a candidate may miss and still fit."""
    ignoring_query: set[str]
    """Learning algorithms that imitate the model best at settings where they ignore the query."""
    flat_probes: set[str]
    """The probes on which the model's responses hardly vary."""

    @classmethod
    def fit(
        cls,
        candidates: list[Candidate],
        target: ImitationTarget,
        probes: Mapping[str, Probe],
        tolerance: float,
    ) -> "Ranking":
        """Tune each candidate algorithm to imitate a model, and score how well it does.

        `target` holds the prompts and the model's predictions to fit to. `probes` are separate
        measurements of the model to score on, by name. `tolerance` is the largest share of the
        variance of the one named "predictions" that a candidate may leave unexplained and still
        count as a match.
        """
        imitations = fit_candidates(candidates, target)
        unexplained_shares = {
            name: {key: probe.unexplained_by(imitation.predict) for key, probe in probes.items()}
            for name, imitation in imitations.items()
        }
        using_inputs = {candidate.name for candidate in candidates if candidate.uses_inputs}
        ignoring_query = {
            name
            for name in using_inputs
            if _ignores_query(imitations[name].predict(target.episode))
        }
        return cls(
            imitations=imitations,
            unexplained_shares=unexplained_shares,
            special_cases={candidate.name: candidate.special_cases for candidate in candidates},
            tolerance=tolerance,
            ignoring_query=ignoring_query,
            flat_probes={key for key, probe in probes.items() if probe.is_flat},
        )

    def unexplained_share(self, name: str, probe: str = "predictions") -> float:
        """Return 1 − R² between the model's responses and those of the algorithm `name`.

        `probe` names the measurement that is compared, such as "predictions", or "sensitivity" to a
        changed label.
        """
        return float(self.unexplained_shares[name][probe][0])

    @property
    def best_trivial(self) -> str:
        """Return "constant" or "mean", whichever better imitates the model's predictions.

        These are the trivial algorithms, which predict one fixed value, or each prompt's mean
        label.
        """
        return min(TRIVIAL_CANDIDATES, key=self.unexplained_share)

    def relative_to_trivial(self, name: str) -> Bootstrapped:
        """Return the algorithm `name`'s error in imitating the model, over a trivial one's.

        The error is the share of the variance of the model's predictions that is left unexplained.
        The trivial algorithm is the better of a constant and each prompt's mean label. The ratio is
        followed by its bootstrap replicates.
        """
        missed = self.unexplained_shares[name]["predictions"]
        missed_by_trivial = self.unexplained_shares[self.best_trivial]["predictions"]
        return (missed + 1e-300) / (missed_by_trivial + 1e-300)

    def is_within_tolerance(self, name: str) -> bool:
        """Return whether the algorithm `name` imitates the model well enough to count as a match.

        It may leave at most the share `tolerance` of the predictions' variance unexplained. Unless
        it is itself a constant or the mean label, it may also leave at most that share of what the
        better of those two leaves.
        """
        is_close = self.unexplained_share(name) <= self.tolerance
        if name in TRIVIAL_CANDIDATES:
            return bool(is_close)
        return bool(is_close and self.relative_to_trivial(name)[0] <= self.tolerance)

    @property
    def nearest(self) -> str:
        """Return the name of the algorithm that best imitates the model, however poorly.

        Algorithms that at their fitted settings only mimic a simpler one are passed over.
        """
        return min(self._keep_eligible(list(self.imitations)), key=self.unexplained_share)

    @cached_property
    def winners(self) -> list[str]:
        """Return the names of the algorithms that imitate the model best, the simplest first.

        Each is within the tolerance, and not clearly worse than the best. The first is the
        algorithm that the model is said to run. If none is close enough the list is empty, or
        ["constant"] if the model's predictions hardly vary.
        """
        names = [name for name in self.imitations if self.is_within_tolerance(name)]
        names = self._keep_eligible(names)
        if not names:
            return ["constant"] if "predictions" in self.flat_probes else []
        names = self._drop_clearly_worse(names, "predictions")
        # Shifted prompts break a tie only if some candidate explains the model there too.
        explains_shifted = any(
            self.unexplained_share(name, "predictions_shifted") <= self.tolerance / 10
            for name in names
            if "predictions_shifted" in self.unexplained_shares[name]
        )
        if explains_shifted:
            names = self._drop_clearly_worse(names, "predictions_shifted")
        return names

    def _drop_clearly_worse(self, names: list[str], probe: str) -> list[str]:
        """Return `names` without the algorithms that imitate the model clearly worse than the best.

        `probe` names the measurement to compare on. An algorithm is dropped if the bootstrap shows
        that it leaves over 1.3 times as much variance unexplained as the best of `names`.
        """
        best = min(names, key=lambda name: self.unexplained_share(name, probe))
        allowed = _AS_GOOD_RATIO * self.unexplained_shares[best][probe][1:]
        kept = []
        for name in names:
            excess = self.unexplained_shares[name][probe][1:] - allowed
            if np.quantile(excess, LOWER_QUANTILE) <= _NEGLIGIBLE_EXCESS:
                kept.append(name)
        return kept

    def _keep_eligible(self, names: list[str]) -> list[str]:
        """Return `names` without the candidates that only mimic a simpler algorithm.

        A candidate is an algorithm that was fitted to imitate a model. It is dropped if it should
        use the inputs but its fitted predictions ignore the query. It is also dropped if it
        explains at most 5% of `tolerance` more than a special case of itself among `names`, as the
        mean label is of k-NN.
        """
        names = [name for name in names if name not in self.ignoring_query]
        least_gain = _LEAST_GAIN_OVER_SPECIAL_CASE * self.tolerance
        eligible = []
        for name in names:
            gains = [
                self.unexplained_share(special_case) - self.unexplained_share(name)
                for special_case in self.special_cases[name]
                if special_case in names
            ]
            if not any(gain <= least_gain for gain in gains):
                eligible.append(name)
        return eligible

    def describe(self, name: str) -> str:
        """Return a candidate's name with its fitted settings, as in "ridge (alpha = 3)"."""
        settings = _format_settings(self.imitations[name].settings)
        return f"{name} ({settings})" if settings else name

    def agreement_table(self) -> pl.DataFrame:
        """Return a table of each algorithm's fitted settings and R² with the model, best first.

        Each measurement of the model, such as "predictions", has a column for R², and two more,
        ending in `_low` and `_high`, for its 95% interval. So has `beyond_trivial`, the share
        explained of the variance that a constant or the mean label leaves.
        """
        rows = []
        for name, by_probe in self.unexplained_shares.items():
            row: dict[str, object] = {
                "candidate": name,
                "settings": _format_settings(self.imitations[name].settings),
            }
            measures = by_probe | {"beyond_trivial": self.relative_to_trivial(name)}
            for measure, missed in measures.items():
                low, high = 1 - np.quantile(missed[1:], [UPPER_QUANTILE, LOWER_QUANTILE])
                row |= {measure: 1 - missed[0], f"{measure}_low": low, f"{measure}_high": high}
            rows.append(row)
        return pl.DataFrame(rows).sort("predictions", descending=True, maintain_order=True)

    def verdict(self) -> str:
        """Return text that says which algorithm the model acts as, and how closely.

        If none is close enough, the text says so and describes the nearest.
        """
        if not self.winners:
            name = self.nearest
            return (
                f"None of the candidates fits. The nearest, {self.describe(name)}, "
                f"{self._describe_agreement(name)}. A name takes {100 * (1 - self.tolerance):.4g}%."
            )
        name = self.winners[0]
        if name == "constant":
            return f"The model acts as {self.describe(name)}: its answers hardly vary, if at all."
        return f"The model acts as {self.describe(name)}, which {self._describe_agreement(name)}."

    def _describe_agreement(self, name: str) -> str:
        """Return a clause, "explains …", on how well the algorithm `name` imitates the model.

        It gives the share explained of the variance of the model's predictions. If `name` is not a
        constant or the mean label, and one of those misses under `_TRIVIAL_WORTH_MENTIONING` of
        that, it adds the share explained of the remainder.
        """
        explained = max(0, 1 - self.unexplained_share(name))
        clause = f"explains {explained:.2%} of the variance of its answers"
        if (
            name not in TRIVIAL_CANDIDATES
            and self.unexplained_share(self.best_trivial) < _TRIVIAL_WORTH_MENTIONING
        ):
            beyond_trivial = max(0, 1 - self.relative_to_trivial(name)[0])
            clause += f", and {beyond_trivial:.2%} of what the prompt's mean label leaves"
        return clause


def _ignores_query(predictions: Tensor) -> bool:
    """Return whether predictions, (prompt, query, channel), hardly differ within a prompt.

    That means at most 1% of their variance lies within prompts. It is False if prompts have only
    one query, since there is then no way to tell.
    """
    if predictions.shape[1] <= 1:
        return False
    within_prompts = (predictions - predictions.mean(dim=1, keepdim=True)).square().sum()
    overall = (predictions - predictions.mean(dim=(0, 1), keepdim=True)).square().sum()
    return bool(within_prompts <= _LEAST_SHARE_WITHIN_PROMPTS * overall)


def _format_settings(settings: Mapping[str, float]) -> str:
    """Return settings as text, to three significant figures: "steps = 2, scale = 1.5"."""
    return ", ".join(f"{name} = {value:.3g}" for name, value in settings.items())

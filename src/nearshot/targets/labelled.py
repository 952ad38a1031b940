"""What the targets that have labels share: their names in words, and their confidence."""

import re
import unicodedata
from collections.abc import Mapping
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from nearshot.core.scores import calibration_error
from nearshot.data.cells import spell
from nearshot.errors import InputError
from nearshot.targets.target import Array, ClassWeight, Target
from nearshot.wording import listing, quote


class Labels(Target):
    has_labels = True
    suspicion_threshold = -0.05

    def class_phrases(self, descriptions: Mapping[Any, str]) -> list[str]:
        found = []
        for label in self.labels.tolist():
            name, description = _in_words(spell(label)), descriptions.get(label)
            is_word = isinstance(label, str) and _has_words(name)
            found.append(
                (f"{name}: " * is_word + description, True) if description else (name, is_word)
            )
        return (
            [phrase for phrase, _ in found]
            if 2 * sum(wordy for _, wordy in found) > len(found)
            else []
        )

    def class_weight_offset(self, counts: Tensor, class_weight: ClassWeight) -> Tensor:
        if isinstance(class_weight, Mapping):
            spelled = {spell(label): weight for label, weight in class_weight.items()}
            weights = [spelled.get(spell(label), 1) for label in self.labels.tolist()]
            return torch.tensor(weights, device=counts.device).double().clamp_min(1e-30).log()
        # A class with no example is already thought to be about as common as the others.
        relative = counts.double() * counts.count_nonzero() / counts.sum()
        return -relative.log().where(counts > 0, 0) * bool(class_weight)

    def _own_spellings(self, labels: set[Any]) -> dict[Any, Any]:
        """A file's labels are always text, though a model from Python may have numbers."""
        own = {spell(label): label for label in self.labels.tolist()}
        if self.labels.dtype.kind in "iuf":
            own = {str(c): int(c) for c in labels if re.fullmatch(r"-?\d{1,15}", str(c))} | own
        return {label: own.get(spell(label), label) for label in labels}

    def _unknown(self, label: Any) -> InputError:
        known = listing(self.labels.tolist())
        return InputError(f"{quote(label)} is not one of the classes: {known}.")

    def calibration_summary(self, right: Array, assessed: Mapping[str, Array]) -> dict[str, float]:
        error = calibration_error(confidence := assessed["confidence"], right)
        return {"mean_confidence": float(confidence.mean()), "calibration_error": error}

    def describe_suspect(
        self, truth: Any, predicted: Any, suspicion: float
    ) -> dict[str, Any] | None:
        chance = f"{-suspicion:.1%}" if -suspicion >= 0.001 else "under 0.1%"
        return None if predicted == truth else {"suggestion": predicted, "measure": chance}


def _in_words(label: str) -> str:
    """card_arrival and CardArrival are "card arrival". Vowel marks stay, and so do C++ and C#."""
    kept = "".join(c if c.isalnum() or _is_mark(c) or c in "+#" else " " for c in label)
    return re.sub(r" +|(?<=[a-z])(?=[A-Z])", " ", kept).strip().lower()


def _has_words(name: str) -> bool:
    """Two letters together, or one of a script such as Chinese."""
    runs = groupby(name, lambda c: c.isalpha() or _is_mark(c))
    words = ("".join(run) for are_letters, run in runs if are_letters)
    return any(len(word) > 1 or unicodedata.east_asian_width(word) == "W" for word in words)


def _is_mark(character: str) -> bool:
    return unicodedata.category(character).startswith("M")

"""What the kinds of target that have classes share: classes, sets of labels and ratings."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nearshot.core.scores import calibration_error
from nearshot.data.cells import format_cell, is_empty, replace_surrogates
from nearshot.data.output_columns import CONFIDENCE
from nearshot.errors import InputError
from nearshot.targets.coder import ClassWeight, Coder
from nearshot.targets.notation import Array, Notation
from nearshot.targets.scorer import Scorer
from nearshot.wording import format_list, quote

PYTHON_COLLECTIONS = (list, tuple, Set, np.ndarray)
"""The types in which a Python caller may give one row several labels."""


class LabelNotation(Notation):
    """The notation of values that are made of named classes."""

    def classes_in_entry(self, entry: Any) -> list[Any]:
        """Return one row's label, `entry`, as a list of classes, even if it is a single class."""
        return list(entry) if isinstance(entry, list) else [entry]

    def check_class_name(self, name: str) -> None:
        """Do nothing, since any `name` is allowed for a new class."""

    def check_new_labels(self, labels: Sequence[Any]) -> None:
        """Raise `InputError` if a label that would become a new class is a fraction, such as 2.7.

        That suggests that the caller meant a regression.
        """
        for label in labels:
            if isinstance(label, float) and not label.is_integer():
                raise InputError(f"{label} is not a class. For numbers, pass task='regression'.")


class LabelCoder(Coder):
    """A coder with one channel for each class."""

    def class_phrases(self, descriptions: Mapping[Any, str]) -> list[str]:
        """Return a phrase for each class, to embed: its name in words, and any description.

        `descriptions` maps labels to the user's descriptions. Names such as 1 or "B" say nothing,
        so a description replaces them, and the list is empty unless most classes have a description
        or a name in words.
        """
        entries = [(label, descriptions.get(label)) for label in self.labels.tolist()]
        phrases = [phrase_class(label, description) for label, description in entries]
        n_with_words = sum(
            bool(description) or _is_in_words(label) for label, description in entries
        )
        return phrases if 2 * n_with_words > len(phrases) else []

    def class_weight_offset(self, counts: Tensor, class_weight: ClassWeight) -> Tensor:
        """Return the log of each class's weight, to be added to its logit.

        `class_weight` maps labels to weights, which default to 1, or is None for equal ones. If it
        is "balanced", the weights are inverse to `counts`, each class's number of examples. A class
        with no example then has the weight 1.
        """
        if isinstance(class_weight, Mapping):
            by_spelling = {format_cell(label): weight for label, weight in class_weight.items()}
            weights = [by_spelling.get(format_cell(label), 1) for label in self.labels.tolist()]
            return torch.tensor(weights, device=counts.device).double().clamp_min(1e-30).log()
        if not class_weight:
            return torch.zeros_like(counts, dtype=torch.float64)
        # A class with no example is already thought to be about as common as the others.
        relative_counts = counts.double() * counts.count_nonzero() / counts.sum()
        return -relative_counts.log().where(counts > 0, 0)

    def _own_spellings(self, labels: set[Any]) -> dict[Any, Any]:
        """Map each of `labels` to the model's class that is written the same, such as "1" to 1.

        A file's labels are always text, though a model fitted in Python may have numbers. A label
        with no match maps to itself, or to an int if it is one and the classes are numbers.
        """
        by_spelling = {format_cell(label): label for label in self.labels.tolist()}
        if self.labels.dtype.kind in "iuf":
            integers = (label for label in labels if re.fullmatch(r"-?\d{1,15}", str(label)))
            by_spelling = {str(label): int(label) for label in integers} | by_spelling
        return {label: by_spelling.get(format_cell(label), label) for label in labels}

    def _unknown_label_error(self, label: Any) -> InputError:
        """Return the error for a label that is not among the classes."""
        known = format_list(self.labels.tolist())
        return InputError(f"{quote(label)} is not one of the classes: {known}.")


class LabelScorer(Scorer):
    """A scorer of predictions that are right or wrong, and that come with a confidence."""

    @property
    def suspicion_threshold(self) -> float:
        """Return minus the probability under which a label looks wrong."""
        return -0.05

    @classmethod
    def error_probabilities(
        cls, uncertainty: Mapping[str, Array], tolerance: float | None
    ) -> Array:
        """Return the probability that each prediction is wrong: 1 − `uncertainty["confidence"]`.

        `tolerance` is not used.
        """
        return 1 - uncertainty[CONFIDENCE].astype(float)

    @classmethod
    def typical_value(cls, y: Array) -> Array:
        """Return the commonest value, as an array of one. A tie goes to the first."""
        values = y.tolist()
        commonest, _ = Counter(values).most_common(1)[0]
        return y[[values.index(commonest)]]

    @classmethod
    def majority_confidence(cls, y: Array) -> float | None:
        """Return the commonest label's share of `y`, smoothed by Laplace's rule of succession."""
        votes = max(Counter(y.tolist()).values())
        return (votes + 1) / (len(y) + 2)

    def calibration_summary(self, right: Array, assessed: Mapping[str, Array]) -> dict[str, float]:
        """Return "mean_confidence" and "calibration_error", the expected calibration error.

        `right` says whether each prediction was right, and `assessed` has its "confidence".
        """
        confidence = assessed[CONFIDENCE]
        return {
            "mean_confidence": float(confidence.mean()),
            "calibration_error": calibration_error(confidence, right),
        }

    def describe_suspect(
        self, truth: Any, predicted: Any, suspicion: float
    ) -> dict[str, Any] | None:
        """Return an example's cells in the report's table of likely mislabels.

        "suggestion" is the label `predicted`, and "measure" is minus `suspicion`, as a percentage
        in text: the probability of the given label, `truth`, as `assess` adjusts it for rarity.
        Return None if the two labels are equal.
        """
        if predicted == truth:
            return None
        probability = -suspicion
        measure = f"{probability:.1%}" if probability >= 0.001 else "under 0.1%"
        return {"suggestion": predicted, "measure": measure}


def parse_python_class(label: Any) -> Any:
    """Return one class from a Python caller as plain text or a plain number, or refuse it."""
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, PYTHON_COLLECTIONS):
        raise InputError("For several labels a row, pass task='multilabel'.")
    if is_empty(label) or not isinstance(label, str | int | float):
        raise InputError(f"{quote(label)} is not a label. If you cannot tell, skip the row.")
    return replace_surrogates(label) if isinstance(label, str) else label


def phrase_class(label: object, description: str | None) -> str:
    """Return what an encoder reads of a class: its name in words, and then any description.

    A description replaces a name such as 1 or "B".
    """
    name = _split_into_words(format_cell(label))
    if not description:
        return name
    return f"{name}: {description}" if _is_in_words(label) else description


def _is_in_words(label: object) -> bool:
    """Return whether a class's label is a text with a word in it."""
    return isinstance(label, str) and _has_words(_split_into_words(label))


def _split_into_words(label: str) -> str:
    """Return a label as lower-case words: card_arrival and CardArrival are "card arrival".

    Vowel marks stay, and so do the signs in C++ and C#.
    """
    kept = "".join(c if c.isalnum() or _is_mark(c) or c in "+#" else " " for c in label)
    return re.sub(r" +|(?<=[a-z])(?=[A-Z])", " ", kept).strip().lower()


def _has_words(name: str) -> bool:
    """Return whether a class's name seems to hold a word, and is not just a code such as "A1".

    A word is two letters in a row, or a single character of a script such as Chinese.
    """
    runs = groupby(name, lambda character: character.isalpha() or _is_mark(character))
    words = ("".join(run) for are_letters, run in runs if are_letters)
    return any(len(word) > 1 or unicodedata.east_asian_width(word) == "W" for word in words)


def _is_mark(character: str) -> bool:
    """Return whether a character is a combining mark, such as an accent or a vowel sign."""
    return unicodedata.category(character).startswith("M")

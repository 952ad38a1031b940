"""Labels as the phrases that they stand for."""

import re
from collections.abc import Sequence
from typing import Any


def phrases(labels: Sequence[Any]) -> list[str] | None:
    """card_arrival and CardArrival are "card arrival". None if most labels hold no word."""
    if not all(isinstance(label, str) for label in labels):
        return None
    spaced = [re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", label).strip() for label in labels]
    wordy = sum(bool(re.search(r"[^\W\d]{2}", phrase)) for phrase in spaced)
    return [phrase.lower() for phrase in spaced] if 2 * wordy > len(labels) else None

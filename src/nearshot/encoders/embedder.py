"""Running the right encoder, and never again for an example that has been encoded."""

from typing import Any

import numpy as np

from nearshot.encoders.encoder import Encoder, Vector
from nearshot.encoders.image import image_encoder
from nearshot.encoders.text import text_encoder


class Embedder:
    """Serves one call: `known` holds earlier examples' vectors, and `used` gathers its own."""

    def __init__(self, device: str, known: dict[str, Vector] | None = None) -> None:
        self.device = device
        self.known = known or {}
        self.used: dict[str, Vector] = {}

    def encoder(self, kind: str, name: str) -> Encoder:
        return (
            text_encoder(name, self.device) if kind == "text" else image_encoder(name, self.device)
        )

    def embed(self, encoder: Encoder, items: dict[str, Any], contents: list[str]) -> Vector:
        self.used |= {content: self.known[content] for content in items if content in self.known}
        if new := {content: item for content, item in items.items() if content not in self.used}:
            self.used |= encoder.encode(new)
        return np.stack([self.used[content] for content in contents])

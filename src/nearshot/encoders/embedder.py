"""Running the right encoder, and never again for an example that has been encoded."""

import copy
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from nearshot.core.specs import Settings
from nearshot.encoders.catalogue import find_encoder
from nearshot.encoders.encoder import Encoder, Reading, Vector
from nearshot.errors import InputError
from nearshot.wording import quote


class EncoderIdentity(Settings):
    kind: Literal["text", "image"]
    name: str
    commit: str | None
    fingerprint: str
    reading: Reading


class Embedder:
    """Serves one call: `known` holds earlier examples' vectors, and `used` gathers its own."""

    def __init__(
        self, device: str, known: dict[str, Vector] | None = None, *, cache: bool = True
    ) -> None:
        self.device, self.cache = device, cache
        self.known = known or {}
        self.used: dict[str, Vector] = {}

    def identify(self, kind: Literal["text", "image"], name: str) -> EncoderIdentity:
        encoder = find_encoder(kind, name, self.device, None)
        files = encoder.files
        weights = {"commit": files.commit, "fingerprint": files.fingerprint}
        return EncoderIdentity(kind=kind, name=encoder.name, reading=encoder.reading, **weights)

    def encoder(self, identity: EncoderIdentity) -> Encoder:
        """The very weights that the examples were encoded with, even if the hub has newer ones."""
        for commit in dict.fromkeys([None, identity.commit]):
            encoder = find_encoder(identity.kind, identity.name, self.device, commit)
            if encoder.files.fingerprint == identity.fingerprint:
                if encoder.reading != identity.reading:
                    encoder = copy.copy(encoder)
                    encoder.reading = identity.reading
                return encoder
        raise InputError(
            f"The encoder {quote(identity.name, 200)} is another encoder than the one this was "
            "made with: its weights differ. Name no encoder, or a copy of the first."
        )

    def embed(
        self, identity: EncoderIdentity, contents: list[str], images: Mapping[str, Any], place: str
    ) -> dict[str, Vector]:
        """Each block's vectors for these texts or image digests. Known ones need no encoder."""
        self.used |= {content: self.known[content] for content in contents if content in self.known}
        if new := [content for content in contents if content not in self.used]:
            encoder = self.encoder(identity)
            encoder.review(new, place)
            items = {content: images.get(content, content) for content in new}
            self.used |= encoder.encode(items, self.cache)
        return identity.reading.split(np.array([self.used[content] for content in contents]))

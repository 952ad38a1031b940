"""Running the right encoder, and never again for an example that has been encoded."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from nearshot.core.specs import Settings
from nearshot.encoders.catalogue import text_encoder
from nearshot.encoders.encoder import Encoder, Vector
from nearshot.encoders.image import image_encoder
from nearshot.errors import InputError
from nearshot.wording import quote

_LOADERS = {"text": text_encoder, "image": image_encoder}


class EncoderIdentity(Settings):
    kind: Literal["text", "image"]
    name: str
    commit: str | None
    fingerprint: str


class Embedder:
    """Serves one call: `known` holds earlier examples' vectors, and `used` gathers its own."""

    def __init__(
        self, device: str, known: dict[str, Vector] | None = None, *, cache: bool = True
    ) -> None:
        self.device, self.cache = device, cache
        self.known = known or {}
        self.used: dict[str, Vector] = {}

    def identify(self, kind: Literal["text", "image"], name: str) -> EncoderIdentity:
        encoder = _LOADERS[kind](name, self.device, None)
        files = encoder.files
        return EncoderIdentity(
            kind=kind, name=encoder.name, commit=files.commit, fingerprint=files.fingerprint
        )

    def encoder(self, identity: EncoderIdentity) -> Encoder:
        """The very weights that the examples were encoded with, even if the hub has newer ones."""
        for commit in dict.fromkeys([None, identity.commit]):
            encoder = _LOADERS[identity.kind](identity.name, self.device, commit)
            if encoder.files.fingerprint == identity.fingerprint:
                return encoder
        raise InputError(
            f"The encoder {quote(identity.name, 200)} is another encoder than the one this was "
            "made with: its weights differ. Name no encoder, or a copy of the first."
        )

    def embed(
        self, identity: EncoderIdentity, contents: list[str], images: Mapping[str, Any], place: str
    ) -> Vector:
        """A vector for each text, or for each image's digest. Known ones need no encoder at all."""
        self.used |= {content: self.known[content] for content in contents if content in self.known}
        if new := [content for content in contents if content not in self.used]:
            encoder = self.encoder(identity)
            encoder.review(new, place)
            self.used |= encoder.encode(
                {content: images.get(content, content) for content in new}, self.cache
            )
        return np.stack([self.used[content] for content in contents])

"""Running the right encoder, and never again for an example that has been encoded."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from nearshot.core.specs import Settings
from nearshot.encoders.catalogue import find_encoder, is_on_disk
from nearshot.encoders.encoder import Encoder, Kind, Reading, Vector
from nearshot.encoders.everyday_texts import USUAL_TEXTS
from nearshot.encoders.review import review
from nearshot.errors import InputError
from nearshot.wording import quote

Known = dict[tuple[str, Reading], dict[str, Vector]]
"""By an encoder's key, and then by content."""
_SHORT_TEXT = 1000


class EncoderIdentity(Settings):
    kind: Kind
    name: str
    commit: str | None
    fingerprint: str
    reading: Reading

    @classmethod
    def of(cls, encoder: Encoder, reading: Reading) -> "EncoderIdentity":
        files = encoder.files
        return cls(
            kind=encoder.kind,
            name=encoder.name,
            commit=files.commit,
            fingerprint=files.fingerprint,
            reading=reading,
        )

    @property
    def key(self) -> tuple[str, Reading]:
        """The same wherever its files lie."""
        return self.fingerprint, self.reading


class Embedder:
    """Serves one call: `known` holds earlier examples' vectors, and `used` gathers its own."""

    def __init__(self, device: str, known: Known | None = None, *, cache: bool = True) -> None:
        self.device, self.cache = device, cache
        self.known = known or {}
        self.used: Known = {}

    @property
    def known_and_used(self) -> Known:
        return {key: self.known.get(key, {}) | used for key, used in self.used.items()}

    def encoder(self, identity: EncoderIdentity) -> Any:
        """The very model that the examples were encoded with, even if the hub has a newer one."""
        kind, name, pinned = identity.kind, identity.name, identity.commit
        pipeline, difference = identity.reading.pipeline, "weights"
        for commit in [pinned] if pinned and is_on_disk(kind, name, pinned) else [None, pinned]:
            encoder = find_encoder(kind, name, self.device, commit, identity.reading)
            if encoder.files.fingerprint == identity.fingerprint:
                # The width shows a truncation that the library would apply, whatever was saved.
                is_as_wide = identity.reading.blocks == encoder.reading.blocks
                if pipeline is None or (pipeline == encoder.reading.pipeline and is_as_wide):
                    return encoder
                difference = "pooling, length or dense layers"
        raise InputError(
            f"The encoder {quote(name, 200)} is another encoder than the one this was made with: "
            f"its {difference} differ. Name no encoder, or a copy of the first."
        )

    def embed(
        self,
        identities: Sequence[EncoderIdentity],
        contents: list[str],
        images: Mapping[str, Any],
        place: str | None = None,
    ) -> list[tuple[str, Vector]]:
        """Each encoder's named blocks for these texts or image digests. Known ones need no encoder.

        Texts that would be read badly are reported, if they have a `place`.
        """

        def blocks(identity: EncoderIdentity) -> Iterable[tuple[str, Vector]]:
            known, used = self.known.get(key := identity.key, {}), self.used.setdefault(key, {})
            used |= {content: known[content] for content in contents if content in known}
            if new := [content for content in contents if content not in used]:
                if place and identity is identities[0] and identity.kind == "text":
                    readers = [(self.encoder(i), i.reading) for i in identities if i.kind == "text"]
                    review(readers, new, place)
                items = {content: images.get(content, content) for content in new}
                used |= self.encoder(identity).encode(items, self.cache, identity.reading)
            vectors = np.array([used[content] for content in contents], np.float32)
            vectors = vectors if contents else np.empty((0, identity.reading.width), np.float32)
            return identity.reading.split(vectors).items()

        is_lone = len(contents) == 1 and len(contents[0]) < _SHORT_TEXT
        is_new = is_lone and any(contents[0] not in self.known.get(i.key, ()) for i in identities)
        if is_new and identities[1:] and all(one.kind == "text" for one in identities):
            from nearshot.core.cores import side_by_side  # It needs PyTorch.

            # One short text cannot share out the cores, but its encoders can.
            return list(chain.from_iterable(side_by_side(blocks, identities, np.inf)))
        return list(chain.from_iterable(map(blocks, identities)))

    def centre(self, identity: EncoderIdentity) -> tuple[float, ...]:
        """Its mean embedding of everyday texts or, if it is asked, its mean answer."""
        return _centre(self.encoder(identity), identity.reading, self.cache)


@lru_cache(maxsize=8)
def _centre(encoder: Encoder, reading: Reading, cached: bool) -> tuple[float, ...]:
    vectors = encoder.encode({text: text for text in USUAL_TEXTS}, cached, reading)
    mean = np.mean([vectors[text] for text in USUAL_TEXTS], axis=0, dtype=float)
    return tuple(
        reading.split(mean)["answer" if reading.choices else "embedding"].round(6).tolist()
    )

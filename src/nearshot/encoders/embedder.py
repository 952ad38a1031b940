"""Embedding texts and images with a fitted model's encoders, reusing the vectors already known."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, Self

import numpy as np

from nearshot.core.specs import Settings
from nearshot.encoders.catalogue import find_encoder, is_on_disk
from nearshot.encoders.encoder import Caption, Encoder, EncoderKind, Reading, Vector
from nearshot.encoders.everyday_texts import EVERYDAY_TEXTS
from nearshot.encoders.text_checks import report_unreadable_texts
from nearshot.errors import InputError
from nearshot.wording import quote

EncoderKey = tuple[str, Reading]
"""The digest of an encoder's weights, and its encoding settings, which decide every vector."""
VectorsByEncoder = dict[EncoderKey, dict[str, Vector]]
"""Vectors by their encoder's key, and then by content: a text, or an image's digest."""

INT8_SUFFIX = ":int8"
"""What follows an encoder's name or folder, to have it run in int8."""
_SHORT_TEXT_CHARACTERS = 1000
_CENTRE_DECIMALS = 6


class EncoderIdentity(Settings):
    """What a fitted model records about an encoder, to find it again and to know it is the same."""

    kind: EncoderKind
    name: str
    """The model's full name on the hub, or its folder's absolute path."""
    commit: str | None
    """Its revision on the hub. None for a folder."""
    fingerprint: str
    """The digest of its weights."""
    reading: Reading

    @classmethod
    def from_encoder(cls, encoder: Encoder, reading: Reading) -> Self:
        """Return the record by which a fitted model can find the loaded `encoder` again.

        It holds the encoder's name, revision and digest of weights, and `reading`, the encoding
        settings (prefix, pooling and so on) that it is to be used with.
        """
        return cls(
            kind=encoder.kind,
            name=encoder.name,
            commit=encoder.files.commit,
            fingerprint=encoder.files.fingerprint,
            reading=reading,
        )

    @property
    def key(self) -> EncoderKey:
        """Return the digest of the weights and the encoding settings, which decide every vector.

        The key leaves out the name, so it is the same for a copy of the encoder in another folder.
        """
        return self.fingerprint, self.reading

    @property
    def option_value(self) -> str:
        """Return the value of the option `encoder` that chooses this model in this precision."""
        return self.name + INT8_SUFFIX if self.reading.precision == "int8" else self.name


class Embedder:
    """A source of vectors for texts and images, which remembers those that it has given.

    It serves one fit or one prediction. `known` holds vectors that need no computing, usually those
    of a model's examples, by encoder and then by text or image digest. For any other content, an
    encoder is run on the PyTorch `device`. `cache` says whether to use the cache on disk.
    """

    def __init__(
        self, device: str, known: VectorsByEncoder | None = None, *, cache: bool = True
    ) -> None:
        self.device = device
        self.cache = cache
        self.known_vectors = known or {}
        self.used_vectors: VectorsByEncoder = {}
        """Every vector that `embed` has returned, whether it was known or computed."""

    @property
    def all_vectors(self) -> VectorsByEncoder:
        """Return the vectors that this embedder was created with, plus those it has computed.

        They are keyed by encoder, and then by text or image digest. Only the encoders that `embed`
        has been called with are included.
        """
        return {
            key: self.known_vectors.get(key, {}) | vectors
            for key, vectors in self.used_vectors.items()
        }

    def load_encoder(self, identity: EncoderIdentity) -> Any:
        """Load the very encoder that `identity` records, even if there is now a newer revision.

        The result is of the `Encoder` subclass for `identity.kind`. Raise `InputError` if the model
        of that name has other weights or other steps after its network, such as another pooling.
        """
        kind = identity.kind
        name = identity.name
        if identity.commit and is_on_disk(kind, name, identity.commit):
            commits: list[str | None] = [identity.commit]
        else:
            commits = [None, identity.commit]  # The main revision may have the same weights.

        difference = "weights"
        for commit in commits:
            encoder = find_encoder(kind, name, self.device, commit, identity.reading)
            if encoder.files.fingerprint != identity.fingerprint:
                continue
            if _can_reproduce(encoder, identity.reading):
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
        """Embed `contents` with each encoder in `identities`, and return (name, vectors) pairs.

        `contents` holds texts, or digests that are keys of `images`. There is a pair for each named
        part of each encoder's vector, such as "embedding", in the order of the encoders. Each array
        has the shape (len(contents), width). An encoder is not run if all its vectors are known.

        `place` says where the texts came from, such as "column 'text'". If it is given, the user
        gets notice of texts, new to the first encoder, that the encoders would read badly.
        """
        if not contents and identities and identities[0].kind == "image":
            # Only a vector shows how wide an image encoder's are. "" stands for a blank image.
            return [(name, vectors[:0]) for name, vectors in self.embed(identities, [""], {})]

        def embed_with(identity: EncoderIdentity) -> Iterable[tuple[str, Vector]]:
            """Embed the enclosing call's `contents` with the one encoder that `identity` records.

            `contents` are texts or image digests. A vector is made of named parts, such as
            "embedding" and "opening". Return a (part's name, array) pair for each, where the array
            is float32, (len(contents), part's width), in the order of `contents`. The encoder is
            run only on contents with no vector in `known_vectors` or `used_vectors`, and every
            vector is recorded in the latter. If the call has a `place` and this is its first
            encoder, the user is first warned of new texts that would be read badly.
            """
            known = self._find_known_vectors(identity)
            used = self.used_vectors.setdefault(identity.key, {})
            used |= {content: known[content] for content in contents if content in known}
            new_contents = [content for content in contents if content not in used]
            if new_contents:
                # One check covers all the encoders, so only the first of them makes it.
                if place and identity is identities[0] and identity.kind == "text":
                    self._check_texts(identities, new_contents, place)
                items = {content: images.get(content, content) for content in new_contents}
                used |= self.load_encoder(identity).encode(items, self.cache, identity.reading)
            if contents:
                vectors = np.array([used[content] for content in contents], np.float32)
            else:
                vectors = np.empty((0, identity.reading.width), np.float32)
            return identity.reading.split(vectors).items()

        if self._should_run_in_parallel(identities, contents):
            from nearshot.core.cores import parallel_map  # Importing it loads PyTorch.

            # The default's slower encoder comes last, so it is started first.
            outputs = list(parallel_map(embed_with, identities[::-1], np.inf))
            return list(chain.from_iterable(reversed(outputs)))
        return list(chain.from_iterable(map(embed_with, identities)))

    def embed_class_names(
        self, identities: Sequence[EncoderIdentity], names: list[str], widths: Sequence[int]
    ) -> list[tuple[str, Vector]]:
        """Embed the names of classes as `embed` does texts, also with encoders of images.

        Those are given a caption for each name. One that reads no captions gives zeros, as many as
        its entry in `widths`.
        """
        if identities[0].kind != "image":
            return self.embed(identities, names, {})
        blocks = []
        for identity, width in zip(identities, widths, strict=True):
            template = identity.reading.caption
            if not template:
                blocks.append(("embedding", np.zeros((len(names), width), np.float32)))
                continue
            captions = [Caption(template.replace("{}", name)) for name in names]
            # The prefix keeps a caption's key apart from any image's digest.
            keys = [f"caption: {caption.text}" for caption in captions]
            blocks += self.embed([identity], keys, dict(zip(keys, captions, strict=True)))
        return blocks

    def _find_known_vectors(self, identity: EncoderIdentity) -> dict[str, Vector]:
        """Return the vectors that this embedder was given for the encoder `identity`."""
        if identity.key in self.known_vectors or not identity.reading.caption:
            return self.known_vectors.get(identity.key, {})
        # A model from before SigLIP read captions has the same vectors of its images.
        uncaptioned = identity.reading.model_copy(update={"caption": ""})
        return self.known_vectors.get((identity.fingerprint, uncaptioned), {})

    def compute_centre(self, identity: EncoderIdentity) -> tuple[float, ...]:
        """Return the mean embedding of fixed everyday texts, by the encoder `identity` records.

        For an instruction-tuned model, return its mean probability of each class instead.
        """
        return _compute_centre(self.load_encoder(identity), identity.reading, self.cache)

    def _check_texts(
        self, identities: Sequence[EncoderIdentity], texts: list[str], place: str
    ) -> None:
        """Warn the user of `texts` that the text encoders among `identities` would read badly.

        Those are too long, in an unsupported language, or mostly unknown tokens. `place` says where
        the texts came from, such as "column 'text'".
        """
        text_encoders = [
            (self.load_encoder(identity), identity.reading)
            for identity in identities
            if identity.kind == "text"
        ]
        report_unreadable_texts(text_encoders, texts, place)

    def _should_run_in_parallel(
        self, identities: Sequence[EncoderIdentity], contents: list[str]
    ) -> bool:
        """Return whether to run the encoders in `identities` side by side, one on each core.

        That is so if `contents` is a single text of under 1,000 characters that some encoder has no
        known vector for, and there are several encoders, all for text. One short text is too little
        work for an encoder to share among the cores.
        """
        if len(contents) != 1 or len(contents[0]) >= _SHORT_TEXT_CHARACTERS:
            return False
        if len(identities) < 2 or any(identity.kind != "text" for identity in identities):
            return False
        return any(
            contents[0] not in self.known_vectors.get(identity.key, ()) for identity in identities
        )


def _can_reproduce(encoder: Encoder, reading: Reading) -> bool:
    """Return whether `encoder` can follow `reading`, a fitted model's encoding settings.

    The steps after the network (pooling, dense layers and so on) and the widths of the vector's
    parts are compared. If `reading` records no such steps, any encoder of its precision passes.
    """
    if reading.precision not in encoder.precisions:
        return False
    if reading.pipeline is None:
        return True
    # The widths reveal a truncation that sentence-transformers would apply, whatever was recorded.
    has_same_widths = reading.blocks == encoder.reading.blocks
    return reading.pipeline == encoder.reading.pipeline and has_same_widths


@lru_cache(maxsize=8)
def _compute_centre(encoder: Encoder, reading: Reading, use_cache: bool) -> tuple[float, ...]:
    """Return the encoder's mean embedding over a fixed set of everyday texts, rounded.

    `reading` holds the encoding settings. If they ask an instruction-tuned model to choose a class,
    the result is its mean probability of each class instead. `use_cache` allows the cache on disk.
    """
    vectors = encoder.encode({text: text for text in EVERYDAY_TEXTS}, use_cache, reading)
    mean = np.mean([vectors[text] for text in EVERYDAY_TEXTS], axis=0, dtype=float)
    block_name = "answer" if reading.choices else "embedding"
    return tuple(reading.split(mean)[block_name].round(_CENTRE_DECIMALS).tolist())

"""Every encoder. The first of a kind that accepts a name is used."""

from functools import lru_cache
from typing import Any

from nearshot.encoders.encoder import LOADING, Encoder
from nearshot.encoders.image import ImageEncoder
from nearshot.encoders.onnx_text import OnnxTextEncoder
from nearshot.encoders.sentence_transformer import SentenceTransformerEncoder

ENCODERS: list[type[Encoder]] = [OnnxTextEncoder, SentenceTransformerEncoder, ImageEncoder]


@lru_cache(maxsize=8)
def find_encoder(
    kind: str, name: str = "auto", device: str = "cpu", commit: str | None = None
) -> Any:
    with LOADING:
        return next(e for e in ENCODERS if e.kind == kind and e.accepts(name))(name, device, commit)

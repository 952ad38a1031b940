"""Every encoder."""

from functools import lru_cache
from pathlib import Path

from nearshot.encoders.onnx_text import _ONNX_FILE, DEFAULT_TEXT_ENCODER, OnnxTextEncoder
from nearshot.encoders.sentence_transformer import SentenceTransformerEncoder
from nearshot.encoders.text import TextEncoder


@lru_cache(maxsize=4)
def text_encoder(name: str, device: str, commit: str | None = None) -> TextEncoder:
    if name in ("auto", "all-MiniLM-L6-v2", DEFAULT_TEXT_ENCODER):
        return OnnxTextEncoder(DEFAULT_TEXT_ENCODER, commit)
    folder = Path(name).expanduser()
    if (folder / _ONNX_FILE).exists() and not any(folder.glob("*.safetensors")):
        return OnnxTextEncoder(name, commit)
    return SentenceTransformerEncoder(name, device, commit)

"""From an encoder's name to its files, and from its files to what runs them."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from nearshot.encoders import instructed
from nearshot.encoders.bert_text import BertTextEncoder, is_plain_bert
from nearshot.encoders.encoder import LOADING, Encoder, Reading
from nearshot.encoders.hub import Manifest, ModelFiles, locate, on_disk, unusable
from nearshot.encoders.image import (
    DINO_NAME,
    IN_A_SUBFOLDER,
    VISION,
    ImageEncoder,
    import_transformers,
)
from nearshot.encoders.onnx_text import MINILM_NAME, ONNX, OnnxTextEncoder, is_onnx
from nearshot.encoders.pipeline import SAFETENSORS, read_pipeline
from nearshot.encoders.sentence_transformer import SentenceTransformerEncoder

_SHORT_NAMES = {
    "text": dict.fromkeys(["auto", "fast", "all-MiniLM-L6-v2"], MINILM_NAME),
    "image": dict.fromkeys(["auto", "dinov2-small"], DINO_NAME),
}
_SEEN: set[tuple[str, str, str | None]] = set()


def full_name(kind: str, name: str) -> str:
    """Its name on the hub, or its folder's absolute path."""
    if name in _SHORT_NAMES.get(kind, ()):
        return _SHORT_NAMES[kind][name]
    if name and ((folder := Path(name).expanduser()).is_dir() or name.startswith((".", "~"))):
        return str(folder.resolve())
    return f"sentence-transformers/{name}" if kind == "text" and Path(name).name == name else name


def find_encoder(
    kind: str,
    name: str = "auto",
    device: str = "cpu",
    commit: str | None = None,
    saved: Reading | None = None,
) -> Any:
    """Load an encoder once, unless its folder changes. `saved` is how a fitted model reads it."""
    stamp = _stamp(name := full_name(kind, name))
    with LOADING:
        files = _located(kind, name, commit, stamp)
        is_format_1 = ignores_extras = False
        if saved and kind == "text":
            is_format_1 = saved.pipeline is None and files.weights != ONNX.weights
            lacks_extras = not saved.pipeline or saved.pipeline == saved.pipeline.without_extras()
            ignores_extras = lacks_extras and _has_extras(name, files, stamp)
        return _opened(kind, name, files, device, is_format_1, ignores_extras, stamp)


def find_files(kind: str, name: str) -> ModelFiles:
    with LOADING:
        return _located(kind, name := full_name(kind, name), None, _stamp(name))


def is_on_disk(kind: str, name: str, commit: str | None = None) -> bool:
    """Of a model on the hub."""
    if (wanted := (kind, name, commit)) not in _SEEN and on_disk(
        name, _manifest(kind, name), commit
    ):
        _SEEN.add(wanted)
    return wanted in _SEEN


def forget_encoders() -> None:
    _SEEN.clear()
    _located.cache_clear()
    _has_extras.cache_clear()
    _opened.cache_clear()


def _stamp(name: str) -> frozenset[tuple[Path, int, int]]:
    if not (folder := Path(name)).is_absolute():
        return frozenset()
    paths = filter(Path.is_file, [*folder.glob("*"), *folder.glob("*/*")])
    return frozenset((path, (found := path.stat()).st_mtime_ns, found.st_size) for path in paths)


def _manifest(kind: str, name: str) -> Manifest:
    if kind == "image":
        is_nested = name.startswith("sentence-transformers/") or Path(name, "0_CLIPModel").is_dir()
        return IN_A_SUBFOLDER if is_nested else VISION
    if kind == "instructed":
        return instructed.SEQ2SEQ
    return ONNX if name == MINILM_NAME or is_onnx(Path(name)) else SAFETENSORS


@lru_cache(maxsize=32)
def _located(kind: str, name: str, commit: str | None, _: object) -> ModelFiles:
    if kind != "text":  # Before a download that could not be used.
        import_transformers() if kind == "image" else instructed.import_transformers()
    return locate(name, _manifest(kind, name), commit)


@lru_cache(maxsize=32)
def _has_extras(name: str, files: ModelFiles, _: object) -> bool:
    pipeline = read_pipeline(name, files.folder)
    return pipeline != pipeline.without_extras()


@lru_cache(maxsize=8)
def _opened(
    kind: str,
    name: str,
    files: ModelFiles,
    device: str,
    is_format_1: bool,
    ignores_extras: bool,
    _: object,
) -> Encoder:
    if kind == "image":
        return ImageEncoder(name, files, device)
    if kind == "instructed":
        return instructed.InstructedEncoder(name, files, device)
    if files.weights == ONNX.weights:
        return OnnxTextEncoder(name, files, device, ignores_extras)
    pipeline = read_pipeline(name, files.folder)
    if ignores_extras:
        pipeline = pipeline.without_extras()
    try:
        is_native = not is_format_1 and is_plain_bert(pipeline, files.folder)
    except Exception as error:  # Whatever a stranger's files make their readers raise.
        raise unusable(name, error) from error
    runner = BertTextEncoder if is_native else SentenceTransformerEncoder
    return runner(name, files, device, pipeline)

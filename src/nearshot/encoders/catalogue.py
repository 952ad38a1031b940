"""The list of encoder classes, and the look-up from a model's name to a loaded encoder.

To add an encoder, write a subclass of `Encoder` in a file of its own, and add it to `ENCODERS`.
Nothing else here knows one class from another: each says for itself which files it needs
(`manifest_for`) and whether it can run the files that were found (`can_run`).
"""

from functools import lru_cache
from pathlib import Path
from typing import Any

from nearshot.encoders.bert_text import BertTextEncoder
from nearshot.encoders.encoder import LOADING, Encoder, Reading
from nearshot.encoders.hub import Manifest, ModelFiles, locate, on_disk
from nearshot.encoders.image import ImageEncoder
from nearshot.encoders.instructed import InstructedEncoder
from nearshot.encoders.onnx_text import OnnxTextEncoder
from nearshot.encoders.pipeline import Pipeline
from nearshot.encoders.sentence_transformer import SentenceTransformerEncoder

ENCODERS: list[type[Encoder]] = [
    OnnxTextEncoder,
    BertTextEncoder,
    SentenceTransformerEncoder,
    ImageEncoder,
    InstructedEncoder,
]
"""Within a kind, the first class that accepts a model runs it, and the last accepts any model."""
_SEEN: set[tuple[str, str, str | None]] = set()


def full_name(kind: str, name: str) -> str:
    """Its name on the hub, or its folder's absolute path."""
    for encoder_class in _classes_of(kind):
        if name in encoder_class.short_names:
            return encoder_class.short_names[name]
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
        encoder_class, pipeline = _chosen(kind, name, files, saved, stamp)
        return _opened(encoder_class, name, files, device, pipeline, stamp)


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
    _chosen.cache_clear()
    _opened.cache_clear()


def _classes_of(kind: str) -> list[type[Encoder]]:
    return [encoder_class for encoder_class in ENCODERS if encoder_class.kind == kind]


def _stamp(name: str) -> frozenset[tuple[Path, int, int]]:
    if not (folder := Path(name)).is_absolute():
        return frozenset()
    paths = filter(Path.is_file, [*folder.glob("*"), *folder.glob("*/*")])
    return frozenset((path, (found := path.stat()).st_mtime_ns, found.st_size) for path in paths)


def _manifest(kind: str, name: str) -> Manifest:
    manifests = (encoder_class.manifest_for(name) for encoder_class in _classes_of(kind))
    return next(filter(None, manifests))


@lru_cache(maxsize=32)
def _located(kind: str, name: str, commit: str | None, _: object) -> ModelFiles:
    manifest = _manifest(kind, name)
    if manifest.check_installed:  # Before a download that could not be used.
        manifest.check_installed()
    return locate(name, manifest, commit)


@lru_cache(maxsize=32)
def _chosen(
    kind: str, name: str, files: ModelFiles, reading: Reading | None, _: object
) -> tuple[type[Encoder], Pipeline]:
    chosen = next(one for one in _classes_of(kind) if one.can_run(name, files, reading))
    return chosen, chosen.pipeline_for(name, files, reading)


@lru_cache(maxsize=8)
def _opened(
    encoder_class: type[Encoder],
    name: str,
    files: ModelFiles,
    device: str,
    pipeline: Pipeline,
    _: object,
) -> Encoder:
    return encoder_class(name, files, device, pipeline)

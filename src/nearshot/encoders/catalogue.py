"""The list of encoder classes, and the look-up from a model's name to a loaded encoder.

To add an encoder, write a subclass of `Encoder` in a file of its own, and add it to `ENCODERS`.
Nothing else here knows one class from another: each says for itself which files it needs
(`manifest_for`), and whether it can run the files that were found (`can_run`).

A look-up has three steps, whose results are all remembered: locate the files, choose the class, and
load the model.
"""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal, overload

from nearshot.encoders.bert_text import BertTextEncoder
from nearshot.encoders.encoder import LOADING_LOCK, Encoder, Reading
from nearshot.encoders.hub import Manifest, ModelFiles, find_in_hub_cache, locate_model
from nearshot.encoders.image import ImageEncoder
from nearshot.encoders.instructed import InstructedEncoder
from nearshot.encoders.minilm import MiniLmEncoder
from nearshot.encoders.onnx_text import OnnxTextEncoder
from nearshot.encoders.pipeline import Pipeline
from nearshot.encoders.sentence_transformer import SentenceTransformerEncoder
from nearshot.encoders.siglip import SiglipEncoder
from nearshot.encoders.text import TextEncoder

ENCODERS: list[type[Encoder]] = [
    MiniLmEncoder,
    OnnxTextEncoder,
    BertTextEncoder,
    SentenceTransformerEncoder,
    SiglipEncoder,
    ImageEncoder,
    InstructedEncoder,
]
"""The classes that run models. Within a kind, the first that accepts a model runs it.

The last class of each kind accepts any model, so a new class goes before that one.
"""

_FolderStamp = frozenset[tuple[Path, int, int]]
"""Each file's path, time of change and size. As an argument, it expires a remembered result."""
_models_seen_on_disk: set[tuple[str, str, str | None]] = set()
"""The kind, name and commit of each model that `is_on_disk` has found."""


@dataclass(frozen=True)
class _Choice:
    """The class that is to run a model, and the pipeline to build it with."""

    encoder_class: type[Encoder]
    pipeline: Pipeline


def resolve_name(kind: str, name: str) -> str:
    """Return the full Hugging Face name, or the absolute folder path, that `name` stands for.

    `kind` is the type of encoder: "text", "image" or "instructed". `name` may be an alias such as
    "auto", a folder, or a name on the hub. A text model's name with no owner is taken to be one of
    sentence-transformers' own.
    """
    for encoder_class in _classes_of_kind(kind):
        if name in encoder_class.short_names:
            return encoder_class.short_names[name]
    folder = Path(name).expanduser()
    if name and (folder.is_dir() or name.startswith((".", "~"))):
        return str(folder.resolve())
    has_no_owner = Path(name).name == name
    if kind == "text" and has_no_owner:
        return f"sentence-transformers/{name}"
    return name


@overload
def find_encoder(kind: Literal["text"], name: str = ..., device: str = ...) -> TextEncoder: ...
@overload
def find_encoder(kind: Literal["image"], name: str = ..., device: str = ...) -> ImageEncoder: ...
@overload
def find_encoder(
    kind: Literal["instructed"], name: str = ..., device: str = ...
) -> InstructedEncoder: ...
@overload
def find_encoder(
    kind: str,
    name: str = ...,
    device: str = ...,
    commit: str | None = ...,
    reading: Reading | None = ...,
) -> Encoder: ...
def find_encoder(
    kind: str,
    name: str = "auto",
    device: str = "cpu",
    commit: str | None = None,
    reading: Reading | None = None,
) -> Encoder:
    """Return the encoder of this `kind` and `name`, downloading and loading it if need be.

    `kind` is "text", "image" or "instructed" (a model that is asked to classify). `name` is an
    alias, a folder or a full name, and `device` is the PyTorch device to run on. `commit` pins a
    revision on the Hugging Face Hub. `reading` holds the encoding settings that were saved with a
    fitted model, which the encoder must be able to follow. The last few encoders are remembered, so
    a repeated call returns the same object unless the model's folder has changed.
    """
    name = resolve_name(kind, name)
    stamp = _stamp_folder(name)
    with LOADING_LOCK:
        files = _locate_files(kind, name, commit, stamp)
        choice = _choose_class(kind, name, files, reading, device, stamp)
        return _load_encoder(choice, name, files, device, stamp)


def find_files(kind: str, name: str) -> ModelFiles:
    """Return where the named model's files lie, downloading them if need be, but load nothing.

    `kind` is the type of encoder: "text", "image" or "instructed".
    """
    with LOADING_LOCK:
        name = resolve_name(kind, name)
        return _locate_files(kind, name, None, _stamp_folder(name))


def is_on_disk(kind: str, name: str, commit: str | None = None) -> bool:
    """Return whether all the files of the Hugging Face model `name` have been downloaded.

    `kind` ("text", "image" or "instructed") decides which files are needed. `commit` is the
    revision to look for, or None for the main branch. A True answer is remembered until
    `forget_encoders`.
    """
    model = (kind, name, commit)
    if model in _models_seen_on_disk:
        return True
    if find_in_hub_cache(name, _choose_manifest(kind, name), commit) is None:
        return False
    _models_seen_on_disk.add(model)
    return True


def forget_encoders() -> None:
    """Drop every remembered look-up and loaded encoder, so that the next call reads the disk."""
    _models_seen_on_disk.clear()
    _locate_files.cache_clear()
    _choose_class.cache_clear()
    _load_encoder.cache_clear()


def _classes_of_kind(kind: str) -> list[type[Encoder]]:
    """Return the encoder classes of one `kind`, such as "text", in the order they are tried."""
    return [encoder_class for encoder_class in ENCODERS if encoder_class.kind == kind]


def _stamp_folder(name: str) -> _FolderStamp:
    """Return a value that changes whenever a file in the top two levels of the folder `name` does.

    The value holds each file's path, time of change and size. It is empty if `name` is a name on
    the Hugging Face Hub and not a folder.
    """
    folder = Path(name)
    if not folder.is_absolute():
        return frozenset()
    paths = [*folder.glob("*"), *folder.glob("*/*")]
    stats = {path: path.stat() for path in paths if path.is_file()}
    return frozenset((path, stat.st_mtime_ns, stat.st_size) for path, stat in stats.items())


def _choose_manifest(kind: str, name: str) -> Manifest:
    """Return the manifest (the patterns of the files to look for) of the model `name`.

    It comes from the first encoder class of this `kind`, such as "text", that recognises the name.
    """
    manifests = (encoder_class.manifest_for(name) for encoder_class in _classes_of_kind(kind))
    return next(manifest for manifest in manifests if manifest is not None)


@lru_cache(maxsize=32)
def _locate_files(kind: str, name: str, commit: str | None, _stamp: _FolderStamp) -> ModelFiles:
    """Return the files of the model `name` at revision `commit`, downloading them if need be.

    `kind` is the type of encoder, such as "text". If its optional library is missing, the error is
    raised before any download. `_stamp` describes a local folder's files, and serves only to expire
    the memoised result when they change.
    """
    manifest = _choose_manifest(kind, name)
    if manifest.check_installed is not None:
        manifest.check_installed()
    return locate_model(name, manifest, commit)


@lru_cache(maxsize=32)
def _choose_class(
    kind: str,
    name: str,
    files: ModelFiles,
    reading: Reading | None,
    device: str,
    _stamp: _FolderStamp,
) -> _Choice:
    """Return the first encoder class of this `kind` that can run `files` on `device`.

    The result also has the pipeline (pooling, dense layers and so on) to build it with. `name` is
    the model's full name. `reading` holds a fitted model's encoding settings, or is None for a new
    fit. `_stamp` serves only to expire the memoised result when a local folder's files change.
    """
    encoder_class = next(
        candidate
        for candidate in _classes_of_kind(kind)
        if candidate.can_run(name, files, reading, device)
    )
    return _Choice(encoder_class, encoder_class.pipeline_for(name, files, reading))


@lru_cache(maxsize=8)
def _load_encoder(
    choice: _Choice, name: str, files: ModelFiles, device: str, _stamp: _FolderStamp
) -> Encoder:
    """Build the encoder for the model in `files`, of the class and with the pipeline in `choice`.

    `name` is the model's full name, and `device` is the PyTorch device to run on. The pipeline is
    the steps after the network, such as pooling. The result is memoised, so equal requests share
    one loaded model. `_stamp` serves only to expire it when a local folder's files change.
    """
    return choice.encoder_class(name, files, device, choice.pipeline)

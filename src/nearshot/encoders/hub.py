"""Finding an encoder's files: in a folder, already on disk, or on the Hugging Face Hub."""

import hashlib
import logging
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from nearshot.errors import NearshotError
from nearshot.progress import is_watched
from nearshot.wording import Option, quote


class UnavailableError(NearshotError):
    def __init__(self, *words: object, problem: str = "") -> None:
        super().__init__(*words)
        self.problem = problem


class Manifest(NamedTuple):
    """What a kind of model is made of."""

    patterns: tuple[str, ...]
    weights: str
    """A pattern that matches the files of weights."""
    is_whole: Callable[[Path], bool]
    """Whether a folder's own files prove that none is missing."""
    noun: str = "encoder"
    """What messages call it, and the option that names it."""
    check_installed: Callable[[], object] | None = None
    """Raises if the optional library that runs such a model is missing."""


@dataclass(frozen=True)
class ModelFiles:
    folder: Path
    weights: str
    commit: str | None = None

    @cached_property
    def fingerprint(self) -> str:
        """The same for the same weights, wherever they lie."""
        return digest(self.folder.glob(self.weights))

    @cached_property
    def revision(self) -> str:
        """It changes with the weights, the settings or the tokenizer."""
        return self.commit or self.fingerprint + digest(self.folder.glob("**/*.json"))


def digest(paths: Iterable[Path]) -> str:
    whole = hashlib.sha256()
    for path in sorted(paths):
        whole.update(_sha256(path.resolve()))
    return whole.hexdigest()


def _sha256(path: Path) -> bytes:
    """The hub's cache names each large file by it, which spares half a second for each model."""
    if path.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", path.name):
        return bytes.fromhex(path.name)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def locate(name: str, manifest: Manifest, commit: str | None) -> ModelFiles:
    """The network is used only if the model is not on disk yet, or only in part."""
    if (folder := Path(name).expanduser()).is_dir():
        if not any(folder.glob(manifest.weights)):
            lack = ValueError(f"it has no {manifest.weights.removeprefix('**/')}.")
            raise unusable(name, lack, manifest.noun)
        return ModelFiles(folder, manifest.weights)
    if found := on_disk(name, manifest, commit):
        return found
    problem, remedy = f"it has no {manifest.weights.removeprefix('**/')}", "Check the name"
    if folder.is_absolute():
        problem, remedy = "it is a path", "Check the path"
    else:
        try:
            folder = _snapshot(name, manifest.patterns, commit, offline=False)
        except Exception as error:  # The hub's client lets its HTTP library's own errors through.
            problem, remedy = _diagnosis(error)
        else:
            # With the network down, the client hands back whatever part is on disk.
            if found := on_disk(name, manifest, folder.name):
                return found
            if any(folder.glob(manifest.weights)):
                problem = "only part of it is on disk, and the hub cannot be reached"
                remedy = "Check the connection and HF_HUB_OFFLINE"
    noun = manifest.noun
    cause = f"The {noun} {quote(name, 200)} is not a folder and cannot be downloaded ({problem})."
    remedy += ", or copy the model's folder from a machine that has it and pass"
    raise UnavailableError(f"{cause} {remedy} ", Option(noun, "FOLDER"), ".", problem=problem)


def on_disk(name: str, manifest: Manifest, commit: str | None) -> ModelFiles | None:
    """The hub's cache is shared, and another library may have fetched only what it needed."""
    with suppress(Exception):  # Whatever the client raises for a model that it lacks.
        if not manifest.is_whole(folder := _cached(name, commit)):
            from huggingface_hub import get_cached_repo_tree

            get_cached_repo_tree(name, revision=folder.name)  # Or the next call checks nothing.
            _snapshot(name, manifest.patterns, folder.name, offline=True)
        if any(folder.glob(manifest.weights)):
            return ModelFiles(folder, manifest.weights, folder.name)
    return None


def _cached(name: str, commit: str | None) -> Path:
    """By the cache's documented layout: importing the client takes a third of a second."""
    from huggingface_hub import constants

    home = Path(constants.HF_HUB_CACHE, "--".join(["models", *name.split("/")]))
    return home / "snapshots" / (commit or (home / "refs" / "main").read_text(encoding="utf-8"))


def _snapshot(name: str, patterns: tuple[str, ...], commit: str | None, offline: bool) -> Path:
    from huggingface_hub import constants, snapshot_download

    constants.HF_HUB_DISABLE_TELEMETRY = True
    with _silenced():
        found = snapshot_download(
            name, revision=commit, allow_patterns=list(patterns), local_files_only=offline
        )
    return Path(str(found))


@contextmanager
def _silenced() -> Iterator[None]:
    """The hub's bars and advice show only where ours would."""
    utils = import_module("huggingface_hub.utils")

    logger = utils.logging.get_logger()
    level, had_bars = logger.level, not utils.are_progress_bars_disabled()
    with ExitStack() as stack:
        if not is_watched():
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            logger.setLevel(logging.ERROR)
            stack.callback(logger.setLevel, level)
            if had_bars:
                utils.disable_progress_bars()
                stack.callback(utils.enable_progress_bars)
        yield


def _diagnosis(error: BaseException) -> tuple[str, str]:
    """The cause and its remedy. The client may wrap a refusal in an error about its cache."""
    from huggingface_hub import errors

    cause = error.__cause__ or error
    status = getattr(getattr(cause, "response", None), "status_code", None)
    if isinstance(error, errors.GatedRepoError) or isinstance(cause, errors.GatedRepoError):
        return "it is gated", "Accept its terms on its page and set HF_TOKEN"
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return "there is no such model, or it is private", "Check the name"
    if status := getattr(getattr(error, "response", None), "status_code", status):
        if status in (401, 403):
            return f"access is forbidden, status {status}", "Check HF_TOKEN and any proxy"
        return (
            f"the hub answered with status {status}",
            "Check the name" if status == 404 else "Try again later",
        )
    if isinstance(error, OSError) and error.strerror and not error.__cause__:
        return error.strerror, "Check the disk and the connection"
    return "the hub cannot be reached", "Check the connection and HF_HUB_OFFLINE"


def unusable(name: str, error: Exception, noun: str = "encoder") -> NearshotError:
    reason = str(error).strip().partition("\n")[0]
    return NearshotError(f"The {noun} {quote(name, 200)} cannot be loaded: {reason}")


def quieten_transformers() -> None:
    """Its bar for loading weights would show even in a pipe."""
    from transformers.utils import logging as their_logging

    their_logging.disable_progress_bar()

"""Finding a model's files: in a folder, in the Hugging Face Hub's cache on disk, or on the hub."""

import hashlib
import logging
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from nearshot.errors import NearshotError
from nearshot.notices import Notice, notify
from nearshot.progress import should_show_progress
from nearshot.wording import Option, quote

_CHECK_NAME = "Check the name"
_CHECK_CONNECTION = "Check the connection and HF_HUB_OFFLINE"


class UnavailableError(NearshotError):
    """The error that a pretrained model is not on disk and cannot be downloaded.

    `words` are the pieces of the whole message. `problem` is the reason alone, as a clause such as
    "it is gated".
    """

    def __init__(self, *words: object, problem: str = "") -> None:
        super().__init__(*words)
        self.problem = problem


class LargeDownload(Notice):
    """A notice that a large model is about to be downloaded."""

    name: str
    megabytes: int
    says = "Downloading {name}, which is {megabytes:,} MB. This happens only once."
    severity = "note"


class Manifest(NamedTuple):
    """The files that one type of model is made of, and what it needs in order to run."""

    patterns: tuple[str, ...]
    """Glob patterns for the files to download."""
    weights: str
    """A glob pattern for the files that hold the weights."""
    is_complete: Callable[[Path], bool]
    """Whether a folder's own files prove that none is missing. If not, the hub's list decides."""
    noun: str = "encoder"
    """What messages call the model. It is also the name of the option that chooses the model."""
    check_installed: Callable[[], object] | None = None
    """A function that raises if the optional library for this type of model is missing."""
    megabytes: int | None = None
    """The size of the download, if it is large enough for the user to be told first."""

    @property
    def weights_name(self) -> str:
        """Return the pattern of the weights' files as messages show it, with no leading `**/`."""
        return self.weights.removeprefix("**/")

    def has_weights(self, folder: Path) -> bool:
        """Return whether `folder` holds a file that matches this manifest's pattern for weights."""
        return any(folder.glob(self.weights))


@dataclass(frozen=True)
class ModelFiles:
    """Where a model's files lie on this machine."""

    folder: Path
    weights: str
    """A glob pattern, within the folder, for the files that hold the weights."""
    commit: str | None = None
    """The revision on the hub. None for a folder of the user's."""

    @cached_property
    def fingerprint(self) -> str:
        """Return a digest of the weights, which is the same wherever a copy of them lies."""
        return digest_files(self.folder.glob(self.weights))

    @cached_property
    def revision(self) -> str:
        """Return a string that identifies this version of the model's files.

        It is the commit on the Hugging Face Hub or, for a local folder, a digest of the weights and
        the JSON files.
        """
        if self.commit:
            return self.commit
        return self.fingerprint + digest_files(self.folder.glob("**/*.json"))


class _Diagnosis(NamedTuple):
    """Why a model cannot be downloaded, and what the user can do, both as parts of a sentence."""

    problem: str
    remedy: str


def locate_model(name: str, manifest: Manifest, commit: str | None) -> ModelFiles:
    """Return the files of the model `name`, a folder or a full name on the Hugging Face Hub.

    `manifest` lists the files that are needed. `commit` pins a revision on the hub. The network is
    used only if the model is not on disk yet, or only in part. Raise `UnavailableError` if it
    cannot be downloaded, and `NearshotError` for a folder with no weights.
    """
    folder = Path(name).expanduser()
    if folder.is_dir():
        if not manifest.has_weights(folder):
            raise model_load_error(
                name, ValueError(f"it has no {manifest.weights_name}."), manifest.noun
            )
        return ModelFiles(folder, manifest.weights)
    files = find_in_hub_cache(name, manifest, commit)
    if files is not None:
        return files
    if folder.is_absolute():
        raise _unavailable_error(name, manifest, _Diagnosis("it is a path", "Check the path"))
    return _download(name, manifest, commit)


def find_in_hub_cache(name: str, manifest: Manifest, commit: str | None) -> ModelFiles | None:
    """Return a model's files from the Hugging Face cache on disk, or None if any is missing.

    `manifest` lists the files that are needed. `commit` is the revision, or None for the main
    branch. The cache is shared, and another library may have fetched only the files that it needed.
    """
    with suppress(Exception):  # Whatever the hub's client raises for a model that it lacks.
        folder = _cached_folder(name, commit)
        cached_commit = folder.name
        if not manifest.is_complete(folder):
            from huggingface_hub import get_cached_repo_tree

            # The second call raises if a file is missing, but only if the hub's list of files is
            # cached too. The first raises if it is not.
            get_cached_repo_tree(name, revision=cached_commit)
            _fetch_snapshot(name, manifest.patterns, cached_commit, offline=True)
        if manifest.has_weights(folder):
            return ModelFiles(folder, manifest.weights, cached_commit)
    return None


def digest_files(paths: Iterable[Path]) -> str:
    """Return one hexadecimal SHA-256 for the contents of all these files, in order of path."""
    combined = hashlib.sha256()
    for path in sorted(paths):
        combined.update(_hash_file(path.resolve()))
    return combined.hexdigest()


def model_load_error(name: str, error: Exception, noun: str = "encoder") -> NearshotError:
    """Return the error that says the model `name` cannot be loaded, with `error` as the reason.

    Only the first line of `error` is quoted. `noun` is what the message calls the model.
    """
    reason = str(error).strip().partition("\n")[0]
    return NearshotError(f"The {noun} {quote(name, 200)} cannot be loaded: {reason}")


@contextmanager
def reporting_load_errors(name: str) -> Iterator[None]:
    """Turn any exception in the block into the error that the encoder `name` cannot be loaded.

    A model's files may come from anyone, and the libraries that read them raise errors that share
    no narrower base class.
    """
    try:
        yield
    except Exception as error:
        raise model_load_error(name, error) from error


def quieten_transformers() -> None:
    """Turn off the progress bar that transformers shows, even in a pipe, as it loads weights."""
    from transformers.utils import logging as transformers_logging

    transformers_logging.disable_progress_bar()


@contextmanager
def hide_transformers_warnings() -> Iterator[None]:
    """Hide transformers' progress bars, and within the block its remarks on a model's files.

    No user can act on those, such as the one on flan-t5's untied output layer.
    """
    from transformers.utils import logging as transformers_logging

    quieten_transformers()
    earlier = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(earlier)


def _hash_file(path: Path) -> bytes:
    """Return the SHA-256 of a file's contents.

    The Hugging Face cache names each large file by that hash, so for such a file the name is used
    and nothing is read.
    """
    if path.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", path.name):
        return bytes.fromhex(path.name)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _cached_folder(name: str, commit: str | None) -> Path:
    """Return where the Hugging Face cache keeps this commit of a model, or its main one for None.

    The path is built from the cache's documented layout, since importing the client library to ask
    it takes a third of a second.
    """
    from huggingface_hub import constants

    repository = Path(constants.HF_HUB_CACHE, "--".join(["models", *name.split("/")]))
    if not commit:
        commit = (repository / "refs" / "main").read_text(encoding="utf-8")
    return repository / "snapshots" / commit


def _download(name: str, manifest: Manifest, commit: str | None) -> ModelFiles:
    """Download the model `name` from the Hugging Face Hub, and return where its files lie.

    `manifest` lists the files to fetch, and `commit` pins a revision. Raise `UnavailableError` if
    the download fails or is incomplete.
    """
    from huggingface_hub import constants

    if manifest.megabytes and not constants.HF_HUB_OFFLINE:
        notify(LargeDownload(name, manifest.megabytes))
    try:
        folder = _fetch_snapshot(name, manifest.patterns, commit, offline=False)
    except Exception as error:  # The hub's client lets its HTTP library's own errors through.
        raise _unavailable_error(name, manifest, _diagnose(error)) from None

    # With the network down, the client hands back whatever part of the model is on disk.
    files = find_in_hub_cache(name, manifest, folder.name)
    if files is not None:
        return files
    if manifest.has_weights(folder):
        problem = "only part of it is on disk, and the hub cannot be reached"
        diagnosis = _Diagnosis(problem, _CHECK_CONNECTION)
    else:
        diagnosis = _Diagnosis(f"it has no {manifest.weights_name}", _CHECK_NAME)
    raise _unavailable_error(name, manifest, diagnosis)


def _fetch_snapshot(
    name: str, patterns: tuple[str, ...], commit: str | None, *, offline: bool
) -> Path:
    """Fetch a Hugging Face model's files that match `patterns`, and return their folder.

    `commit` pins a revision. With `offline`, only the cache on disk is searched.
    """
    from huggingface_hub import constants, snapshot_download

    constants.HF_HUB_DISABLE_TELEMETRY = True
    with _hide_hub_progress():
        folder = snapshot_download(
            name, revision=commit, allow_patterns=list(patterns), local_files_only=offline
        )
    return Path(str(folder))


@contextmanager
def _hide_hub_progress() -> Iterator[None]:
    """Hide the Hugging Face client's progress bars, logs and warnings in the `with` block.

    Logged errors still show, and nothing is hidden if nearshot is showing its own progress bars.
    """
    hub_utils = import_module("huggingface_hub.utils")
    logger = hub_utils.logging.get_logger()
    previous_level = logger.level
    had_bars = not hub_utils.are_progress_bars_disabled()
    with ExitStack() as stack:
        if not should_show_progress():
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            logger.setLevel(logging.ERROR)
            stack.callback(logger.setLevel, previous_level)
            if had_bars:
                hub_utils.disable_progress_bars()
                stack.callback(hub_utils.enable_progress_bars)
        yield


def _diagnose(error: BaseException) -> _Diagnosis:
    """Return the problem behind a failed download, and its remedy, in words for the user."""
    from huggingface_hub import errors

    # The client may wrap the hub's refusal in an error about its own cache.
    cause = error.__cause__ or error
    if isinstance(error, errors.GatedRepoError) or isinstance(cause, errors.GatedRepoError):
        return _Diagnosis("it is gated", "Accept its terms on its page and set HF_TOKEN")
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return _Diagnosis("there is no such model, or it is private", _CHECK_NAME)

    status = _http_status(error) or _http_status(cause)
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return _Diagnosis(f"access is forbidden, status {status}", "Check HF_TOKEN and any proxy")
    if status:
        remedy = _CHECK_NAME if status == HTTPStatus.NOT_FOUND else "Try again later"
        return _Diagnosis(f"the hub answered with status {status}", remedy)
    if isinstance(error, OSError) and error.strerror and not error.__cause__:
        return _Diagnosis(error.strerror, "Check the disk and the connection")
    return _Diagnosis("the hub cannot be reached", _CHECK_CONNECTION)


def _http_status(error: BaseException) -> int | None:
    """Return the status code of the HTTP response that `error` carries, or None if it has none."""
    response = getattr(error, "response", None)
    return getattr(response, "status_code", None)


def _unavailable_error(name: str, manifest: Manifest, diagnosis: _Diagnosis) -> UnavailableError:
    """Return the error that says why the model `name` cannot be downloaded, and what to do.

    `diagnosis` holds the problem and the remedy. `manifest` supplies what to call the model, such
    as "encoder".
    """
    problem, remedy = diagnosis
    message = (
        f"The {manifest.noun} {quote(name, 200)} is not a folder and cannot be downloaded "
        f"({problem}). {remedy}, or copy the model's folder from a machine that has it and pass "
    )
    return UnavailableError(message, Option(manifest.noun, "FOLDER"), ".", problem=problem)

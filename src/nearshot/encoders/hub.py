"""Finding an encoder's files: in a folder, already on disk, or on the Hugging Face Hub."""

import hashlib
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path

from nearshot.errors import NearshotError
from nearshot.progress import is_watched
from nearshot.wording import Option, quote


@dataclass(frozen=True)
class ModelFiles:
    folder: Path
    weights: str
    """A pattern that matches the files of weights."""
    commit: str | None = None

    @cached_property
    def fingerprint(self) -> str:
        """The same for the same weights, wherever they lie."""
        digest = hashlib.sha256()
        for path in sorted(self.folder.glob(self.weights)):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    @property
    def revision(self) -> str:
        return self.commit or self.fingerprint


def locate(name: str, patterns: Sequence[str], weights: str, commit: str | None) -> ModelFiles:
    """The network is used only if the model is not on disk yet."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return ModelFiles(folder, weights)

    from huggingface_hub import constants, snapshot_download

    constants.HF_HUB_DISABLE_TELEMETRY = True
    problem, remedy = f"it has no {weights}", "Check the name"
    for offline in (True, False):
        try:
            with _silenced():
                found = snapshot_download(
                    name, revision=commit, allow_patterns=list(patterns), local_files_only=offline
                )
        except Exception as error:  # The hub's client lets its HTTP library's own errors through.
            if not offline:
                problem, remedy = _diagnosis(error)
            continue
        folder = Path(str(found))
        if all(any(folder.glob(p)) for p in [weights, *(p for p in patterns if "*" not in p)]):
            return ModelFiles(folder, weights, folder.name)
    cause = f"The encoder {quote(name, 200)} is not a folder and cannot be downloaded ({problem})."
    remedy += ", or copy the model's folder from a machine that has it and pass"
    raise NearshotError(f"{cause} {remedy} ", Option("encoder", "FOLDER"), ".")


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


def unusable(name: str, error: Exception) -> NearshotError:
    reason = str(error).strip().partition("\n")[0]
    return NearshotError(f"The encoder {quote(name, 200)} cannot be loaded: {reason}")


def quieten_transformers() -> None:
    """Its bar for loading weights would show even in a pipe."""
    from transformers.utils import logging as their_logging

    their_logging.disable_progress_bar()

"""Finding an encoder's files: in a folder, already on disk, or on the Hugging Face Hub."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nearshot.errors import NearshotError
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
    problem: object = f"it has no {weights}"
    for offline in (True, False):
        try:
            found = snapshot_download(
                name, revision=commit, allow_patterns=list(patterns), local_files_only=offline
            )
        except Exception as error:  # The hub's client lets its HTTP library's own errors through.
            problem = type(error).__name__
            continue
        folder = Path(str(found))
        if all(any(folder.glob(p)) for p in [weights, *(p for p in patterns if "*" not in p)]):
            return ModelFiles(folder, weights, folder.name)
    cause = f"The encoder {quote(name, 200)} is not a folder and cannot be downloaded ({problem})."
    remedy = "Check the name, or copy the model's folder from a machine that is online and pass"
    raise NearshotError(f"{cause} {remedy} ", Option("encoder", "FOLDER"), ".")


def unusable(name: str, error: Exception) -> NearshotError:
    reason = str(error).strip().partition("\n")[0]
    return NearshotError(f"The encoder {quote(name, 200)} cannot be loaded: {reason}")


def quieten_transformers() -> None:
    """Its bar for loading weights would show even in a pipe."""
    from transformers.utils import logging

    logging.disable_progress_bar()

"""Finding an encoder's files: in a folder, already on disk, or on the Hugging Face Hub."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nearshot.errors import NearshotError
from nearshot.wording import quote


class ModelFiles(NamedTuple):
    folder: Path
    revision: str


def locate(name: str, patterns: Sequence[str], weights: str) -> ModelFiles:
    """The network is used only if no file matching `weights` is on disk yet."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return ModelFiles(folder, _content_revision(folder, patterns))

    from huggingface_hub import constants, snapshot_download

    constants.HF_HUB_DISABLE_TELEMETRY = True
    problem: object = f"it has no {weights}"
    for offline in (True, False):
        try:
            found = snapshot_download(name, allow_patterns=list(patterns), local_files_only=offline)
        except Exception as error:  # The hub's client lets its HTTP library's own errors through.
            problem = type(error).__name__
            continue
        folder = Path(str(found))
        if any(folder.glob(weights)) and all(
            (folder / pattern).exists() for pattern in patterns if "*" not in pattern
        ):
            return ModelFiles(folder, folder.name)
    raise NearshotError(
        f"The encoder {quote(name, 200)} is not a folder and cannot be downloaded ({problem}). "
        "Check the name, or copy the model's folder from a machine that is online and pass "
        "--encoder FOLDER (in Python, encoder='FOLDER')."
    )


def unusable(name: str, error: Exception) -> NearshotError:
    reason = str(error).strip().partition("\n")[0]
    return NearshotError(f"The encoder {quote(name, 200)} cannot be loaded: {reason}")


def quieten_transformers() -> None:
    """Its bar for loading weights would show even in a pipe."""
    from transformers.utils import logging

    logging.disable_progress_bar()


def _content_revision(folder: Path, patterns: Sequence[str]) -> str:
    digest = hashlib.sha256()
    for path in sorted({path for pattern in patterns for path in folder.rglob(pattern)}):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]

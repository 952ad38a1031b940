"""Any sentence-transformers model."""

import json
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearshot.encoders.encoder import Vector
from nearshot.encoders.hub import locate, quieten_transformers, unusable
from nearshot.encoders.text import TextEncoder
from nearshot.errors import import_extra
from nearshot.wording import quote


class SentenceTransformerEncoder(TextEncoder):
    def __init__(self, name: str, device: str, commit: str | None) -> None:
        purpose = f"The encoder {quote(name, 200)}"
        library = import_extra("sentence_transformers", extra="text", purpose=purpose)
        self.name = name
        if "/" not in name and not Path(name).is_dir():
            name = f"sentence-transformers/{name}"
        patterns = ["*.json", "*.txt", "*.model", "*.safetensors"]
        self.files = locate(name, patterns, "**/*.safetensors", commit)
        _refuse_foreign_code(self.files.folder, name)
        quieten_transformers()
        try:
            self._model = library.SentenceTransformer(
                str(self.files.folder),
                device=device,
                trust_remote_code=False,
                model_kwargs={"use_safetensors": True},
            ).float()
        except Exception as error:  # Whatever a stranger's folder makes the library raise.
            raise unusable(name, error) from error
        self._unknown_id = self._model.tokenizer.unk_token_id
        self._lock = threading.Lock()  # The tokenizer keeps the last call's truncation.
        if "e5-" in name.casefold():
            self.reading = self.reading.model_copy(update={"prefix": "query: "})

    @property
    def _longest(self) -> int:
        return self._model.max_seq_length

    def _tokenize(self, texts: Sequence[str]) -> list[list[Any]]:
        prefixed = [self.reading.prefix + text for text in texts]
        with self._lock:
            return list(self._model.tokenizer(prefixed, verbose=False)["input_ids"])

    def _run(self, texts: list[str], ids: NDArray[np.int64]) -> tuple[Vector, Vector]:
        prefixed = [self.reading.prefix + text for text in texts]
        with self._lock:
            outputs = self._model.encode(prefixed, output_value=None, show_progress_bar=False)
            skipped = len(self._model.tokenizer.tokenize(self.reading.prefix))
        sentences, states = (
            np.stack([output[part].cpu().numpy() for output in outputs])
            for part in ("sentence_embedding", "token_embeddings")
        )
        return sentences, states[:, skipped:]


def _refuse_foreign_code(folder: Path, name: str) -> None:
    """The library would import whatever class a folder on disk names, trusted or not."""
    try:
        modules = json.loads((folder / "modules.json").read_bytes())
        foreign = [m["type"] for m in modules if not m["type"].startswith("sentence_transformers.")]
    except FileNotFoundError:
        return
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise unusable(name, error) from error
    if foreign:
        reason = f"it needs code of its own, {foreign[0]}, which is never run."
        raise unusable(name, ValueError(reason))

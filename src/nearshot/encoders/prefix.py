"""Finding the prefix that a text model expects before each text, such as e5's "query: "."""

import hashlib
import re
from pathlib import Path

from nearshot.encoders.hub import reporting_load_errors
from nearshot.encoders.pipeline import read_config, transformer_folder

_E5_PREFIX = "query: "
_E5_NAME = re.compile(r"intfloat/(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?")
_E5_SMALL_V2_DIGEST = "bb1eb6e47939955f"
"""The start of the SHA-256 of its first LayerNorm in float16, which survives being saved again."""
_FIRST_LAYER_NORM = "embeddings.LayerNorm.weight"


def read_prefix(name: str, folder: Path) -> str:
    """Return the text to put before each input of the model `name` in `folder`. It may be empty.

    It is the model's default prompt or, if it names no default, its prompt for classification. The
    e5 models need a prefix but state none, so they are recognised and given theirs.
    """
    with reporting_load_errors(name):
        config = read_config(folder / "config_sentence_transformers.json")
        prompts = {key.casefold(): text for key, text in (config.get("prompts") or {}).items()}
        prompt_name = config.get("default_prompt_name") or "classification"
        prompt = prompts.get(prompt_name.casefold())
        if prompt:
            return str(prompt)
        return _E5_PREFIX if _is_e5(name, transformer_folder(folder)) else ""


def _is_e5(name: str, folder: Path) -> bool:
    """Return whether the model `name` in `folder` is one of the e5 family of text encoders.

    It is recognised by a name on the Hugging Face Hub that matches `_E5_NAME`, by a model card that
    asks for e5's prefix, or by having e5-small-v2's weights. The name of a folder proves nothing,
    so it does not count.
    """
    original_name = str(read_config(folder / "config.json").get("_name_or_path"))
    if _E5_NAME.fullmatch(name) or _E5_NAME.fullmatch(original_name):
        return True
    model_card = folder / "README.md"
    advice = f'should start with "{_E5_PREFIX}"'.encode()
    if model_card.is_file() and advice in model_card.read_bytes():
        return True
    return _has_e5_small_weights(folder / "model.safetensors")


def _has_e5_small_weights(path: Path) -> bool:
    """Return whether the safetensors file at `path` holds the text encoder e5-small-v2.

    Only a hash of the first LayerNorm's weights is compared.
    """
    from safetensors import safe_open

    if not path.is_file():
        return False
    weights = safe_open(path, "numpy")
    if _FIRST_LAYER_NORM not in set(weights.keys()):
        return False
    if weights.get_slice(_FIRST_LAYER_NORM).get_dtype() == "BF16":  # NumPy has no such type.
        return False
    data = weights.get_tensor(_FIRST_LAYER_NORM).astype("<f2").tobytes()
    return hashlib.sha256(data).hexdigest().startswith(_E5_SMALL_V2_DIGEST)

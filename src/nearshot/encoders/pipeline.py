"""What a text model's own files say of how it makes a vector, in sentence-transformers' layout."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from pydantic import PositiveInt

from nearshot.core.specs import SavedSettings
from nearshot.encoders.hub import Manifest, digest, unusable

_POOLING_FLAGS = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
"""The older spelling, in the order in which the pooled parts are joined."""
_NO_LIMIT = 10**6
"""A tokenizer with no limit states a huge one."""
_E5_PREFIX = "query: "
_E5_NAME = re.compile(r"intfloat/(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?")
_E5_SMALL_V2 = "bb1eb6e47939955f"
"""The digest of its first LayerNorm, which survives being saved again."""
_ON_EMBEDDINGS = dict.fromkeys(["module_input_name", "module_output_name"], "sentence_embedding")
_USUAL_VALUES: dict[str, dict[str, Any]] = {
    "Transformer": {
        "transformer_task": "feature-extraction",
        "modality_config": {
            "text": {"method": "forward", "method_output_name": "last_hidden_state"}
        },
        "module_output_name": "token_embeddings",
    },
    "Dense": _ON_EMBEDDINGS,
    "Normalize": _ON_EMBEDDINGS,
}
_KNOWN_SETTINGS = {
    "Transformer": "max_seq_length|do_lower_case|unpad_inputs|query_length|document_length",
    "Pooling": "(word_)?embedding_dimension|pooling_mode.*|include_prompt",
    "Dense": "in_features|out_features|bias|activation_function|use_residual",
    "Normalize": "",
}
"""Each is followed, or changes no vector of ours."""


class Dense(SavedSettings):
    path: str
    activation: str
    width: int
    weights: str
    """Their digest."""
    residual: bool = False
    """Whether its input is added to its output, through a projection if their widths differ."""

    sparse_fields = ("residual",)


class Pipeline(SavedSettings):
    modules: tuple[str, ...] = ("Transformer", "Pooling")
    """With "Normalize" last if the model normalises."""
    pooling: tuple[str, ...] = ("mean",)
    pools_prefix: bool = True
    tokens: int | None = None
    """The most that it reads at once."""
    lower_case: bool = False
    dense: tuple[Dense, ...] = ()
    truncate_dim: PositiveInt | None = None
    """How many of the embedding's first numbers are kept."""
    other_settings: tuple[str, ...] = ()
    """Each as `name=value`. Only sentence-transformers itself can follow these."""

    sparse_fields = ("truncate_dim", "other_settings")

    def without_extras(self) -> Self:
        """Return it without the settings that a saved model may have been made in ignorance of."""
        dense = tuple(one.model_copy(update={"residual": False}) for one in self.dense)
        return self.model_copy(update={"dense": dense, "truncate_dim": None, "other_settings": ()})

    @property
    def is_usual(self) -> bool:
        """A transformer, its pooling, and nothing after that but dense layers and normalising."""
        return bool(re.fullmatch("TransformerPooling(Dense)*(Normalize)?", "".join(self.modules)))


def read_pipeline(name: str, folder: Path, unstated: Pipeline | None = None) -> Pipeline:
    """`unstated` gives what the files leave out, for a model that we know."""
    with _reading(name):
        modules = _modules(folder)
        if foreign := [m for m, _ in modules if not m.startswith("sentence_transformers.")]:
            # The library would import whatever class a folder on disk names, trusted or not.
            raise ValueError(f"it needs code of its own, {foreign[0]}, which is never run.")
        steps = [(kind.rpartition(".")[2], path) for kind, path in modules]
        usual, first = unstated or Pipeline(), first_module(folder)
        pooling = settings(folder / dict(steps).get("Pooling", "1_Pooling") / "config.json")
        own = settings(first / "sentence_bert_config.json")
        return Pipeline(
            modules=tuple(kind for kind, _ in steps) or usual.modules,
            pooling=_modes(pooling) or usual.pooling,
            pools_prefix=pooling.get("include_prompt", True),
            tokens=own.get("max_seq_length") or usual.tokens or _longest(first),
            lower_case=own.get("do_lower_case", False),
            dense=tuple(_dense(folder, path) for kind, path in steps if kind == "Dense"),
            truncate_dim=_truncate_dim(folder),
            other_settings=tuple(
                setting for kind, path in steps for setting in _other_settings(kind, folder / path)
            ),
        )


def read_image_pipeline(name: str, folder: Path) -> Pipeline:
    """Read the modules and the truncation of a vision model, if it has this layout."""
    with _reading(name):
        modules = tuple(kind.rpartition(".")[2] for kind, _ in _modules(folder))
        return Pipeline(modules=modules, pooling=(), truncate_dim=_truncate_dim(folder))


def read_prefix(name: str, folder: Path) -> str:
    """The model's default prompt, or its prompt for classifying. e5 needs one, and states none."""
    with _reading(name):
        own = settings(folder / "config_sentence_transformers.json")
        prompts = {key.casefold(): text for key, text in (own.get("prompts") or {}).items()}
        wanted = (own.get("default_prompt_name") or "classification").casefold()
        return str(prompts.get(wanted) or _E5_PREFIX * _is_e5(name, first_module(folder)))


def states_pooling(folder: Path) -> bool:
    return (folder / "modules.json").exists() or (folder / "1_Pooling").is_dir()


def first_module(folder: Path) -> Path:
    """Where the transformer itself lies."""
    return folder / next((path for _, path in _modules(folder)), "")


def settings(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _modules(folder: Path) -> list[tuple[str, str]]:
    listed = json.loads(path.read_bytes()) if (path := folder / "modules.json").is_file() else []
    return [(module["type"], module["path"]) for module in listed]


def _truncate_dim(folder: Path) -> int | None:
    return settings(folder / "config_sentence_transformers.json").get("truncate_dim")


def _modes(pooling: dict[str, Any]) -> tuple[str, ...]:
    if stated := pooling.get("pooling_mode"):
        return (stated,) if isinstance(stated, str) else tuple(stated)
    return tuple(
        mode for flag, mode in _POOLING_FLAGS.items() if pooling.get(f"pooling_mode_{flag}")
    )


def _longest(folder: Path) -> int | None:
    limits = (
        settings(folder / "tokenizer_config.json").get("model_max_length"),
        settings(folder / "config.json").get("max_position_embeddings"),
    )
    return min((limit for limit in limits if limit and 0 < limit < _NO_LIMIT), default=None)


def _dense(folder: Path, path: str) -> Dense:
    own = json.loads((folder / path / "config.json").read_bytes())
    activation = own.get("activation_function", "Tanh").rpartition(".")[2]
    weights = digest((folder / path).glob("*.safetensors"))
    return Dense(
        path=path,
        activation=activation,
        width=own["out_features"],
        weights=weights,
        residual=own.get("use_residual", False),
    )


def _other_settings(kind: str, home: Path) -> list[str]:
    """List a module's settings that we do not follow ourselves, those of future versions too."""
    if kind not in _KNOWN_SETTINGS:
        return []  # The whole module is left to the library.
    known, stated = _KNOWN_SETTINGS[kind], settings(home / "config.json")
    if kind == "Transformer":
        stated = settings(home / "sentence_bert_config.json")
        # Early models named this file after their architecture. Only the library reads those.
        if not stated and (early := sorted(home.glob("sentence_*_config.json"))):
            known, stated = "", settings(early[0])
    usual = _USUAL_VALUES.get(kind, {})
    return [
        f"{name}={json.dumps(value, sort_keys=True)}"
        for name, value in sorted(stated.items())
        if not re.fullmatch(known, name) and value not in (None, {}, usual.get(name))
    ]


def _is_e5(name: str, folder: Path) -> bool:
    """By its name on the hub, its model card or its weights. A folder's name proves nothing."""
    from safetensors import safe_open

    origin = str(settings(folder / "config.json").get("_name_or_path"))
    if _E5_NAME.fullmatch(name) or _E5_NAME.fullmatch(origin):
        return True
    card, advice = folder / "README.md", f'should start with "{_E5_PREFIX}"'.encode()
    if card.is_file() and advice in card.read_bytes():
        return True
    if not (path := folder / "model.safetensors").is_file():
        return False
    weights, key = safe_open(path, "numpy"), "embeddings.LayerNorm.weight"
    if key not in set(weights.keys()) or weights.get_slice(key).get_dtype() == "BF16":
        return False
    found = hashlib.sha256(weights.get_tensor(key).astype("<f2").tobytes())
    return found.hexdigest().startswith(_E5_SMALL_V2)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Whatever a stranger's files make their readers raise.
        raise unusable(name, error) from error


def _is_whole(folder: Path) -> bool:
    needs = {
        "Transformer": (
            "config.json",
            "sentence_bert_config.json",
            "tokenizer.json",
            "model.safetensors",
        ),
        "Pooling": ("config.json",),
        "Dense": ("config.json", "model.safetensors"),
        "Normalize": (),
    }
    steps = [(kind.rpartition(".")[2], folder / path) for kind, path in _modules(folder)]
    return bool(steps) and all(
        kind in needs and all((path / name).exists() for name in needs[kind])
        for kind, path in steps
    )


SAFETENSORS = Manifest(
    ("*.json", "*.txt", "*.model", "*.safetensors"), "**/*.safetensors", _is_whole
)

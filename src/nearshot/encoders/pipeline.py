"""Reading, from a model's own files, the steps by which it turns an input into an embedding.

The files are in the layout of sentence-transformers. `modules.json` lists the steps, which it calls
modules: usually a transformer, a pooling of its tokens' states, any dense layers, and a
normalisation. Each module keeps its settings in a folder of its own.
"""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import PositiveInt

from nearshot.core.specs import SavedSettings
from nearshot.encoders.hub import Manifest, digest_files, reporting_load_errors

_POOLING_MODE_BY_FLAG = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
"""The pooling mode for each flag of older files, in the order in which results are joined."""
_UNLIMITED_TOKENS = 10**6
"""The smallest limit on tokens that means none. A tokenizer with no limit states a huge one."""

_HANDLED_SETTINGS = {
    "Transformer": "max_seq_length|do_lower_case|unpad_inputs|query_length|document_length",
    "Pooling": "(word_)?embedding_dimension|pooling_mode.*|include_prompt",
    "Dense": "in_features|out_features|bias|activation_function|use_residual",
    "Normalize": "",
}
"""For each module, a regex for the settings that we follow, or that change no vector of ours."""
_ACTS_ON_EMBEDDING = {
    "module_input_name": "sentence_embedding",
    "module_output_name": "sentence_embedding",
}
_DEFAULT_VALUES: dict[str, dict[str, Any]] = {
    "Transformer": {
        "transformer_task": "feature-extraction",
        "modality_config": {
            "text": {"method": "forward", "method_output_name": "last_hidden_state"}
        },
        "module_output_name": "token_embeddings",
    },
    "Dense": _ACTS_ON_EMBEDDING,
    "Normalize": _ACTS_ON_EMBEDDING,
}
"""For each module, further settings that need no handling as long as they have these values."""
_REQUIRED_FILES = {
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


class Dense(SavedSettings):
    """A dense layer that is applied to the pooled embedding."""

    path: str
    """The layer's folder, within the model's."""
    activation: str
    """The name of a PyTorch class, such as "Tanh"."""
    width: int
    """The number of outputs."""
    weights: str
    """The digest of the layer's weights."""
    residual: bool = False
    """Whether its input is added to its output, through a projection if their widths differ."""

    sparse_fields = ("residual",)


class Pipeline(SavedSettings):
    """The steps by which a model turns an input into an embedding, and their settings.

    Its optional settings are `truncate_dim`, `other_settings` and each dense layer's `residual`.
    They are saved only if they are set.
    """

    modules: tuple[str, ...] = ("Transformer", "Pooling")
    """The class of each step, in order, with "Normalize" last if the model normalises."""
    pooling: tuple[str, ...] = ("mean",)
    """The ways in which the tokens' states are pooled. Their results are concatenated."""
    pools_prefix: bool = True
    """Whether the tokens of the prefix are pooled together with those of the text."""
    tokens: int | None = None
    """The most tokens that the model reads at once, if its files say."""
    lower_case: bool = False
    """Whether a text is put in lower case before it is tokenized."""
    dense: tuple[Dense, ...] = ()
    truncate_dim: PositiveInt | None = None
    """How many of the embedding's first numbers are kept. None keeps them all."""
    other_settings: tuple[str, ...] = ()
    """Settings that only sentence-transformers itself can follow, each as `name=value`."""

    sparse_fields = ("truncate_dim", "other_settings")

    @property
    def has_standard_modules(self) -> bool:
        """Return whether the steps are the usual ones of a sentence-transformers model.

        Those are a transformer, a pooling, any number of dense layers, and perhaps a normalisation.
        """
        return bool(re.fullmatch("TransformerPooling(Dense)*(Normalize)?", "".join(self.modules)))

    @property
    def has_optional_settings(self) -> bool:
        """Return whether any of the pipeline's three optional settings is in use.

        They are a dense layer's residual connection, a truncation of the embedding, and
        `other_settings`, which only the sentence-transformers library can follow.
        """
        return self != self.without_optional_settings()

    def without_optional_settings(self) -> Self:
        """Return a copy of the pipeline with its three optional settings turned off.

        They are a dense layer's residual connection, a truncation of the embedding, and
        `other_settings`, which only the sentence-transformers library can follow.
        """
        dense = tuple(layer.model_copy(update={"residual": False}) for layer in self.dense)
        return self.model_copy(update={"dense": dense, "truncate_dim": None, "other_settings": ()})


class _Module(NamedTuple):
    """One entry of `modules.json`."""

    qualified_name: str
    """The module's Python class, with its package."""
    path: str
    """The module's folder, within the model's."""

    @property
    def class_name(self) -> str:
        """Return the name of the module's class without its package, such as "Pooling"."""
        return self.qualified_name.rpartition(".")[2]


def read_pipeline(name: str, folder: Path, defaults: Pipeline | None = None) -> Pipeline:
    """Read the steps by which the text model in `folder` turns a text into an embedding.

    They come from its sentence-transformers files. `defaults` supplies the list of steps, the
    pooling and the limit on tokens where those files leave them out. Failing that, the limit is the
    tokenizer's or the network's. A model that needs Python code of its own is refused. Error
    messages call the model `name`.
    """
    defaults = defaults or Pipeline()
    with reporting_load_errors(name):
        modules = _read_modules(folder)
        _refuse_custom_code(modules)
        path_by_class = {module.class_name: module.path for module in modules}
        network_folder = transformer_folder(folder)
        pooling = read_config(folder / path_by_class.get("Pooling", "1_Pooling") / "config.json")
        transformer = read_config(network_folder / "sentence_bert_config.json")
        max_tokens = (
            transformer.get("max_seq_length")
            or defaults.tokens
            or _read_token_limit(network_folder)
        )
        return Pipeline(
            modules=tuple(module.class_name for module in modules) or defaults.modules,
            pooling=_parse_pooling_modes(pooling) or defaults.pooling,
            pools_prefix=pooling.get("include_prompt", True),
            tokens=max_tokens,
            lower_case=transformer.get("do_lower_case", False),
            dense=tuple(
                _read_dense(folder, module.path)
                for module in modules
                if module.class_name == "Dense"
            ),
            truncate_dim=_read_truncate_dim(folder),
            other_settings=tuple(
                setting
                for module in modules
                for setting in _list_unhandled_settings(module.class_name, folder / module.path)
            ),
        )


def read_image_pipeline(name: str, folder: Path) -> Pipeline:
    """Read the steps that the sentence-transformers files of the vision model in `folder` list.

    The result has each step's class name, and the number of dimensions to which the embedding is
    truncated. Both are empty if the files say nothing. Error messages call the model `name`.
    """
    with reporting_load_errors(name):
        modules = tuple(module.class_name for module in _read_modules(folder))
        return Pipeline(modules=modules, pooling=(), truncate_dim=_read_truncate_dim(folder))


def specifies_pooling(folder: Path) -> bool:
    """Return whether `folder` has a modules.json or a 1_Pooling, taken to state its pooling."""
    return (folder / "modules.json").exists() or (folder / "1_Pooling").is_dir()


def transformer_folder(folder: Path) -> Path:
    """Return the folder that holds the network and the tokenizer of the model in `folder`.

    It is the folder of the first step in sentence-transformers' `modules.json`, or `folder` itself
    if there is no such file.
    """
    modules = _read_modules(folder)
    return folder / modules[0].path if modules else folder


def read_config(path: Path) -> dict[str, Any]:
    """Return the JSON object in the file at `path`, or an empty dict if there is no such file."""
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _read_modules(folder: Path) -> list[_Module]:
    """Return the steps in a sentence-transformers model's `modules.json`, or [] if it has none."""
    path = folder / "modules.json"
    if not path.is_file():
        return []
    return [_Module(entry["type"], entry["path"]) for entry in json.loads(path.read_bytes())]


def _refuse_custom_code(modules: list[_Module]) -> None:
    """Raise `ValueError` if any module is a class from outside sentence-transformers.

    That library would import whatever class a folder on disk names, trusted or not.
    """
    for module in modules:
        if not module.qualified_name.startswith("sentence_transformers."):
            raise ValueError(
                f"it needs code of its own, {module.qualified_name}, which is never run."
            )


def _read_truncate_dim(folder: Path) -> int | None:
    """Return how many dimensions of its embedding the model in `folder` keeps, or None for all."""
    return read_config(folder / "config_sentence_transformers.json").get("truncate_dim")


def _parse_pooling_modes(config: dict[str, Any]) -> tuple[str, ...]:
    """Return the pooling modes, such as ("mean",), in a sentence-transformers pooling `config`.

    Newer files name them under "pooling_mode". Older ones have a boolean flag for each mode.
    """
    modes = config.get("pooling_mode")
    if modes:
        return (modes,) if isinstance(modes, str) else tuple(modes)
    return tuple(
        mode for flag, mode in _POOLING_MODE_BY_FLAG.items() if config.get(f"pooling_mode_{flag}")
    )


def _read_token_limit(folder: Path) -> int | None:
    """Return the most tokens that the model in `folder` can read, or None if it states no limit.

    This is the lower of the tokenizer's limit and the network's number of positions.
    """
    limits = (
        read_config(folder / "tokenizer_config.json").get("model_max_length"),
        read_config(folder / "config.json").get("max_position_embeddings"),
    )
    return min((limit for limit in limits if limit and 0 < limit < _UNLIMITED_TOKENS), default=None)


def _read_dense(folder: Path, path: str) -> Dense:
    """Read the description of the dense layer that lies at `path` within the model's `folder`."""
    config = json.loads((folder / path / "config.json").read_bytes())
    activation = config.get("activation_function", "Tanh").rpartition(".")[2]
    weights_digest = digest_files((folder / path).glob("*.safetensors"))
    return Dense(
        path=path,
        activation=activation,
        width=config["out_features"],
        weights=weights_digest,
        residual=config.get("use_residual", False),
    )


def _list_unhandled_settings(class_name: str, module_folder: Path) -> list[str]:
    """List, as `name=value`, the settings of one step of a model that nearshot cannot follow.

    The step is a sentence-transformers module of the class `class_name`, such as "Pooling", with
    its files in `module_folder`. Only that library can run a model that has such settings. Any
    unknown setting counts, unless it is null or {}. A class outside `_HANDLED_SETTINGS` gives [].
    """
    if class_name not in _HANDLED_SETTINGS:
        return []  # The whole module is left to the library.
    handled_names = _HANDLED_SETTINGS[class_name]
    config = read_config(module_folder / "config.json")
    if class_name == "Transformer":
        config = read_config(module_folder / "sentence_bert_config.json")
        # Early models named this file after their architecture. Only the library reads those.
        early_files = sorted(module_folder.glob("sentence_*_config.json"))
        if not config and early_files:
            handled_names = ""
            config = read_config(early_files[0])
    default_values = _DEFAULT_VALUES.get(class_name, {})
    return [
        f"{name}={json.dumps(value, sort_keys=True)}"
        for name, value in sorted(config.items())
        if not re.fullmatch(handled_names, name)
        and value not in (None, {}, default_values.get(name))
    ]


def _has_all_files(folder: Path) -> bool:
    """Return whether the sentence-transformers model in `folder` is known to be complete.

    It is if `modules.json` lists its steps, each of a known class, and every file that those
    classes need is there.
    """
    modules = _read_modules(folder)
    for module in modules:
        required = _REQUIRED_FILES.get(module.class_name)
        if required is None:
            return False
        if not all((folder / module.path / file_name).exists() for file_name in required):
            return False
    return bool(modules)


SAFETENSORS_MANIFEST = Manifest(
    patterns=("*.json", "*.txt", "*.model", "*.safetensors"),
    weights="**/*.safetensors",
    is_complete=_has_all_files,
)
"""A text model in the layout of sentence-transformers, with its weights as safetensors."""

"""A BERT from its safetensors, in plain PyTorch. It spares the import of transformers."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nearshot.core.cancellation import check_cancelled
from nearshot.encoders.encoder import Reading, Vector
from nearshot.encoders.hub import ModelFiles, unusable
from nearshot.encoders.native_text import NativeTextEncoder, Network, can_follow
from nearshot.encoders.pipeline import Pipeline, first_module, settings

if TYPE_CHECKING:
    from torch import Tensor

Step = Callable[["Tensor"], "Tensor"]
Layer = Callable[["Tensor", tuple[int, ...]], "Tensor"]
_PLAIN = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}
_WORDS = "embeddings.word_embeddings.weight"
_USUAL_TOKENS, _ROW_STEP = 256, 6


def is_plain_bert(pipeline: Pipeline, folder: Path) -> bool:
    from safetensors import safe_open

    config = settings((home := first_module(folder)) / "config.json")
    config.setdefault("position_embedding_type", "absolute")
    return (
        can_follow(pipeline, folder)
        and _PLAIN.items() <= config.items()
        and not (config.get("is_decoder") or config.get("auto_map"))
        and (home / "model.safetensors").is_file()
        and _WORDS in set(safe_open(home / "model.safetensors", "numpy").keys())
    )


class BertTextEncoder(NativeTextEncoder):
    @classmethod
    def can_run(cls, name: str, files: ModelFiles, reading: Reading | None) -> bool:
        if reading and reading.uses_library_defaults:
            return False
        pipeline = cls.pipeline_for(name, files, reading)
        try:
            return is_plain_bert(pipeline, files.folder)
        except Exception as error:  # Whatever a stranger's files make their readers raise.
            raise unusable(name, error) from error

    def _state_width(self) -> int:
        return int(settings(self._home / "config.json")["hidden_size"])

    def _load(self) -> Network:
        import torch
        from safetensors.torch import load_file

        config = settings(self._home / "config.json")
        stored = load_file(self._home / "model.safetensors", self.device)
        weights = {name: tensor.float() for name, tensor in stored.items()}
        names = (f"encoder.layer.{number}" for number in range(config["num_hidden_layers"]))
        layers = [_layer(weights, name, config) for name in names]
        words, places = weights[_WORDS], weights["embeddings.position_embeddings.weight"]
        places = places + weights["embeddings.token_type_embeddings.weight"][0]
        norm = _norm(weights, "embeddings", config)

        @torch.no_grad()
        def states(ids: NDArray[np.int64]) -> Vector:
            x = norm(words[torch.as_tensor(ids, device=self.device)] + places[: ids.shape[1]])
            x = _as_rows(x)
            for layer in layers:
                check_cancelled()
                x = layer(x, ids.shape)
            return _as_texts(x, ids.shape).cpu().numpy()

        return states


def _as_rows(x: "Tensor") -> "Tensor":
    """A row for each token. oneDNN compiles and keeps code for each size, so sizes are rounded."""
    tokens = x.shape[0] * x.shape[1]
    rows = x.new_zeros(tokens + -tokens % _ROW_STEP, x.numel() // tokens)
    rows[:tokens].view(x.shape).copy_(x)
    return rows


def _as_texts(rows: "Tensor", shape: tuple[int, ...]) -> "Tensor":
    return rows[: shape[0] * shape[1]].unflatten(0, shape)


def _layer(weights: dict[str, "Tensor"], name: str, config: dict[str, Any]) -> Layer:
    import torch

    projections = [f"{name}.attention.self.{part}" for part in ("query", "key", "value")]
    project = _linear(weights, *projections)
    widen = _linear(weights, f"{name}.intermediate.dense", gelu=True)
    ends = (f"{name}.attention.output", f"{name}.output")
    mix, narrow = (_linear(weights, f"{end}.dense") for end in ends)
    first_norm, second_norm = (_norm(weights, end, config) for end in ends)
    heads, functions = config["num_attention_heads"], torch.nn.functional

    def layer(x: "Tensor", shape: tuple[int, ...]) -> "Tensor":
        each = _as_texts(project(x), shape).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functions.scaled_dot_product_attention(*each).transpose(1, 2)
        x = first_norm(mix(_as_rows(attended)).add_(x))
        return second_norm(narrow(widen(x)).add_(x))

    return layer


def _linear(weights: dict[str, "Tensor"], *names: str, gelu: bool = False) -> Step:
    """Its weights are laid out once for the product, which is most of an encoder's time."""
    import torch

    weight, bias = (
        torch.cat([weights[f"{name}.{part}"] for name in names]) for part in ("weight", "bias")
    )
    is_x86 = weight.is_cpu and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if is_x86 and weight.half().float().equal(weight) and _has_half_storage():
        # Many models were trained in 16 bits. Stored so, a short text has half as much to fetch
        # from memory, which is most of its wait. The arithmetic is still in float32.
        halves = (fbgemm := torch.ops.quantized).linear_prepack_fp16(weight, bias)
        after = torch.nn.GELU() if gelu else torch.nn.Identity()
        return lambda x: after(fbgemm.linear_dynamic_fp16(x, halves))
    if is_x86 and hasattr(onednn := torch.ops.mkldnn, "_linear_pointwise"):
        # As `torch.compile` does. A row then has the same digits in a batch of any size.
        packed = onednn._reorder_linear_weight(weight, _USUAL_TOKENS)
        fused: tuple[Any, ...] = ("gelu", [], "none") if gelu else ("none", [], "")
        return lambda x: onednn._linear_pointwise(x, packed, bias, *fused)
    weight, then = weight.mT.contiguous(), torch.nn.GELU() if gelu else torch.nn.Identity()
    return lambda x: then(torch.addmm(bias, x, weight))


@cache
def _has_half_storage() -> bool:
    """FBGEMM sums a last row or two in another order, so its digits must prove to be steady."""
    import torch

    is_fbgemm = torch.backends.quantized.engine in ("x86", "fbgemm")
    if not (is_fbgemm and hasattr(fbgemm := torch.ops.quantized, "linear_prepack_fp16")):
        return False
    x = torch.arange(120 * 64.0, dtype=torch.float32).sin().view(120, 64)
    halves = fbgemm.linear_prepack_fp16(x[:64].half().float(), None)
    each = [fbgemm.linear_dynamic_fp16(x[:n], halves) for n in range(120, 0, -_ROW_STEP)]
    return all(part.equal(each[0][: len(part)]) for part in each)


def _norm(weights: dict[str, "Tensor"], name: str, config: dict[str, Any]) -> Step:
    import torch

    weight, bias = (weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
    return lambda x: torch.layer_norm(x, x.shape[-1:], weight, bias, config["layer_norm_eps"])

"""Text encoders: all-MiniLM-L6-v2 on ONNX Runtime, or any sentence-transformers model."""

import json
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from nearshot.encoders.encoder import Encoder, Vector, unit
from nearshot.encoders.hub import locate, quieten_transformers, unusable
from nearshot.errors import import_extra
from nearshot.notices import Notice, notify
from nearshot.wording import Option, quote

DEFAULT_TEXT_ENCODER = "Xenova/all-MiniLM-L6-v2"
_ONNX_FILE = "onnx/model.onnx"
_TOKENS_PER_BATCH = 512
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


class TextsCut(Notice):
    place: str
    rows: int
    tokens: int
    says = (
        "{place}: only the first {tokens} tokens are read in {rows:#row}. Put what matters first, "
        "or try {option}, which reads 384."
    )
    option = Option("encoder", "sentence-transformers/all-mpnet-base-v2")


class TextsUnknown(Notice):
    place: str
    rows: int
    says = "{place}: most of the text in {rows:#row} is unknown to the encoder. Try {option}."
    option = Option("encoder", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")


class TextEncoder(Encoder):
    """A text becomes its sentence embedding, then a vector twice as wide for its opening words.

    The second holds what pooling averages away: whether a text starts "who", "play" or "cancel".
    """

    recipe = "sentence-and-opening"
    _longest: int
    _unknown_id: int | None

    def review(self, items: Sequence[str], place: str) -> None:
        tokens = self._tokenize(items)
        if long := sum(len(ids) > self._longest for ids in tokens):
            notify(TextsCut(place, long, self._longest))
        if unknown := sum(2 * ids.count(self._unknown_id) > len(ids) - 2 for ids in tokens):
            notify(TextsUnknown(place, unknown))

    def _compute(self, items: Sequence[str]) -> Generator[tuple[int, Vector], None, None]:
        tokens = [ids[:-1][: self._longest - 1] + ids[-1:] for ids in self._tokenize(items)]

        def encode(batch: list[int]) -> Iterable[tuple[int, Vector]]:
            ids = np.array([tokens[i] for i in batch])
            sentences, states = self._run([items[i] for i in batch], ids)
            first_two = np.minimum([1, 2], states.shape[1] - 1)
            opening = states[:, first_two] - states.mean(axis=1, keepdims=True)
            vectors = np.hstack([unit(sentences), unit(opening.reshape(len(batch), -1))])
            return zip(batch, vectors, strict=True)

        with self._mapper() as mapper:
            yield from chain.from_iterable(mapper(encode, _batches_of_one_length(tokens)))

    def _mapper(self) -> AbstractContextManager[Mapper]:
        return nullcontext(map)

    def _tokenize(self, texts: Sequence[str]) -> list[list[Any]]:
        """Token ids with the start and end marks, not cut short."""
        raise NotImplementedError

    def _run(self, texts: list[str], ids: NDArray[np.int64]) -> tuple[Vector, Vector]:
        """Sentence embeddings, and each token's last state."""
        raise NotImplementedError


def _batches_of_one_length(tokens: list[list[Any]]) -> Iterator[list[int]]:
    """They need no padding, which costs time and shifts the last digits."""
    by_length = defaultdict(list)
    for index, ids in enumerate(tokens):
        by_length[len(ids)].append(index)
    for length, indices in by_length.items():
        size = max(1, _TOKENS_PER_BATCH // length)
        yield from (indices[start : start + size] for start in range(0, len(indices), size))


class OnnxTextEncoder(TextEncoder):
    _longest = 256  # What the model was trained on; its tokenizer files say 128 and 512.

    def __init__(self, name: str, commit: str | None) -> None:
        from tokenizers import Tokenizer

        self.name = name
        self.files = locate(name, ["tokenizer.json", _ONNX_FILE], _ONNX_FILE, commit)
        try:
            self._tokenizer = Tokenizer.from_file(str(self.files.folder / "tokenizer.json"))
        except Exception as error:  # tokenizers raises the base class.
            raise unusable(name, error) from error
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._unknown_id = self._tokenizer.token_to_id("[UNK]")

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        path = self.files.folder / _ONNX_FILE
        try:
            return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise unusable(self.name, error) from error

    @contextmanager
    def _mapper(self) -> Iterator[Mapper]:
        """A batch for each core is quicker than all cores on each batch."""
        _ = self._session  # Opened once, before the threads race to.
        pool = ThreadPoolExecutor(torch.get_num_threads())
        try:
            yield pool.map
        finally:
            pool.shutdown(cancel_futures=True)

    def _tokenize(self, texts: Sequence[str]) -> list[list[Any]]:
        return [encoding.ids for encoding in self._tokenizer.encode_batch_fast(list(texts))]

    def _run(self, texts: list[str], ids: NDArray[np.int64]) -> tuple[Vector, Vector]:
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        feed = {wanted.name: known[wanted.name] for wanted in self._session.get_inputs()}
        states = self._session.run(None, feed)[0]
        return states.mean(axis=1), states


class SentenceTransformerEncoder(TextEncoder):
    def __init__(self, name: str, device: str, commit: str | None) -> None:
        library = import_extra(
            "sentence_transformers", extra="text", purpose=f"The encoder {quote(name, 200)}"
        )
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
        self._longest = self._model.max_seq_length
        self._unknown_id = self._model.tokenizer.unk_token_id
        self._prefix = "query: " if "e5-" in name.casefold() else ""

    def _tokenize(self, texts: Sequence[str]) -> list[list[Any]]:
        prefixed = [self._prefix + text for text in texts]
        return list(self._model.tokenizer(prefixed, verbose=False)["input_ids"])

    def _run(self, texts: list[str], ids: NDArray[np.int64]) -> tuple[Vector, Vector]:
        outputs = self._model.encode(
            [self._prefix + text for text in texts], output_value=None, show_progress_bar=False
        )
        sentences, states = (
            torch.stack([output[part] for output in outputs]).cpu().numpy()
            for part in ("sentence_embedding", "token_embeddings")
        )
        return sentences, states[:, len(self._model.tokenizer.tokenize(self._prefix)) :]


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
        raise unusable(
            name, ValueError(f"it needs code of its own, {foreign[0]}, which is never run.")
        )


@lru_cache(maxsize=4)
def text_encoder(name: str, device: str, commit: str | None = None) -> TextEncoder:
    if name in ("auto", "all-MiniLM-L6-v2", DEFAULT_TEXT_ENCODER):
        return OnnxTextEncoder(DEFAULT_TEXT_ENCODER, commit)
    folder = Path(name).expanduser()
    if (folder / _ONNX_FILE).exists() and not any(folder.glob("*.safetensors")):
        return OnnxTextEncoder(name, commit)
    return SentenceTransformerEncoder(name, device, commit)

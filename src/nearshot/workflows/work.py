"""Estimating how long a model will take over some rows, before it starts on them.

Estimates are in seconds of one core. The rates were measured on a core that does about 60 GFLOPS,
and are fixed, so that a request is accepted or refused alike on every machine.
"""

from collections.abc import Iterator, Sequence

from nearshot.core.cancellation import check_cancelled
from nearshot.data.words import find_distinct_words
from nearshot.encoders.encoder import Encoder
from nearshot.model.model import Model
from nearshot.model.occlusion import REGIONS_TRIED, words_tried
from nearshot.model.reasons import swapped_predictions
from nearshot.workflows.answers import OutputOptions

_PER_WEIGHT_AND_TOKEN = 3.2e-11
_PER_PIXEL = 6e-8
"""For each time that an image is decoded."""
_PER_CHARACTER = 1.5e-6
"""For each pass over a text's words."""
_PER_COLUMN, _PER_CELL = 3e-4, 2e-6
_PER_EXAMPLE, _PER_EXAMPLE_AND_FEATURE = 3e-8, 1e-10
"""For a row's attention."""
_PER_EXAMPLE_AND_CREDIT = 5e-9
"""For each plain feature, when reasons are asked for."""
_PER_EXAMPLE_AND_RANK = 1e-9
_PER_BYTE_WRITTEN = 2e-7
"""More than it takes, so that an answer also fits in memory."""
_PREDICTIONS_FOR_EVIDENCE = 4
_BYTES_PER_PROBABILITY, _BYTES_PER_RANK = 30, 100
_TOKENS_PER_IMAGE = 257
"""The built-in encoder's. Those of other vision models are of the same order."""
_BYTES_PER_WEIGHT = 4


class WorkEstimator:
    """Estimate the work of one model's answers. What depends on no row is worked out once."""

    def __init__(self, model: Model) -> None:
        embedder, examples = model.options.embedder(), model.examples
        self._encoders = [
            (embedder.load_encoder(one), one.reading) for one in model.featurizer.encoders
        ]
        self._per_token = [
            _PER_WEIGHT_AND_TOKEN * _weights_per_token(encoder) for encoder, _ in self._encoders
        ]
        self._n_examples, self._n_channels = len(examples), examples.coder.channels
        self._n_columns = model.training_set.table.width
        width = examples.x.shape[1] + self._n_channels
        self._per_prediction = len(examples) * (_PER_EXAMPLE + _PER_EXAMPLE_AND_FEATURE * width)
        n_plain = examples.layout.n_plain if self._encoders else examples.x.shape[1]
        self._per_column_reasons = len(examples) * n_plain * _PER_EXAMPLE_AND_CREDIT
        self._per_column_reasons += swapped_predictions(model) * self._per_prediction
        self._longest_examples: list[int] = []
        if "text" in model.example_display.columns:
            lengths = model.example_display["text"].str.len_bytes().fill_null(0)
            self._longest_examples = lengths.sort(descending=True).to_list()

    def of_columns(self) -> float:
        """Return the cost of reading the columns, however few rows there are."""
        return self._n_columns * _PER_COLUMN

    def of_row(self, asked: OutputOptions) -> float:
        """Return the cost of one row, apart from its texts or its image."""
        seconds = self._n_columns * _PER_CELL + self._per_prediction
        written = asked.probabilities * self._n_channels * _BYTES_PER_PROBABILITY
        if asked.reasons:
            seconds += self._per_column_reasons
            written += asked.reasons * _BYTES_PER_RANK
        if asked.explain:
            ranks = min(asked.explain, self._n_examples)
            seconds += _PREDICTIONS_FOR_EVIDENCE * self._per_prediction
            seconds += ranks * self._n_examples * _PER_EXAMPLE_AND_RANK
            written += ranks * _BYTES_PER_RANK + sum(self._longest_examples[:ranks])
        return seconds + written * _PER_BYTE_WRITTEN

    def of_image(self, pixels: int, asked: OutputOptions) -> float:
        """Return the cost of an image. It is decoded to be checked, encoded, and given reasons."""
        decodings, encodings = (3, 1 + REGIONS_TRIED) if asked.reasons else (2, 1)
        per_encoding = _TOKENS_PER_IMAGE * sum(self._per_token) + self._per_prediction
        return decodings * pixels * _PER_PIXEL + encodings * per_encoding

    def of_texts(self, rows: Sequence[tuple[str, ...]], asked: OutputOptions) -> Iterator[float]:
        """Yield the cost of each row's texts. A text or a word that comes again is encoded once."""
        seen_texts: set[str] = set()
        seen_words: set[str] = set()
        for texts in rows:
            check_cancelled()
            new_texts = set(texts) - seen_texts
            seen_texts |= new_texts
            encoding = self._encoding(list(new_texts))
            if not asked.reasons:
                yield encoding
                continue
            words = find_distinct_words(" ".join(texts))
            tried = words_tried(len(words), asked.reasons)
            splitting = sum(map(len, texts)) * _PER_CHARACTER
            seconds = (1 + tried) * (encoding + splitting) + tried * self._per_prediction
            if tried < len(words):  # Each word is first answered alone, to choose among them.
                new_words = set(words) - seen_words
                seen_words |= new_words
                seconds += self._encoding(list(new_words)) + len(new_words) * self._per_prediction
            yield seconds

    def _encoding(self, texts: list[str]) -> float:
        if not texts:
            return 0.0
        each = zip(self._encoders, self._per_token, strict=True)
        return sum(
            per_token * encoder.count_tokens(texts, reading)
            for (encoder, reading), per_token in each
        )


def _weights_per_token(encoder: Encoder) -> float:
    """Return roughly how many weights each token is multiplied by, from the size of the files."""
    paths = encoder.files.folder.glob(encoder.files.weights)
    weights = sum(path.stat().st_size for path in paths) / _BYTES_PER_WEIGHT
    if encoder.kind == "instructed":
        return weights / 2  # The other half is the decoder, which sees only a few tokens.
    # The table of token embeddings is only looked up.
    looked_up = getattr(encoder, "vocabulary", 0) * encoder.reading.blocks[0][1]
    return max(weights - looked_up, weights / 10)

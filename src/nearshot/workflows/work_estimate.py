"""Estimating how long a model will take over some rows, before it starts on them.

Estimates are in seconds of one core. The rates were measured on a core that does about 60 GFLOPS,
and are fixed, so that a request is accepted or refused alike on every machine.
"""

from collections.abc import Iterator, Sequence

from nearshot.core.cancellation import check_cancelled
from nearshot.data.words import find_distinct_words
from nearshot.encoders.encoder import Encoder
from nearshot.model.model import Model
from nearshot.model.occlusion import N_IMAGE_REGIONS, count_words_to_try
from nearshot.model.reasons import count_swap_predictions
from nearshot.workflows.prediction_columns import OutputOptions

_SECONDS_PER_WEIGHT_AND_TOKEN = 3.2e-11
_SECONDS_PER_PIXEL = 6e-8
"""The time to decode one pixel, paid each time that an image is decoded."""
_SECONDS_PER_CHARACTER = 1.5e-6
"""The time for one character, in each pass that splits a text into words."""
_SECONDS_PER_TAG_OR_LINE = 1e-4
"""The time for one tag, entity or line, in all the passes that find a cell's readable text."""
_SECONDS_PER_COLUMN = 3e-4
_SECONDS_PER_CELL = 2e-6
_SECONDS_PER_EXAMPLE = 3e-8
"""The time for one row's attention to an example, however few features there are."""
_SECONDS_PER_EXAMPLE_AND_FEATURE = 1e-10
"""The time that each feature adds to one row's attention to an example."""
_SECONDS_PER_EXAMPLE_AND_ATTRIBUTION = 5e-9
"""The time, per example, to find how much one feature that is not an embedding counted."""
_SECONDS_PER_EXAMPLE_AND_RANK = 1e-9
"""The time, per example searched, to find each example that is cited as evidence."""
_SECONDS_PER_BYTE_WRITTEN = 2e-7
"""The time charged per byte of a reply. It is overstated, so the time limit also bounds memory."""

_PREDICTIONS_FOR_EVIDENCE = 4
"""Finding a row's evidence costs about as much as predicting it this many times."""
_BYTES_PER_PROBABILITY = 30
_BYTES_PER_RANK = 100
"""The size in a reply of one reason, or of one cited example without its text."""
_TOKENS_PER_IMAGE = 257
"""How many tokens the built-in image encoder makes of an image. Other models make about as many."""
_BYTES_PER_WEIGHT = 4


class WorkEstimator:
    """An estimator of the time that one model's predictions take, in seconds of one core.

    It uses fixed rates and the sizes of the fitted `model`, and times nothing. A request costs
    `setup_seconds` once. Each of its rows then costs `row_seconds`, and the time for its image or
    texts.
    """

    def __init__(self, model: Model) -> None:
        embedder = model.options.make_embedder()
        examples = model.examples
        self._encoders_and_readings = [
            (embedder.load_encoder(identity), identity.reading)
            for identity in model.featurizer.encoders
        ]
        self._seconds_per_token = [
            _SECONDS_PER_WEIGHT_AND_TOKEN * _estimate_weights_per_token(encoder)
            for encoder, _ in self._encoders_and_readings
        ]
        self._n_examples = len(examples)
        self._n_channels = examples.coder.channels
        self._n_columns = model.training_set.table.width

        n_features = examples.x.shape[1]
        width = n_features + self._n_channels
        seconds_per_example = _SECONDS_PER_EXAMPLE + _SECONDS_PER_EXAMPLE_AND_FEATURE * width
        self._prediction_seconds = self._n_examples * seconds_per_example
        n_plain = examples.layout.n_plain if self._encoders_and_readings else n_features
        attribution_seconds = self._n_examples * n_plain * _SECONDS_PER_EXAMPLE_AND_ATTRIBUTION
        swapping_seconds = count_swap_predictions(model) * self._prediction_seconds
        self._column_reasons_seconds = attribution_seconds + swapping_seconds
        self._text_sizes = _measure_example_texts(model)

    def setup_seconds(self) -> float:
        """Return the seconds that reading a request's columns takes, however few its rows are."""
        return self._n_columns * _SECONDS_PER_COLUMN

    def row_seconds(self, output_options: OutputOptions) -> float:
        """Return the seconds to read, predict and write one row, apart from its texts or image.

        It includes any probabilities, reasons and cited examples that `output_options` ask for.
        """
        seconds = self._n_columns * _SECONDS_PER_CELL + self._prediction_seconds
        n_bytes = 0
        if output_options.probabilities:
            n_bytes += self._n_channels * _BYTES_PER_PROBABILITY
        if output_options.reasons:
            seconds += self._column_reasons_seconds
            n_bytes += output_options.reasons * _BYTES_PER_RANK
        if output_options.explain:
            n_cited = min(output_options.explain, self._n_examples)
            seconds += _PREDICTIONS_FOR_EVIDENCE * self._prediction_seconds
            seconds += n_cited * self._n_examples * _SECONDS_PER_EXAMPLE_AND_RANK
            # At worst, the longest texts are the ones that are cited.
            n_bytes += n_cited * _BYTES_PER_RANK + sum(self._text_sizes[:n_cited])
        return seconds + n_bytes * _SECONDS_PER_BYTE_WRITTEN

    def image_seconds(self, n_pixels: int, output_options: OutputOptions) -> float:
        """Return the seconds to decode and embed one image of `n_pixels` pixels.

        If `output_options` ask for reasons (the regions that most affect the prediction), this
        includes embedding the image again with each region covered.
        """
        n_decodings = 2  # Once to check it, and once to encode it.
        n_encodings = 1
        if output_options.reasons:  # Each region is covered in turn, and the image encoded again.
            n_decodings += 1
            n_encodings += N_IMAGE_REGIONS
        per_encoding = _TOKENS_PER_IMAGE * sum(self._seconds_per_token) + self._prediction_seconds
        return n_decodings * n_pixels * _SECONDS_PER_PIXEL + n_encodings * per_encoding

    def text_seconds_by_row(
        self, rows: Sequence[tuple[str, ...]], output_options: OutputOptions
    ) -> Iterator[float]:
        """Yield, for each row, the seconds to embed its texts.

        Each of `rows` holds one row's texts. If `output_options` ask for reasons (the words that
        most affect the prediction), this includes predicting again with each word removed, or each
        of a shortlist in a long text. A text or a word that an earlier row had too is counted as
        embedded already.
        """
        seen_texts: set[str] = set()
        seen_words: set[str] = set()
        for cells in rows:
            check_cancelled()
            texts, cleaning_seconds = self._clean(cells)
            new_texts = set(texts) - seen_texts
            seen_texts |= new_texts
            encoding_seconds = self._encoding_seconds(list(new_texts))
            if not output_options.reasons:
                yield cleaning_seconds + encoding_seconds
                continue
            # Each word that is tried is taken out, and the rest is encoded and predicted again.
            words = find_distinct_words(" ".join(texts))
            n_tried = count_words_to_try(len(words), output_options.reasons)
            splitting_seconds = sum(map(len, texts)) * _SECONDS_PER_CHARACTER
            seconds = (1 + n_tried) * (encoding_seconds + splitting_seconds)
            seconds += n_tried * self._prediction_seconds
            if n_tried < len(words):  # Each word is first predicted alone, to choose among them.
                new_words = set(words) - seen_words
                seen_words |= new_words
                word_seconds = self._encoding_seconds(list(new_words))
                seconds += word_seconds + len(new_words) * self._prediction_seconds
            yield cleaning_seconds + seconds

    def _clean(self, cells: tuple[str, ...]) -> tuple[tuple[str, ...], float]:
        """Return what the encoders read of a row's cells, and the seconds spent on finding that."""
        readings = [reading for _, reading in self._encoders_and_readings]
        if not any(reading.readable_text for reading in readings):
            return cells, 0.0
        n_parts = sum(cell.count("<") + cell.count("&") + cell.count("\n") for cell in cells)
        return tuple(map(readings[0].clean, cells)), n_parts * _SECONDS_PER_TAG_OR_LINE

    def _encoding_seconds(self, texts: list[str]) -> float:
        """Return the seconds that all the encoders together take to embed these clean texts."""
        if not texts:
            return 0.0
        encoders = zip(self._encoders_and_readings, self._seconds_per_token, strict=True)
        return sum(
            seconds_per_token * encoder.count_tokens(texts, reading.without_cleaning())
            for (encoder, reading), seconds_per_token in encoders
        )


def _measure_example_texts(model: Model) -> list[int]:
    """Return the size in bytes of each example's text, the largest first, or [] if it has none."""
    if "text" not in model.example_display.columns:
        return []
    sizes = model.example_display["text"].str.len_bytes().fill_null(0)
    return sizes.sort(descending=True).to_list()


def _estimate_weights_per_token(encoder: Encoder) -> float:
    """Return about how many of the encoder's weights each token is multiplied by.

    This measures the cost of embedding a token. It is estimated from the size of the weight files.
    """
    paths = encoder.files.folder.glob(encoder.files.weights)
    n_weights = sum(path.stat().st_size for path in paths) / _BYTES_PER_WEIGHT
    if encoder.kind == "instructed":
        return n_weights / 2  # The other half is the decoder, which sees only a few tokens.
    # The table of token embeddings is only looked up. At least a tenth of the weights still count.
    _, embedding_width = encoder.reading.blocks[0]
    n_looked_up = getattr(encoder, "vocabulary", 0) * embedding_width
    return max(n_weights - n_looked_up, n_weights / 10)

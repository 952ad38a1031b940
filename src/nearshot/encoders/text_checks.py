"""Telling the user of texts that encoders read badly: too long, in another language, or unknown."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from nearshot.data.prose import infer_text_style
from nearshot.encoders.encoder import Reading
from nearshot.encoders.everyday_texts import EVERYDAY_TEXTS
from nearshot.encoders.language import (
    ENGLISH,
    MULTILINGUAL_LANGUAGES,
    MULTILINGUAL_NAME,
    detect_languages,
)
from nearshot.encoders.text import TextEncoder
from nearshot.notices import Notice, notify
from nearshot.wording import Option

_MIN_FOREIGN_SHARE = 0.01
"""The share of rows in an unsupported language from which the user is warned.

English titles and names are mistaken for another language in up to this share of rows.
"""
_MAX_ENGLISH_VOCABULARY = 100_000
_MAX_TOKENS_PER_ENGLISH_WORD = 1.25
_EXCERPT_CHARACTERS = 1000
"""How much of the start of a text is searched for unknown tokens."""
_N_SPECIAL_TOKENS = 2
"""How many tokens a tokenizer adds to each text: the start token and the end token."""


class TextsTooLong(Notice):
    """A notice that some rows' texts are longer than the encoder reads."""

    place: str
    rows: int
    most: int
    """How much of a text is read."""
    unit: str
    """What `most` counts: "characters" or "tokens"."""
    says = (
        "{place}: only the first {most:,} {unit} are read in {rows:#row}. Put what matters first."
    )


class TextsUnknown(Notice):
    """A notice that most tokens of some rows' texts are outside the encoder's vocabulary."""

    place: str
    rows: int
    says = "{place}: most of the text in {rows:#row} is unknown to the encoder. Try {option}."
    option = Option("encoder", MULTILINGUAL_NAME)


class LanguageUnknown(Notice):
    """A notice that some rows are in a language that even the multilingual encoder lacks."""

    place: str
    rows: int
    language: str
    says = (
        "{place}: the encoder does not know the language of {rows:#row}, mostly {language}, so "
        "answers there are poor."
    )


class NotEnglish(Notice):
    """A notice that some rows are in another language, while the encoders read only English."""

    place: str
    rows: int
    language: str
    says = (
        "{place}: the model reads only English, and there is another language in {rows:#row}, "
        "mostly {language}. Answers there are poor. Fit with {option}, which reads 50 languages."
    )
    option = Option("encoder", MULTILINGUAL_NAME)


def report_unreadable_texts(
    encoders: Sequence[tuple[TextEncoder, Reading]], texts: list[str], place: str
) -> None:
    """Give notice of texts that are too long, in an unsupported language, or mostly unknown tokens.

    `encoders` pairs each encoder with its encoding settings. The one with the largest vocabulary
    judges lengths and tokens. Languages are reported only from `_MIN_FOREIGN_SHARE` of the rows,
    and if each encoder's languages are known. `texts` has one text for each row, repeats included,
    since notices count rows. `place` says where the texts came from, such as "column 'text'".
    """
    encoder, reading = max(encoders, key=lambda pair: pair[0].vocabulary)
    rows_per_text = Counter(map(reading.clean, texts))
    _report_long_texts(encoder, reading, rows_per_text, place)

    supported = _languages_of_any([text_encoder for text_encoder, _ in encoders])
    foreign_texts = _report_foreign_texts(supported, rows_per_text, place)

    # A text in a foreign language is not counted again, and ASCII is in every vocabulary.
    suspects = [text for text in rows_per_text if text not in foreign_texts and not text.isascii()]
    n_unknown = sum(rows_per_text[text] for text in _select_mostly_unknown(encoder, suspects))
    if n_unknown:
        notify(TextsUnknown(place, n_unknown))


def _report_long_texts(
    encoder: TextEncoder, reading: Reading, rows_per_text: Counter[str], place: str
) -> None:
    """Tell the user how many rows have a text that is longer than `encoder` reads, if any do.

    The limit is in characters if the encoding settings `reading` state one, and else in tokens.
    `rows_per_text` counts the rows that hold each text. `place` says where they came from, such as
    "column 'text'".
    """
    texts = list(rows_per_text)
    if reading.characters:
        limit = reading.characters
        unit = "characters"
        lengths = [len(text) for text in texts]
    else:
        limit = encoder.window_size(reading) or 0
        if not limit:  # It reads texts of any length.
            return
        unit = "tokens"
        lengths = [len(token_ids) for token_ids in encoder.tokenize(texts)]
    n_long = sum(
        rows_per_text[text] for text, length in zip(texts, lengths, strict=True) if length > limit
    )
    if n_long:
        notify(TextsTooLong(place, n_long, limit, unit))


def _report_foreign_texts(
    supported: set[str] | None, rows_per_text: Counter[str], place: str
) -> set[str]:
    """Return the texts in a language outside `supported`, and warn if they fill 1% of the rows.

    `rows_per_text` counts the rows that hold each text. `place` says where they came from, such as
    "column 'text'". With `supported` as None, no language counts as foreign. Only prose gets a
    warning, since names and codes can pass for any language.
    """
    if not supported:
        return set()
    texts = list(rows_per_text)
    foreign_texts = set()
    rows_per_language: Counter[str] = Counter()
    for text, language in zip(texts, detect_languages(texts), strict=True):
        if language and language not in supported:
            foreign_texts.add(text)
            rows_per_language[language] += rows_per_text[text]

    n_foreign = rows_per_language.total()
    are_many = n_foreign >= max(1, _MIN_FOREIGN_SHARE * rows_per_text.total())
    if are_many and infer_text_style(rows_per_text.elements()) == "prose":
        commonest, _ = rows_per_language.most_common(1)[0]
        notice_class = NotEnglish if supported == {ENGLISH} else LanguageUnknown
        notify(notice_class(place, n_foreign, commonest))
    return foreign_texts


def _select_mostly_unknown(encoder: TextEncoder, texts: list[str]) -> list[str]:
    """Return those of `texts` in which over half the tokens are outside `encoder`'s vocabulary.

    Only the first 1,000 characters of each text are looked at.
    """
    unknown_id = encoder.unknown_token_id
    if not texts or unknown_id is None:
        return []
    tokenized = encoder.tokenize([text[:_EXCERPT_CHARACTERS] for text in texts])
    return [
        text
        for text, token_ids in zip(texts, tokenized, strict=True)
        if 2 * token_ids.count(unknown_id) > len(token_ids) - _N_SPECIAL_TOKENS
    ]


def _languages_of_any(encoders: list[TextEncoder]) -> set[str] | None:
    """Return the languages that any of `encoders` supports, or None if one's are unknown."""
    supported: set[str] = set()
    for encoder in encoders:
        encoder_languages = _infer_languages(encoder)
        if encoder_languages is None:
            return None
        supported |= encoder_languages
    return supported


@lru_cache(maxsize=8)
def _infer_languages(encoder: TextEncoder) -> frozenset[str] | None:
    """Return the English names of the languages that `encoder` supports, or None if unknown.

    The built-in multilingual encoder has a fixed list. Any other is taken to support only English
    if its vocabulary has under 100,000 tokens and it needs under 1.25 tokens for a word of everyday
    English.
    """
    if encoder.name == MULTILINGUAL_NAME:
        return MULTILINGUAL_LANGUAGES
    drop_punctuation = str.maketrans("", "", ".,?!")
    sample = " ".join(EVERYDAY_TEXTS).lower().translate(drop_punctuation)
    tokens_per_word = len(encoder.tokenize([sample])[0]) / len(sample.split())
    is_small = encoder.vocabulary < _MAX_ENGLISH_VOCABULARY
    if is_small and tokens_per_word < _MAX_TOKENS_PER_ENGLISH_WORD:
        return frozenset([ENGLISH])
    return None

"""Notices of texts that the encoders read badly: too long, unknown, or in another language."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from nearshot.encoders.encoder import Reading
from nearshot.encoders.everyday_texts import USUAL_TEXTS
from nearshot.encoders.language import ENGLISH, MULTILINGUAL, MULTILINGUAL_READS, languages
from nearshot.encoders.text import TextEncoder
from nearshot.notices import Notice, notify
from nearshot.wording import Option

_FEWEST_FOREIGN = 0.01
"""English titles and names are misjudged in up to this share of rows."""
_LARGEST_ENGLISH_VOCABULARY, _MOST_TOKENS_PER_WORD = 100_000, 1.25


class TextsCut(Notice):
    place: str
    rows: int
    most: int
    unit: str
    says = (
        "{place}: only the first {most:,} {unit} are read in {rows:#row}. Put what matters first."
    )


class TextsUnknown(Notice):
    place: str
    rows: int
    says = "{place}: most of the text in {rows:#row} is unknown to the encoder. Try {option}."
    option = Option("encoder", MULTILINGUAL)


class LanguageUnknown(Notice):
    place: str
    rows: int
    language: str
    says = (
        "{place}: the encoder does not know the language of {rows:#row}, mostly {language}, so "
        "answers there are poor."
    )


class NotEnglish(Notice):
    place: str
    rows: int
    language: str
    says = (
        "{place}: the model reads only English, and there is another language in {rows:#row}, "
        "mostly {language}. Answers there are poor. Fit with {option}, which reads 50 languages."
    )
    option = Option("encoder", MULTILINGUAL)


def review(encoders: Sequence[tuple[TextEncoder, Reading]], texts: list[str], place: str) -> None:
    """`texts` has one for each row."""
    counts = Counter(texts)
    texts, sizes = list(counts), list(counts.values())
    encoder, reading = max(encoders, key=lambda pair: pair[0].vocabulary)
    if most := reading.characters:
        lengths, unit = list(map(len, texts)), "characters"
    else:
        most, unit = encoder.window(reading) or 0, "tokens"
        lengths = list(map(len, encoder.tokenize(texts)))
    if long := sum(size for size, length in zip(sizes, lengths, strict=True) if length > most):
        notify(TextsCut(place, long, most, unit))

    known = [_languages_of(one) for one, _ in encoders]
    readable = {None}.union(*filter(None, known)) if all(known) else None
    found = languages(texts) if readable else [None] * len(texts)
    foreign, others = Counter[str](), []
    for text, size, language in zip(texts, sizes, found, strict=True):
        if language and readable and language not in readable:
            foreign[language] += size
        elif not text.isascii():
            others.append(text)
    if foreign.total() >= max(1, _FEWEST_FOREIGN * sum(sizes)):
        kind = NotEnglish if readable == {None, ENGLISH} else LanguageUnknown
        notify(kind(place, foreign.total(), foreign.most_common(1)[0][0]))
    tokens = encoder.tokenize([text[:1000] for text in others]) if others else []
    are_unknown = (2 * ids.count(encoder.unknown_id or -1) > len(ids) - 2 for ids in tokens)
    if unknown := sum(counts[t] for t, is_so in zip(others, are_unknown, strict=True) if is_so):
        notify(TextsUnknown(place, unknown))


@lru_cache(maxsize=8)
def _languages_of(encoder: TextEncoder) -> frozenset[str | None] | None:
    """None if we cannot tell. A small vocabulary that has whole English words is for English."""
    if encoder.name == MULTILINGUAL:
        return MULTILINGUAL_READS
    words = " ".join(USUAL_TEXTS).lower().translate(dict.fromkeys(map(ord, ".,?!")))
    per_word = len(encoder.tokenize([words])[0]) / len(words.split())
    is_small = encoder.vocabulary < _LARGEST_ENGLISH_VOCABULARY
    return frozenset([ENGLISH]) if is_small and per_word < _MOST_TOKENS_PER_WORD else None

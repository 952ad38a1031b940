"""Detecting the language of texts, and which languages the multilingual encoder supports."""

import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

ENGLISH = "English"
MULTILINGUAL_NAME = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
"""The name, on the Hugging Face Hub, of the built-in encoder for languages other than English."""

# The languages that are told apart, as `ISO 639 code:English name`, in two lists: those that the
# multilingual encoder supports, and the rest. The detector also knows close relatives of large
# languages, such as Nigerian Pidgin and Wu. They are left out, since they draw short texts away
# from the large languages.
_SUPPORTED = """
    ar:Arabic bg:Bulgarian bs:Bosnian ca:Catalan cs:Czech da:Danish de:German el:Greek en:English
    es:Spanish et:Estonian fa:Persian fi:Finnish fr:French gl:Galician gu:Gujarati he:Hebrew
    hi:Hindi hr:Croatian hu:Hungarian hy:Armenian id:Indonesian it:Italian ja:Japanese ka:Georgian
    ko:Korean ku:Kurdish lt:Lithuanian lv:Latvian mk:Macedonian mn:Mongolian mr:Marathi ms:Malay
    my:Burmese nl:Dutch nn:Norwegian no:Norwegian pl:Polish pt:Portuguese ro:Romanian ru:Russian
    sk:Slovak sl:Slovenian sq:Albanian sr:Serbian sv:Swedish th:Thai tr:Turkish uk:Ukrainian
    ur:Urdu vi:Vietnamese zh:Chinese
"""
_UNSUPPORTED = """
    af:Afrikaans am:Amharic as:Assamese az:Azerbaijani ba:Bashkir be:Belarusian bn:Bengali
    br:Breton cy:Welsh dz:Dzongkha eo:Esperanto eu:Basque fo:Faroese fy:Frisian ga:Irish gd:Gaelic
    gug:Guarani ha:Hausa ht:Haitian ig:Igbo is:Icelandic jv:Javanese kab:Kabyle kik:Kikuyu
    kk:Kazakh km:Khmer kn:Kannada ky:Kyrgyz lg:Ganda ln:Lingala lo:Lao mg:Malagasy ml:Malayalam
    mt:Maltese ne:Nepali nso:Sotho om:Oromo or:Odia pa:Punjabi ps:Pashto qu:Quechua rw:Kinyarwanda
    sa:Sanskrit se:Sami si:Sinhala sn:Shona so:Somali st:Sotho sw:Swahili ta:Tamil te:Telugu
    tg:Tajik tk:Turkmen tl:Tagalog tt:Tatar ug:Uyghur uz:Uzbek xh:Xhosa yo:Yoruba zu:Zulu
"""
_NAME_BY_CODE = dict(pair.split(":") for pair in (_SUPPORTED + _UNSUPPORTED).split())
MULTILINGUAL_LANGUAGES = frozenset(pair.split(":")[1] for pair in _SUPPORTED.split())
"""The English names of the languages that the multilingual encoder supports."""

_ENGLISH_CODE = "en"
_NO_LANGUAGE_CODE = "zxx"
"""The detector's code for numbers, markup and identifiers."""
_EXCERPT_CHARACTERS = 400
"""How much of the start of each text the detector sees."""
_MAX_JOINED_EXCERPTS = 500
_CERTAIN_PROBABILITY = 0.9
_MIN_ODDS_AGAINST_ENGLISH = 300
"""How many times likelier than English a language must be, in all the texts read together.

At these odds, sets of a few English words are not taken for another language.
"""
_DETECTOR_LOCK = threading.Lock()


def detect_languages(texts: Sequence[str]) -> list[str | None]:
    """Return each text's language by its English name, or None where that cannot be told.

    Only the first `_EXCERPT_CHARACTERS` characters of each text are read. A few words can look like
    any language, so a language other than English is reported only if it has a probability of at
    least 0.9 in one of the texts, or is the likeliest, and over 300 times likelier than English, in
    up to `_MAX_JOINED_EXCERPTS` of them read together.
    """
    if not texts:
        return []
    with _DETECTOR_LOCK:
        detector = load_detector()
    excerpts = [text[:_EXCERPT_CHARACTERS] for text in texts]
    detections = [detector.classify(excerpt) for excerpt in excerpts]

    trusted_codes = {code for code, chance in detections if chance >= _CERTAIN_PROBABILITY}
    trusted_codes.add(_ENGLISH_CODE)
    if any(code not in trusted_codes for code, _ in detections):
        joined_text = ". ".join(sorted(excerpts)[:_MAX_JOINED_EXCERPTS])
        probabilities = dict(detector.rank(joined_text))
        likeliest = max(probabilities, key=probabilities.__getitem__)
        if probabilities[likeliest] > _MIN_ODDS_AGAINST_ENGLISH * probabilities[_ENGLISH_CODE]:
            trusted_codes.add(likeliest)
    return [_NAME_BY_CODE.get(code) if code in trusted_codes else None for code, _ in detections]


@cache
def load_detector() -> Any:
    """Load py3langid's language detector, restricted to the languages listed in this module.

    Loading takes most of a second, so it waits until there is a text to look at.
    """
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    detector = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    detector.set_languages([*_NAME_BY_CODE, _NO_LANGUAGE_CODE])
    return detector

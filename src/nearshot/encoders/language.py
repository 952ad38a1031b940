"""Which language a text is in, and the model that reads most of them."""

import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

ENGLISH = "English"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# The languages that are told apart, by ISO 639 code. The detector's close relatives of large
# languages, such as Nigerian Pidgin and Wu, are left out: they draw short texts away from those.
_READ = """
    ar:Arabic bg:Bulgarian bs:Bosnian ca:Catalan cs:Czech da:Danish de:German el:Greek en:English
    es:Spanish et:Estonian fa:Persian fi:Finnish fr:French gl:Galician gu:Gujarati he:Hebrew
    hi:Hindi hr:Croatian hu:Hungarian hy:Armenian id:Indonesian it:Italian ja:Japanese ka:Georgian
    ko:Korean ku:Kurdish lt:Lithuanian lv:Latvian mk:Macedonian mn:Mongolian mr:Marathi ms:Malay
    my:Burmese nl:Dutch nn:Norwegian no:Norwegian pl:Polish pt:Portuguese ro:Romanian ru:Russian
    sk:Slovak sl:Slovenian sq:Albanian sr:Serbian sv:Swedish th:Thai tr:Turkish uk:Ukrainian
    ur:Urdu vi:Vietnamese zh:Chinese
"""
_NOT_READ = """
    af:Afrikaans am:Amharic as:Assamese az:Azerbaijani ba:Bashkir be:Belarusian bn:Bengali
    br:Breton cy:Welsh dz:Dzongkha eo:Esperanto eu:Basque fo:Faroese fy:Frisian ga:Irish gd:Gaelic
    gug:Guarani ha:Hausa ht:Haitian ig:Igbo is:Icelandic jv:Javanese kab:Kabyle kik:Kikuyu
    kk:Kazakh km:Khmer kn:Kannada ky:Kyrgyz lg:Ganda ln:Lingala lo:Lao mg:Malagasy ml:Malayalam
    mt:Maltese ne:Nepali nso:Sotho om:Oromo or:Odia pa:Punjabi ps:Pashto qu:Quechua rw:Kinyarwanda
    sa:Sanskrit se:Sami si:Sinhala sn:Shona so:Somali st:Sotho sw:Swahili ta:Tamil te:Telugu
    tg:Tajik tk:Turkmen tl:Tagalog tt:Tatar ug:Uyghur uz:Uzbek xh:Xhosa yo:Yoruba zu:Zulu
"""
_NAMES = dict(pair.split(":") for pair in (_READ + _NOT_READ).split())
MULTILINGUAL_READS = frozenset(pair.split(":")[1] for pair in _READ.split())
_NO_LANGUAGE = "zxx"
"""The detector's code for numbers, markup and identifiers."""
_CHARACTERS_LOOKED_AT = 400
_MOST_JOINED = 500
_CERTAIN = 0.9
_ODDS_AGAINST_ENGLISH = 300
"""At these odds, sets of a few English words were not taken for another language."""
_LOADING = threading.Lock()


def languages(texts: Sequence[str]) -> list[str | None]:
    """Return each text's language by its English name, or None where that cannot be told.

    A few words can look like any language. So a guess counts only if that language is certain in
    one of the texts, or is far likelier than English in all of them read together.
    """
    if not texts:
        return []
    with _LOADING:
        detector = _detector()
    starts = [text[:_CHARACTERS_LOOKED_AT] for text in texts]
    guesses = [detector.classify(text) for text in starts]
    trusted = {"en"} | {code for code, probability in guesses if probability >= _CERTAIN}
    if any(code not in trusted for code, _ in guesses):
        together = dict(detector.rank(". ".join(sorted(starts)[:_MOST_JOINED])))
        likeliest = max(together, key=together.__getitem__)
        if together[likeliest] > _ODDS_AGAINST_ENGLISH * together["en"]:
            trusted.add(likeliest)
    return [_NAMES.get(code) if code in trusted else None for code, _ in guesses]


@cache
def _detector() -> Any:
    """Load the detector. That takes most of a second, which a table of numbers is spared."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    detector = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    detector.set_languages([*_NAMES, _NO_LANGUAGE])
    return detector

"""Turning the user's choice of encoder into models: a preset, models by name, or a mix of both.

For texts, the preset `fast` is MiniLM in int8. `auto` is MiniLM and e5, or a multilingual model if
the texts are not in English. `thorough` is `auto` plus flan-t5, which is asked to classify each
text.
For images, `fast` and `auto` are DINOv2, and `thorough` is DINOv2 and SigLIP. Where the classes are
named, `prefer_siglip` puts SigLIP in the place of the first two.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from nearshot.data.readable import readable_text
from nearshot.encoders.catalogue import find_encoder, find_files, resolve_name
from nearshot.encoders.embedder import INT8_SUFFIX, EncoderIdentity
from nearshot.encoders.hub import UnavailableError
from nearshot.encoders.image import DINO_NAME
from nearshot.encoders.instructed import MAX_CHOICES, is_instruction_model
from nearshot.encoders.language import ENGLISH, MULTILINGUAL_NAME, detect_languages
from nearshot.encoders.minilm import MINILM_NAME
from nearshot.encoders.siglip import SIGLIP_NAME
from nearshot.errors import InputError
from nearshot.notices import Notice, Skipped, notify
from nearshot.wording import Option, format_list, quote

PRESETS = ("auto", "fast", "thorough")
FAST_NAME = MINILM_NAME + INT8_SUFFIX
E5_NAME = "intfloat/e5-small-v2"
FLAN_T5_NAME = "google/flan-t5-base"
_RESERVED_NAMES = (*PRESETS, "none")
"""The names that never mean a folder, even if there is a folder of that name."""

_MIN_ENGLISH_SHARE = 0.8
"""The share of the examples' texts in English below which the multilingual encoder is used.

It is high, since that model loses a little on English, and the others lose far more on the rest.
"""
_MIN_ENGLISH_SHARE_OF_HINTS = 0.5
"""The share in English below which other texts, such as queries, call for that encoder.

It is lower, since a few foreign rows among the queries must not change the answers of the others.
"""
_MAX_TEXTS_PER_FOREIGN_TEXT = 10
"""The multilingual encoder is used only if at least one text in this many is not in English."""

LanguageHints = Mapping[str, Sequence[str]]
"""Other texts that show the language where examples are few, keyed by what a notice calls them."""


class MultilingualUsed(Notice):
    """A notice that the multilingual encoder is used, since many texts are not in English."""

    rows: int
    """How many distinct texts are in another language."""
    total: int
    language: str
    encoder: str
    what: str = "texts"
    """What the message calls the texts."""
    says = (
        "Not in English: {rows:,} of the {total:,} {what}, mostly {language}. So the encoder is "
        "{encoder}. {option} sets another."
    )
    severity = "routine"
    option = Option("encoder", "NAME")


def parse_encoder_names(choice: object) -> tuple[str, ...]:
    """Check the user's `encoder` option, and return it as a tuple of distinct names.

    `choice` is one name or folder, or a list or tuple of them. Existing folders become absolute
    paths, so that they do not depend on the working directory.
    """
    items = choice if isinstance(choice, list | tuple) else [choice]
    names = tuple(dict.fromkeys(map(str, items)))
    if not names or "" in names:
        raise InputError(Option("encoder"), " is empty. Give a name, such as auto, or a folder.")
    if "none" in names and len(names) > 1:
        raise InputError("The encoder 'none' cannot go with others.")
    return tuple(_make_folder_absolute(name) for name in names)


def choose_encoders(
    kind: str,
    names: Sequence[str],
    texts: Sequence[str],
    hints: LanguageHints,
    choices: Sequence[str],
    device: str,
) -> tuple[EncoderIdentity, ...]:
    """Load the encoders that `names` stand for, and return their identities, with no duplicates.

    An identity is the record by which a fitted model finds an encoder again.

    Parameters
    ----------
    kind
        What is to be encoded: "text" or "image".
    names
        Presets ("auto", "fast" or "thorough"), names on the Hugging Face Hub, and folders.
    texts
        The examples' texts, whose language decides what `auto` and `thorough` stand for.
    hints
        Other texts that show the language, such as the queries.
    choices
        The classes in words, for an instruction-tuned model to choose among.
    device
        The PyTorch device to run on.
    """
    presets = {name for name in names if name in PRESETS}
    model_names = [name for name in names if name not in PRESETS]
    if kind == "image":
        identities = _choose_image_encoders(presets, model_names, device)
    else:
        identities = _choose_text_encoders(presets, model_names, texts, hints, choices, device)
    return tuple({identity.key: identity for identity in identities}.values())


def leaves_image_encoder_open(names: Sequence[str]) -> bool:
    """Return whether the encoders' `names` are only "auto" or "fast", which name no model."""
    return set(names) <= {"auto", "fast"}


def prefer_siglip(names: tuple[str, ...], device: str, *, is_required: bool) -> tuple[str, ...]:
    """Return SigLIP's name, since it reads class names, if `names` leave the image encoder open.

    Otherwise return `names`, and likewise, with a notice, if it cannot be downloaded. If it
    `is_required`, that is an error.
    """
    if not leaves_image_encoder_open(names):
        return names
    if is_required:
        find_files("image", SIGLIP_NAME)
    elif _load_if_available("image", SIGLIP_NAME, device) is None:
        return names
    return (SIGLIP_NAME,)


def is_for_images(names: Sequence[str]) -> bool:
    """Return whether one of the encoders' `names` is of a built-in or a local image model."""
    return any(
        (name not in PRESETS and resolve_name("image", name) in (DINO_NAME, SIGLIP_NAME))
        or Path(name, "preprocessor_config.json").is_file()
        for name in names
    )


def load_identity(kind: str, name: str, device: str) -> EncoderIdentity:
    """Load the encoder of this `kind` that `name` stands for, and return its record for a new fit.

    The name may end in ":int8". Raise an `InputError` if that encoder cannot be run so.
    """
    model_name = name.removesuffix(INT8_SUFFIX)
    is_int8 = model_name != name
    if is_int8 and model_name in ("auto", "thorough"):
        raise InputError(f"{INT8_SUFFIX} goes after the name of one encoder, not {model_name}.")
    encoder = find_encoder(kind, model_name, "cpu" if is_int8 else device)
    reading = encoder.reading
    if is_int8:
        if "int8" not in encoder.precisions:
            raise InputError(
                f"The encoder {quote(model_name, 200)} cannot run in int8, which is only for the "
                f"built-in text encoders and plain BERTs. Leave out {INT8_SUFFIX}."
            )
        reading = reading.model_copy(update={"precision": "int8"})
    encoder.report_assumptions()
    return EncoderIdentity.from_encoder(encoder, reading)


def load_minilm(names: Collection[str], device: str) -> EncoderIdentity:
    """Load MiniLM as the presets among `names` run it: in int8 if "fast" is the only one.

    A slower preset may bring it in float32, and a second copy would add nothing.
    """
    is_fast = set(names) & set(PRESETS) == {"fast"}
    return load_identity("text", FAST_NAME if is_fast else MINILM_NAME, device)


def relocate_encoders(
    identities: tuple[EncoderIdentity, ...], names: Sequence[str]
) -> tuple[EncoderIdentity, ...]:
    """Return a saved model's records of its encoders, pointed at the copies that `names` give.

    `identities` are those records. Each name, usually a folder, takes the place of the encoders
    that have the same weights. A name that the model uses already changes nothing, nor does "auto",
    nor "fast" or "thorough" if it fits its encoders. Any other name raises `InputError`, unless
    there are no `identities`.
    """
    if not identities:
        return ()
    kind = identities[0].kind
    saved_names = [identity.name for identity in identities]
    describes_saved_encoders = {
        "auto": True,
        "fast": saved_names == [MINILM_NAME] or kind == "image",
        "thorough": any(identity.kind == "instructed" for identity in identities)
        or DINO_NAME in saved_names,
        "none": False,
    }
    relocated = list(identities)
    for name in names:
        if name in describes_saved_encoders:
            if not describes_saved_encoders[name]:
                raise _wrong_encoder_error(name, saved_names)
            continue
        full_name = resolve_name(kind, name.removesuffix(INT8_SUFFIX))
        if full_name in saved_names:
            continue
        fingerprint = find_files(kind, full_name).fingerprint
        if not any(identity.fingerprint == fingerprint for identity in relocated):
            raise _wrong_encoder_error(name, saved_names)
        for index, identity in enumerate(relocated):
            if identity.fingerprint == fingerprint:
                relocated[index] = identity.model_copy(update={"name": full_name, "commit": None})
    return tuple(relocated)


def _make_folder_absolute(name: str) -> str:
    """Return the absolute path if `name` is an existing folder, and otherwise `name` unchanged.

    The words "auto", "fast", "thorough" and "none" are never taken for folders.
    """
    folder = name.removesuffix(INT8_SUFFIX)
    if folder and folder not in _RESERVED_NAMES and Path(folder).is_dir():
        return str(Path(folder).resolve()) + name.removeprefix(folder)
    return name


def _choose_image_encoders(
    presets: set[str], model_names: list[str], device: str
) -> list[EncoderIdentity]:
    """Load the image encoders that the `presets` stand for, and then those in `model_names`."""
    identities = [load_identity("image", DINO_NAME, device)] if presets else []
    if "thorough" in presets:
        identities += filter(None, [_load_if_available("image", SIGLIP_NAME, device)])
    return identities + [load_identity("image", name, device) for name in model_names]


def _choose_text_encoders(
    presets: set[str],
    model_names: list[str],
    texts: Sequence[str],
    hints: LanguageHints,
    choices: Sequence[str],
    device: str,
) -> list[EncoderIdentity]:
    """Load the encoders that embed texts, and then any models that are asked to classify them.

    They come from the user's `model_names` and `presets`, which are among "auto", "fast" and
    "thorough". The other arguments are those of `choose_encoders`.
    """
    names_to_ask = _select_instruction_models(model_names, has_preset=bool(presets))
    identities = []
    if "fast" in presets:
        identities.append(load_minilm(presets, device))
    if "auto" in presets or "thorough" in presets:
        identities += _load_for_language(texts, hints, device)
    if "thorough" in presets:
        if identities[-1].name == MULTILINGUAL_NAME:
            notify(Skipped(FLAN_T5_NAME, "It is asked only about English."))
        else:
            names_to_ask.append(FLAN_T5_NAME)
    for name in model_names:
        if name not in names_to_ask:
            identities.append(load_identity("text", name, device))
    asked = [_prepare_instruction_model(name, tuple(choices), device) for name in names_to_ask]
    return [*identities, *filter(None, asked)]


def _select_instruction_models(model_names: list[str], *, has_preset: bool) -> list[str]:
    """Return those of `model_names` that are to be asked to classify, and not used as embedders.

    An instruction-tuned model is asked only if something else gives embeddings: another of the
    models, or a preset such as "auto" (`has_preset`). Otherwise it has to give the embeddings
    itself.
    """
    if not has_preset and len(model_names) <= 1:
        return []
    names = [
        name
        for name in model_names
        if not name.endswith(INT8_SUFFIX) and is_instruction_model(find_files("text", name))
    ]
    has_embedder = has_preset or len(names) < len(model_names)
    return names if has_embedder else []


def _load_for_language(
    texts: Sequence[str], hints: LanguageHints, device: str
) -> list[EncoderIdentity]:
    """Load the multilingual encoder if many texts are not in English, and else MiniLM and e5.

    `texts` are the examples', and `hints` holds other texts that show the language, such as the
    queries. Many means over a fifth of `texts`, or over half of one entry of `hints`, among the
    distinct texts whose language can be told, and at least a tenth of the distinct ones in all. If
    the multilingual encoder cannot be downloaded, the English ones are used, and if e5 cannot, it
    is left out. Either gives a notice.
    """
    notice = _detect_foreign_texts("texts", texts, _MIN_ENGLISH_SHARE)
    for description, hint_texts in hints.items():
        if notice is None:
            notice = _detect_foreign_texts(description, hint_texts, _MIN_ENGLISH_SHARE_OF_HINTS)
    if notice is not None:
        multilingual = _load_if_available("text", MULTILINGUAL_NAME, device)
        if multilingual is not None:
            notify(notice)
            return [multilingual]
    minilm = load_identity("text", MINILM_NAME, device)
    e5 = _load_if_available("text", E5_NAME, device)
    return [minilm] if e5 is None else [minilm, e5]


def _detect_foreign_texts(
    description: str, texts: Sequence[str], min_english_share: float
) -> MultilingualUsed | None:
    """Return the notice to give if `texts` call for the multilingual encoder, and else None.

    They do if under `min_english_share` of those whose language can be told are in English, and at
    least a tenth of all the distinct texts are in another language. `description` is what the
    notice calls the texts.
    """
    distinct_texts = list(set(map(readable_text, set(texts))))
    counts = Counter(language for language in detect_languages(distinct_texts) if language)
    n_english = counts.pop(ENGLISH, 0)
    n_foreign = counts.total()
    if n_english >= min_english_share * (n_english + n_foreign):
        return None
    if _MAX_TEXTS_PER_FOREIGN_TEXT * n_foreign < len(distinct_texts):
        return None
    commonest = max(sorted(counts), key=counts.__getitem__)  # Ties go by the alphabet.
    return MultilingualUsed(
        n_foreign, len(distinct_texts), commonest, MULTILINGUAL_NAME, description
    )


def _prepare_instruction_model(
    name: str, choices: tuple[str, ...], device: str
) -> EncoderIdentity | None:
    """Set up the instruction-tuned model `name` to choose among the class names `choices`.

    Return the record by which a fitted model finds it again, with its question. Tell the user and
    return None if it cannot be downloaded, or if there are not 2 to 30 choices, or they are too
    long for the question, or two have the same tokens.
    """
    if 2 <= len(choices) <= MAX_CHOICES:
        try:
            encoder = find_encoder("instructed", name, device)
        except UnavailableError as error:
            _report_unavailable(name, error)
            return None
        reading = encoder.reading_for_choices(choices)
        if reading is not None:
            return EncoderIdentity.from_encoder(encoder, reading)
    reason = (
        f"It is asked only by the default learner, among at most {MAX_CHOICES} classes with short "
        "names in words."
    )
    notify(Skipped(resolve_name("text", name), reason))
    return None


def _load_if_available(kind: str, name: str, device: str) -> EncoderIdentity | None:
    """Load the encoder `name`, or give notice and return None if it cannot be downloaded."""
    try:
        return load_identity(kind, name, device)
    except UnavailableError as error:
        _report_unavailable(name, error)
        return None


def _report_unavailable(name: str, error: UnavailableError) -> None:
    """Give notice that the model `name` is left out, with the reason why its download failed."""
    reason = f"It cannot be downloaded ({error.problem}), so answers will be less accurate."
    notify(Skipped(name, reason))


def _wrong_encoder_error(name: str, saved_names: list[str]) -> InputError:
    """Return the error that `name` is none of `saved_names`, the encoders a saved model needs."""
    return InputError(
        f"{quote(name, 200)} is another encoder than this was made with, which needs "
        f"{format_list(saved_names)}. Name no encoder, or a copy."
    )

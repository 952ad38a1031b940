"""Removing what frames a mail's message: its salutation, closing, signature and disclaimers."""

import re

from nearshot.data.disclaimers import drop_disclaimers

MAX_SIGNATURE_LINES = 30
"""A signature is sought among this many last lines that are not blank."""
_MAX_LINE_LENGTH = 200
"""No longer line is a salutation, a closing or a part of a name block."""
_MAX_SMALL_PRINT_LENGTH = 500
_MAX_NAME_WORDS = 5
_MAX_FULL_NAME_WORDS = 3
_MAX_CLOSING_WORDS = 4

_ADDRESSEE = (
    r" (?:[A-ZÀ-Þ][\w./-]*|(?i:all|there|team|everyone|folks|support|customer|service|sir|madam"
    r"|sir/madam|or|and|und))"
)
_SALUTATION = re.compile(
    r"(?i:hi|hello|hey|dear|good (?:morning|afternoon|evening)|greetings|to whom it may concern"
    r"|hallo|guten tag|liebe[rs]?|sehr geehrte[rs]?|bonjour|hola|buongiorno|olá|beste|hej)"
    rf"(?:(?:{_ADDRESSEE}){{0,4}} ?[,:]|(?:{_ADDRESSEE})?!?)"
)
_CLOSING = re.compile(
    r"(?:(?:with |many )?(?:thanks|thank you)(?: and| &|,) )?(?:with )?"
    r"(?:(?:(?:very )?best|kind(?:est)?|warm(?:est)?) )?(?:regards|rgds|wishes)"
    r"|(?:many |with )?(?:thanks|thank you)(?: (?:again|a lot|so much|very much|in advance"
    r"|for your (?:help|time)))?|(?:yours )?(?:sincerely|faithfully|truly)(?: yours)?|yours"
    r"|(?:all the )?best|cheers|respectfully|warmly|cordially|take care|br|thx"
    r"|(?:mit )?(?:freundliche|beste|viele|liebe|herzliche|schöne)n? gr(?:ü|ue)(?:ß|ss)en?|gruß|mfg"
    r"|(?:bien )?cordialement|bien à vous|(?:sincères|meilleures) salutations|merci(?: d'avance)?"
    r"|(?:un )?saludos?(?: cordial(?:es)?)?|atentamente|gracias|(?:cordiali |distinti )?saluti"
    r"|grazie|atenciosamente|(?:com os )?(?:melhores )?cumprimentos|obrigad[oa]|danke"
    r"|(?:met )?vriendelijke groet(?:en)?|groet(?:en|jes)|med vänliga? hälsning(?:ar)?"
    r"|med ven[nl]l?ig hilsen|mvh|pozdrawiam|z poważaniem|с уважением",
    re.IGNORECASE,
)
_DEVICE = re.compile(
    r"(?:sent (?:from|via|with|using) (?:(?:my|a|the) )?(?:[\w&®-]+,? ){0,4}"
    r"(?:i?phone|ipad|android|galaxy|samsung|blackberry|smartphone|mobile|device|tablet|pixel"
    r"|outlook|g?mail|windows|proton ?mail)"
    r"(?: (?-i:[A-Z\d])\w*| for| on| the| secure email| app| device| smartphone| network){0,7}"
    r"(?:\W{1,3}(?:please |so )?(?:excuse|forgive|pardon|sorry for|apologies for) [\w ]{1,40})?"
    r"|get outlook for \w+|von meinem [\w /-]{1,40} gesendet"
    r"|(?:gesendet (?:von|mit)|envoyé de(?:puis)?|enviado d(?:esde|o)|inviato dal?"
    r"|ver(?:stuurd|zonden) vanaf|skickat från|sendt fra)(?: meinem| mon| mi[no]?| meu| mijn)?"
    r" (?:i?phone|ipad|android|galaxy|samsung|smartphone|outlook|m[oó][bv]il)[\w ]{0,30})"
    r"\.?(?: ?<http[^<>]*>)?",
    re.IGNORECASE,
)
_CLOSINGS_THAT_ARE_WORDS = frozenset({"best", "yours", "br"})
"""These close a message only with a comma after them, or a blank line before."""
_THANKS = re.compile(r"thank|thx|merci|danke|gra[cz]i|obrigad", re.IGNORECASE)

_SENTENCE_WORD = re.compile(
    r"\bI [a-z]|\?|\b(?i:is|are|was|were|has|have|can|not|it|my|me|we|you|please)\b(?! [A-Z])"
)
_MAX_LOWER_CASE_WORDS = 7
"""A post or an address has no more words than this in lower case."""
_SMALL_PRINT = re.compile(
    r"\bregistered (?:in|office|address|charity)|\bregulated by|\bvat (?:no|number|reg)|©"
    r"|\ball rights reserved|\bfollow us\b|\bunsubscribe\b.*\b(?:here|http)"
    r"|\bmy working (?:hours|days?) (?:may|are|is)\b",
    re.IGNORECASE,
)
_OWN_VOICE = re.compile(r"\b(?:I|[Mm]y|[Aa]lso|too|forgot|[Cc]an you|[Cc]ould you)\b")
_FIRM_VOICE = re.compile(r"\b(?:our|us|your?)\b|https?://|www\.", re.IGNORECASE)
_CONTACT = re.compile(
    r"\w@\w|www\.|(?:\+\d|\b0\d|\(\d\d)[\d ()./-]{7}|\d{3}[.-]\d{3}[.-]\d{4}| \| |\[(?:cid|image):"
    r"| (?:Ltd|Inc|LLC|GmbH|plc)\b"
)
_MAILER_TAG = re.compile(
    r"(?:\[(?:(?:cid|image):[^\]]*|external(?: \w+)?|[A-Z\d]{6}-[A-Z\d]{4,5})\]\s*)+", re.IGNORECASE
)
"""What stands for a picture, or marks a mail as external or as part of a ticket."""
_POSTSCRIPT = re.compile(r"p\.? ?s\b|edit\b|update\b", re.IGNORECASE)
_RULE = re.compile(r"[-_=*—–~]+")


def strip_signature(lines: list[str]) -> list[str]:
    """Return a message's lines without its salutation, closing, signature and disclaimers.

    A sentence or a postscript below the name is kept, and so is a "Thanks" that is all the message.
    """
    lines = [line for line in drop_disclaimers(lines) if not _matches(_MAILER_TAG, line)]
    lines = [line for index, line in enumerate(lines) if not _names_device(lines, index)]
    filled = [index for index, line in enumerate(lines) if line.strip()]
    if len(filled) > 1 and _matches(_SALUTATION, lines[filled[0]]):
        del filled[0]

    for position in range(max(0, len(filled) - MAX_SIGNATURE_LINES), len(filled)):
        start = filled[position]
        block = [lines[index] for index in filled[position:]]
        stop = next((i for i, line in enumerate(block) if _POSTSCRIPT.match(line)), len(block))
        follows_blank = position > 0 and not lines[start - 1].strip()
        if not stop or not _starts_signature(block[:stop], follows_blank):
            continue
        if position and block[0] == "-- ":  # The standard mark leaves no doubt about the rest.
            return lines[filled[0] : start] + block[stop:]
        if not position:
            thanks = block[:1] if _THANKS.search(block[0]) else []
            return thanks + list(filter(_is_sentence, block[1:stop])) + block[stop:]
        return (
            lines[filled[0] : start] + list(filter(_is_afterthought, block[1:stop])) + block[stop:]
        )
    return lines[filled[0] :] if filled else []


def is_only_frame(lines: list[str]) -> bool:
    """Return whether some lines say nothing: they are a salutation, or a name and its address."""
    filled = [line for line in lines if line.strip() and not _matches(_SALUTATION, line)]
    if not filled:
        return True
    has_contact = any(_CONTACT.search(line[:_MAX_LINE_LENGTH]) for line in filled)
    return is_full_name(filled[0]) and has_contact and not any(map(_is_sentence, filled))


def is_full_name(text: str) -> bool:
    """Return whether a text is two or three capitalised words, as a name or a headline may be."""
    words = text.split()
    is_short = 2 <= len(words) <= _MAX_FULL_NAME_WORDS
    return is_short and all(map(str.istitle, words)) and _is_name(text)


def _matches(pattern: re.Pattern[str], line: str) -> bool:
    """Return whether a line is short, and is wholly matched by `pattern`."""
    return len(line) <= _MAX_LINE_LENGTH and bool(pattern.fullmatch(line.strip()))


def _names_device(lines: list[str], index: int) -> bool:
    """Return whether a line is one such as "Sent from my phone", and not the end of a sentence."""
    if not _matches(_DEVICE, lines[index]):
        return False
    return lines[index].strip()[0].isupper() or not index or not lines[index - 1].strip()


def _starts_signature(block: list[str], follows_blank: bool) -> bool:
    """Return whether the last lines of a message, none of them blank, start with its signature.

    `follows_blank` says that a blank line parts them from the message.
    """
    first, *rest = block
    if first == "-- ":
        return True
    if len(first) > _MAX_LINE_LENGTH or any("```" in line for line in rest):
        return False
    first = first.strip()
    has_contact = any(_CONTACT.search(line[:_MAX_LINE_LENGTH]) for line in rest)
    if _RULE.fullmatch(first):
        # A rule also parts the sections of a message, so only "--" is enough with just a name.
        return not rest or ((first == "--" or has_contact) and _starts_with_name(rest))

    closing = first.split(" / ")[0].rstrip(",.! ")  # It may be repeated in another language.
    if _CLOSING.fullmatch(closing):
        if first.lower() in _CLOSINGS_THAT_ARE_WORDS and not follows_blank:
            return False
        if not rest:
            return first.endswith(",") or not _THANKS.search(first)
        if " / " in first or _matches(_CLOSING, rest[0].rstrip(",.! ")):
            return True
        is_lower_case_name = "regards" in first.lower() and len(rest[0].split()) <= 2
        return _starts_with_name(rest) or (is_lower_case_name and not _is_sentence(rest[0]))
    closing, _, name = closing.partition(", ")
    if name and _CLOSING.fullmatch(closing):
        return _is_name(name) or ("regards" in closing.lower() and not _is_sentence(name))

    # Any other short phrase with a comma is a closing too, if only a name block follows it.
    if follows_blank and first.endswith(",") and len(first.split()) <= _MAX_CLOSING_WORDS:
        is_list = any(line.rstrip().endswith(",") for line in rest)
        is_signed = bool(rest) and _is_name(rest[0]) and (len(rest) == 1 or has_contact)
        return is_signed and not is_list and not any(map(_is_sentence, block))

    # With no closing, it takes a full name, some way to reach that person, and nothing else.
    is_named = _starts_with_name(block) and " " in first
    return follows_blank and is_named and has_contact and not any(map(_is_sentence, block))


def _starts_with_name(lines: list[str]) -> bool:
    """Return whether the first of some lines, after any rule, is a name, perhaps with a post."""
    line = next((line for line in lines if not _matches(_RULE, line)), "")
    name = re.split(r"[|,(<•·]| [-–] ", line[:_MAX_LINE_LENGTH])[0]
    return (_is_name(name) or name.strip().isalpha()) and not _is_sentence(line)


def _is_name(text: str) -> bool:
    """Return whether a text could be the name of a person or a team: a few capitalised words."""
    words = text.strip(" -*~").split()
    if not 0 < len(words) <= _MAX_NAME_WORDS or text.rstrip().endswith((":", "?", "!")):
        return False
    is_shouted = len(words) > 2 and text.isupper()
    is_capitalised = words[0][0].isupper() and words[-1][0].isupper()
    return is_capitalised and not is_shouted and not any(map(str.isdigit, text))


def _is_afterthought(line: str) -> bool:
    """Return whether a line below a name goes on with the message, and is not a firm's slogan."""
    return _is_sentence(line) and bool(_OWN_VOICE.search(line) or not _FIRM_VOICE.search(line))


def _is_sentence(line: str) -> bool:
    """Return whether a line says something, unlike a post, an address or a firm's small print."""
    if len(line) > _MAX_SMALL_PRINT_LENGTH:
        return True
    if _SMALL_PRINT.search(line):
        return False
    words = [word for word in line.split() if word.rstrip(",.!?").replace("'", "").isalpha()]
    n_lower_case = sum(word.islower() for word in words)
    if n_lower_case > _MAX_LOWER_CASE_WORDS or _SENTENCE_WORD.search(" ".join(words)):
        return True
    return n_lower_case > 1 and line.rstrip().endswith((".", "!")) and not _CONTACT.search(line)
